"""A program whose zone `step` has a tail with known causes, for judging `perfzone explain`.

    PERFZONE_OUTPUT=rec python planted.py SEED FACTOR [CAUSE...]

About one call in thirty takes FACTOR times as long. Every call has tags that mean nothing. The
program prints, as JSON, what it knows without perfzone's help: the process that was slowed, and how
long each call was off the CPU and whether it left of its own accord.
"""

import asyncio
import gc
import hashlib
import json
import mmap
import os
import random
import resource
import signal
import sys
import threading
import time
from typing import NamedTuple

import perfzone as pz

CALLS, RATE, USUAL_S = 1000, 0.03, 300e-6
WORKERS, CALLS_IN_TURN = 4, 5
HEARTBEAT_S, NAP_S = 0.002, 0.001

# What explain should name for each: a kind, and a name.
ANSWERS = {
    "pages": ("counter", "page-faults"),
    "sleep": ("blocked", "blocked"),
    "lock": ("thread", "writer"),
    "rival": ("preempted", "preempted"),
    "collection": ("gc", "gc"),
    "grandchild": ("child", "decode"),
    "input": ("tag", "size"),
    "route": ("tag", "route"),
    "neighbour": ("task", "neighbour"),
    "gil": ("thread", "hog"),
}

# These are planted too. Some only change the setting of a cause above, or lay a false trail.
OTHERS = {
    "decoy": "Two tags tend to come with the cause, but are not one.",
    "sleeper": "A slow call starts a thread that sleeps, and that nobody waits for.",
    "worker": "The same, but the thread computes.",
    "uvloop": "The calls run under uvloop, beside another task, and a sleep is an await.",
    "gevent": "The same under gevent.",
    "napping": "A call mostly sleeps, so that a rival has its CPU as it wakes.",
    "uncounted": "Nine calls in ten let another greenlet run unseen, and so have no counters.",
    "work": "A slow call does more work, and nothing that is recorded says why.",
    "two-faults": "A slow call also touches two fresh pages.",
    "quick-cpu": "The slow calls run on the CPU whose other calls are the quickest.",
    "pair": "A call is slow if it has both a flag and one route.",
    "sizes": "A call's work is the product of two tags.",
    "slow-process": "Of several processes, one has only slow calls.",
    "flaky-process": "Of several processes, one has all the slow calls among its others.",
    "processes": "There are several processes, all alike.",
    "burst": "The slow calls come one after another.",
}


def work(rounds: float) -> None:
    for _ in range(int(rounds)):
        pass


def touch(pages: float) -> None:
    with mmap.mmap(-1, int(pages) * mmap.PAGESIZE, flags=mmap.MAP_PRIVATE) as memory:
        for offset in range(0, len(memory), mmap.PAGESIZE):
            memory[offset] = 1


def each_costs(function, amount: int) -> float:
    times = []
    for _ in range(9):
        start = time.thread_time()
        function(amount)
        times.append(time.thread_time() - start)
    return sorted(times)[4] / amount


class Call(NamedTuple):
    struck: set[str]  # the causes that strike it
    tags: dict[str, object]
    rounds: float  # of its usual work
    own_extra: float  # how many times that much it does besides
    pause_s: float | None  # for which it lets other tasks run


class Witness:
    """Notes how long each call was off the CPU, and whether it blocked."""

    def __init__(self) -> None:
        self.calls: list[tuple[float, bool]] = []

    @staticmethod
    def read() -> tuple[float, int]:
        switches = resource.getrusage(resource.RUSAGE_THREAD).ru_nvcsw
        return time.perf_counter() - time.thread_time(), switches

    def __enter__(self) -> None:
        self.before = self.read()

    def __exit__(self, *_: object) -> None:
        off_cpu_s, switches = self.read()
        self.calls.append((off_cpu_s - self.before[0], switches > self.before[1]))


