"""What a recording adds to a task's step, to a switch of greenlets, to a new task and to a job.

    python benchmarks/task_costs.py

Each is run with no zone open, when nothing is written, and inside a zone. A figure is the best
batch in CPU time, less the best batch with no recording. The recordings take turns with those.
"""

import asyncio
import contextlib
import math
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from time import process_time_ns

import gevent
import greenlet
import uvloop
from measuring import scratch

import perfzone as pz

BATCH = 2000
BATCHES_A_ROUND = 5
ROUNDS = 6

Around = Callable[[], contextlib.AbstractContextManager[object]]


async def take_steps(around: Around) -> None:
    with around():
        for _ in range(BATCH):
            await asyncio.sleep(0)


async def do_nothing() -> None:
    pass


async def make_tasks(around: Around) -> None:
    with around():
        await asyncio.gather(*(do_nothing() for _ in range(BATCH)))


def switch(around: Around) -> None:
    """Two greenlets switch to each other, as gevent's do to and from its hub."""
    main = greenlet.getcurrent()

    def switch_back() -> None:
        for _ in range(BATCH // 2):
            main.switch()

    other = greenlet.greenlet(switch_back)
    other.switch()
    with around():
        while not other.dead:
            other.switch()


def make_greenlets(around: Around) -> None:
    with around():
        gevent.joinall([gevent.spawn(int) for _ in range(BATCH)])


def run_jobs(pool: ThreadPoolExecutor, around: Around) -> None:
    with around():
        jobs = [pool.submit(int) for _ in range(BATCH)]
        jobs[-1].result()


def best_ns(run: Callable[[Around], object], around: Around) -> float:
    best = math.inf
    for _ in range(BATCHES_A_ROUND):
        start_ns = process_time_ns()
        run(around)
        best = min(best, (process_time_ns() - start_ns) / BATCH)
    return best


def measure(run: Callable[[Around], object]) -> tuple[float, float, float]:
    """The nanoseconds with no recording, and what one adds with no zone open and inside a zone."""
    plain = idle = in_zone = math.inf
    for _ in range(ROUNDS):
        plain = min(plain, best_ns(run, contextlib.nullcontext))
        with scratch() as directory, pz.record(directory, gc=False):
            idle = min(idle, best_ns(run, contextlib.nullcontext))
            in_zone = min(in_zone, best_ns(run, partial(pz.zone, "request")))
    return plain, idle - plain, in_zone - plain


def main() -> None:
    cases: dict[str, Callable[[Around], object]] = {
        "step, asyncio": lambda around: asyncio.run(take_steps(around)),
        "step, uvloop": lambda around: uvloop.run(take_steps(around)),
        "task, asyncio": lambda around: asyncio.run(make_tasks(around)),
        "task, uvloop": lambda around: uvloop.run(make_tasks(around)),
        "switch": switch,
        "greenlet, gevent": make_greenlets,
        "job": partial(run_jobs, ThreadPoolExecutor(1)),
    }
    print(f"{'ns':18}{'unrecorded':>12}{'+ no zone':>12}{'+ in a zone':>12}")
    for label, run in cases.items():
        plain, idle, in_zone = measure(run)
        print(f"{label:18}{plain:12.0f}{idle:12.0f}{in_zone:12.0f}")


if __name__ == "__main__":
    main()
