"""The program of which `1.tar.xz` is a recording, in format 1. It writes every kind of record.

A released recording is never made again. For a new format, add one beside it:

    perfzone run -o rec -e minor-faults,cpu-clock,cycles --counter-sample 2 \\
        --max-size 1M --auto -- python - < tests/recordings/program.py
"""

import asyncio
import contextlib
import ctypes
import gc
import mmap
import os
import threading
import time

import perfzone as pz


class Device:
    name = "Device"

    def mark(self):
        return pz.now_ns()

    def read(self, mark):
        return mark


def pages(count):
    with mmap.mmap(-1, count * 4096) as memory:
        memory[::4096] = bytes(count)


def yielding():
    with pz.zone("around a yield"):
        yield


@pz.zone("generator")
def generator():
    yield 1
    yield 2


async def request(route):
    with pz.zone("request", route=route):
        await asyncio.sleep(0.002)


async def serve():
    with pz.zone("serve"):
        await asyncio.gather(request("/a"), request("/b"))
    task = asyncio.create_task(request("/never"))
    await asyncio.sleep(0)
    task.cancel()


def everything():
    pz.set_attrs(level=3, map="cave")
    for step in range(30):
        pz.frame()
        with pz.zone("step", step=step, load=0.5, big=2**63, cached=step % 2 == 0):
            pz.count("pages", size := 400 if step % 10 == 9 else 4)
            with pz.zone("touch"):
                pages(size)
            with pz.gpu_zone("timed", device):
                pz.add_gpu_zone("added", step * 1000, step * 1000 + 500, quality=2)
    pz.frame()
    pz.set_attrs(level=None, map=None)
    with contextlib.suppress(KeyError), pz.zone("failing"):
        gc.collect()
        raise KeyError
    list(generator())
    steps = yielding()
    with pz.zone("outlived"):
        next(steps)
    steps.close()
    asyncio.run(serve())
    thread = threading.Thread(target=pz.zone("threaded")(time.sleep), args=(0.001,), name="worker")
    thread.start()
    thread.join()


def too_short():
    pass


def in_child(work):
    if not os.fork():
        work()
        os._exit(0)
    os.wait()


def filling():
    with pz.zone("main"):
        everything()
        for _ in range(700):
            with pz.gpu_zone("device filler", device):
                pass
        for _ in range(40_000):
            with pz.zone("filler"):
                pass


def dying():
    with pz.zone("killed"):
        pz.count("pages", 1)
        os._exit(0)


device = Device()
gc.disable()
in_child(filling)
in_child(dying)
for _ in range(1100):
    too_short()
everything()
with pz.zone("long"):
    time.sleep(4.4)
ctypes.CDLL(None).prctl(31)  # switches the counters off
with pz.zone("uncounted"):
    time.sleep(0.002)
