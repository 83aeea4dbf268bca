"""A program whose zone `step` has a tail with known causes, for judging `perfzone explain`.

    PERFZONE_OUTPUT=rec python planted.py SEED FACTOR [CAUSE...]

About one call in thirty takes FACTOR times as long. Every call has tags that mean nothing.
"""

import asyncio
import gc
import mmap
import os
import random
import signal
import sys
import threading
import time

import perfzone as pz

CALLS, RATE, USUAL_S = 1000, 0.03, 300e-6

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


class Program:
    def __init__(self, seed: int, factor: float, causes: list[str]) -> None:
        self.random, self.factor, self.causes = random.Random(seed), factor, causes
        self.extra_s, self.lock = (factor - 1) * USUAL_S, threading.Lock()
        self.rounds = USUAL_S / each_costs(work, 20_000)
        self.pages = self.extra_s / each_costs(touch, 200)
        gc.freeze()
        if "collection" in causes:
            self.heap = [[] for _ in range(20_000)]
            objects = self.extra_s / each_costs(lambda _: gc.collect(), 20_000)
            self.heap = [[] for _ in range(int(objects))]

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

    def start_rival(self) -> int:
        os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])
        if not (pid := os.fork()):
            self.now_and_then(self.random.random(), lambda: work(self.rounds * (self.factor - 1)))
        os.nice(10)
        return pid

    def draw(self, index: int) -> tuple[set[str], dict[str, object]]:
        chance = self.random
        struck = {cause for cause in self.causes if chance.random() < RATE}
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
        if "decoy" in self.causes:  # these tend to come with a cause, but are not one
            tags["retried"] = chance.random() < (0.6 if struck - {"decoy"} else 0.05)
            tags["lines"] = round(tags["size"] / 40 * chance.lognormvariate(0, 0.3))
        return struck, tags

    async def step(self, struck: set[str], tags: dict[str, object]) -> None:
        rounds = self.rounds * (
            tags["size"] / 1000 if "input" in self.causes else self.random.uniform(0.9, 1.1)
        )
        route_extra = self.factor - 1 if "route" in struck else 0
        grandchild_extra = self.factor - 1 if "grandchild" in struck else 0
        with pz.zone("step", **tags):
            with self.lock:
                work(rounds * (0.6 + route_extra))
            with pz.zone("load"):
                work(rounds * 0.2)
                with pz.zone("decode"):
                    work(rounds * (0.2 + grandchild_extra))
            if "pages" in struck:
                touch(self.pages)
            if "sleep" in struck:
                time.sleep(self.extra_s)
            if "collection" in struck:
                gc.collect()
            if "neighbour" in self.causes:
                await asyncio.sleep(0)

    async def neighbour(self) -> None:
        while True:
            with pz.zone("poll"):
                pass
            if self.random.random() < RATE:
                with pz.zone("neighbour"):
                    time.sleep(self.extra_s)
            await asyncio.sleep(0)

    async def run(self) -> None:
        for cause, action in ("lock", self.write), ("gil", self.hog):
            if cause in self.causes:
                arguments = self.random.random(), action
                threading.Thread(
                    target=self.now_and_then, args=arguments, name=cause, daemon=True
                ).start()
        neighbour = "neighbour" in self.causes and asyncio.create_task(self.neighbour())
        for index in range(CALLS):
            await self.step(*self.draw(index))
        if neighbour:
            neighbour.cancel()


def main() -> None:
    program = Program(int(sys.argv[1]), float(sys.argv[2]), sys.argv[3:])
    rival = "rival" in program.causes and program.start_rival()
    try:
        asyncio.run(program.run())
    finally:
        if rival:
            os.kill(rival, signal.SIGKILL)


if __name__ == "__main__":
    main()
