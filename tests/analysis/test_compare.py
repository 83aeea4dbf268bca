"""perfzone compare, on recordings with known answers and on real commands."""

import json
import random
import shlex
import sys
from pathlib import Path

import numpy as np
import pytest
from handmade import File
from helpers import MS, compiled, error_line, perfzone, script, strict_json
from markdown_it import MarkdownIt
from scipy import stats

from perfzone.analysis.stats.intervals import hodges_lehmann

USUAL = {"read": 20, "solve/factor": 60, "solve/check": 20}  # milliseconds, by path
PAGE_FAULTS = 1  # the slot of that event in a handmade file


def write_runs(side, times_ms, *, runs=8, noise=0.01, properties=(), inside=None):
    """Each run is one call of main, around a call for each path.

    `inside(thread, path)` may add counts to each of those calls.
    """
    rng = random.Random(side)
    Path(side).mkdir(exist_ok=True)
    for number in range(runs):
        file = File()
        file.properties = list(properties)
        thread = file.thread()
        now = MS
        open_zones = []
        # The last entry has no path, and so ends every call.
        for path, ms in [*times_ms.items(), (None, 0)]:
            wanted = ["main", *path.split("/")] if path else []
            while open_zones != wanted[: len(open_zones)]:
                thread.end(now)
                open_zones.pop()
            for name in wanted[len(open_zones) :]:
                thread.begin(name, now)
                open_zones.append(name)
            if inside and path:
                inside(thread, path)
            now += round(ms * MS * (1 + rng.uniform(-noise, noise)))
        file.write(f"{side}/{number}.pz/process.pzr")
        run_id = next((each for each in properties if each.startswith("run=")), "run=1")
        Path(f"{side}/{number}.pz/perfzone.run").write_text(f"{run_id}\n")


def compared(*options, status=0, sides=("base", "head")):
    """The command's JSON, with its zones by name."""
    printed = perfzone("compare", *sides, "--format", "json", *options, status=status).stdout
    found = strict_json(printed)
    return {**found, "zones": {zone["name"]: zone for zone in found["zones"]}}


@pytest.mark.parametrize(("base_runs", "head_runs"), [(4, 4), (5, 9), (20, 13), (60, 70)])
def test_the_interval_for_two_sets_ends_where_mann_and_whitneys_test_turns(base_runs, head_runs):
    base = np.random.default_rng(base_runs).normal(size=base_runs)
    head = np.random.default_rng(head_runs + 100).normal(size=head_runs)
    method = "exact" if base_runs < 50 else "asymptotic"

    def p_value(shift):
        return stats.mannwhitneyu(head - shift, base, method=method).pvalue

    low, high = hodges_lehmann(base, head).interval
    assert p_value(low + 1e-9) > 0.05 >= p_value(low - 1e-9)
    assert p_value(high - 1e-9) > 0.05 >= p_value(high + 1e-9)


def test_a_regression_fails_and_is_traced_to_the_deepest_child():
    write_runs("base", USUAL)
    write_runs("head", {**USUAL, "solve/factor": 72})
    found = compared("--fail-above", "5%", status=1)
    outcomes = {name: zone["outcome"] for name, zone in found["zones"].items()}
    assert outcomes == {
        "main": "fail",
        "solve": "fail",
        "factor": "fail",
        "read": "pass",
        "check": "pass",
    }
    change = found["zones"]["main"]["changes"]["time"]
    assert 0.1 < change["low"] < change["change"] < change["high"] < 0.14
    assert found["zones"]["main"]["origin"] == {
        "path": ["solve", "factor"],
        "share": pytest.approx(1, 0.1),
    }
    assert found["zones"]["main"]["changes"]["calls"]["change"] == 0
    assert 0.05 < found["detectable"] < 0.08
    text = perfzone("compare", "base", "head/*.pz").stdout
    assert "all of it in solve > factor" in text
    assert "smallest change" in text
    assert max(map(len, text.splitlines())) <= 100
    assert compared("--fail-above", "25%")["outcome"] == "pass"
    assert compared("--fail-above", "5%", "--gate", "re*")["outcome"] == "pass"
    assert compared("--fail-above", "5%", sides=("head", "base"))["outcome"] == "pass"


def test_noise_or_too_few_runs_is_inconclusive_however_many_calls_there_are():
    write_runs("base", USUAL, noise=0.5)
    write_runs("head", USUAL, noise=0.5)
    assert compared("--fail-above", "5%", status=3)["needs_more_runs"]
    alone = compared(status=3, sides=("base/0.pz", "head/0.pz"))["zones"]["main"]["changes"]["time"]
    assert (alone["low"], alone["reason"]) == (None, "it needs 4 runs a side")


def test_a_renamed_zone_never_passes_but_a_new_inner_one_may():
    write_runs("base", USUAL)
    write_runs("head", {"load": 20, "solve/factor": 60, "solve/check": 20})
    assert "renamed to load?" in compared("--fail-above", "5%", status=3)["zones"]["read"]["reason"]
    write_runs("head", {"read/new": 20, "solve/factor": 60, "solve/check": 20})
    assert compared("--fail-above", "5%")["zones"]["new"]["changes"]["time"]["base"] is None


