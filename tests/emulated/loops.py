"""As loops.c, from Python, in zones and with pz.Counters."""

import gc
import json
import os
import sys

import perfzone as pz
from perfzone._meters import spin


def in_zone(name, rounds):
    with pz.zone(name):
        spin(rounds)


def counted(counters, rounds):
    counters.start()
    spin(rounds)
    counters.stop()
    return counters[0]


gc.disable()  # or a collection could fall inside a count
sizes = sys.argv[1:]
if "PERFZONE_OUTPUT" in os.environ:
    for name in sizes:
        for _ in range(20):
            in_zone(name, 1)  # until the interpreter has specialised it
        for _ in range(3):
            pz.set_attrs(rounds=int(name))
            in_zone(name, int(name))
        pz.set_attrs(rounds=None)
else:
    counters = pz.Counters("instructions", validate="cycles")
    for _ in range(20):
        counted(counters, 1)
    with pz.Counters("instructions", cpu=0) as on_cpu:
        spin(10**6)
    found = {
        "counters": {size: [counted(counters, int(size)) for _ in range(3)] for size in sizes},
        "bench": [pz.bench(lambda n=n: spin(n), "instructions")[0] for n in (10, 10**5)],
        "on_cpu": [on_cpu[0], on_cpu.status(0)],
    }
    print(json.dumps(found))
