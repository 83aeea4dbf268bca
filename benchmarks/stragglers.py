"""Whether `explain` names the zone of another thread or process that the slow calls waited for.

The scenes are in stragglers_program.c and stragglers_program.py. In those that plant a straggler,
the zone `work` must be the first cause, and the verdict must open with it. In the others it is slow
at the same times, but is not waited for, and nothing may be named as a straggler. Seeds below 5000
were used in tuning.
"""

import argparse
import contextlib
import subprocess
import sys
from pathlib import Path
from typing import NamedTuple

from line_accuracy_runs import add_options, record
from measuring import LINK, judge, scratch
from openings import opening_of

import perfzone as pz

PROGRAM = Path(__file__).with_name("stragglers_program.py")
MOST_MISSED_PERCENT = 5
SEEDS_OF_OTHERS = 2  # The scenes that have no target of their own get only so many, unless named.


class Scene(NamedTuple):
    words: str
    function: str
    policy: str | None = None  # OpenMP's way of waiting. Only the scenes in C have one.


WITH_TARGETS = {
    "sleeping": Scene("An OpenMP worker, at a barrier that sleeps", "one_worker", "passive"),
    "spinning": Scene("The same, at a barrier that spins", "one_worker", "active"),
    "loader": Scene("A worker of PyTorch's `DataLoader`", "loader"),
}
PLANTED = WITH_TARGETS | {
    "any-sleeping": Scene("Any of 4 threads in one zone", "any_worker", "passive"),
    "many-spinning": Scene("Any of 12 threads that spin", "many_workers", "active"),
    "regions": Scene("One of three parallel regions", "regions", "active"),
    "iterations": Scene("A thread that gets more iterations", "iterations", "passive"),
    "joined-c": Scene("A thread that is joined, in C", "joined", "passive"),
    "joined": Scene("The same in Python", "joined"),
    "prefetch": Scene("A thread that fills a queue", "prefetching_thread"),
    "items": Scene("One item of a `DataLoader`'s batch", "loader_of_items"),
    "pool": Scene("A worker of `multiprocessing.Pool`", "pool"),
    "executor": Scene("A worker of `ProcessPoolExecutor`", "executor"),
    "awaited": Scene("The same, awaited", "awaited_executor"),
    "child": Scene("A subprocess", "child"),
    "server": Scene("A server in the same run", "server"),
}
DECOYS = {
    "bystander": Scene("A thread that computes beside the call's own work", "bystander", "passive"),
    "beside-work": Scene("A process beside the call's own work", "beside_work"),
    "beside-sleep": Scene("A thread beside the call's sleep", "beside_sleep"),
    "beside-socket": Scene("A process beside a wait for another server", "beside_socket"),
    "beside-timer": Scene("A thread that ends at about the time of a timeout", "beside_timer"),
    "busy": Scene("Eight threads that are always in a zone", "busy_threads"),
    "preempted": Scene("A worker that was only preempted", "preempted", "passive"),
    "same-lock": Scene("A thread that waits for the same lock", "same_lock"),
    "same-gil": Scene("A thread that waits for the GIL too", "same_gil"),
    "idle": Scene("An idle worker, which waits for the call's job", "idle_worker"),
    "client": Scene("A client, which waits for the call's answer", "client"),
    "parent": Scene("A parent, which waits for the call's process", "parent"),
}
SCENES = PLANTED | DECOYS


def is_right(name: str, recording: Path, is_verbose: bool) -> bool:
    """If the straggler is the waiting thread itself, its zone is a child."""
    explanation = pz.load(recording).explain("step", brief=True)
    whole = explanation.as_dict()
    views = [view for view in (whole, whole["without_preemption"]) if view]
    named = {each["name"] for view in views for each in view["causes"] if each["straggler"]}
    if name in DECOYS:
        right = not named
    else:
        right = named == {"work"} and whole["causes"][0]["name"] == "work"
        right = right and opening_of(explanation).cause == whole["causes"][0]
    if is_verbose and not right:
        print(f"{recording.name}:\n{explanation}\n")
    return right


def run(name: str, seed: int, directory: Path) -> Path:
    scene, recording = SCENES[name], directory / f"{name}-{seed}.pz"
    if scene.policy:
        record(recording, directory / "program", scene.function, seed, OMP_WAIT_POLICY=scene.policy)
    else:
        record(recording, PROGRAM, scene.function, seed)
    return recording


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("scenes", nargs="*", help=", ".join(SCENES))
    add_options(parser, default_seeds="5000-5019")
    arguments = parser.parse_args()
    if not set(arguments.scenes) <= SCENES.keys():
        sys.exit(f"the scenes are {', '.join(SCENES)}")

    outcomes = {}
    with contextlib.nullcontext(arguments.keep) if arguments.keep else scratch() as directory:
        directory.mkdir(parents=True, exist_ok=True)
        compiler = ["cc", "-O2", "-fopenmp", PROGRAM.with_suffix(".c"), *LINK]
        subprocess.run([*compiler, "-o", directory / "program"], check=True)
        for name in arguments.scenes or SCENES:
            has_all_seeds = name in WITH_TARGETS or arguments.scenes
            seeds = arguments.seeds if has_all_seeds else arguments.seeds[:SEEDS_OF_OTHERS]
            recordings = (run(name, seed, directory) for seed in seeds)
            outcomes[name] = [is_right(name, each, arguments.verbose) for each in recordings]

    for scenes, headings in (PLANTED, "Waited for | Named first"), (DECOYS, "Decoy | Not named"):
        print(f"| {headings} |\n|---|---|")
        for name in filter(outcomes.__contains__, scenes):
            print(f"| {scenes[name].words} | {sum(outcomes[name])}/{len(outcomes[name])} |")
        print()
    checks = [
        (f"{name}: missed, %", 100 * each.count(False) / len(each), MOST_MISSED_PERCENT)
        for name, each in outcomes.items()
        if name in WITH_TARGETS
    ]
    false_runs = sum(each.count(False) for name, each in outcomes.items() if name in DECOYS)
    return judge(*checks, ("runs that named a decoy", false_runs, 0))


if __name__ == "__main__":
    sys.exit(main())
