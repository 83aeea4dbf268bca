"""A recording with every kind of call that comes out of order, and limits so small that reading it
takes all the paths that only a huge one would."""

import functools
import sys

from helpers import run, session_directory

import perfzone as pz
from perfzone.recording import calls, frame_numbers, passes, sorting, spool

REQUESTS, WORKERS, ON_A_THREAD = 150, 2, 1000

PROGRAM = f"""
import asyncio, concurrent.futures, os, threading, time
import perfzone as pz

def spin(count):
    for number in range(count):
        with pz.zone("outer", number=number):
            with pz.zone("inner"):
                pass

def job(number):
    pz.tag(user=f"user {{number}}")
    pz.count("rows", 2)
    spin(5)

async def task(number):
    with pz.zone("await", mixed=number if number % 2 else number / 4):
        for step in range(20):
            with pz.zone("step", label=f"step {{step}}"):
                await asyncio.sleep(0)
            pz.count("steps")
            pz.tag(last=f"step {{step}}")

async def tasks():
    with pz.zone("gather"):
        await asyncio.gather(*map(task, range(30)))

def renamed():
    spin({ON_A_THREAD})
    pz.set_thread_name("last name")

pz.set_attrs(phase="first")
with pz.zone("main", odd=1):
    pz.set_attrs(phase="second")
    for worker in range({WORKERS}):
        if not os.fork():
            with pz.zone("never ends", odd="text"):
                spin(2500)
                os._exit(0)
    threads = [threading.Thread(target=renamed) for _ in range(2)]
    for thread in threads:
        thread.start()
    asyncio.run(tasks())
    with concurrent.futures.ThreadPoolExecutor(2) as pool:
        for number in range({REQUESTS}):
            pz.frame()
            with pz.zone("request", request=number):
                list(pool.map(job, [number] * 2))
                pz.add_gpu_zone("draw", number * 1000, number * 1000 + 500)
    for thread in threads:
        thread.join()
    for worker in range({WORKERS}):
        os.wait()
    pz.tag(late=1.5)
"""


@functools.cache
def varied_recording():
    path = session_directory() / "varied-calls"
    run([sys.executable, "-c", PROGRAM], env={"PERFZONE_OUTPUT": str(path)})
    return pz.load(path)


def cramp(monkeypatch):
    for module, name, value in [
        (calls, "MOST_BLOCKS", 1),
        (frame_numbers, "BLOCKS_IN_A_PIECE", 1),
        (calls, "BATCH_ROWS", 1000),
        (calls, "MOST_OPEN_FILES", 1),
        (passes, "_ROWS", 100),
        (sorting, "MEMORY_BYTES", 500_000),
        (sorting, "_CHUNKS_IN_MEMORY", 6),
        (sorting, "_LEAST_NEW_ROWS", 100),
        (spool, "MEMORY_BYTES", 1000),
    ]:
        monkeypatch.setattr(module, name, value)
