"""A thread that is born, works and dies inside another's zone."""

import gc
import os
import threading
import time

import perfzone as pz
from perfzone._meters import spin


def work(rounds, calls):
    spin(rounds)
    for _ in range(calls):
        os.getppid()


gc.disable()  # one collection is over a million instructions
with pz.zone("z"):
    thread = threading.Thread(target=work, args=(50_000_000, 7))
    thread.start()
    work(20_000_000, 3)
    thread.join()
    while os.path.exists(f"/proc/self/task/{thread.native_id}"):  # its counters cannot be read yet
        time.sleep(0.001)
