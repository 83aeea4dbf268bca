"""How much longer a program runs with its stacks sampled than with --no-stacks, beside two peers.

Whole runs differ by more than the sampler costs. So a profiled and a plain copy of the program take
turns at short batches of the same work, and each pair of batches gives a ratio. Our sampler is
stopped during the plain copy's turns. The peers are not, as py-spy would then make up for the
samples that it had missed. The row for --no-stacks, measured in the same way, shows the noise.
"""

import os
import random
import signal
import statistics
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from measuring import PERFZONE, judge, scratch

from perfzone.recording.opening import open_source
from perfzone.recording.stacks import read_stacks

TARGET = 1.02
WARM_UP_BATCHES = 8  # The default rate takes this long to adapt.
PAIRS = 20

# Each batch takes about 30 ms. It answers a line of input with its time.
PROGRAM = """
import json, sys, threading, time
import perfzone as pz

def fibonacci(n):
    return n if n < 2 else fibonacci(n - 1) + fibonacci(n - 2)

def request():
    with pz.zone("request"):
        fibonacci(14)
        json.loads(json.dumps({str(key): [key, None] for key in range(50)}))

never = threading.Event()
for _ in range(int(sys.argv[1]) - 1):
    threading.Thread(target=never.wait, daemon=True).start()
for _ in sys.stdin:
    start = time.perf_counter_ns()
    for _ in range(250):
        request()
    print("took", time.perf_counter_ns() - start, flush=True)
"""


@dataclass(frozen=True)
class Setting:
    name: str
    threads: int
    is_on_one_cpu: bool  # The program and its profiler must then share that.


SETTINGS = (
    Setting("an idle core", 1, False),
    Setting("no idle core", 1, True),
    Setting("200 threads", 200, False),
)

# How many fresh pairs of processes each gets. A process's layout in memory affects its speed.
LAUNCHES = {"perfzone": 7, "--no-stacks": 2, "py-spy": 1, "pyinstrument": 1}


def command_for(profiler: str, output: Path) -> list[object]:
    """All but the script. Zones are recorded in every case."""
    run = [*PERFZONE, "run", "-o", output]
    if profiler == "perfzone":
        return [*run, "--", sys.executable]
    run += ["--no-stacks", "--"]
    if profiler == "py-spy":
        py_spy = Path(sys.executable).with_name("py-spy")
        return [*run, py_spy, "record", "-f", "raw", "-o", f"{output}.txt", "--", sys.executable]
    if profiler == "pyinstrument":
        return [*run, sys.executable, "-m", "pyinstrument", "-o", f"{output}.txt"]
    return [*run, sys.executable]


class Copy:
    """A running copy of the program, with its sampler if it has one."""

    def __init__(self, process: subprocess.Popen[str]) -> None:
        self.process = process
        self.sampler: int | None = None
        self.run_batch()
        self.sampler = find_sampler(process.pid)

    def run_batch(self) -> int:
        print(file=self.process.stdin, flush=True)
        for line in self.process.stdout:
            if line.startswith("took"):
                return int(line.split()[1])
        raise ChildProcessError(f"{self.process.args} has ended")

    def take_turn(self) -> int:
        if self.sampler:
            os.kill(self.sampler, signal.SIGCONT)
        time.sleep(0.002)  # The tick that is overdue is not one of this batch's.
        took_ns = self.run_batch()
        if self.sampler:
            os.kill(self.sampler, signal.SIGSTOP)
        return took_ns


def find_sampler(parent: int) -> int | None:
    for file in Path("/proc").glob("[0-9]*/stat"):
        try:
            start, _, rest = file.read_text(errors="replace").rpartition(")")
        except OSError:
            continue
        if start.endswith("(perfzone-sample") and int(rest.split()[1]) == parent:
            return int(file.parent.name)
    return None


@contextmanager
def running(profiler: str, setting: Setting, output: Path) -> Iterator[Copy]:
    script = output.parent / "program.py"
    script.write_text(PROGRAM)
    pinning = ["taskset", "-c", max(os.sched_getaffinity(0))] if setting.is_on_one_cpu else []
    command = [*pinning, *command_for(profiler, output), script, setting.threads]
    environment = {name: text for name, text in os.environ.items() if "PERFZONE_" not in name}
    with subprocess.Popen(
        list(map(str, command)),
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=subprocess.DEVNULL,
        text=True,
        env=environment | {"PYTHONHASHSEED": "0"},
    ) as process:
        yield Copy(process)


def samples_a_second(recording: Path) -> float:
    """The rate while the main thread was computing. It also shows that there were samples."""
    (stacks,), _ = read_stacks(open_source(recording))
    samples = stacks.samples
    computing = samples[(samples["tid"] == stacks.pid) & (samples["waiting"] == 0)]
    return 1e9 * int(computing["count"].sum()) / int(computing["weight_ns"].sum())


def launch(profiler: str, setting: Setting) -> tuple[float, float | None]:
    """The median ratio for one pair of processes, and our sampler's rate."""
    with scratch() as directory:
        with (
            running(profiler, setting, directory / "profiled") as profiled,
            running("--no-stacks", setting, directory / "plain") as plain,
        ):
            for _ in range(WARM_UP_BATCHES):
                profiled.take_turn()
            ratios = []
            for _ in range(PAIRS):
                times = {copy: copy.take_turn() for copy in random.sample([profiled, plain], 2)}
                ratios.append(times[profiled] / times[plain])
        rate = samples_a_second(directory / "profiled") if profiler == "perfzone" else None
    return statistics.median(ratios), rate


def measure(profiler: str, setting: Setting) -> float | None:
    try:
        ratios, rates = zip(
            *(launch(profiler, setting) for _ in range(LAUNCHES[profiler])), strict=True
        )
    except (ChildProcessError, BrokenPipeError):
        if profiler == "perfzone":
            raise
        print(f"  {profiler:14}did not run; it may be missing, or not know this Python")
        return None
    ratio = statistics.median(ratios)
    line = f"  {profiler:14}{ratio:.3f}"
    if len(ratios) > 1:
        line += f"  ({min(ratios):.3f} to {max(ratios):.3f} in {len(ratios)} launches)"
    if profiler == "perfzone":
        line += f", at {statistics.median(rates):,.0f} samples a second"
    print(line, flush=True)
    return ratio


def main() -> int:
    checks = []
    for setting in SETTINGS:
        print(f"With {setting.name}, each at its default rate, as a multiple of --no-stacks:")
        ratios = {profiler: measure(profiler, setting) for profiler in LAUNCHES}
        checks.append((f"sampled over --no-stacks, {setting.name}", ratios["perfzone"], TARGET))
    return judge(*checks)


if __name__ == "__main__":
    sys.exit(main())
