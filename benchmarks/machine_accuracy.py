"""How often `explain` names a planted rival process or throttling first, and when it must not.

The program has no tags. A throttled group is made only inside the emulated machine, where all those
runs share one boot. Run this on an idle machine with two CPUs or more: any other busy process is a
real rival, and naming it counts as an error here.
"""

import argparse
import contextlib
import fnmatch
import os
import random
import shutil
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from measuring import BUILD, PERFZONE, ROOT, judge, scratch
from openings import opening_of

import perfzone as pz

PROGRAM = Path(__file__).with_name("machine_accuracy_program.py")
SECONDS, SECONDS_IF_EMULATED = 1.5, 0.5  # of CPU time
CALL_SECONDS = (0.0003, 0.001, 0.003, 0.01)  # The trials take these in turn.
MOST_WRONG_PERCENT = 5

# It works and rests by turns, and ends with its parent, however that ends.
BUSY = """
import os, sys, time
parent, delay_s, work_s, rest_s, *cpus = map(float, sys.argv[1:])
os.sched_setaffinity(0, map(int, cpus))
time.sleep(delay_s)
while os.getppid() == parent:
    until_s = time.monotonic() + work_s
    while time.monotonic() < until_s:
        pass
    time.sleep(rest_s)
"""

GUEST = """
mount -t cgroup2 none /sys/fs/cgroup
echo +cpu >/sys/fs/cgroup/cgroup.subtree_control
mkdir /sys/fs/cgroup/box
echo $$ >/sys/fs/cgroup/box/cgroup.procs
"""


class Case(NamedTuple):
    culprit: str | None  # the kind that must be named first, or None if none may be named at all
    # For each busy process, its slice of our CPUs. A pinned program has the first.
    busy_on: tuple[slice, ...] = ()
    is_pinned: bool = True
    turns_s: tuple[float, float] = (0.1, 0)  # for which a busy process works, and then rests
    limit: float | None = None  # in CPUs


FIRST, SECOND, ALL = slice(0, 1), slice(1, 2), slice(None)
CPUS = sorted(os.sched_getaffinity(0))
CASES = {
    "rival": Case("rival", (FIRST,)),
    "rival-now-and-then": Case("rival", (FIRST,), turns_s=(0.3, 0.5)),
    "rival-on-every-cpu": Case("rival", (ALL,) * len(CPUS), is_pinned=False),
    "nothing": Case(None, is_pinned=False),
    "busy-on-another-cpu": Case(None, (SECOND,)),
    "throttled": Case("throttling", limit=0.5),
    "under-its-limit": Case(None, limit=2),
}


def arguments_of(trial: int, seconds: float) -> list[str]:
    return [str(seconds), str(CALL_SECONDS[trial % len(CALL_SECONDS)])]


@contextlib.contextmanager
def busy_processes(case: Case, directory: Path, delay_s: float) -> Iterator[None]:
    script = directory / "rival.py"
    script.write_text(BUSY)
    started = []
    try:
        for cpus in case.busy_on:
            arguments = os.getpid(), delay_s, *case.turns_s, *CPUS[cpus]
            started.append(subprocess.Popen([sys.executable, script, *map(str, arguments)]))
        yield
    finally:
        for process in started:
            process.kill()
            process.wait()


def record_here(name: str, trial: int, directory: Path) -> None:
    """A rival begins at some time in the first half of the run."""
    case = CASES[name]
    command = [*PERFZONE, "run", "-o", directory / f"{name}-{trial}", PROGRAM]
    command += arguments_of(trial, SECONDS) + [str(CPUS[0])] * case.is_pinned
    with busy_processes(case, directory, random.Random(trial).uniform(0, SECONDS / 2)):
        subprocess.run(command, capture_output=True, check=True)


def record_emulated(names: list[str], trials: int, directory: Path) -> None:
    """The recordings are left in the directory's out/."""
    shutil.copytree(BUILD / "arm64", directory, dirs_exist_ok=True)
    for file in PROGRAM, ROOT / "tests/emulated/launch.py":
        shutil.copy(file, directory)
    # The guest's Python is Debian's, and would take long to compile the package for each run.
    compileall = ["/usr/bin/python3", "-m", "compileall", "--invalidation-mode=unchecked-hash"]
    subprocess.run([*compileall, "-qq", directory], check=False)
    lines = [GUEST]
    for name in names:
        lines.append(f"echo {CASES[name].limit * 100_000:.0f} >/sys/fs/cgroup/box/cpu.max")
        for trial in range(trials):
            program = " ".join([PROGRAM.name, *arguments_of(trial, SECONDS_IF_EMULATED)])
            lines.append(f"python3 launch.py out/{name}-{trial} '' python3 {program}")
    (directory / "guest.sh").write_text("\n".join(lines))
    machine = [ROOT / "tools/arm-pmu-vm", "--python", "--timeout", str(300 + 60 * len(lines))]
    subprocess.run([*machine, directory, "sh -e guest.sh"], check=True)


def is_right(case: Case, explanation: pz.Explanation) -> bool:
    causes, opening = explanation.as_dict()["causes"], opening_of(explanation)
    culprits = [cause["culprit"] for cause in causes]
    if case.culprit is None:
        if opening.blames_the_program:
            return False
        # The hypervisor does take time from a machine on which nothing is planted.
        return not any(each and each["kind"] != "stolen" for each in culprits)
    if not culprits or not culprits[0] or culprits[0]["kind"] != case.culprit:
        return False
    if opening.cause != causes[0]:
        return False
    if case.limit:
        return culprits[0]["limit"] == case.limit
    return culprits[0]["rivals"][0]["name"].endswith("rival.py")


def measure(names: list[str], directory: Path, arguments: argparse.Namespace) -> int:
    """Returns the exit status. No trial is explained while another is recorded."""
    (directory / "out").mkdir(parents=True, exist_ok=True)
    emulated = [name for name in names if CASES[name].limit]
    if emulated:
        record_emulated(emulated, arguments.trials, directory)
    for name in names:
        for trial in range(0 if name in emulated else arguments.trials):
            record_here(name, trial, directory / "out")

    checks = []
    for name in names:
        wrong = 0
        for trial in range(arguments.trials):
            explanation = pz.load(directory / f"out/{name}-{trial}").explain("step", brief=True)
            if not is_right(CASES[name], explanation):
                wrong += 1
                if arguments.verbose:
                    print(f"{name}-{trial}: {explanation}\n")
        label = f"{name}: wrong in {wrong} of {arguments.trials}, %"
        checks.append((label, 100 * wrong / arguments.trials, MOST_WRONG_PERCENT))
    return judge(*checks)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="*", default=["*"], help="patterns, such as 'rival*'")
    parser.add_argument("--trials", type=int, default=20, help="of each case")
    parser.add_argument("--keep", type=Path, help="a directory to keep the recordings in")
    parser.add_argument("--verbose", action="store_true", help="print each wrong verdict")
    arguments = parser.parse_args()
    names = [name for name in CASES if any(fnmatch.fnmatch(name, each) for each in arguments.cases)]
    if not names:
        sys.exit(f"no case matches; they are {', '.join(CASES)}")
    if len(CPUS) < 2:
        sys.exit("this needs two CPUs")
    with contextlib.nullcontext(arguments.keep) if arguments.keep else scratch() as directory:
        return measure(names, directory.resolve(), arguments)


if __name__ == "__main__":
    sys.exit(main())
