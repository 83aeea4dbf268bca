"""A thread that is born, works and dies inside another's zone."""

import os
import threading

import perfzone as pz
from perfzone._meters import spin


def work(rounds, calls):
    spin(rounds)
    for _ in range(calls):
        os.getppid()


with pz.zone("z"):
    thread = threading.Thread(target=work, args=(50_000_000, 7))
    thread.start()
    work(20_000_000, 3)
    thread.join()