class Program:
    def __init__(self, seed: int, factor: float, causes: list[str]) -> None:
        if unknown := set(causes) - ANSWERS.keys() - OTHERS.keys():
            sys.exit(f"there is no cause named {unknown.pop()!r}")
        self.random, self.factor, self.causes = random.Random(seed), factor, causes
        self.extra_s, self.lock = (factor - 1) * USUAL_S, threading.Lock()
        self.rounds = USUAL_S / each_costs(work, 20_000)
        self.pages = self.extra_s / each_costs(touch, 200)
        self.cpus = sorted(os.sched_getaffinity(0))
        self.burst_start = self.random.randrange(CALLS // 4, CALLS * 9 // 10)
        self.awaits_its_sleeps = bool({"uvloop", "gevent"} & set(causes))
        self.is_slowed_process = False
        self.turn: tuple[int, int] | None = None  # the pipes from one process and to the next
        self.witness = Witness()
        gc.freeze()
        if "collection" in causes:
            self.heap = [[] for _ in range(20_000)]
            objects = self.extra_s / each_costs(lambda _: gc.collect(), 20_000)
            self.heap = [[] for _ in range(int(objects))]

    # ---- What goes on beside the calls ----

    def now_and_then(self, seed: float, action) -> None:
        timer = random.Random(seed)
        while True:
            time.sleep(timer.uniform(0.5, 1.5) * USUAL_S / RATE)
            action()

    def write(self) -> None:
        with pz.zone("writer"), self.lock:
            time.sleep(self.extra_s + USUAL_S)

    def hog(self) -> None:
        with pz.zone("hog"):
            work(self.rounds * (self.factor - 1))

    def stand_by(self, share_of_extra: float) -> None:
        with pz.zone("bystander"):
            time.sleep(USUAL_S)  # This lets the call begin.
            if "sleeper" in self.causes:
                time.sleep(self.extra_s * share_of_extra)
            else:
                deadline_s = time.perf_counter() + self.extra_s * share_of_extra
                while time.perf_counter() < deadline_s:
                    hashlib.sha256(bytes(100_000))  # This lets go of the GIL.

    def start_rival(self) -> int:
        os.sched_setaffinity(0, self.cpus[:1])
        if not (pid := os.fork()):
            self.now_and_then(self.random.random(), lambda: work(self.rounds * (self.factor - 1)))
        os.nice(10)
        if "napping" in self.causes:  # A batch thread does not take the CPU as it wakes.
            os.sched_setscheduler(0, os.SCHED_BATCH, os.sched_param(0))
        return pid

    def poll(self) -> None:
        with pz.zone("poll"):
            pass
        if self.random.random() < RATE:
            with pz.zone("neighbour"):
                time.sleep(self.extra_s)

    # ---- The calls ----

    def draw(self, index: int) -> tuple[set[str], dict[str, object]]:
        """Chooses the causes that strike one call, and its tags."""
        chance = self.random
        struck = {cause for cause in self.causes if chance.random() < RATE} - {"decoy"}
        tags = {
            "index": index,
            "batch": index // 100,
            "user": chance.randrange(100_000),
            "shard": chance.randrange(40),
            "score": chance.random(),
            "colour": chance.choice(["red", "green", "blue"]),
            "route": "/export" if "route" in struck else chance.choice(["/", "/search", "/item"]),
            "size": round(chance.uniform(900, 1100) * (self.factor if "input" in struck else 1)),
        }
        if "decoy" in self.causes:
            tags["retried"] = chance.random() < (0.6 if struck else 0.05)
            tags["lines"] = round(tags["size"] / 40 * chance.lognormvariate(0, 0.3))
        if "pair" in self.causes:
            tags["flag"] = chance.random() < 3 * RATE
        if "sizes" in self.causes:
            tags["rows"], tags["columns"] = (round(chance.lognormvariate(4, 0.5)) for _ in "rc")
        return struck, tags

    def usual_work(self, struck: set[str], tags: dict[str, object]) -> float:
        """How many times the usual work a call does, in itself and its children alike."""
        if "input" in self.causes:
            return tags["size"] / 1000
        if "napping" in self.causes:
            return 0.02
        if "sizes" in self.causes:
            return tags["rows"] * tags["columns"] / 3000
        share = self.random.uniform(0.9, 1.1)
        if "quick-cpu" in self.causes:
            is_quick = "work" in struck or self.random.random() < 0.25
            os.sched_setaffinity(0, [self.cpus[0 if is_quick else -1]])
            return share * 0.6 if is_quick else share
        return share

    def does_more_work(self, struck: set[str], tags: dict[str, object]) -> bool:
        if "pair" in self.causes:
            return tags["flag"] and tags["route"] == "/search"
        if "burst" in self.causes:
            return 0 <= tags["index"] - self.burst_start < RATE * CALLS
        if self.is_slowed_process:
            return "slow-process" in self.causes or self.random.random() < WORKERS * RATE
        return bool(struck & {"route", "work"})

    def prepare(self, index: int) -> Call:
        if self.turn and index % CALLS_IN_TURN == 0:
            if index:
                os.write(self.turn[1], b".")
            os.read(self.turn[0], 1)
        struck, tags = self.draw(index)
        if "sleep" in struck and {"sleeper", "worker"} & set(self.causes):
            threading.Thread(target=self.stand_by, args=[self.random.uniform(0.4, 0.7)]).start()
        pause_s = None
        if "sleep" in struck and self.awaits_its_sleeps:
            pause_s = self.extra_s
        elif "napping" in self.causes and self.awaits_its_sleeps:
            pause_s = NAP_S
        elif "neighbour" in self.causes or (
            "uncounted" in self.causes and self.random.random() < 0.9
        ):
            pause_s = 0
        own_extra = self.factor - 1 if self.does_more_work(struck, tags) else 0
        return Call(struck, tags, self.rounds * self.usual_work(struck, tags), own_extra, pause_s)

    def step(self, call: Call) -> None:
        grandchild_extra = self.factor - 1 if "grandchild" in call.struck else 0
        with self.lock:
            work(call.rounds * (0.6 + call.own_extra))
        with pz.zone("load"):
            work(call.rounds * 0.2)
            with pz.zone("decode"):
                work(call.rounds * (0.2 + grandchild_extra))
        if "pages" in call.struck:
            touch(self.pages)
        if "two-faults" in self.causes and call.own_extra:
            touch(2)
        if "sleep" in call.struck and not self.awaits_its_sleeps:
            time.sleep(self.extra_s)
        if "napping" in self.causes and not self.awaits_its_sleeps:
            time.sleep(NAP_S)
        if "collection" in call.struck:
            gc.collect()

    # ---- The ways to run them ----

    async def in_tasks(self, calls: int) -> None:
        async def companion() -> None:
            while "neighbour" in self.causes:
                self.poll()
                await asyncio.sleep(0)
            while self.awaits_its_sleeps:
                with pz.zone("heartbeat"):
                    await asyncio.sleep(HEARTBEAT_S)

        task = asyncio.create_task(companion())
        for call in map(self.prepare, range(calls)):
            with self.witness, pz.zone("step", **call.tags):
                self.step(call)
                if call.pause_s is not None:
                    await asyncio.sleep(call.pause_s)
        task.cancel()

    def in_greenlets(self, calls: int) -> None:
        import gevent
        from greenlet import settrace

        if "uncounted" in self.causes:
            settrace(lambda event, greenlets: None)  # This replaces perfzone's tracer.

        def companion() -> None:
            while "neighbour" in self.causes:
                self.poll()
                gevent.sleep(0)
            while True:
                with pz.zone("heartbeat"):
                    gevent.sleep(HEARTBEAT_S)

        greenlet = gevent.spawn(companion)
        for call in map(self.prepare, range(calls)):
            with self.witness, pz.zone("step", **call.tags):
                self.step(call)
                if call.pause_s is not None:
                    gevent.sleep(call.pause_s)
        greenlet.kill()

    def run(self, calls: int) -> None:
        for cause, action in ("lock", self.write), ("gil", self.hog):
            if cause in self.causes:
                arguments = self.random.random(), action
                threading.Thread(
                    target=self.now_and_then, args=arguments, name=cause, daemon=True
                ).start()
        if "gevent" in self.causes:
            self.in_greenlets(calls)
        elif "uvloop" in self.causes:
            import uvloop

            uvloop.run(self.in_tasks(calls))
        else:
            asyncio.run(self.in_tasks(calls))
        slowed_pid = os.getpid() if self.is_slowed_process else None
        print(json.dumps({"slowed_pid": slowed_pid, "calls": self.witness.calls}), flush=True)

    def run_in_processes(self) -> None:
        """They take short turns, so that none preempts another and all meet the same machine."""
        slowed = None if "processes" in self.causes else self.random.randrange(WORKERS)
        pipes = [os.pipe() for _ in range(WORKERS)]
        for worker in range(WORKERS):
            seed = self.random.random()
            if not os.fork():
                self.random.seed(seed)
                with pz.zone("warm-up"):  # A forked process's first call copies many pages.
                    self.step(self.prepare(0))
                self.is_slowed_process = worker == slowed
                self.turn = pipes[worker][0], pipes[(worker + 1) % WORKERS][1]
                try:
                    self.run(CALLS // WORKERS)
                finally:
                    os.write(self.turn[1], b"." * CALLS)  # The next need never wait again.
                os._exit(0)
        os.write(pipes[0][1], b".")
        statuses = [os.wait()[1] for _ in range(WORKERS)]
        if any(statuses):
            sys.exit("a worker failed")


def main() -> None:
    program = Program(int(sys.argv[1]), float(sys.argv[2]), sys.argv[3:])
    rival = "rival" in program.causes and program.start_rival()
    try:
        if {"slow-process", "flaky-process", "processes"} & set(program.causes):
            program.run_in_processes()
        else:
            program.run(CALLS)
    finally:
        if rival:
            os.kill(rival, signal.SIGKILL)


if __name__ == "__main__":
    main()
