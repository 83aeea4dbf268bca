"""How often `explain` ranks a planted cause first and opens with it, or names a false one.

Every case is run on the machine as it is, and again with a busy neighbour on every core. Seeds
below 5000 were used in tuning. The cases are in explain_cases.py, and the programs are planted.py
and planted_resources.py.
"""

import argparse
import collections
import concurrent.futures
import contextlib
import fnmatch
import json
import os
import subprocess
import sys
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from explain_cases import (
    BLOCKED,
    CAUSES,
    CHILDREN,
    FALSE_TRAILS,
    NOTHING,
    PREEMPTED,
    SLOWED_PROCESS,
    Answer,
    Case,
)
from measuring import judge, scratch
from openings import Opening, opening_of

import perfzone as pz
from perfzone.queries import zone_calls

CASES = {case.name: case for case in (*CAUSES, *FALSE_TRAILS, *NOTHING)}
TRIALS = {"quiet": 2, "busy": 1}
TRIALS_OF_NOTHING = 7  # times as many
# On a quiet machine, each of these has the target for itself.
TRIALS_OF_OWN_TARGET = {"resources:temporary": 20, "resources:evicted": 20}
MOST_MISSED_PERCENT = MOST_FALSE_PERCENT = 5

# The neighbour ends with its parent, however that ends.
NEIGHBOUR = """
import os, sys
os.sched_setaffinity(0, [int(sys.argv[1])])
while os.getppid() == int(sys.argv[2]):
    sum(range(100_000))
"""


class Trial(NamedTuple):
    case: str
    seed: int
    directory: Path


class Outcome(NamedTuple):
    is_right: bool
    false_causes: list[Answer]
    verdict: str


@contextlib.contextmanager
def busy_neighbours() -> Iterator[None]:
    neighbours = [
        subprocess.Popen([sys.executable, "-c", NEIGHBOUR, str(cpu), str(os.getpid())])
        for cpu in os.sched_getaffinity(0)
    ]
    try:
        yield
    finally:
        for neighbour in neighbours:
            neighbour.kill()
            neighbour.wait()


def record(trial: Trial) -> None:
    """Keeps what the program printed beside its recording. A trial that has both is not rerun."""
    case, truth = CASES[trial.case], trial.directory.with_suffix(".json")
    if truth.exists():
        return
    seed = zlib.crc32(f"{trial.case} {trial.seed}".encode())
    command = [sys.executable, "-m", "perfzone", "run", "-o", trial.directory]
    command += case.command(seed, trial.directory.parent)
    variables = {"PERFZONE_NO_GC": ""}
    done = subprocess.run(command, env=os.environ | variables, capture_output=True, check=False)
    if done.returncode:
        sys.exit(f"{trial.case} failed:\n{done.stderr.decode()}")
    truth.write_bytes(done.stdout)


def answer_of(cause: dict, slowed_pid: int | None) -> Answer:
    answer = cause["kind"], cause["name"]
    return SLOWED_PROCESS if answer == ("process", f"process {slowed_pid}") else answer


def opens_rightly(case: Case, opening: Opening, slowed_pid: int | None) -> bool:
    """Where no cause is to be named, one that opens is judged along with the other causes."""
    if opening.line:
        return case.may_open_with_line(opening.line)
    if opening.pattern:
        return opening.kind == "warm-up" and "warm_up" in case.planted
    if "warm_up" in case.planted:
        return False
    if not case.first:
        return True
    return opening.cause is not None and answer_of(opening.cause, slowed_pid) in case.first


def is_borne_out(cause: dict, slow_calls: int, witnessed: list[tuple[float, bool]]) -> bool:
    """A real machine preempts and blocks any program, so the program's own clocks judge those."""
    off_cpu_s = [seconds for seconds, blocked in witnessed if blocked or cause["kind"] != "blocked"]
    return cause["extra_ns"] <= 1.1e9 * sum(sorted(off_cpu_s)[-slow_calls:]) / slow_calls


def force_sampling(calls: int | None) -> None:
    """Has every recording explained as a large one is, from a uniform sample of so many calls."""
    if calls:
        zone_calls.MOST_ROWS, zone_calls.SAMPLED_CALLS = calls, calls


def judge_trial(trial: Trial) -> Outcome:
    """Where real preemption is a cause, the planted one may lead once that is taken out."""
    case = CASES[trial.case]
    lines = trial.directory.with_suffix(".json").read_text().splitlines()
    processes = [json.loads(line) for line in lines]
    slowed_pid = next((each["slowed_pid"] for each in processes if each["slowed_pid"]), None)
    witnessed = [call for each in processes for call in each["calls"]]

    explanation = pz.load(trial.directory).explain("step", tail=case.tail, brief=True)
    whole = explanation.as_dict()
    is_right, false_causes = False, []
    for findings in filter(None, (whole, whole["without_preemption"])):
        answers = [answer_of(cause, slowed_pid) for cause in findings["causes"]]
        if set(answers[: len(case.first)]) == set(case.first) and case.holds(findings):
            is_right = True
        for answer, cause in zip(answers, findings["causes"], strict=True):
            if answer == PREEMPTED or (answer == BLOCKED and not case.is_true(answer)):
                is_true = is_borne_out(cause, findings["tail"]["calls"], witnessed)
            elif answer in CHILDREN and case.has_threads:
                # A call may lose the GIL anywhere.
                is_true = is_borne_out(cause, findings["tail"]["calls"], witnessed)
            else:
                is_true = case.is_true(answer)
            if not is_true and answer not in false_causes:
                false_causes.append(answer)
    past_preemption = bool(case.first) and PREEMPTED not in case.first
    opening = opening_of(explanation, past_preemption=past_preemption)
    if not opens_rightly(case, opening, slowed_pid):
        is_right = False
        if not case.first and opening.blames_the_program:
            false_causes.append(("opening", opening.kind))
    if not case.first and false_causes:
        is_right = False
    return Outcome(is_right, false_causes, str(explanation))


