"""Region markers. Callgrind is real; for the other simulators, a tracer reads the instructions."""

import os
import shutil
import sys

import pytest
from helpers import (
    PACKAGE,
    ROOT,
    compiled,
    error_line,
    flat,
    perfzone,
    rows,
    run,
    script,
    support_program,
    warnings_of,
)
from simulator_markers import MARKERS

import perfzone as pz

pytestmark = pytest.mark.unsanitized
needs_valgrind = pytest.mark.skipif(
    not shutil.which("valgrind"), reason="valgrind is not installed"
)

EVENTS = [
    f"simulated-{name}" for name in ("instructions", "l1-misses", "cache-misses", "branch-misses")
]


def marked_program():
    return compiled((ROOT / "tests/support/marked_regions.c").read_text())


def traced():
    return support_program("marker_tracer.c"), marked_program(), "warm-up"


@pytest.mark.parametrize("simulator", MARKERS)
def test_a_zones_markers_come_around_its_outermost_call(simulator):
    options = "--simulator", simulator, "--roi", "so*"
    variables = {"HOOKS_FILENAME": "lines", "PERFZONE_OUTPUT": "rec", "PERFZONE_EVENTS": "none"}
    if simulator == "callgrind":  # for which `run` would start Valgrind
        result = run(
            traced(), env={**variables, "PERFZONE_SIMULATOR": simulator, "PERFZONE_ROI": "so*"}
        )
    else:
        result = perfzone("run", *options, "--", *traced(), env=variables)
    begin, end = MARKERS[simulator]
    assert result.stdout.splitlines() == [
        "before",
        *begin,
        "solving",
        *end,
        "in the region",
        "after",
    ]


@pytest.mark.parametrize("simulator", ["gem5", "sniper"])
def test_dynographs_regions_have_markers_with_no_recording(simulator):
    result = run(traced(), env={"HOOKS_FILENAME": "lines", "PERFZONE_SIMULATOR": simulator})
    begin, end = MARKERS[simulator]
    assert result.stdout.splitlines() == [
        "before",
        "solving",
        *begin,
        "in the region",
        *end,
        "after",
    ]


@needs_valgrind
def test_a_tool_that_looks_routines_up_by_name_finds_pins():
    variables = {
        "HOOKS_FILENAME": "lines",
        "PERFZONE_OUTPUT": "rec",
        "PERFZONE_SIMULATOR": "pin",
        "PERFZONE_ROI": "solve,region",
    }
    dumps = "--dump-before=pz_roi_begin", "--dump-before=pz_roi_end", "--callgrind-out-file=dump"
    run(["valgrind", "-q", "--tool=callgrind", *dumps, marked_program()], env=variables)
    triggers = [
        run(["grep", "Trigger", f"dump.{number}"]).stdout.split("=")[-1] for number in range(1, 5)
    ]
    assert triggers == ["pz_roi_begin\n", "pz_roi_end\n"] * 2


def test_gem5s_markers_outside_gem5_give_an_explanation():
    result = perfzone(
        "run",
        "-o",
        "rec",
        "--simulator",
        "gem5",
        "--roi",
        "solve",
        "--",
        marked_program(),
        env={"HOOKS_FILENAME": "lines"},
    )
    assert result.stderr.count("run the program inside gem5") == 1
    assert flat(pz.load("rec"))["solve"]["calls"] == 2


GATHER = """
#include <perfzone.h>
#include <stdlib.h>
enum { SIZE = 1 << 22, READS = 1 << 18 };
volatile long sum;

void gather(const char *name, const int *data, const int *order)
{
    pz_call call = pz_begin(name);
    for (int at = 0; at < READS; at++) {
        if (at % (READS / 4) == 0)
            pz_end(pz_begin("inside"));
        sum += data[order[at]];
    }
    pz_end(call);
}

int main(void)
{
    PZ_ZONE("main");
    static int data[SIZE], in_order[READS], at_random[READS];
    for (int at = 0; at < READS; at++)
        in_order[at] = at, at_random[at] = rand() % SIZE;
    gather("sequential", data, in_order);
    gather("random", data, at_random);
}
"""
PYTHON_GATHER = """
import array, random
data, in_order = array.array("q", bytes(1 << 24)), array.array("q", range(20_000))
at_random = array.array("q", random.Random(0).sample(range(len(data)), len(in_order)))
with pz.zone("main"):
    for name, order in (("sequential", in_order), ("random", at_random)):
        with pz.zone(name):
            sum(map(data.__getitem__, order))
"""


@needs_valgrind
@pytest.mark.extras
@pytest.mark.parametrize("language", ["c", "python"])
def test_callgrind_repeats_itself_and_sees_a_random_gathers_misses(language):
    os.mkdir("alone")  # Python lists its script's directory, and the recordings would change that
    in_python = [sys.executable, "-S", script(PYTHON_GATHER, "alone/gather.py")]
    program = [compiled(GATHER)] if language == "c" else in_python
    options, runs = ("--simulator", "callgrind", "--roi", "sequential", "--roi", "random"), []
    for number in range(3):
        result = perfzone(
            "run",
            "-o",
            f"rec{number}",
            *options,
            "--",
            *program,
            env={"PYTHONPATH": str(PACKAGE.parent)},
        )
        runs.append(
            {
                call["name"]: [call[event] for event in EVENTS]
                for call in rows(pz.load(f"rec{number}"))
            }
        )
    for other in runs[1:]:
        if language == "c":
            assert other == runs[0]
        for name in ("sequential", "random"):
            assert other[name][0] == runs[0][name][0]
            assert other[name] == pytest.approx(runs[0][name], rel=0.002)
    assert "L3 cache" not in result.stderr
    assert list(runs[0]) == ["main", "sequential", "random"]
    assert runs[0]["main"] == [None] * 4
    (instructions, _, misses, _), (random_instructions, _, random_misses, _) = (
        runs[0]["sequential"],
        runs[0]["random"],
    )
    assert random_misses > 2 * misses > 0
    assert random_instructions == pytest.approx(instructions, rel=0.3)
    report = pz.load("rec2").report().as_dict()
    assert report["processes"][0]["sources"]["simulated-instructions"] == ["simulated"]
    assert "The simulated events are Callgrind's" in result.stderr
    assert not warnings_of(pz.load("rec2"))


@pytest.mark.parametrize(
    ("options", "words"),
    [
        (["--roi", "x"], "add --simulator"),
        (["--simulator", "qemu"], "gem5"),
        pytest.param(
            ["--simulator", "callgrind", "-e", "cpu-clock"], "leave it out", marks=needs_valgrind
        ),
    ],
)
def test_bad_options_name_the_fix(options, words):
    assert words in error_line(perfzone("run", *options, "--", "true", status=2))


def test_a_region_that_matches_nothing_and_an_unknown_simulator_are_told():
    program = script("with pz.zone('solve'): pass")
    assert (
        "--roi 'slove' matched no zone"
        in perfzone("run", "--simulator", "pin", "--roi", "slove", program).stderr
    )
    assert "add --roi ZONE" in perfzone("run", "--simulator", "pin", program).stderr
    assert "not 'qemu'" in error_line(
        run([sys.executable, program], env={"PERFZONE_SIMULATOR": "qemu"})
    )
