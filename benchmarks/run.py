"""Runs benchmarks, keeps what they print under build/bench/, and lists what they missed.

    run.py [--python PYTHON]... [NAME ...]

`make bench` installs what they need, and then runs this. A benchmark exits with 0 if it met its
targets, and with measuring.MISSED if it did not. Any other end is a crash.
"""

import argparse
import contextlib
import os
import platform
import re
import signal
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import NamedTuple

from measuring import BUILD, MISSED, ROOT

SCRIPTS = Path(__file__).parent
OUTPUT = BUILD / "bench"
TIMEOUT_SECONDS = 45 * 60
LINES_OF_A_CRASH = 8

# Each name has its script and its arguments. These need the machine to themselves.
ALONE = {
    "overhead": "overhead.py",
    "native_zone": "native_zone.py",
    "nvtx_ranges": "nvtx_ranges.py",
    "counters": "counters.py",
    "sleeping_calls": "sleeping_calls.py",
    "stalls": "stalls.py",
    "slowdown": "slowdown.py",
    "sampler_overhead": "sampler_overhead.py",
    "machine_notes": "machine_notes.py",
    "memory": "memory.py",
    "allocation_samples": "allocation_samples.py",
    "resource_costs": "resource_costs.py",
    "request_share": "request_share.py",
    "service_share": "service_share.py",
    "spans": "spans.py",
    "task_costs": "task_costs.py",
    "pausing": "pausing.py",
    "compactor_costs": "compactor_costs.py",
    "scrapes": "scrapes.py",
    "frames": "frames.py",
    "torch_loop": "torch_loop.py",
    "scale": "scale.py",
    "explain_speed": "explain_speed.py",
    "slicing": "slicing.py",
    "page_speed": "page_speed.py",
    "many_ranks": "many_ranks.py",
    "export_speed": "export_speed.py",
    "explain_accuracy": "explain_accuracy.py",
    "line_accuracy": "line_accuracy.py",
    "blame_server": "blame_server.py",
    "real_slowdowns": "real_slowdowns.py",
    "machine_accuracy": "machine_accuracy.py rival* nothing busy*",
    "service_accuracy": "service_accuracy.py",
    "django_accuracy": "service_accuracy.py --framework django --seeds 5000-5004",
    "stragglers": "stragglers.py",
    "torn_stacks": "torn_stacks.py",
    "native_frames": "native_frames.py",
    "compare_accuracy": "compare_accuracy.py",
    "compare_by_accuracy": "compare_by_accuracy.py 0",
}

# These count things, measure memory, or keep a clock of their own, so a busy machine does not
# change their figures. They run last and side by side, the longest first.
TOGETHER = {
    "scripted_day": "scripted_day.py",
    "export_memory": "export_memory.py",
    "soak": "soak.py",
    "compare_by_simulated": "compare_by_accuracy.py 100 0",
    "throttling_accuracy": "machine_accuracy.py throttled under-its-limit",
    "cpython_suite": "cpython_suite.py",
    "history_speed": "history_speed.py",
    "zone_instructions": "zone_instructions.py",
}
BENCHMARKS = ALONE | TOGETHER


class Result(NamedTuple):
    name: str
    seconds: float
    outcome: str  # "met", "missed" or "crashed"
    details: list[str]  # the targets that it missed, or its last words


