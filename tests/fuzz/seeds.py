"""Writes the fuzzer's first inputs, in the form that replay.c describes, into a directory.

docs/format.md says what the words of each one are.
"""

import sys
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1] / "support"))
from handmade import AWAITS, SHARED, SPAWNED, TASK_CALL, TASK_ZONE, UNSEEN, YIELDS, File, long, pack

# The kinds of piece, and the option that chooses a trace's format, as in replay.c.
DEFINITION, HOME, COPY, SNAPSHOT_BLOCK = range(4)
FORMAT = 16

# The kinds of record.
END, CPU, GAP, OVERHEAD, OUTCOME, THREAD_EXIT, UNWATCHED, SAMPLED = 2, 9, 11, 12, 13, 14, 15, 16
CHUNK, THREAD_NAME, OPEN, END_PARKED, TAG, COUNT, ATTR, TASK = 64, 66, 67, 69, 70, 71, 72, 73
INTERVAL, INTERVAL_END, ALLOCATION = 76, 77, 79
DEFINE_STRING, DEFINE_ZONE, DEFINE_EVENT, DEFINE_OMITTED = 128, 129, 130, 135
SNAPSHOT, SNAPSHOT_NODE, SNAPSHOT_THREAD, SNAPSHOT_OPEN, SNAPSHOT_ROW = range(160, 165)
SNAPSHOT_ROUTE, SNAPSHOT_LABEL, SNAPSHOT_LINK, SNAPSHOT_STRAYS = range(165, 169)

# The types of value, shifted to their place above the key.
INT = 2 << 24
TEXT = 5 << 24


def piece(what, serial, words):
    return bytes([what, serial, len(words)]) + pack(words)


def definition(kind, number, first_field=0, flags=0):
    """In a definition's piece, the serial byte chooses the kind and the number."""
    return piece(DEFINITION, kind - DEFINE_STRING + 8 * number, [first_field, flags << 32, 0])


def short(kind, a=0, b=0):
    return kind | a << 8 | b << 32


def text(letters):
    """Up to eight bytes as one word."""
    return int.from_bytes(letters, "little")


def allocation(size, *frames):
    """One exact sample. Each of `frames` is a word, and so has two ids."""
    return long(ALLOCATION, 1 | 16 << 24 | 1 << 32, 15, size, size, *frames)


def events():
    """Calls that move between two threads, and then a chunk that follows lost records."""
    file = File()
    first = file.thread()
    second = file.thread()
    first.words += long(THREAD_NAME, 4, text(b"main"))
    first.words += long(ATTR, 1 | INT, 5)
    first.words += long(TASK, 1, 0, 1, text(b"A"))
    first.sampled_task(7)
    second.sampled_task(8, is_main_greenlet=True)
    first.unpolled(0, 1, 2)
    first.begin("a", 10)
    first.call("c", 11, 12)
    first.polled(0, 1)
    first.words += long(TAG, 2 | TEXT, 2, text(b"hi"))
    first.words += long(COUNT, 3 | INT, 1) * 2
    first.words += allocation(9, 1 | 2 << 32) * 2 + allocation(5) + allocation(20, 3, 1)
    for at, how in enumerate((AWAITS, YIELDS, UNSEEN)):
        first.begin("b", 2000 * at + 20)
        first.count(at, 3)
        first.call("c", 2000 * at + 30, 2000 * at + 40)
        second.resume(first.suspend(how, 2000 * at + 50), 2000 * at + 60)
    second.words += [short(UNWATCHED, a=1), short(SAMPLED), short(GAP, a=1)]
    second.words += [short(OUTCOME, b=1), short(CPU, b=1), short(OVERHEAD, a=9)]
    second.unpolled(1)
    second.end(10**10)
    second.words += long(END_PARKED, 2, second.suspend(UNSEEN, 10**10 + 1)["id"], 10**10 + 2)
    later = long(CHUNK, 1, 101, 5, 7000, 3) + long(OPEN, 1, first.stack[0]["id"], 10, 0)
    later += [short(END), short(END), short(END, a=1), short(THREAD_EXIT)]
    return piece(COPY, 1, first.words) + piece(HOME, 2, second.words) + piece(HOME, 3, later)


