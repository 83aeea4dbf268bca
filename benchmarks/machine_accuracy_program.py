"""Makes like calls of `step`, with no tags. Whatever slows some of them comes from outside.

machine_accuracy_program.py SECONDS CALL_SECONDS [CPU]
"""

import os
import sys
import time

import perfzone as pz


def work(rounds: int) -> None:
    total = 0
    for number in range(rounds):
        total += number


def main() -> None:
    seconds, call_s = map(float, sys.argv[1:3])
    if sys.argv[3:]:
        os.sched_setaffinity(0, [int(sys.argv[3])])
    start_s = time.thread_time()
    work(100_000)
    rounds = round(100_000 * call_s / (time.thread_time() - start_s))
    for _ in range(round(seconds / call_s)):
        with pz.zone("step"):
            work(rounds)


if __name__ == "__main__":
    main()