class Runner:
    def __init__(self, other_pythons: list[str]) -> None:
        self._other_pythons = other_pythons
        self.is_stopping = threading.Event()

    def run(self, name: str) -> Result:
        """NAME.txt gets its figures, and NAME.log all that it wrote to standard error."""
        script, *arguments = BENCHMARKS[name].split()
        if name == "overhead":
            arguments += [sys.executable, *self._other_pythons]
        figures, log = OUTPUT / f"{name}.txt", OUTPUT / f"{name}.log"
        start = time.monotonic()
        with figures.open("w") as stdout, log.open("w") as stderr:
            benchmark = subprocess.Popen(
                [sys.executable, "-u", SCRIPTS / script, *arguments],
                stdin=subprocess.DEVNULL,
                stdout=stdout,
                stderr=stderr,
                process_group=0,
            )
            status = self._wait(benchmark, start + TIMEOUT_SECONDS)
        seconds = time.monotonic() - start

        printed = figures.read_text(errors="replace")
        if status == 0:
            outcome, details = "met", []
        elif status == MISSED:
            outcome, details = "missed", re.findall(r"^(.*) MISSED$", printed, re.MULTILINE)
        else:
            ending = "It was stopped." if status is None else f"Its exit status was {status}."
            last_words = log.read_text(errors="replace").splitlines()[-LINES_OF_A_CRASH:]
            outcome, details = "crashed", [*last_words, ending]
        printed = f"== {name}: {outcome}, in {seconds:.0f} s\n{printed}"
        figures.write_text(printed)
        print(printed, flush=True)
        return Result(name, seconds, outcome, details)

    def _wait(self, benchmark: subprocess.Popen[bytes], deadline: float) -> int | None:
        """Gives None if it had to be stopped. What it leaves running would disturb the next one."""
        while benchmark.poll() is None and time.monotonic() < deadline:
            if self.is_stopping.wait(1):
                break
        status = benchmark.poll()
        if status is None:
            os.killpg(benchmark.pid, signal.SIGINT)  # This lets it stop its servers.
            with contextlib.suppress(subprocess.TimeoutExpired):
                benchmark.wait(30)
        with contextlib.suppress(ProcessLookupError):
            os.killpg(benchmark.pid, signal.SIGKILL)
        benchmark.wait()
        return status

    def run_all(self, names: list[str], at_once: int) -> list[Result]:
        with ThreadPoolExecutor(at_once) as pool:
            try:
                return list(pool.map(self.run, names))
            except KeyboardInterrupt:
                self.is_stopping.set()
                raise


def describe_machine() -> str:
    cpu = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    describe = "git describe --always --dirty 2>/dev/null"
    commit = subprocess.run(describe, shell=True, cwd=ROOT, capture_output=True, text=True).stdout
    return (
        f"{len(os.sched_getaffinity(0))} cores of {cpu[1] if cpu else platform.machine()}, "
        f"Linux {platform.release()}, Python {platform.python_version()}, "
        f"commit {commit.strip() or 'unknown'}, load average {os.getloadavg()[0]:.2f} at the start"
    )


def summarize(results: list[Result]) -> list[str]:
    lines = [f"{each.name:24}{each.seconds:6.0f} s  {each.outcome}" for each in results]
    for outcome, heading in ("missed", "Targets missed"), ("crashed", "Benchmarks that crashed"):
        found = [each for each in results if each.outcome == outcome]
        lines += ["", f"{heading}:" if found else f"{heading}: none"]
        for each in found:
            lines += [f"  {each.name}", *(f"    {detail}" for detail in each.details)]
    return lines


def main() -> int:
    parser = argparse.ArgumentParser(description="Runs all the benchmarks, or those named.")
    parser.add_argument("names", nargs="*", metavar="NAME", help=", ".join(BENCHMARKS))
    parser.add_argument("--python", action="append", default=[], help="for a column of `overhead`")
    arguments = parser.parse_args()
    if unknown := set(arguments.names) - BENCHMARKS.keys():
        parser.error(f"there is no {', '.join(unknown)}; choose from {', '.join(BENCHMARKS)}")
    names = [name for name in BENCHMARKS if name in (arguments.names or BENCHMARKS)]

    signal.signal(signal.SIGTERM, signal.default_int_handler)
    OUTPUT.mkdir(parents=True, exist_ok=True)
    machine, start = describe_machine(), time.monotonic()
    runner = Runner(arguments.python)
    results = runner.run_all([name for name in names if name in ALONE], at_once=1)
    results += runner.run_all([name for name in names if name in TOGETHER], at_once=2)
    minutes = (time.monotonic() - start) / 60
    summary = "\n".join([machine, f"It took {minutes:.0f} minutes.", "", *summarize(results), ""])
    # A run of a few benchmarks must not replace the summary of a whole one.
    (OUTPUT / ("summary-of-some.txt" if arguments.names else "summary.txt")).write_text(summary)
    print(f"{summary}\nThe figures of each are in {OUTPUT.relative_to(ROOT)}/.")
    return int(any(each.outcome != "met" for each in results))


if __name__ == "__main__":
    sys.exit(main())
