"""What a zone costs while its recording is paused, beside one that is recorded or switched off.

Each figure is the thread's CPU time in the quickest of many batches, less that of an empty loop.
"""

import collections
import ctypes
import subprocess
import sys
import time
from collections.abc import Callable
from pathlib import Path

from measuring import LINK, judge, scratch

import perfzone as pz
from perfzone.session import control

ROUNDS, BATCHES, CALLS = 4, 50, 10_000
WAYS = ("recorded", "switched off", "paused")

Zones = Callable[[bool], None]

C_SOURCE = f"""
#include <perfzone.h>
__attribute__((visibility("default"))) void zones(int is_marked)
{{
    for (volatile int call = 0; call < {CALLS}; call++)
        if (is_marked) {{
            PZ_ZONE("empty");
        }}
}}
"""


def python_zones(is_marked: bool) -> None:
    if not is_marked:
        for _ in range(CALLS):
            pass
        return
    for _ in range(CALLS):
        with pz.zone("empty"):
            pass


def build_c_zones(directory: Path) -> Zones:
    source, library = directory / "zones.c", directory / "zones.so"
    source.write_text(C_SOURCE)
    subprocess.run(["cc", "-O2", "-shared", "-fPIC", source, *LINK, "-o", library], check=True)
    return ctypes.CDLL(str(library)).zones


def quickest_ns(zones: Zones, is_marked: bool) -> float:
    times_ns = []
    for _ in range(BATCHES):
        start_ns = time.thread_time_ns()
        zones(is_marked)
        times_ns.append(time.thread_time_ns() - start_ns)
    return min(times_ns) / CALLS


def main() -> bool:
    with scratch() as directory, pz.record(directory / "rec") as recording:
        languages = {"Python": python_zones, "C": build_c_zones(directory)}
        found = collections.defaultdict(list)
        for way in WAYS * ROUNDS:
            pz.set_enabled(way != "switched off")
            control.switch(recording.path, pauses=way == "paused", interval_ns=control.INTERVAL_NS)
            for language, zones in languages.items():
                found[language, way].append(quickest_ns(zones, True) - quickest_ns(zones, False))
        if recording.report().as_dict()["calls"] < len(languages) * ROUNDS * BATCHES * CALLS:
            sys.exit("the calls were not all recorded")

    checks = []
    for language in languages:
        ns = {way: min(found[language, way]) for way in WAYS}
        print(f"{language}: " + "; ".join(f"{way} {ns[way]:.1f} ns" for way in WAYS))
        label = f"a paused zone of {language}, times a recorded one"
        checks.append((label, ns["paused"] / ns["recorded"], 1))
    return judge(*checks)


if __name__ == "__main__":
    sys.exit(main())