def spawns():
    """Jobs that come before their spawner, and a task that is spawned by one of them."""
    file = File()
    for name in ("request", "query", TASK_CALL):
        file.zone(name)
    pool = file.thread()
    loop = file.thread()
    request = loop.begin("request", 10)
    for at in (20, 1020):
        pool.task(file.task(request))
        pool.begin(TASK_CALL, at)
        pool.tag("query", "text")
        query = pool.call("query", at + 1, at + 5)
        pool.end(at + 6)
    loop.suspend(AWAITS, 15)
    loop.task(file.task(query, "Task-2"))
    loop.begin(TASK_CALL, 1030)
    loop.call("request", 1031, 1040)
    loop.suspend(AWAITS, 1041)
    loop.task(None)
    loop.resume(request, 2000)
    loop.end(2001)
    return piece(COPY, 1, pool.words) + piece(COPY, 2, loop.words)


def frames():
    """Frames, whole GPU intervals out of order, and two nested zones of a GPU timer."""
    file = File()
    shared = file.thread(SHARED)
    for index in range(6):
        shared.frame(index, 15 + 700 * index**2)
    for start, end, depth in [(5, 9, 1), (0, 20, 0), (8, 30, 1)]:
        shared.interval("g", start, end, 1, depth)
    lane = SHARED | 1 << 12 | 1
    launch = [2, 8192 + 30, 1, 12, 0]
    aligned = 1 << 32
    end_follows = 2**64 - 1
    for depth, id_ in enumerate((7, 8)):
        timed = [id_, lane, depth | aligned, 100, end_follows, 50, 60, *launch]
        shared.words += long(INTERVAL, 1, *timed, *long(TAG, 2 | INT, 7))
    shared.words += long(INTERVAL_END, 0, 8, lane, 5) + long(INTERVAL_END, 0, 7, lane, 9)
    return piece(COPY, 4, shared.words)


def snapshot():
    """Three nodes, a row, a thread, a running call, and a suspended call inside that one."""
    state = [5, 0, 1, 0, 10, 0, 0, 0, 0, 1, 0, 0, 0]
    words = long(SNAPSHOT, 0, 0, 50, 1, 1, 0)
    words += long(SNAPSHOT_NODE, 1, *[0] * 25)
    words += long(SNAPSHOT_NODE, 1, 1, *[1] * 24, 70 | 1 << 16)
    words += long(SNAPSHOT_NODE, 2 | SPAWNED, 2, *[1] * 24)
    words += long(SNAPSHOT_ROW, 0, *[1] * 14) + long(TASK, 1, 5, 1 << 32, 1) + long(TAG, 2 | INT, 7)
    words += allocation(9, 1)
    words += long(SNAPSHOT_THREAD, 1, 101, 0, 0, 0) + long(THREAD_NAME, 1, text(b"A"))
    words += long(SNAPSHOT_OPEN, 0, 1, 0, 2, *state, *[1] * 10)
    words += long(SNAPSHOT_OPEN, 0, 0, 5, 2, 6, *state[1:])
    words += long(SNAPSHOT_ROUTE, 0, text(b"\0\1a\0\1\1\1\1"), text(b"\1\1\3\5\7\5\7\1"), 256)
    words += (
        long(SNAPSHOT_LABEL, 3)
        + long(TAG, INT, 7)
        + long(SNAPSHOT_LINK, 0, 9, 5, 1, 1 | 3 << 32, 3)
    )
    words += long(SNAPSHOT_STRAYS, 0, 6, 90, 0, 0)
    return piece(SNAPSHOT_BLOCK, 1, words)


def main():
    directory = Path(sys.argv[1])
    directory.mkdir(parents=True, exist_ok=True)
    names = definition(DEFINE_EVENT, 0, first_field=1)  # Its role is the time off the CPU.
    names += definition(DEFINE_EVENT, 1) + definition(DEFINE_EVENT, 2)
    names += definition(DEFINE_ZONE, 1) + definition(DEFINE_ZONE, 2)
    for number, extra in enumerate((b"", snapshot(), definition(DEFINE_OMITTED, 2))):
        options_and_no_damage = bytes([FORMAT * number, 0])
        seed = options_and_no_damage + names + extra + events() + frames()
        (directory / f"seed{number}").write_bytes(seed)
        task_zone = definition(DEFINE_ZONE, 3, flags=TASK_ZONE)
        seed = options_and_no_damage + names + task_zone + extra + spawns()
        (directory / f"spawns{number}").write_bytes(seed)


if __name__ == "__main__":
    main()
