"""How often `explain` puts a planted line first, with one zone and no tags.

The program is planted_lines.py, recorded by `perfzone run` with its defaults. Every plant runs at
2x and 8x in every runtime, except `await` in threads, which have no such thing. Seeds below 5000
were used in tuning.

The planted line is *first* if all of these hold for the first entry of the JSON's `lines`:

- Its stack passes through the planted line, and through no line of the program below that one.
- Its own `file` and `line` are that line, or a library's that the line called. A caller is wrong.
- It names no holder but the planted one, at the planted holder's line. A wait for the GIL can fall
  on any line, so there the holder must be named.
- The verdict opens with that line, or with the cause that is the same wait.

The *wait* is right if the line is first and `waiting` is the planted word, or null for a
computation. With nothing planted, any entry in `lines` is blame, and so is any opening but a wait
for a CPU. No run is excused for noise.
"""

import argparse
import collections
import concurrent.futures
import contextlib
import fnmatch
import json
import os
import re
import statistics
import sys
import zlib
from pathlib import Path
from typing import NamedTuple

from line_accuracy_runs import add_options, first_line_of, is_at, record
from measuring import judge, scratch
from openings import Opening, opening_of
from planted_lines_plants import PLANTS

import perfzone as pz

PROGRAM = Path(__file__).with_name("planted_lines.py")
PLANTED_FILE = PROGRAM.with_name("planted_lines_plants.py")
RUNTIMES, FACTORS = ("threads", "asyncio", "uvloop", "gevent"), (2, 8)
NOTHING = "nothing"
DORMANT = ("loop", "regex", "c-call", "lock")  # With nothing planted, their lines still run.
DORMANT_RUNS, SEED_STEP = 2, 10_000  # for each seed, since their target needs many runs
MOST_MISSED_PERCENT, MOST_BLAMED_PERCENT = 5, 2


class Trial(NamedTuple):
    plant: str
    runtime: str
    factor: int  # 1 if nothing is planted
    seed: int

    @property
    def row(self) -> str:
        return self.plant if self.factor > 1 else NOTHING

    @property
    def name(self) -> str:
        size = f"{self.factor}x" if self.factor > 1 else self.plant
        return f"{self.row}-{self.runtime}-{size}-{self.seed}"


class Outcome(NamedTuple):
    is_right: bool  # The planted line is first, or nothing is planted and no line is blamed.
    has_right_wait: bool
    has_details: bool | None  # the peer, path, holder or native frame, if the plant has one
    factor: float | None  # by the program's own clock
    remarks: str


def list_trials(seeds: list[int], patterns: list[str]) -> list[Trial]:
    trials = []
    for seed in seeds:
        for runtime in RUNTIMES:
            plants = [plant for plant in PLANTS if (plant, runtime) != ("await", "threads")]
            trials += [Trial(plant, runtime, each, seed) for plant in plants for each in FACTORS]
            for each in range(seed, seed + DORMANT_RUNS * SEED_STEP, SEED_STEP):
                trials += [Trial(plant, runtime, 1, each) for plant in DORMANT]
    return [each for each in trials if any(fnmatch.fnmatch(each.name, p) for p in patterns)]


def record_trial(trial: Trial, directory: Path) -> None:
    seed = zlib.crc32(trial.name.encode())
    with scratch() as files:
        arguments = [files, seed, trial.runtime, trial.plant, trial.factor]
        record(directory / f"{trial.name}.pz", PROGRAM, *arguments)


def is_first(line: dict, truth: dict) -> bool:
    if not is_at(line, PLANTED_FILE, truth["planted"]):
        return False
    if line["holder"] is None:
        return truth["waiting"] != "gil"
    return is_at(line["holder"], PLANTED_FILE, truth["holds"])


def opens_rightly(opening: Opening, truth: dict) -> bool:
    if opening.line:
        return is_first(opening.line, truth)
    if truth["holds"]:
        return opening.kind in ("thread", "task")
    return truth["waiting"] == "cpu" and opening.kind == "preempted"


def has_details(line: dict, truth: dict) -> bool:
    if truth["on"]:
        return truth["on"] in (line["on"] or "")
    if truth["holds"]:
        return line["holder"] is not None
    native = [each for each in line["stack"] if not each["file"].endswith((".py", ">"))]
    return any(re.search(truth["native"], f"{each['file']} {each['function']}") for each in native)


