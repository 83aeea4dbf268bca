"""What a zone costs with counters, beside the system calls that it needs, PAPI and scope-profiler.

The cases take turns, each with only its own events open. A figure is the best batch.
"""

import contextlib
import ctypes
import subprocess
import sys
from collections import defaultdict
from collections.abc import Callable, Iterator
from pathlib import Path
from time import perf_counter_ns

from measuring import BUILD, LINK, judge, scratch
from scope_profiler import ProfileManager

import perfzone as pz

FOUR = "cpu-clock,minor-faults,major-faults,alignment-faults"
ROUNDS, BATCHES = 30, 5
CALLS = 4000  # which fill several blocks of the file

Loop = Callable[[int], object]


def build() -> ctypes.CDLL:
    BUILD.mkdir(exist_ok=True)
    library = BUILD / "counter_loops.so"
    source = Path(__file__).with_name("counter_loops.c")
    command = ["cc", "-O2", "-shared", "-fPIC", source, *LINK, "-o", library]
    if subprocess.run([*command, "-DWITH_PAPI", "-lpapi"], capture_output=True).returncode:
        subprocess.run(command, check=True)
    return ctypes.CDLL(str(library))


def python_zones(calls: int) -> None:
    for _ in range(calls):
        with pz.zone("x"):
            pass


def profile_regions(calls: int) -> None:
    for _ in range(calls):
        with ProfileManager.profile_region("x"):
            pass


@contextlib.contextmanager
def recording(events: str) -> Iterator[None]:
    with scratch() as directory:
        with pz.record(directory, events=events, gc=False, strict=True) as recorded:
            yield
        (zone,) = recorded.report().as_dict()["flat"]
        if {counter["status"] for counter in zone["counters"].values()} != {"exact"}:
            sys.exit(f"the zones were not all counted:\n{recorded.report()}")


@contextlib.contextmanager
def opened(native: ctypes.CDLL, what: str) -> Iterator[None]:
    if native[f"open_{what}"]():
        sys.exit(f"{what} cannot open its events")
    yield
    native[f"close_{what}"]()


def main() -> int:
    native = build()
    if has_papi := hasattr(native, "open_papi") and not native.open_papi():
        native.close_papi()
    ProfileManager.setup(
        deactivate_file_output=True, perf_events=["task-clock", "page-faults", "context-switches"]
    )
    times: dict[str, list[float]] = defaultdict(list)

    def measure(label: str, loop: Loop, calls: int = CALLS) -> None:
        for _ in range(BATCHES):
            start = perf_counter_ns()
            if loop(calls):
                sys.exit(f"{label} failed")
            times[label].append((perf_counter_ns() - start) / calls)

    for _ in range(ROUNDS):
        with opened(native, "bare"):
            measure("two bare grouped reads", native.bare_reads)
            measure("the same in assembly", native.inline_reads)
        with recording(FOUR):
            measure("PZ_ZONE, four by read()", native.zones)
            measure("pz.zone, four by read()", python_zones)
        if has_papi:
            with opened(native, "papi"):
                measure("two PAPI_read, four", native.papi_reads)
        measure("two bare reads of /proc's io", native.reads_of_proc)
        with recording("io"):
            measure("PZ_ZONE, -e io", native.zones)
            measure("pz.zone, -e io", python_zones)
        with recording("sched,minor-faults,major-faults"):
            measure("pz.zone, sched and faults", python_zones, 10_000)
        with recording(""):
            measure("pz.zone, default three", python_zones, 10_000)
        measure("scope-profiler, those three", profile_regions, 20)

    best = {label: min(batches) for label, batches in times.items()}
    for label, ns in best.items():
        print(f"{label:30}{ns:12,.0f} ns")
    targets = [("pz.zone, default three", "scope-profiler, those three", 0.001)]
    for zone in ("PZ_ZONE, four by read()", "pz.zone, four by read()"):
        targets += [(zone, "two bare grouped reads", 1.1), (zone, "two PAPI_read, four", 1)]
    if not has_papi:
        print("PAPI was not measured; it needs libpapi-dev, and a CPU that its libpfm4 knows")
    return judge(*((f"{a} / {b}", best[a] / best[b], most) for a, b, most in targets if b in best))


if __name__ == "__main__":
    sys.exit(main())