def test_counters_are_gated_from_zero_and_never_pass_when_missing():
    def fault_in_read(thread, path):
        thread.count(PAGE_FAULTS, 7 if path == "read" else 0)

    gate = "--metric", "page-faults", "--fail-above", "5%"
    write_runs("base", USUAL)
    write_runs("head", USUAL)
    compared(*gate)
    write_runs("head", USUAL, inside=fault_in_read)
    assert compared(*gate, status=1)["zones"]["main"]["origin"]["path"] == ["read"]
    write_runs("head", USUAL, runs=1, inside=lambda thread, _: thread.gap(PAGE_FAULTS))
    write_runs("base", USUAL, inside=lambda thread, _: thread.count(PAGE_FAULTS, 7))
    assert "in 1 of the head's runs page-faults is missing" in str(compared(*gate, status=3))


def test_a_damaged_run_never_passes_and_other_machines_get_a_warning():
    write_runs("base", USUAL, properties=["processor=Old x2"])
    write_runs("head", USUAL, properties=["processor=New x8"])
    (warning,) = compared("--fail-above", "5%")["warnings"]
    assert warning == "the runs differ in their processor: Old x2, against New x8 in the head"
    with open("head/3.pz/process.pzr", "r+b") as file:
        file.truncate(65536)
    assert compared("--fail-above", "5%", status=3)["outcome"] == "unknown"


def test_runs_with_different_options_get_a_warning_for_each():
    options = ["counter-sample=9", "an-option-of-the-future=on", "pattern=a:b", "matched=a:b"]
    write_runs("base", USUAL, properties=["skip-start=1s", "run=1", "command=old", "rank=0 1"])
    write_runs(
        "head", USUAL, properties=[*options, "only=main", "run=2", "gpu-lost=0 0 0", "auto=1"]
    )
    assert compared()["warnings"] == [
        "the runs differ in their --only: none, against main in the head",
        "the runs differ in their --skip-start: 1s, against none in the head",
        "the runs differ in their --counter-sample: none, against 9 in the head",
        "the runs differ in their --an-option-of-the-future: none, against on in the head",
        "the runs differ in their --zone: none, against a:b in the head",
    ]


def test_markdown_keeps_names_as_text():
    names = ["a|b", "`x`", "<b>@you *now*", "back\\", "new\nline"]
    write_runs("base", dict.fromkeys(names, 10))
    write_runs("head", dict.fromkeys(names, 20))
    perfzone("compare", "base", "head", "-o", "result.md")
    page = MarkdownIt("commonmark").enable("table").render(Path("result.md").read_text())
    for cell in ("a|b", "`x`", "&lt;b&gt;@you *now*", "back\\", "new\\nline"):
        assert f'left"><code>{cell}</code></td>' in page


def command(letter, steps):
    """A shell command that adds the letter to the file `order`, and makes so many calls."""
    program = """
    with open("order", "a") as file:
        file.write(sys.argv[1])
    with pz.zone("main"):
        for _ in range(int(sys.argv[2])):
            with pz.zone("step"):
                print("this is not shown")
    """
    return shlex.join([sys.executable, script(program), letter, str(steps)])


def test_two_commands_run_in_turn_and_their_recordings_can_be_kept():
    options = "--base", command("b", 10), "--head", command("h", 15), "--runs", 6, "--keep", "runs"
    found = compared(
        *options, "--metric", "calls", "--fail-above", "5%", "--gate", "*", sides=(), status=1
    )
    assert found["zones"]["step"]["changes"]["calls"]["change"] == pytest.approx(0.5)
    assert (found["paired"], found["head_runs"], found["warnings"]) == (True, 6, [])
    order = Path("order").read_text()
    assert [sorted(order[at : at + 2]) for at in range(0, len(order), 2)] == [["b", "h"]] * 7
    assert compared(sides=("runs/base", "runs/head"))["base_runs"] == 6
    assert "already holds" in error_line(perfzone("compare", *options, status=2))


def test_a_command_that_fails_or_records_nothing_does_not_pass():
    failed = perfzone("compare", "--base", "true", "--head", "echo why >&2; exit 7", status=2)
    assert failed.stderr == "why\nperfzone: the head command failed, with status 7\n"
    empty = perfzone("compare", "--base", "true", "--head", "true", "--fail-above", "5%", status=3)
    assert "no zone of the head" in empty.stdout


@pytest.mark.extras
def test_one_percent_more_simulated_instructions_is_caught():
    compiled("""
    #include <perfzone.h>
    #include <stdlib.h>
    int main(int count, char **arguments)
    {
        PZ_ZONE("work");
        for (volatile int left = atoi(arguments[count - 1]); left; left--)
            continue;
    }""")
    options = shlex.split("--simulator callgrind --roi work --fail-above 0.5% --format json")
    for rounds, expected_change, status in ((1_000_000, 0, 0), (1_010_000, 0.01, 1)):
        commands = "--base", "./program 1000000", "--head", f"./program {rounds}"
        printed = perfzone("compare", *commands, *options, status=status).stdout
        (zone,) = json.loads(printed)["zones"]
        change = zone["changes"]["simulated-instructions"]["change"]
        assert change == pytest.approx(expected_change, abs=1e-5)


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ("base", "two sets of recordings"),
        ("base base", "on both sides"),
        ("base nowhere", "there is no recording at nowhere"),
        ("base head --fail-above 5", "a percentage"),
        ("base head --runs 3", "for running --base"),
        ("base head --metric tim", "did you mean 'time'"),
        ("base head --gate slove", "did you mean 'solve'"),
        ("--base true --head true -o nowhere/x.md", "no directory"),
    ],
)
def test_bad_input_names_the_fix(arguments, words):
    write_runs("base", USUAL, runs=1)
    write_runs("head", USUAL, runs=1)
    assert words in error_line(perfzone("compare", *arguments.split(), status=2))
