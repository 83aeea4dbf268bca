"""Warnings that a comparison may be unfair: the runs were made differently, or one is faulty."""

from __future__ import annotations

import os
from collections.abc import Iterator, Sequence

from perfzone._base.text import list_some
from perfzone.analysis.compare.changes import Sides
from perfzone.analysis.compare.runs import ALLOCATION_EVENTS, Run
from perfzone.analysis.warnings import is_about_counters

# These are the properties that say where a run was made, with what a warning calls each.
_ENVIRONMENT = {
    "processor": "processor",
    "kernel": "kernel",
    "python": "Python",
    "host": "host",
    "clock": "clock",
    "perfzone": "version of perfzone",
}
_ZONE_PATTERN = "pattern"  # This property holds a value of --zone.

# These properties identify a run, or hold what it found, and so are expected to differ.
# A release that did not note `auto` may have made the other run, so that cannot be compared either.
_NOT_COMPARED = {
    *("run", "listed", "rank", "command", "cpu", "cost", "gpu-lost"),
    *("matched", "near", "runner", "auto", "boot", "pid-namespace", "allocators"),
    *("paused", "resumed", "control-error", "attached", "saved"),
}

# Every other property is taken to be an option of the recorder's, named as its flag without the
# dashes. So a new option needs nothing here, but a new property that is no option must be above.
_NOT_OPTIONS = {*_ENVIRONMENT, _ZONE_PATTERN, *_NOT_COMPARED}

_MOST_DEFECTS = 3


def find_caveats(sides: Sides) -> Iterator[str]:
    yield from _differences(sides)
    if set(ALLOCATION_EVENTS) & set(sides.events.values()):
        yield from _unequal_checkouts(sides.base[0], sides.head[0])

    if on_one_side := sorted(_zones_that_raised(sides.base) ^ _zones_that_raised(sides.head)):
        yield f"on one side only, exceptions ended calls of {list_some(on_one_side)}"

    if paused := [run.name for run in sides.runs if run.profile.pauses.spans]:
        yield f"recording was paused in {list_some(paused)}, so some calls are missing"

    defects = [f"in {run.name}, {run.defect}" for run in sides.runs if run.defect]
    yield from defects[:_MOST_DEFECTS]

    # A run's own warnings are passed on if they are about its counters or name an option.
    passed_on = []
    for run in sides.runs:
        for warning in run.profile.warnings:
            if is_about_counters(warning) or warning.startswith("--"):
                passed_on.append(warning)
    yield from dict.fromkeys(passed_on)


def _differences(sides: Sides) -> Iterator[str]:
    """A warning for each fact that is not the same in all the runs."""
    options = _options_noted(sides.runs)
    base_facts = [_facts(run, options) for run in sides.base]
    head_facts = [_facts(run, options) for run in sides.head]
    for fact in base_facts[0]:
        base = [facts[fact] or "none" for facts in base_facts]
        head = [facts[fact] or "none" for facts in head_facts]
        yield from _difference(fact, base, head)
    # Only a run that has notes of the machine knows its limit.
    base = [run.cpu_limit for run in sides.base if run.cpu_limit]
    head = [run.cpu_limit for run in sides.head if run.cpu_limit]
    if base and head:
        yield from _difference("CPU limit", base, head)


def _difference(fact: str, base: list[str], head: list[str]) -> Iterator[str]:
    if len({*base, *head}) > 1:
        old, new = (list_some(list(dict.fromkeys(side))) for side in (base, head))
        yield f"the runs differ in their {fact}: {old}, against {new} in the head"


def _unequal_checkouts(base: Run, head: Run) -> Iterator[str]:
    """A program that handles its own paths, as logging does, allocates more for longer ones."""
    for zone, node in base.zones.items():
        if zone in head.zones and node.locations and head.zones[zone].locations:
            old, new = (os.path.dirname(run.zones[zone].locations[0].file) for run in (base, head))
            if len(old) != len(new):
                yield (
                    f"the sources are in {old} and {new}, which differ in length; code that "
                    "handles their paths allocates more for the longer, so make them equally long"
                )
                return


def _options_noted(runs: Sequence[Run]) -> list[str]:
    """The options that any of the runs has noted, shortest name first."""
    keys: set[str] = set()
    for run in runs:
        keys.update(key for key, _ in run.properties)
    return sorted(keys - _NOT_OPTIONS, key=lambda key: (len(key), key))


def _facts(run: Run, options: Sequence[str]) -> dict[str, str]:
    """All that should be the same in every run, by the words that a warning uses for each."""

    def noted(wanted: str) -> str:
        return ", ".join(sorted(text for key, text in run.properties if key == wanted and text))

    facts = {words: noted(key) for key, words in _ENVIRONMENT.items()}
    facts |= {f"--{option}": noted(option) for option in options}
    facts["--zone"] = noted(_ZONE_PATTERN)
    facts["events"] = ", ".join(run.profile.events)
    ended = run.profile.history.coverage.ended if run.profile.history else 0
    facts["number of processes"] = str(len(run.profile.processes) + ended)
    return facts


def _zones_that_raised(runs: Sequence[Run]) -> set[str]:
    names: set[str] = set()
    for run in runs:
        names.update(node.name for node in run.profile.flat if node.errors)
    return names
