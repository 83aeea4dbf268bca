"""A handmade service whose threads fill many small blocks, and a way to fold it in any steps."""

import itertools
import random
from pathlib import Path

import handmade
from handmade import AWAITS, TASK_CALL, YIELDS
from handmade_service import MS, WALL_NS
from service_directory import ROOMY, recent_tier_of, step

from perfzone._api.reading import Recording
from perfzone.recording import folding
from perfzone.recording.contents import Contents
from perfzone.recording.directory import MANIFEST, Source
from perfzone.recording.folders import Folder, MemoryFile
from perfzone.recording.history import encode_segment
from perfzone.recording.opening import open_source

SECOND = 1000 * MS
MINUTE = 60 * SECOND
PAGE_FAULTS = 1


class Process(handmade.File):
    """It numbers its blocks as the recorder does: by when each was begun, and when it was full."""

    def __init__(self, block_words=120, **identity):
        super().__init__(**{"start_wall_ns": WALL_NS, **identity})
        self.block_words = block_words
        self.places = {}  # each block's ordinal and home, by serial

    def writer(self):
        thread = self.thread(len({home for _, home in self.places.values()}) + 1)
        self.places[thread.serial] = 0, thread.serial
        return Writer(self, thread)

    def contents(self, path):
        self.write(path)
        contents = Contents.of_file(Path(path))
        return contents.with_blocks(
            block._replace(ordinal=self.places[block.serial][0], home=self.places[block.serial][1])
            for block in contents.blocks
        )


class Writer:
    """Stands for a `handmade.Thread`, and begins a new block when one is full."""

    def __init__(self, process, thread):
        self._process, self._thread = process, thread
        self._number, self._sequence = thread.words[0] >> 24, 0

    def __getattr__(self, name):
        if len(self._thread.words) > self._process.block_words:
            self._next_block()
        return getattr(self._thread, name)

    def _next_block(self):
        old, places = self._thread, self._process.places
        _, home = places[old.serial]
        places[old.serial] = 1 + max(ordinal for ordinal, _ in places.values()), home
        new = self._thread = self._process.thread(self._number)
        places[new.serial] = 0, home
        self._sequence += 1
        new.now, new.stack = old.now, old.stack
        new.words[1:5] = old.words[1], self._sequence, old.now, len(old.stack)
        if old.in_task:
            new.task(old.in_task)


def run_side_by_side(scripts):
    """Each script is a generator that yields the time at which it is to go on."""
    order = itertools.count()
    waiting = [(next(script), next(order), script) for script in scripts]
    while waiting:
        waiting.sort(reverse=True)
        _, _, script = waiting.pop()
        action = next(script, None)
        if isinstance(action, int):
            waiting.append((action, next(order), script))
        elif action is not None:  # It has spawned another.
            waiting += [(next(each), next(order), each) for each in (action, script)]


def service(seed, count=120, minutes=6, routes="abc", is_killed=False, **identity):
    """An event loop whose requests overlap, learn their routes last, and run jobs in a pool.

    No two things happen on one thread at a time, as each step takes a few nanoseconds.
    """
    rng = random.Random(seed)
    process = Process(**identity)
    loop, pool = process.writer(), [process.writer() for _ in range(3)]

    def job(spawner, at, tenant):
        yield at
        thread = rng.choice(pool)
        at = max(at, thread.now)
        thread.task(process.task(spawner))
        thread.begin(TASK_CALL, at)
        thread.tag("tenant", tenant)
        thread.begin("query", at + 1)
        thread.count(PAGE_FAULTS, rng.randrange(5))
        thread.call("query", at + 2, at + 3)
        thread.end(at + rng.randrange(4, 4000))
        thread.end(thread.now)
        thread.task(None)

    def request(at, finishes):
        yield at
        task = process.task()
        loop.task(task)
        outer = loop.begin("request", at)
        loop.tag("route", "(unmatched)")
        loop.tag("method", rng.choice(["GET", "POST"]))
        view = loop.begin("view", at + 1)
        for _ in range(rng.randrange(3)):
            loop.count(PAGE_FAULTS, rng.randrange(3))
            loop.call("query", loop.now + 1, loop.now + 5)
            calls = [loop.suspend(AWAITS, loop.now) for _ in range(2)]
            yield job(outer if rng.random() < 0.5 else view, at + rng.randrange(SECOND), seed % 3)
            at += rng.randrange(MS, 8 * SECOND)
            yield at
            loop.task(task)
            for call in reversed(calls):
                loop.resume(call, at)
        loop.begin("stream", loop.now + 1)
        stream = loop.suspend(YIELDS, loop.now + 1)
        loop.resume(stream, loop.now + 3)
        loop.end(loop.now + 1)
        loop.end(loop.now + 1)
        if not finishes:
            loop.suspend(AWAITS, loop.now)
            return
        loop.tag("route", f"/{rng.choice(routes)}")
        loop.tag("status", rng.choice([200, 200, 404, 500]))
        loop.end(loop.now + 1)

    start_ns = identity.get("start_ns", 0)
    times = sorted(start_ns + rng.randrange(minutes * MINUTE) for _ in range(count))
    run_side_by_side(request(at, not is_killed or at < times[-3]) for at in times)
    return process


