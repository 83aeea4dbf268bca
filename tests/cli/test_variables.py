"""A variable means the same to `run` and to `compare`, and every switch is read in one way."""

import os
from pathlib import Path

import pytest
from helpers import compiled, error_line, flat, perfzone, script

import perfzone as pz
from perfzone.cli.support import iree_hook, simulators
from perfzone.cli.support.option_flags import option_values
from perfzone.cli.support.terminal import UsageError
from perfzone.session.options import DECLARED, Options

VARIABLES = [option.variable for option in DECLARED.values() if option.flag]
VARIABLES += ["PERFZONE_IREE", "PERFZONE_SIMULATOR", "PERFZONE_ROI"]
VARIABLES += ["PERFZONE_READ", "PERFZONE_WRITE"]
UNCOUNTABLE = "mem:0x1001/8:w"  # No CPU can watch a word that is not aligned.


def compare(command, *flags, **options):
    sides = "--base", command, "--head", command
    return perfzone("compare", "--runs=1", *sides, *flags, **options)


@pytest.mark.parametrize("text", ["", "0", "off", "No", " FALSE ", "n", "1", "on", "Yes", "true"])
def test_every_switch_is_read_in_one_way(monkeypatch, text):
    for switch in ("STRICT", "AUTO", "NO_GC", "IREE"):
        monkeypatch.setenv(f"PERFZONE_{switch}", text)
    options = Options.choose()
    found = {options.strict, options.auto, not options.gc, iree_hook.is_wanted(False)}
    assert found == {text in ("1", "on", "Yes", "true")}


def test_empty_variables_are_unset():
    program = script("with pz.zone('work'): pass")
    assert "work" in perfzone("run", program, env=dict.fromkeys(VARIABLES, "")).stderr
    assert len(list(Path().glob("*.pz"))) == 1


def test_a_choice_may_be_in_any_case_or_off(monkeypatch):
    monkeypatch.setenv("PERFZONE_SIMULATOR", "Pin")
    monkeypatch.setenv("PERFZONE_PASSES", "off")
    assert (simulators.chosen(None), simulators.chosen("sde")) == ("pin", "sde")
    assert "passes" not in option_values({})
    monkeypatch.setenv("PERFZONE_SIMULATOR", "qemu")
    with pytest.raises(UsageError, match="PERFZONE_SIMULATOR cannot be 'qemu'; choose from gem5"):
        simulators.chosen(None)


def test_compare_is_strict_if_the_variable_says_so():
    variables = {"PERFZONE_EVENTS": UNCOUNTABLE, "PERFZONE_STRICT": "1"}
    assert UNCOUNTABLE in error_line(compare("touch ran", env=variables, status=3))
    assert not os.path.exists("ran")


@pytest.mark.unsanitized
def test_compare_takes_the_simulator_and_iree_from_their_variables():
    variables = {"PERFZONE_SIMULATOR": "callgrind", "PERFZONE_EVENTS": "minor-faults"}
    assert "allgrind" in error_line(compare("true", env=variables, status=2))
    compare("echo $LD_PRELOAD > preloaded", env={"PERFZONE_IREE": "1"}, status=3)
    assert "libperfzone_iree" in Path("preloaded").read_text()


@pytest.mark.unsanitized
def test_compare_takes_the_passes_and_the_local_directory_from_their_variables():
    program = compiled('#include <perfzone.h>\nint main(void) { PZ_ZONE("work"); }')
    Path("local").mkdir()
    variables = {
        "PERFZONE_EVENTS": "cpu-clock,minor-faults",
        "PERFZONE_GROUP_SIZE": "1",
        "PERFZONE_PASSES": "auto",
        "PERFZONE_LOCAL_DIR": os.path.abspath("local"),
    }
    command = f"echo $PERFZONE_LOCAL_DIR > used; {program}"
    compare(command, "--keep=kept", env=variables, status=3)
    assert Path("used").read_text().strip() == variables["PERFZONE_LOCAL_DIR"]
    counters = flat(pz.load("kept/head/001.pz"))["work"]["counters"]
    assert counters["cpu-clock"]["status"] == counters["minor-faults"]["status"] == "exact"
