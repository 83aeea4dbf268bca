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

READS = 3000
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
            while counts["reads"] < READS:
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
                counts["in callees"] += len(stack.frames) > 2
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
    columns = ("impossible", "dropped", "cut short", "in callees")
    print(f"{f'% of {READS:,} reads':20}" + "".join(f"{column:>12}" for column in columns))
    worst = 0.0
    with scratch() as directory:
        library = build(directory, "-O2")
        for case in sys.argv[1:] or torn_stacks_program.CASES:
            counts = measure(library, case, cpus[-1])
            kept = READS - counts["dropped"]
            shares = [counts[name] / (READS if name == "dropped" else kept) for name in columns]
            print(f"{case:20}" + "".join(f"{100 * share:12.2f}" for share in shares), flush=True)
            worst = max(worst, shares[0])
    sys.exit(judge(("% of kept stacks that are impossible, at worst", 100 * worst, 1)))


if __name__ == "__main__":
    main()