def judge_trial(trial: Trial, directory: Path) -> Outcome:
    recording = directory / f"{trial.name}.pz"
    truth = json.loads(recording.with_suffix(".json").read_text())
    explanation = pz.load(recording).explain("request", brief=True)
    lines = explanation.as_dict()["lines"]
    remarks = f"{first_line_of(lines)}\n{explanation}"
    opening = opening_of(explanation)
    if trial.row == NOTHING:
        return Outcome(not lines and not opening.blames_the_program, True, None, None, remarks)

    slow_ns = [duration for duration, is_slow in truth["calls"] if is_slow]
    usual_ns = [duration for duration, is_slow in truth["calls"] if not is_slow]
    factor = statistics.median(slow_ns) / statistics.median(usual_ns)
    in_tail = sum(is_slow for _, is_slow in sorted(truth["calls"])[-10:])
    planted = (
        f"planted at line {truth['planted'][0]}, {factor:.1f}x, "
        f"in {len(slow_ns)} calls and {in_tail} of the slowest ten"
    )
    is_right = bool(lines) and is_first(lines[0], truth) and opens_rightly(opening, truth)
    details = None
    if is_right and (truth["on"] or truth["holds"] or truth["native"]):
        details = has_details(lines[0], truth)
    has_right_wait = is_right and lines[0]["waiting"] == truth["waiting"]
    return Outcome(is_right, has_right_wait, details, factor, f"{planted}\n{remarks}")


def print_table(outcomes: dict[Trial, Outcome]) -> None:
    def share(answers: list[bool | None]) -> str:
        known = [answer for answer in answers if answer is not None]
        return f"{sum(known)}/{len(known)}" if known else ""

    rows = collections.defaultdict(dict)
    for trial, outcome in outcomes.items():
        rows[trial.row][trial] = outcome
    print(f"| Planted | {' | '.join(RUNTIMES)} | Wait named | Peer, path, holder or C function |")
    print("|---" * (len(RUNTIMES) + 3) + "|")
    for plant in filter(rows.__contains__, PLANTS):
        row, cells = rows[plant], []
        for runtime in RUNTIMES:
            shares = [
                share([row[each].is_right for each in row if each[1:3] == (runtime, factor)])
                for factor in FACTORS
            ]
            cells.append(", ".join(each or "-" for each in shares))
        cells.append(share([each.has_right_wait for each in row.values()]))
        cells.append(share([each.has_details for each in row.values()]))
        print(f"| {plant} | {' | '.join(cells)} |")
    if row := rows.get(NOTHING):
        cells = [
            share([row[each].is_right for each in row if each.runtime == runtime]) or "-"
            for runtime in RUNTIMES
        ]
        print(f"| Nothing, and no line is blamed | {' | '.join(cells)} | | |")
    print("\nUnder each runtime are the runs with the planted line first, at 2x and then at 8x.")
    for factor in FACTORS:
        measured = sorted(outcomes[each].factor for each in outcomes if each.factor == factor)
        if measured:
            print(
                f"By the program's clock, {factor}x was {statistics.median(measured):.1f}x "
                f"({measured[0]:.1f} to {measured[-1]:.1f})."
            )


def judge_outcomes(outcomes: dict[Trial, Outcome]) -> int:
    planted = [outcome for trial, outcome in outcomes.items() if trial.row != NOTHING]
    nothing = [outcome for trial, outcome in outcomes.items() if trial.row == NOTHING]
    faults = [
        ("the line is not first", [not each.is_right for each in planted], MOST_MISSED_PERCENT),
        ("the wait is wrong", [not each.has_right_wait for each in planted], MOST_MISSED_PERCENT),
        (
            "nothing is planted, but a line is blamed",
            [not each.is_right for each in nothing],
            MOST_BLAMED_PERCENT,
        ),
    ]
    return judge(
        *(
            (f"{words} in {sum(runs)} of {len(runs)}, %", 100 * sum(runs) / len(runs), most)
            for words, runs, most in faults
            if runs
        )
    )


def main() -> int:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("cases", nargs="*", default=["*"], help="such as 'lock-*-8x-*' 'nothing*'")
    add_options(parser, default_seeds="5000-5001")
    arguments = parser.parse_args()
    trials = list_trials(arguments.seeds, arguments.cases)
    if not trials:
        sys.exit(f"no case matches PLANT-RUNTIME-FACTOR-SEED; the plants are {', '.join(PLANTS)}")
    with contextlib.nullcontext(arguments.keep) if arguments.keep else scratch() as directory:
        # The sampler wants an idle core, so one trial is recorded at a time, and none is explained.
        for trial in trials:
            record_trial(trial, directory)
        with concurrent.futures.ProcessPoolExecutor(len(os.sched_getaffinity(0))) as pool:
            judged = pool.map(judge_trial, trials, [directory] * len(trials))
            outcomes = dict(zip(trials, judged, strict=True))
    for trial, outcome in outcomes.items():
        is_faultless = outcome.is_right and outcome.has_right_wait
        if arguments.verbose and (not is_faultless or outcome.has_details is False):
            print(f"{trial.name}: {outcome.remarks}\n")
    print_table(outcomes)
    return judge_outcomes(outcomes)


if __name__ == "__main__":
    sys.exit(main())
