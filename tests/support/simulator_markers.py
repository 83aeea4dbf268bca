"""What marker_tracer.c prints for each simulator, at the start and at the end of a region."""

import platform

MARKERS = {
    "gem5": (["gem5 0x40 0 0"], ["gem5 0x42 0 0"]),
    "sniper": (["sniper 1 0 0"], ["sniper 2 0 0"]),
    "sde": (["sde 0x111"], ["sde 0x222"]) if platform.machine() == "x86_64" else ([], []),
    "callgrind": (
        ["callgrind 0x43540004", "callgrind 0x43540001"],
        ["callgrind 0x43540003", "callgrind 0x43540005"],
    ),
    "pin": ([], []),
}
