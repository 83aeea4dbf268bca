"""Whom `explain` blames on a threaded server with 20 concurrent requests.

The server is blame_server_program.py. Seeds below 5000 were used in tuning.

Where the slow requests sleep, nobody may be blamed: no cause is a thread or a task, and no line has
a holder. So that silence cannot pass, the sleep must also be the first line. Where they wait for a
lock, the first line must be that wait, and its holder must be at the line that kept the lock. There
is a scene for each way to take each kind of lock. A plain `Lock` that was taken by `acquire()`
keeps no trace of its holder, so that scene is shown, and only false blame in it misses a target.
In every scene the verdict must open with that first line.
"""

import argparse
import contextlib
import json
import sys
from pathlib import Path
from typing import NamedTuple

from line_accuracy_runs import add_options, first_line_of, is_at, record
from measuring import judge, scratch
from openings import opening_of

import perfzone as pz

PROGRAM = Path(__file__).with_name("blame_server_program.py")
SCENES = {
    "sleep": "Sleep, beside others that wait",
    "with-lock": "Wait for a `Lock`, taken by `with`",
    "with-rlock": "Wait for an `RLock`, taken by `with`",
    "acquire-lock": "Wait for a `Lock`, taken by `acquire()`",
    "acquire-rlock": "Wait for an `RLock`, taken by `acquire()`",
}
SCENE_WITHOUT_HOLDER = "acquire-lock"
SCENES_WITH_ALL_SEEDS = "sleep", "with-lock"
SEEDS_OF_OTHERS = 5  # unless they are named
MOST_MISSED_PERCENT = 5


class Outcome(NamedTuple):
    is_right: bool
    blames_falsely: bool


def judge_run(scene: str, recording: Path, is_verbose: bool) -> Outcome:
    marked = json.loads(recording.with_suffix(".json").read_text())
    explanation = pz.load(recording).explain("request", brief=True)
    whole = explanation.as_dict()
    lines = whole["lines"]
    views = [view for view in (whole, whole["without_preemption"]) if view]
    holders = [line["holder"] for view in views for line in view["lines"] if line["holder"]]

    def is_first(word: str, waiting: str) -> bool:
        is_there = bool(lines) and is_at(lines[0], PROGRAM, marked[word])
        opens = is_there and opening_of(explanation).line == lines[0]
        return opens and lines[0]["waiting"] == waiting

    def is_holder(holder: dict | None) -> bool:
        return holder is not None and is_at(holder, PROGRAM, marked["holds"])

    if scene == "sleep":
        kinds = {cause["kind"] for view in views for cause in view["causes"]}
        outcome = Outcome(is_first("sleeps", "sleep"), bool(holders or kinds & {"thread", "task"}))
    else:
        is_right = is_first("locks", "lock") and is_holder(lines[0]["holder"])
        outcome = Outcome(is_right, not all(map(is_holder, holders)))
    if is_verbose and (outcome.blames_falsely or not outcome.is_right):
        print(f"{recording.name}: {outcome}\n{first_line_of(lines)}\n{explanation}\n")
    return outcome


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("scenes", nargs="*", help=", ".join(SCENES))
    add_options(parser, default_seeds="5000-5019")
    arguments = parser.parse_args()
    if not set(arguments.scenes) <= SCENES.keys():
        sys.exit(f"the scenes are {', '.join(SCENES)}")
    outcomes = {scene: [] for scene in arguments.scenes or SCENES}
    with contextlib.nullcontext(arguments.keep) if arguments.keep else scratch() as directory:
        for scene in outcomes:
            has_all_seeds = scene in SCENES_WITH_ALL_SEEDS or arguments.scenes
            for seed in arguments.seeds if has_all_seeds else arguments.seeds[:SEEDS_OF_OTHERS]:
                recording = directory / f"{scene}-{seed}.pz"
                record(recording, PROGRAM, scene, seed)
                outcomes[scene].append(judge_run(scene, recording, arguments.verbose))

    print("| The slow requests | Line and holder right | Another blamed falsely |\n|---|---|---|")
    checks, false_runs = [], 0
    for scene, each in outcomes.items():
        runs = len(each)
        right = sum(outcome.is_right for outcome in each)
        false = sum(outcome.blames_falsely for outcome in each)
        print(f"| {SCENES[scene]} | {right}/{runs} | {false}/{runs} |")
        if scene != SCENE_WITHOUT_HOLDER:
            checks.append((f"{scene}: missed, %", 100 * (runs - right) / runs, MOST_MISSED_PERCENT))
        false_runs += false
    return judge(*checks, ("runs with false blame", false_runs, 0))


if __name__ == "__main__":
    sys.exit(main())
