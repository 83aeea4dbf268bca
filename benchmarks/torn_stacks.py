"""How many of the stacks that the sampler keeps are impossible on a known call graph.

It also gives the shares that were dropped and cut short. A stack can tear only while its thread is
running on another CPU, so this needs two, and counts only the reads during which the thread ran.
"""

import itertools
import os
import random
import subprocess
import sys
import time
from collections import Counter
from ctypes import CDLL
from pathlib import Path

import torn_stacks_program
from measuring import judge, scratch
from stack_reader import Frame, Reader, build

READS, MAX_SECONDS = 3000, 10
PROGRAM = Path(torn_stacks_program.__file__)
SOURCE = PROGRAM.read_text().splitlines()


def may_call(caller: Frame, callee: Frame) -> bool:
    return SOURCE[caller.line - 1].partition("# calls ")[2] in (callee.function, "any")


def is_possible(frames: tuple[Frame, ...], case: str) -> bool:
    begins_well = [frame.function for frame in frames[:2]] == ["<module>", case]
    return begins_well and all(may_call(*pair) for pair in itertools.pairwise(frames))


def measure(library: CDLL, case: str, cpu: int) -> Counter[str]:
    counts: Counter[str] = Counter()
    with subprocess.Popen([sys.executable, PROGRAM, case], stdout=subprocess.PIPE) as program:
        try:
            assert program.stdout
            os.sched_setaffinity(program.pid, {cpu})
            reader = Reader(library, program.pid, int(program.stdout.readline()))
            time.sleep(0.1)
            deadline = time.monotonic() + MAX_SECONDS
            while counts["reads"] < READS and time.monotonic() < deadline:
                time.sleep(random.uniform(0, 0.0005))
                reader.tick()
                stack = reader.read(program.pid)
                # A thread that has lost its CPU cannot be torn, and would flatter every figure.
                later = [reader.read(program.pid) for _ in range(4)]
                if all(again and again.is_unmoved for again in later):
                    continue
                counts["reads"] += 1
                if stack is None:
                    counts["dropped"] += 1
                    continue
                counts["cut short"] += stack.is_cut_short
                counts[stack.frames[-1].function if stack.frames else ""] += 1
                counts["impossible"] += not is_possible(stack.frames, case)
            reader.close()
        finally:
            program.kill()
    return counts


def main() -> None:
    cpus = sorted(os.sched_getaffinity(0))
    if len(cpus) < 2:
        sys.exit("This benchmark needs two CPUs.")
    os.sched_setaffinity(0, {cpus[0]})
    print(f"{'':16}{'reads':>8}{'impossible':>12}{'dropped':>12}{'cut short':>12}")
    worst = 0.0
    with scratch() as directory:
        library = build(directory, "-O2")
        for case in sys.argv[1:] or torn_stacks_program.CASES:
            counts = measure(library, case, cpus[-1])
            reads = counts["reads"]
            if reads < READS / 10:
                sys.exit(f"The program ran during only {reads} reads. Use an idle machine.")
            kept = reads - counts["dropped"]
            shares = (
                counts["impossible"] / kept,
                counts["dropped"] / reads,
                counts["cut short"] / kept,
            )
            print(f"{case:16}{reads:8}" + "".join(f"{share:12.2%}" for share in shares), flush=True)
            worst = max(worst, shares[0])
            if case == "lengths":
                for name in ("lasts_1_us", "lasts_10_us", "lasts_100_us"):
                    print(f"  {name}: a third of the time, {counts[name] / kept:.0%} of the stacks")
    sys.exit(judge(("% of kept stacks that are impossible, at worst", 100 * worst, 1)))


if __name__ == "__main__":
    main()
