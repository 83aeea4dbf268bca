"""How the timing gate decides among noise, on pairs of runs with known answers."""

import math
import os
import shlex
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from handmade import File
from helpers import MS, perfzone, script
from scipy import stats

from perfzone.analysis.compare.changes import Sides
from perfzone.analysis.compare.gate import Gate, compare, outcome_of
from perfzone.analysis.compare.runs import Run
from perfzone.analysis.compare.samples import Samples
from perfzone.analysis.stats.intervals import median_difference
from perfzone.recording.directory import Source
from perfzone.recording.summary import read_summary
from perfzone.render.comparison import word_comparison

OFF_CPU, PREEMPTED = 0, 3  # the slots of those times in a handmade file
LIMIT = 0.05

# Milliseconds for which other programs kept the CPU from each of ten runs.
BASE_WAITS = (0, 40, 0, 90, 10, 0, 60, 0, 30, 0)
HEAD_WAITS = (50, 0, 20, 0, 70, 80, 0, 0, 0, 40)


def run(main_ms=100, small_ms=2, waited_ms=0, slept_ms=0, threads=1, other_cpu_ms=3):
    file = File()
    thread = file.thread()
    thread.begin("main", MS)
    thread.call("small", MS, MS + round(small_ms * MS))
    thread.count(OFF_CPU, (waited_ms + slept_ms) * MS)
    thread.count(PREEMPTED, waited_ms * MS)
    thread.end(round((1 + main_ms + waited_ms + slept_ms) * MS))
    for _ in range(threads - 1):
        file.thread().call("beside", MS, 50 * MS)
    file.write("run/process.pzr")
    found = Run.of("run", read_summary(Source(Path("run")), False))
    return replace(found, other_cpu_ns=other_cpu_ms * MS)


def gated(base, head, *patterns):
    return compare(Sides(base, head, paired=True), Gate(None, LIMIT, patterns))


def words(compared):
    worded = word_comparison(compared, str, str)
    return " ".join([*(finding.sentence for finding in worded.findings), *worded.notes])


def outcome(rng, pairs, change, noise=0.03):
    """As on a virtual machine, one run in ten meets a CPU of quite another speed."""
    base, head = np.exp(rng.normal(0, noise, (2, pairs)) + 0.55 * (rng.random((2, pairs)) < 0.1))
    samples = Samples(base.tolist(), (head * (1 + change)).tolist(), paired=True)
    return outcome_of(samples.change(0.95, may_repeat=False), LIMIT)[0], samples


@pytest.mark.parametrize("pairs", [6, 10, 101])
def test_the_interval_for_pairs_is_within_the_sign_tests_and_has_its_confidence(pairs):
    draws = np.random.default_rng(pairs).standard_cauchy((2000, pairs))
    intervals = [median_difference(np.zeros(pairs), each).interval for each in draws]
    exact = stats.quantile_test(draws[0]).confidence_interval(0.95)
    assert exact.low <= intervals[0][0] < intervals[0][1] <= exact.high
    assert 0.935 < np.mean([low <= 0 <= high for low, high in intervals]) < 0.965
    assert median_difference(np.zeros(5), draws[0][:5]).interval is None


def test_a_change_right_at_the_limit_is_seldom_called_either_way():
    rng = np.random.default_rng(0)
    outcomes = [outcome(rng, 10, LIMIT)[0] for _ in range(1000)]
    assert 30 < outcomes.count("pass") < 65
    assert 10 < outcomes.count("fail") < 40


@pytest.mark.parametrize(("change", "right"), [(0, "pass"), (0.1, "fail")])
def test_the_runs_that_it_asks_for_mostly_decide(change, right):
    rng = np.random.default_rng(0)
    firsts = (outcome(rng, 10, change, noise=0.04) for _ in range(200))
    asked = [samples.runs_needed(LIMIT) for first, samples in firsts if first == "unknown"]
    seconds = [outcome(rng, runs, change, noise=0.04)[0] for runs in asked]
    assert seconds.count(right) > 0.75 * len(seconds) > 50
    assert np.median(asked) < 80


