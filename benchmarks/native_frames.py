"""How often native frames are found, and how often they are under the wrong line.

A Python loop calls two C functions in turn, from two lines. The shorter the calls, the likelier a
capture is to come after the thread has moved on. The first call takes 80% of the time, which is
about the worst case where the sampler has no core of its own.
"""

import argparse
import os
import subprocess
import sys
import tempfile
from pathlib import Path

from measuring import judge

from perfzone.recording.directory import Source
from perfzone.recording.stacks import read_stacks

MOST_WRONG_PERCENT = 1
CALLS_US = (2, 20, 200, 2_000, 20_000, 200_000)

LIBRARY = """
#define SPIN(name) void name(long turns) { for (volatile long turn = 0; turn < turns; turn++); }
SPIN(left)
SPIN(right)
"""

PROGRAM = """
import ctypes, sys, time
library = ctypes.PyDLL("./library.so")
left, right = library.left, library.right
start = time.thread_time()
left(10_000_000)
turns = int(float(sys.argv[1]) * 10 / (time.thread_time() - start))

def loop(seconds):
    until = time.monotonic() + seconds
    while time.monotonic() < until:
        left(turns)
        right(turns // 4)

loop(float(sys.argv[2]))
"""
LINES = {
    "left": PROGRAM.splitlines().index("        left(turns)") + 1,
    "right": PROGRAM.splitlines().index("        right(turns // 4)") + 1,
}


def measure(directory: Path, call_us: int, cpus: list[int], seconds: float) -> tuple[float, float]:
    """The shares of the loop's samples that have either C function, and that have the wrong one."""
    output = directory / f"{call_us}-{len(cpus)}"
    command = ["taskset", "-c", ",".join(map(str, cpus)), sys.executable, "-m", "perfzone", "run"]
    command += ["-o", str(output), "--stacks", "1000", "program.py", str(call_us), str(seconds)]
    subprocess.run(command, cwd=directory, check=True, capture_output=True)
    (process,), _ = read_stacks(Source(output))
    states, indices = process.states(process.samples)
    total = found = wrong = 0
    for index in indices:
        stack = states[index].stack
        lines = [frame.line for frame in stack if frame.function == "loop"]
        total += bool(lines)
        if lines and stack[-1].function in LINES:
            found += 1
            wrong += LINES[stack[-1].function] != lines[0]
    return found / total, wrong / total


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=float, default=3, help="for each length of call")
    seconds = parser.parse_args().seconds
    cpus = sorted(os.sched_getaffinity(0))
    worst = 0.0
    with tempfile.TemporaryDirectory() as name:
        directory = Path(name)
        (directory / "program.py").write_text(PROGRAM)
        (directory / "library.c").write_text(LIBRARY)
        compile_command = ["cc", "-O1", "-shared", "-fPIC", "library.c", "-o", "library.so"]
        subprocess.run(compile_command, cwd=directory, check=True)
        print("Cores  Call (µs)  With native frames  Wrong")
        for allowed in [cpus, cpus[:1]][: len(cpus)]:
            for call_us in CALLS_US:
                found, wrong = measure(directory, call_us, allowed, seconds)
                print(f"{len(allowed):5}  {call_us:9,}  {found:18.1%}  {wrong:5.2%}", flush=True)
                worst = max(worst, wrong)
    return judge(("% of samples under the wrong line, at worst", 100 * worst, MOST_WRONG_PERCENT))


if __name__ == "__main__":
    sys.exit(main())
