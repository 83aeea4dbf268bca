"""What the compactor costs: while the service is idle, and while its workers come and go at once.

In the second part each worker makes a few calls and leaves without closing its file, which then
takes 128 KiB until the compactor has it.
"""

import argparse
import os
import subprocess
import sys
import time
from pathlib import Path

from measuring import PERFZONE, judge, scratch
from soak import MIB, children_of, size_of, wait_until

import perfzone as pz

TOTAL_MIB = 64
IDLE_WORKERS = 8
PROGRAM = f"""
import os, sys, time
import perfzone as pz

def work():
    for number in range(20):
        with pz.zone("request", route=f"/{{number % 4}}", method="GET"), pz.zone("step"):
            pass

reading, writing = os.pipe()
for _ in range({IDLE_WORKERS}):
    if not os.fork():
        os.close(writing)
        work()
        os.read(reading, 1)
        os._exit(0)
for line in sys.stdin:
    for _ in range(int(line)):
        if not (pid := os.fork()):
            work()
            os._exit(0)
        os.waitpid(pid, 0)
    print(flush=True)
"""


def cpu_seconds(pid: int) -> float:
    """Its own, and that of the children which it has waited for."""
    fields = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()
    own_ns = int(Path(f"/proc/{pid}/schedstat").read_text().split()[0])
    return own_ns / 1e9 + (int(fields[13]) + int(fields[14])) / os.sysconf("SC_CLK_TCK")


def resident_mib(pid: int) -> float:
    return int(Path(f"/proc/{pid}/statm").read_text().split()[1]) * os.sysconf("SC_PAGESIZE") / MIB


class Run:
    def __init__(self, recording: Path, launcher: subprocess.Popen[bytes]) -> None:
        self._recording, self._launcher = recording, launcher
        self.peak_bytes = 0
        wait_until(lambda: children_of(launcher.pid, "perfzone.compacting"))
        (self.compactor,) = children_of(launcher.pid, "perfzone.compacting")
        os.set_blocking(launcher.stdout.fileno(), False)

    def idle_percent(self, seconds: float) -> float:
        for _ in range(3):
            time.sleep(1)
            wait_until(lambda: not children_of(self.compactor, "perfzone.compacting"))
        before = cpu_seconds(self.compactor)
        time.sleep(seconds)
        return 100 * (cpu_seconds(self.compactor) - before) / seconds

    def churn(self, workers: int) -> None:
        began, before = time.monotonic(), cpu_seconds(self.compactor)
        self._launcher.stdin.write(b"%d\n" % workers)
        self._launcher.stdin.flush()
        while not self._launcher.stdout.read():
            self.peak_bytes = max(self.peak_bytes, size_of(self._recording))
            time.sleep(0.05)
        rate = workers / (time.monotonic() - began)
        each_ms = 1000 * (cpu_seconds(self.compactor) - before) / workers
        print(
            f"{workers:,} workers at {rate:,.0f} a second: {each_ms:.2f} ms of the compactor's CPU "
            f"for each, and it then holds {resident_mib(self.compactor):.1f} MiB"
        )


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--workers", type=int, default=10_000, help="in each of three rounds")
    parser.add_argument("--idle-seconds", type=float, default=20)
    arguments = parser.parse_args()
    with scratch() as place:
        recording = place / "rec"
        command = [*PERFZONE, "run", "-o", recording, "--max-total", f"{TOTAL_MIB}M", "--"]
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
        with subprocess.Popen([*command, sys.executable, "-c", PROGRAM], **pipes) as launcher:
            run = Run(recording, launcher)
            memory = []
            for _ in range(3):
                run.churn(arguments.workers)
                memory.append(resident_mib(run.compactor))
            idle = run.idle_percent(arguments.idle_seconds)
        began = time.monotonic()
        found = sum(row["calls"] for row in pz.load(recording).report().as_dict()["routes"])
        print(f"The report takes {time.monotonic() - began:.1f} s")
    return judge(
        (f"Percent of a CPU, with {IDLE_WORKERS} idle workers", idle, 0.3),
        ("Memory after the third round, over that after the second", memory[2] / memory[1], 1.2),
        ("Largest size, as a share of the bound", run.peak_bytes / TOTAL_MIB / MIB, 1.1),
        ("Requests miscounted", abs(found - 20 * (3 * arguments.workers + IDLE_WORKERS)), 0),
    )


if __name__ == "__main__":
    sys.exit(main())