def test_other_programs_keeping_the_cpu_neither_hide_a_change_nor_hold_up_the_gate():
    base = [run(waited_ms=ms) for ms in BASE_WAITS]
    same = gated(base, [run(waited_ms=ms) for ms in HEAD_WAITS])
    change = same.zones[0].changes["time"]
    assert (same.outcome, change.at_most, change.without_cpu_waits) == ("pass", 0, True)
    assert (change.base, change.head) == (105 * MS, 110 * MS)
    assert "leave out waiting for a CPU" in words(same)
    for slower in ({"main_ms": 110}, {"slept_ms": 10}):
        found = gated(base, [run(waited_ms=ms, **slower) for ms in HEAD_WAITS])
        assert found.outcome == "fail"
        assert found.zones[0].changes["time"].change == pytest.approx(0.1)


def test_waiting_that_the_program_may_have_caused_stays_in():
    base = [run(waited_ms=ms) for ms in BASE_WAITS]
    assert gated(base, [run(waited_ms=ms + 20) for ms in BASE_WAITS]).outcome == "fail"
    for rivals in ({"threads": 2}, {"other_cpu_ms": 30}):
        found = gated(base, [run(waited_ms=ms, **rivals) for ms in HEAD_WAITS])
        assert not found.zones[0].changes["time"].without_cpu_waits
        assert found.outcome == "unknown"


def test_a_small_zone_in_doubt_holds_up_the_gate_only_if_it_could_matter():
    def heads(usual_ms, noise):
        return [run(small_ms=usual_ms * math.exp(noise * side)) for side in (-1, 1) * 5]

    base = [run()] * 10
    found = gated(base, heads(2, 0.2))
    assert (found.outcome, found.zones[1].outcome) == ("pass", None)
    assert "too small to matter to the whole even at worst: small." in words(found)
    assert gated(base, heads(2, 0.2), "small").outcome == "unknown"
    assert gated(base, heads(2, 1)).outcome == "unknown"
    assert gated(base, heads(2.2, 0.08)).outcome == "unknown"
    assert gated(base, heads(2.2, 0.01)).outcome == "fail"


def test_an_undecided_gate_gives_the_flags_that_would_decide_it():
    base, head = (
        [run()] * 10,
        [run(main_ms=ms) for ms in (90, 90, 90, 99, 100, 100, 101, 110, 110, 110)],
    )
    found = gated(base, head)
    assert (found.outcome, found.runs_needed) == ("unknown", 46)
    assert "About 50 runs a side would decide it: add --runs 50." in words(found)
    assert "--metric allocated-bytes --fail-above 1%" in words(found)
    assert "add --runs 6." in words(gated(base[:3], head[:3]))

    # No number of runs would bring back a zone that has gone.
    assert gated([run(threads=2)] * 10, head).runs_needed is None


def test_a_pair_shares_its_hash_seed_and_may_still_use_every_cpu():
    program = """
    with pz.zone("main"), open("seen", "a") as file:
        print(os.environ["PYTHONHASHSEED"] if os.getenv("_PERFZONE_FIRST_CPU") else "warm-up",
              len(os.sched_getaffinity(0)), file=file)
    """
    command = shlex.join([sys.executable, script(program)])
    options = "--base", command, "--head", command, "--runs", 2
    perfzone("compare", *options, status=3, env={"PYTHONHASHSEED": ""})
    perfzone("compare", *options, status=3, env={"PYTHONHASHSEED": "7"})
    seeds, cpus = zip(*map(str.split, Path("seen").read_text().splitlines()), strict=True)
    assert "".join(seed for seed in seeds if seed != "warm-up") == "11227777"
    assert set(cpus) == {str(len(os.sched_getaffinity(0)))}
