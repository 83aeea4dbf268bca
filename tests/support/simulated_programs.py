"""Random programs, recorded by hand in tiny blocks, so that much is open across each boundary."""

import contextlib
import random
from pathlib import Path
from typing import NamedTuple

from handmade import AWAITS, BLOCK, SHARED, TASK_CALL, UNSEEN, YIELDS, File, Thread, long, pack

from perfzone import _replay
from perfzone.recording.contents import Block, Contents
from perfzone.recording.directory import WHOLE_RECORDING, Source, ignore_progress
from perfzone.recording.folders import Folder

OUTCOME, THREAD_EXIT, OVERHEAD = 13, 14, 12  # kinds of record
CHUNK, OPEN, END_PARKED = 64, 67, 69

# A real one, with tasks, a pool and generators.
SERVICE = """
import asyncio, concurrent.futures
import perfzone as pz

@pz.zone
def rows():
    for row in range(3):
        with pz.zone("row"):
            bytearray(row << 12)
        yield row

def job():
    with pz.zone("job"):
        sum(rows())

async def child():
    with pz.zone("query"):
        await asyncio.sleep(0)

async def client(pool):
    for number in range(400):
        with pz.zone("request", route=f"/{number % 3}"):
            await asyncio.gather(child(), child())
            await asyncio.get_running_loop().run_in_executor(pool, job)

async def serve():
    with concurrent.futures.ThreadPoolExecutor(2) as pool:
        await asyncio.gather(*(client(pool) for _ in range(8)))

with pz.zone("main"):
    asyncio.run(serve())
"""


@contextlib.contextmanager
def tuned(cores=1, part_blocks=0, skips=False):
    """By default, replay is of every block on one thread."""
    _replay.tune(cores, part_blocks, 1 if skips else 2**31)
    try:
        yield
    finally:
        _replay.tune(0, 0, 0)


class Counts(NamedTuple):
    blocks_read: int
    parts_joined: int
    parts_refused: int


def counted(read):
    """What `read` returns, and what replay did for it."""
    before = _replay.counts()
    result = read()
    return result, Counts(*(now - then for now, then in zip(_replay.counts(), before, strict=True)))


def reading(contents, *, window=WHOLE_RECORDING, excerpt=None, with_tasks=False, chosen=None):
    return contents, window, excerpt, ignore_progress, with_tasks, chosen


class MemoryFolder(Folder):
    """A recording whose files of calls are `Contents`."""

    def __init__(self, *contents):
        super().__init__(Path("memory"))
        self.contents = {self.path / f"{at}.pzr": each for at, each in enumerate(contents)}

    def files(self):
        return list(self.contents)

    def calls(self, file):
        return self.contents[file]

    def size(self, file):
        return BLOCK * len(self.contents[file].blocks)

    def version(self, file):
        return 0

    def source(self):
        return Source(self.path, folders=(self,))


class Traits(NamedTuple):
    threads: int = 1
    tasks: bool = False  # which await, and spawn others
    generators: bool = False  # They pass between threads and tasks.
    counters: bool = False
    churn: bool = False  # Threads exit, and others take their blocks.
    oddities: bool = False  # whatever else the format allows
    zones: tuple[str, ...] = ("a", "b", "c")
    deepest: int = 5


class _Thread(Thread):
    """It goes on in another block, as the recorder does, once it has written enough."""

    def __init__(self, program, number, home, serial, words):
        super().__init__(program.file, serial, number, f"t{number}", "perf ring")
        self.program, self.number, self.home, self.sequence = program, number, home, 0
        self.now = self.words[3] = program.now
        self.description = self.words[5:]
        self.words = words + self.words
        self.floor = 0  # It ends none of the calls below this.

    def seal(self):
        words = pack(self.words)
        block = Block(self.serial, 0, self.words[3], self.home, False, lambda: (words, True))
        self.program.blocks.append(block._replace(is_shared=self.number == SHARED))

    def make_room(self):
        if len(self.words) < self.program.block_words + 4 * len(self.stack):
            return
        self.seal()
        self.serial = self.program.new_serial()
        self.sequence += 1
        self.words = long(CHUNK, self.number, 100, self.sequence, self.now, len(self.stack))
        for call in self.stack:
            self.words += long(OPEN, call["zone"], call["id"], call["start"], call["steps"])
        self.words += self.description
        if self.in_task:
            self.task(self.in_task)

    def resume(self, call, ns):
        call["task"] = self.in_task
        super().resume(call, ns)


