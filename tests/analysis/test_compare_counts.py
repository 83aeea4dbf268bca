"""Gates on counts that repeat, with real programs that allocate known amounts."""

import shlex
import shutil
import sys
from pathlib import Path

import pytest
from helpers import error_line, perfzone, run, script, strict_json

from perfzone.analysis.compare.samples import Samples

GATE = "--metric", "allocated-bytes", "--fail-above", "0.5%"

# Each route has 30 calls, of very different sizes. Only /a and `parse` depend on the percentage.
PROGRAM = """
import random
percent, seed = map(int, sys.argv[1:])
rng = random.Random(seed)
with pz.zone("main"):
    with pz.zone("parse"):
        for _ in range(percent):
            bytes(100_000)
    with pz.zone("sleep"):
        time.sleep(0.01)
    for route in ("/a", "/b") * 30:
        size = rng.randrange(100, 2000) * (percent if route == "/a" else 100)
        with pz.zone("request", route=route):
            bytes(size)
"""


def command(percent, seed=0):
    return f"{shlex.join([sys.executable, script(PROGRAM), str(percent)])} {seed}"


def record(path, percent, seed=0, events="memory"):
    variables = {"PERFZONE_OUTPUT": path, "PERFZONE_EVENTS": events}
    run([sys.executable, script(PROGRAM), percent, seed], env=variables)


def compared(*arguments, status=0):
    """The JSON, with each zone's or value's outcome and change of allocated-bytes by its name."""
    printed = perfzone("compare", *arguments, *GATE, "--format", "json", status=status).stdout
    found = strict_json(printed)
    for row in found.get("zones") or found["groups"]:
        change = row["changes"]["allocated-bytes"]
        found[row.get("name") or row["value"]] = {**change, "outcome": row["outcome"]}
    return found


def words(*arguments, status):
    return " ".join(perfzone("compare", *arguments, *GATE, status=status).stdout.split())


@pytest.mark.parametrize(
    ("base", "head", "paired", "interval"),
    [
        ([1000], [1010], False, (0.01, 0.01)),
        ([1000, 1000], [1000, 1005], False, (0, 0.005)),
        ([1000, 2000], [1010, 2020], True, (0.01, 0.01)),
        ([0, 0], [0, 0], True, (0, 0)),
        ([1000, 2000], [1010, 2020], False, None),
        ([1000, 1000, 1000], [1000, 1000, 1020], True, None),
    ],
)
def test_a_few_runs_give_their_range_only_if_they_agree(base, head, paired, interval):
    change = Samples(base, head, paired).change(0.95, may_repeat=True)
    assert change.repeats == bool(interval)
    assert (change.low, change.high) == (pytest.approx(interval) if interval else (None, None))
    assert Samples(base, head, paired).change(0.95, may_repeat=False).low is None


def test_naming_the_metric_catches_one_percent_in_three_runs():
    found = compared("--base", command(100), "--head", command(101), status=1)
    assert (found["head_runs"], found["parse"]["repeats"]) == (3, True)
    assert found["parse"]["change"] == pytest.approx(0.01, abs=1e-4)
    assert found["sleep"]["outcome"] is None  # It has much of the time, and none of the bytes.
    found = compared("--base", command(100), "--head", command(100), "--runs", 2)
    assert found["parse"]["at_most"] == pytest.approx(0, abs=1e-4)


def test_a_count_that_does_not_repeat_is_left_to_statistics():
    # Each run has the next seed.
    head = f"echo >> runs; {command(100, '$(wc -l < runs)')}"
    text = words("--base", command(100), "--head", head, "--runs", 3, status=3)
    assert "request: the count does not repeat, so it needs 6 runs a side" in text
    assert "add --runs 6." in text


def test_two_single_recordings_are_enough_also_for_each_route():
    record("old", 100), record("same", 100), record("new", 101)
    assert compared("old", "same")["outcome"] == "pass"
    text = words("old", "new", status=1)
    assert "parse 9.54MiB 9.6" in text
    assert "is taken to repeat" in text

    assert compared("old", "same", "--by", "route")["outcome"] == "pass"
    found = compared("old", "new", "--by", "route", status=1)
    assert (found["/a"]["outcome"], found["/b"]["outcome"]) == ("fail", "pass")

    # As many requests, but with other inputs, are no regression.
    record("other", 100, seed=1)
    compared("old", "other", "--by", "route", status=3)
    shutil.copytree("same", "old-too")
    assert compared("old*", "new", "--by", "route", status=1)["/a"]["repeats"]


def test_a_count_that_is_missing_or_was_taken_otherwise_never_passes():
    record("old", 100), record("plain", 100, events=""), record("plain-too", 100, events="")
    assert "in the head allocated-bytes was not counted" in words("old", "plain", status=3)
    refused = perfzone("compare", "plain", "plain-too", *GATE, status=2)
    assert "record it with -e memory" in error_line(refused)
    checked = perfzone("check", "plain", "parse: allocated-bytes < 20M", status=3)
    assert "record it with -e memory" in checked.stdout
    perfzone("check", "old", "parse: allocated-bytes < 10.1M")

    # Only the launcher has malloc counted too.
    perfzone("run", "-e", "memory", "-o", "launched", script(PROGRAM), 100, 0)
    assert "by allocators (python) and" in words("old", "launched", status=3)


def test_checkouts_whose_paths_differ_in_length_get_a_warning():
    for checkout in ("old", "new", "newer"):
        Path(checkout).mkdir()
        program = script(PROGRAM, f"{checkout}/program.py")
        variables = {"PERFZONE_OUTPUT": f"{checkout}.pz", "PERFZONE_EVENTS": "memory"}
        run([sys.executable, program, 100, 0], env=variables)
    assert "differ in length" not in words("old.pz", "new.pz", status=0)
    assert "differ in length" in words("old.pz", "newer.pz", status=0)