def count_trials(case: Case, load: str, chosen: int | None) -> int:
    if not chosen and load == "quiet" and case.name in TRIALS_OF_OWN_TARGET:
        return TRIALS_OF_OWN_TARGET[case.name]
    return (chosen or TRIALS[load]) * (TRIALS_OF_NOTHING if case in NOTHING else 1)


def measure(load: str, directory: Path, arguments: argparse.Namespace) -> int:
    """Returns the exit status. No trial is explained while another is recorded."""
    trials = []
    for name, case in CASES.items():
        if any(fnmatch.fnmatch(name, pattern) for pattern in arguments.cases):
            count = count_trials(case, load, arguments.trials)
            for seed in range(arguments.seed, arguments.seed + count):
                trials.append(Trial(name, seed, directory / f"{load}-{name}-{seed}.pz"))
    if not trials:
        sys.exit(f"no case matches; they are {', '.join(CASES)}")
    with busy_neighbours() if load == "busy" else contextlib.nullcontext():
        for trial in trials:
            record(trial)
    cores = len(os.sched_getaffinity(0))
    with concurrent.futures.ProcessPoolExecutor(
        cores, initializer=force_sampling, initargs=(arguments.sample,)
    ) as pool:
        outcomes = list(pool.map(judge_trial, trials))

    by_case = collections.defaultdict(list)
    for trial, outcome in zip(trials, outcomes, strict=True):
        by_case[trial.case].append(outcome)
        if arguments.verbose and (outcome.false_causes or not outcome.is_right):
            print(f"{trial.directory.name}: {outcome.false_causes}\n{outcome.verdict}\n")
    return report(load, by_case)


def report(load: str, by_case: dict[str, list[Outcome]]) -> int:
    print(f"{load:32}{'right':>10}   with a false cause")
    for name, outcomes in by_case.items():
        right = f"{sum(each.is_right for each in outcomes)} of {len(outcomes)}"
        kinds = sorted({kind for each in outcomes for kind, _ in each.false_causes})
        blamed = sum(bool(each.false_causes) for each in outcomes)
        print(f"{name:32}{right:>10}   {blamed} {' '.join(kinds)}".rstrip())

    # The further trials of a case with its own target would give it too much weight here.
    trials = min(map(len, by_case.values()))
    planted = [
        each for case in CAUSES + FALSE_TRAILS for each in by_case.get(case.name, [])[:trials]
    ]
    nothing = [each for case in NOTHING for each in by_case.get(case.name, [])]
    faults = [
        ("the answer is wrong", [not each.is_right for each in planted], MOST_MISSED_PERCENT),
        ("a cause is false", [bool(each.false_causes) for each in planted], MOST_FALSE_PERCENT),
        (
            "nothing is planted, but a cause is named",
            [bool(each.false_causes) for each in nothing],
            MOST_FALSE_PERCENT,
        ),
    ]
    for name in TRIALS_OF_OWN_TARGET if load == "quiet" else ():
        wrong = [not each.is_right for each in by_case.get(name, [])]
        faults.append((f"{name} is not first", wrong, MOST_MISSED_PERCENT))
    return judge(
        *(
            (f"{load}: {words} in {sum(runs)} of {len(runs)}, %", 100 * sum(runs) / len(runs), most)
            for words, runs, most in faults
            if runs
        )
    )


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="*", default=["*"], help="patterns, such as 'sleep*'")
    parser.add_argument("--trials", type=int, help=f"of each case; default: {TRIALS}")
    parser.add_argument("--seed", type=int, default=5000, help="of each case's first trial")
    parser.add_argument("--load", choices=TRIALS, help="default: both")
    parser.add_argument("--keep", type=Path, help="a directory to keep and reuse the recordings in")
    parser.add_argument("--sample", type=int, help="explain from a sample of so many calls")
    parser.add_argument("--verbose", action="store_true", help="print each wrong verdict")
    arguments = parser.parse_args()
    with contextlib.nullcontext(arguments.keep) if arguments.keep else scratch() as directory:
        directory.mkdir(exist_ok=True)
        loads = [arguments.load] if arguments.load else TRIALS
        return max(measure(load, directory.resolve(), arguments) for load in loads)


if __name__ == "__main__":
    sys.exit(main())
