"""The program of which `samples-1.tar.xz` is a recording. Its samples reach their size limit.

A released recording is never made again. For a new format of samples, add one beside it:
    perfzone run -o rec --stacks 1000 --max-size 1M \\
        -- python - < tests/recordings/sampled_program.py
"""

import asyncio
import os
import threading
import time
import zlib

import perfzone as pz

lock = threading.Lock()


def hold(is_held):
    with lock:
        is_held.set()
        time.sleep(0.2)


def wait_for_lock():
    is_held = threading.Event()
    threading.Thread(target=hold, args=(is_held,)).start()
    is_held.wait()
    with pz.zone("locked"), lock:
        pass


async def request():
    with pz.zone("awaiting"):
        await asyncio.sleep(0.2)


def compress(seconds):
    data = os.urandom(100_000)
    end = time.monotonic() + seconds
    while time.monotonic() < end:
        zlib.compress(data)


with pz.zone("asleep"):
    time.sleep(0.2)
wait_for_lock()
asyncio.run(request())
compress(4)