class Service(Folder):
    """What a reader sees of a service's directory: a history, and the processes that remain."""

    def __init__(self, path, segments, remaining):
        super().__init__(Path(path).absolute())
        self._segments, self._remaining = segments, remaining

    def files(self):
        return sorted(self.path / name for name in self._remaining)

    def open(self, file):
        if file.name == MANIFEST and not self._remaining:
            return MemoryFile(b"run=handmade\n")
        return super().open(file)

    def calls(self, file):
        return self._remaining[file.name]

    def size(self, file):
        return 1

    def version(self, file):
        return 1

    def history(self):
        return [MemoryFile(segment) for segment in self._segments]

    def load(self):
        return Recording(Source(self.path, folders=(self,)))


def fold_at(contents, stops, by=None):
    """Folds up to each ordinal in turn, or to the end at None. Returns the periods and the rest."""
    periods = []
    for through in stops:
        folded = folding.fold(contents, through, by)
        periods += folded.periods
        if through is None:
            return periods, None
        rest = (block for block in contents.blocks if not 0 < block.ordinal <= through)
        contents = contents._replace(snapshot=folded.checkpoint).with_blocks(rest)
    return periods, contents


def as_service(periods, *remaining, path="folded"):
    by_name = {f"{number}.pzr": each for number, each in enumerate(remaining) if each}
    return Service(path, [encode_segment(periods)] if periods else [], by_name).load()


def shop(minutes, slow=(), first_minute=0, routes="ab", **identity):
    """Thirty requests in each minute, with a query in each. /a takes 10 ms and /b 20 ms.

    In the `slow` minutes, the queries of /a take 500 ms more and every request of it fails.
    """
    process = Process(block_words=2000, start_ns=first_minute * MINUTE, **identity)
    process.identity = *process.identity[:2], WALL_NS + first_minute * MINUTE
    thread = process.writer()
    for number in range(30 * first_minute, 30 * (first_minute + minutes)):
        at, place = 2 * SECOND * number, number % len(routes)
        is_slow = number // 30 in slow and place == 0
        thread.begin("request", at)
        thread.tag("route", f"/{routes[place]}")
        thread.tag("status", 500 if is_slow else 200)
        thread.call("query", at, at + MS + 500 * MS * is_slow)
        thread.end(thread.now + (10 * place + 9) * MS)
    return process


def compacted_shop(slow):
    """Makes a real directory, `rec`, in which the compactor has folded a worker that is over."""
    shop(100, slow).write("rec/0.pzr")
    Path("rec", MANIFEST).write_text("service=0123\n")
    with recent_tier_of(size=0):
        for later_seconds in range(0, 180, 60):
            step("rec", ROOMY, later_seconds)
    assert not Recording(open_source("rec")).report().as_dict()["processes"]


class Store:
    """The files of a history, in memory."""

    def __init__(self):
        self.files = {}
        self._names = map(str, itertools.count())

    def open(self, name):
        return MemoryFile(self.files[name])

    def write(self, data):
        name = next(self._names)
        self.files[name] = data
        return name
