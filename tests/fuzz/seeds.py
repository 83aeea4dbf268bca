"""Writes the fuzzer's first inputs, in the form that replay.c describes, into a directory."""

import sys
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1] / "support"))
from handmade import AWAITS, SHARED, UNSEEN, YIELDS, File, long, pack

DEFINITION, HOME, COPY, SNAPSHOT = range(4)


def piece(what, serial, words):
    return bytes([what, serial, len(words)]) + pack(words)


def events():
    file = File()
    first, second = file.thread(), file.thread()
    first.words += long(66, 4, 0x6E69616D) + long(72, 1 | 2 << 24, 5) + long(73, 1, 0, 1, 65)
    first.begin("a", 10)
    first.words += long(70, 2 | 5 << 24, 2, 0x6968) + long(71, 3 | 2 << 24, 1) * 2
    for at, how in enumerate((AWAITS, YIELDS, UNSEEN)):
        first.begin("b", 2000 * at + 20)
        first.count(at, 3)
        first.call("c", 2000 * at + 30, 2000 * at + 40)
        second.resume(first.suspend(how, 2000 * at + 50), 2000 * at + 60)
    second.words += [15, 16, 11 | 1 << 8, 13 | 1 << 32, 9 | 1 << 32, 12 | 9 << 8]
    second.end(10**10)
    second.words += long(69, 2, second.suspend(UNSEEN, 10**10 + 1)["id"], 10**10 + 2)
    later = long(64, 1, 101, 5, 7000, 3) + long(67, 1, first.stack[0]["id"], 10, 0)
    later += [2, 2, 2 | 1 << 8, 14]
    return piece(COPY, 1, first.words) + piece(HOME, 2, second.words) + piece(HOME, 3, later)


def frames():
    file = File()
    shared = file.thread(SHARED)
    for index in range(6):
        shared.frame(index, 15 + 700 * index**2)
    for start, end, depth in [(5, 9, 1), (0, 20, 0), (8, 30, 1)]:
        shared.interval("g", start, end, 1, depth)
    lane, launch = SHARED | 1 << 12 | 1, [2, 8192 + 30, 1, 12, 0]
    for id_ in (7, 8):
        timed = [id_, lane, id_ - 7 | 1 << 32, 100, 2**64 - 1, 50, 60, *launch]
        shared.words += long(76, 1, *timed, *long(70, 2 | 2 << 24, 7))
    return piece(COPY, 4, shared.words + long(77, 0, 8, lane, 5) + long(77, 0, 7, lane, 9))


def snapshot():
    state = [5, 0, 1, 0, 10, 0, 0, 0, 0, 1, 0, 0, 0]
    words = long(160, 0, 0, 50, 1, 1, 0) + long(161, 1, *[0] * 25)
    words += long(161, 1, 1, *[1] * 24, 70 | 1 << 16)
    words += long(164, 0, *[1] * 14) + long(70, 2 | 2 << 24, 7)
    words += long(162, 1, 101, 0, 0, 0) + long(66, 1, 65) + long(163, 0, 1, 0, 2, *state, *[1] * 10)
    return piece(SNAPSHOT, 1, words + long(163, 0, 0, 5, 2, 6, *state[1:]))


def main():
    directory = Path(sys.argv[1])
    directory.mkdir(parents=True, exist_ok=True)
    # In a definition, the serial byte chooses the kind and the number.
    kinds = [(2, 0), (2, 1), (2, 2), (1, 1), (1, 2)]
    names = b"".join(piece(DEFINITION, kind + 8 * at, [int(at < 1), 0, 0]) for kind, at in kinds)
    omitted = piece(DEFINITION, 7 + 8 * 2, [0, 0, 0])
    for number, extra in enumerate((b"", snapshot(), omitted)):
        start = bytes([16 * number, 0])
        (directory / f"seed{number}").write_bytes(start + names + extra + events() + frames())


if __name__ == "__main__":
    main()