class Program:
    def __init__(self, seed, traits, steps=600, block_words=60, start_ns=1000, pid=42):
        self.random, self.traits, self.block_words = random.Random(seed), traits, block_words
        self.file = File(pid=pid, start_ns=start_ns, start_wall_ns=10**18 + start_ns)
        self.now, self.serials, self.blocks = start_ns, 0, []
        self.calls = []  # those that have begun
        self.generators, self.tasks = [], []
        self.threads = [
            _Thread(self, number, number, self.new_serial(), []) for number in range(traits.threads)
        ]
        self.next_number = traits.threads
        self.shared = None
        if self.random.random() < 0.5:
            self._begin(self.threads[0], "main")
            self.threads[0].floor = 1
        # Some threads are much busier than others.
        weights = [self.random.choice((1, 10)) for _ in self.threads]
        for _ in range(steps):
            (thread,) = self.random.choices(self.threads, weights)
            self._step(thread)
        for thread in [*self.threads, *filter(None, [self.shared])]:
            while thread.stack and self._chance(0.8):
                thread.end(self._tick(thread))
            thread.seal()

    def new_serial(self):
        self.serials += 1
        return self.serials

    def contents(self):
        path = Path("definitions/only.pzr")
        self.file.write(path)
        return Contents.of_file(path).with_blocks(self.blocks)

    def _chance(self, probability):
        return self.random.random() < probability

    def _tick(self, thread):
        """Comes before each probe, and gives its time."""
        thread.make_room()
        self.now += self.random.randrange(1, 300)
        return self.now

    def _begin(self, thread, name):
        self.calls.append(thread.begin(name, self._tick(thread)))

    def _step(self, thread):
        if self.traits.tasks and self._chance(0.15):
            self._switch_task(thread)
        elif self.traits.generators and self._chance(0.2):
            self._use_generator(thread)
        elif self.traits.counters and self._chance(0.2):
            thread.count(self.random.randrange(4), self.random.randrange(1, 50))
        elif self.traits.oddities and self._chance(0.06):
            self._be_odd(thread)
        elif self.traits.churn and not thread.stack and not thread.in_task and self._chance(0.1):
            self._replace(thread)
        elif len(thread.stack) < self.traits.deepest + thread.floor and self._chance(0.5):
            self._begin(thread, self.random.choice(self.traits.zones))
            if self._chance(0.2):
                thread.tag("route", self.random.choice(("/x", "/y")))
        elif len(thread.stack) > thread.floor:
            thread.end(self._tick(thread))

    def _switch_task(self, thread):
        if thread.in_task:
            self._leave_task(thread)
            return
        thread.loop_floor = thread.floor
        ready = [task for task in self.tasks if task.get("thread", thread) is thread]
        if not ready:
            self._spawn(thread)
            return
        task = self.random.choice(ready)
        self.tasks.remove(task)
        thread.task(task)
        task["bottom"] = len(thread.stack)
        if "thread" not in task and task["spawner"]:
            self._begin(thread, TASK_CALL)
        for call in task.pop("paused", ()):
            thread.resume(call, self._tick(thread))
        thread.floor = task["bottom"] + bool(task["spawner"])
        task["thread"] = thread

    def _spawn(self, thread):
        top = thread.stack[-1] if thread.stack else None
        is_linked = top and top["path"] and top["task"] is thread.in_task
        self.tasks.append(self.file.task(top if is_linked else None, f"Task-{self.file.tasks}"))

    def _leave_task(self, thread):
        task = thread.in_task
        if self._chance(0.4):
            self._spawn(thread)
        if self._chance(0.35):
            while len(thread.stack) > task["bottom"]:
                thread.end(self._tick(thread))
        else:
            count = len(thread.stack) - task["bottom"]
            task["paused"] = [thread.suspend(AWAITS, self._tick(thread)) for _ in range(count)][
                ::-1
            ]
            self.tasks.append(task)
        thread.task(None)
        thread.floor = thread.loop_floor

    def _use_generator(self, thread):
        if self.generators and self._chance(0.55):
            call = self.generators.pop(self.random.randrange(len(self.generators)))
            if self._chance(0.8) or call["thread"] is not thread:
                thread.resume(call, self._tick(thread))
            else:
                thread.words += long(END_PARKED, call["zone"], call["id"], call["paused"])
        elif len(thread.stack) > thread.floor:
            how = self.random.choice((YIELDS, AWAITS, UNSEEN)) if self.traits.oddities else YIELDS
            self.generators.append(thread.suspend(how, self._tick(thread)))
            self.generators[-1] |= {"paused": self.now, "thread": thread}

    def _be_odd(self, thread):
        kind = self.random.randrange(6)
        if kind == 0:
            thread.gap(self.random.randrange(4))
        elif kind == 1:
            thread.unwatched(self._chance(0.5))
        elif kind == 2:
            thread.words.append(OVERHEAD | 7 << 8)
        elif kind == 3 and len(thread.stack) > thread.floor:
            thread.words.append(OUTCOME | self.random.choice((1, 2)) << 32)
            thread.end(self._tick(thread))
        elif kind == 4:
            ns = self._tick(thread)
            thread.unpolled(0, 1, 2)
            self.calls.append(thread.begin("a", ns))
            thread.polled(*self.random.sample((0, 1, 2), self.random.randrange(2)))
        else:
            self.shared = self.shared or _Thread(self, SHARED, 999, self.new_serial(), [])
            self.shared.frame(self._tick(self.shared), self.now)

    def _replace(self, thread):
        thread.words.append(THREAD_EXIT)
        for task in self.tasks:
            if task.get("thread") is thread:
                task["thread"] = None  # It never runs again.
        successor = _Thread(self, self.next_number, thread.home, thread.serial, thread.words)
        self.next_number += 1
        self.threads[self.threads.index(thread)] = successor


def with_damage(contents, seed):
    """Some blocks are lost, and some are cut short."""
    chance = random.Random(seed)
    blocks = []
    for block in contents.blocks:
        if chance.random() < 0.05:
            records = block.read()[0][: 8 * chance.randrange(40)]
            blocks.append(block._replace(read=lambda records=records: (records, False)))
        elif chance.random() > 0.05:
            blocks.append(block)
    return contents.with_blocks(blocks)
