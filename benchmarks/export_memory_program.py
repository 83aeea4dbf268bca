"""The programs of export_memory.py. The arguments are the shape, and the number of calls."""

import asyncio
import concurrent.futures
import os
import sys

import perfzone as pz

WORKERS, CROWD, SHORT_LIVED, TASKS = 8, 300, 2000, 1000


def plain(calls: int) -> None:
    for _ in range(calls):
        with pz.zone("x"):
            pass


def tags(calls: int) -> None:
    """Inside one call that lasts throughout, and counts all along."""
    with pz.zone("main"):
        for number in range(calls // 2):
            pz.count("items")
            with pz.zone("request", route=f"/items/{number % 20}", user=f"user {number}"):  # noqa: SIM117
                with pz.zone("query", rows=number % 1000):
                    pass


def tasks(calls: int) -> None:
    """Each of many open calls spawns one short task after another."""

    async def step() -> None:
        with pz.zone("step"):
            await asyncio.sleep(0)
            plain(8)

    async def connection() -> None:
        for _ in range(calls // TASKS // 100):
            with pz.zone("connection"):
                for _ in range(11):
                    await asyncio.create_task(step())

    async def main() -> None:
        await asyncio.gather(*(connection() for _ in range(TASKS)))

    asyncio.run(main())


def jobs(calls: int) -> None:
    """Each request gets its tag from a job on another thread."""

    def job(number: int) -> None:
        pz.tag(user=f"user {number}")
        plain(19)

    with concurrent.futures.ThreadPoolExecutor(4) as pool:
        for number in range(calls // 20):
            with pz.zone("request"):
                pool.submit(job, number).result()


def frames(calls: int) -> None:
    for number in range(calls // 100):
        pz.frame()
        plain(99)
        pz.add_gpu_zone("draw", number * 1000, number * 1000 + 500)


def forked(calls: int, processes: int) -> None:
    """The processes all run at once, by turns."""
    plain(1)
    for _ in range(processes):
        if not os.fork():
            for _ in range(10):
                plain(calls // processes // 10)
                os.sched_yield()
            os._exit(0)
    for _ in range(processes):
        os.wait()


def crowd(calls: int) -> None:
    """Hundreds of processes are alive at once, as each waits for the last to be born."""
    plain(1)
    wait, release = os.pipe()
    for _ in range(CROWD):
        if not os.fork():
            os.close(release)
            with pz.zone("worker"):
                plain(calls // CROWD // 20)
                os.read(wait, 1)
                plain(calls // CROWD * 19 // 20)
            os._exit(0)
    os.close(release)
    for _ in range(CROWD):
        os.wait()


def workers(calls: int) -> None:
    forked(calls, WORKERS)


def processes(calls: int) -> None:
    for _ in range(SHORT_LIVED // 50):
        forked(calls * 50 // SHORT_LIVED, 50)


passes = tags

if __name__ == "__main__":
    globals()[sys.argv[1]](int(sys.argv[2]))
