"""What a zone costs around a call that leaves its CPU, beside what the sleep itself costs.

Such a call's probes read the thread's CPU clock and its run delay, with cold caches. The figures
are of CPU time: the median of many batches, with and without the zone in turn.
"""

import os
import statistics
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor

from measuring import judge, scratch, without_perf

import perfzone as pz

CALLS, ROUNDS = 20, 25
LENT_DESCRIPTORS = 48
MOST_SHARE = 1  # of the sleep's own cost


def sleep_plainly(seconds: float) -> None:
    time.sleep(seconds)


def sleep_in_zone(seconds: float) -> None:
    with pz.zone("x"):
        time.sleep(seconds)


def batch_us(function, seconds: float) -> float:
    start_ns = time.thread_time_ns()
    for _ in range(CALLS):
        function(seconds)
    return (time.thread_time_ns() - start_ns) / CALLS / 1000


def measure(label: str, seconds: float) -> float:
    """Returns the zone's cost as a share of the sleep's."""
    pairs = [
        (batch_us(sleep_plainly, seconds), batch_us(sleep_in_zone, seconds)) for _ in range(ROUNDS)
    ]
    sleep_us = statistics.median(plain for plain, _ in pairs)
    added_us = statistics.median(zoned - plain for plain, zoned in pairs)
    print(f"{label:44}{sleep_us:10.1f}{added_us:10.1f}{added_us / sleep_us:8.2f}", flush=True)
    return added_us / sleep_us


def measure_on_late_thread(label: str, seconds: float) -> None:
    """Other threads have taken all the descriptors, so this one must open the file each time."""
    all_started = threading.Barrier(LENT_DESCRIPTORS + 1)

    def take_descriptor() -> None:
        with pz.zone("other"):
            all_started.wait()

    with ThreadPoolExecutor(LENT_DESCRIPTORS) as others, ThreadPoolExecutor(1) as late:
        for _ in range(LENT_DESCRIPTORS):
            others.submit(take_descriptor)
        all_started.wait()
        late.submit(measure, label, seconds).result()


def main() -> int:
    setting = sys.argv[1] if sys.argv[1:] else "perf allowed"
    os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])
    print(f"{f'µs of CPU time, {setting}':44}{'sleep':>10}{'zone':>10}{'ratio':>8}")
    with scratch() as directory, pz.record(directory):
        measure("a sleep of 0.2 ms", 0.0002)
        share = measure("a sleep of 2 ms", 0.002)
        measure_on_late_thread(f"the same, after {LENT_DESCRIPTORS} other threads", 0.002)
    status = judge((f"{setting}: the zone, times the sleep", share, MOST_SHARE))
    if sys.argv[1:]:
        return status
    sys.stdout.flush()
    return (
        subprocess.run([*without_perf(), sys.executable, __file__, "perf refused"]).returncode
        or status
    )


if __name__ == "__main__":
    sys.exit(main())
