"""An option is declared once in Python and once in C, and all that follows from those agrees."""

import importlib
import inspect
import os
import pickle
import re

import pytest
from helpers import ROOT

import perfzone as pz
from perfzone import cli
from perfzone.cli.support.program import TAKE_A_VALUE
from perfzone.session.lifecycle import INSTALLED_WHILE_RECORDING
from perfzone.session.options import DECLARED, Options

# The recorder has no row for these, because Python alone acts on them.
OF_PYTHON_ALONE = {
    "requests",
    "otel",
    "annotations",
    "torch",
    "capture",
    "stacks",
    "sampler",
    "events_file",
    "passes",
    "strict",
    "zones",
    "auto",
    "gc",
    "max_total",
    "keep",
    "history_by",
    "append",
}


def test_record_has_a_keyword_for_each_option_that_asks_for_one():
    keywords = set(inspect.signature(pz.record).parameters) - {"path", "in_memory"}
    assert keywords == {name for name, option in DECLARED.items() if option.is_keyword}


def test_the_recorder_has_a_row_for_each_option_that_it_acts_on():
    (header,) = (ROOT / "native/record").rglob("settings.h")
    rows = re.findall(r'OPTION\(\w+, "(\w+)"', header.read_text())
    expected = [each.variable for name, each in DECLARED.items() if name not in OF_PYTHON_ALONE]
    assert sorted(rows) == sorted(expected)


def test_every_flag_with_a_value_is_known_when_the_script_is_looked_for():
    app, flags = cli._app(), set()
    for command in ("run", "stat"):
        arguments = app[command].assemble_argument_collection(
            default_parameter=app.default_parameter
        )
        for argument in arguments:
            if argument.hint not in (bool, bool | None):
                flags.update(name for name in argument.names if name.startswith("-"))
    assert flags == TAKE_A_VALUE


def test_the_reference_has_a_row_for_each_option():
    reference = (ROOT / "docs/reference.md").read_text()
    for option in DECLARED.values():
        if option.flag:
            assert f"`{option.variable}`" in reference


def test_a_value_comes_before_its_variable_and_none_falls_back_on_it(monkeypatch):
    monkeypatch.setenv("PERFZONE_ONLY", "a,b")
    monkeypatch.setenv("PERFZONE_MAX_SIZE", "2M")
    monkeypatch.setenv("PERFZONE_AUTO", "yes")
    monkeypatch.setenv("PERFZONE_NO_GC", "1")
    monkeypatch.setenv("PERFZONE_RUN_ID", "of another run")
    options = Options.choose(only=None, max_size=3e6, auto=False, zones=["m:f", "m:g"])
    assert (options.only, options.max_size, options.run_id) == ("a,b", "3000000", "")
    assert (options.auto, options.gc, options.zone_patterns) == (False, False, ["m:f", "m:g"])
    assert options.replace(gc=True).gc


def test_options_reach_a_child_whole(monkeypatch):
    options = Options.choose(skip_start=0.5, gc=False, events={"faults": "page-faults"}, auto=True)
    assert pickle.loads(pickle.dumps(options)).texts == options.texts
    variables = options.for_children()
    assert os.path.isfile(os.path.join(variables["PYTHONPATH"].split(":")[0], "sitecustomize.py"))
    for variable, text in variables.items():
        monkeypatch.setenv(variable, text)
    assert Options.choose().texts == options.texts


def test_options_cannot_be_changed():
    with pytest.raises(AttributeError, match=r"use replace\(only=...\)"):
        Options.choose().only = "x"


@pytest.mark.parametrize("module", INSTALLED_WHILE_RECORDING)
def test_what_a_recording_undoes_at_its_end_exists(module):
    """The modules are looked up by name, so one that had moved would be passed over in silence."""
    assert callable(importlib.import_module(module).uninstall)
