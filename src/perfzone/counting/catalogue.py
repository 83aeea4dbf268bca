"""The events that this machine has names for, with what each means."""

from __future__ import annotations

import contextlib
import difflib
import os
import re
import subprocess
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from perfzone import _meters
from perfzone.counting import libpfm

if TYPE_CHECKING:
    from perfzone._meters import RawEvent

_TRACEFS = (Path("/sys/kernel/tracing"), Path("/sys/kernel/debug/tracing"))


@dataclass(frozen=True)
class Entry:
    """One line of `perfzone events`: an event, or a named set of them."""

    name: str
    kind: str  # set, hardware, software, cache, resource, pmu, zen, libpfm4, perf or tracepoint
    description: str
    problem: str | None = None  # why this machine cannot count it


class Encoding(NamedTuple):
    """The fields of a perf_event_attr that say which event it is."""

    type: int
    config: int
    config1: int
    config2: int
    bp_type: int


@dataclass(frozen=True)
class ResolvedEvent:
    """What an event that the user spelled out comes to on this machine."""

    label: str  # as the user spelled it
    name: str
    user: bool  # whether it counts in user mode
    kernel: bool
    encodings: list[Encoding]  # A hybrid CPU can have one for each kind of core.
    problem: str | None  # why this machine cannot count it
    only_on: list[str]  # the PMUs that count it, if some kinds of core cannot


def _vendors_events() -> Iterator[Entry]:
    """The table of Zen events has no descriptions, so those are libpfm4's, if it is installed."""
    described = dict(libpfm.events())
    for name, terms in _meters.zen_events():
        description = described.pop(name, None)
        yield Entry(name, "zen", f"{description} ({terms})" if description else terms)
    yield from (Entry(name, "libpfm4", description) for name, description in described.items())


def _known_to_perf() -> Iterator[Entry]:
    try:
        listing = subprocess.run(
            ["perf", "list", "pmu"], capture_output=True, text=True, errors="replace", timeout=30
        ).stdout
    except (OSError, subprocess.TimeoutExpired):
        return
    # Each name is on a line of its own, above its description in square brackets.
    for name, description in re.findall(r"^  ([\w.-]+) *\n +\[([^]]*)\]", listing, re.MULTILINE):
        yield Entry(name, "perf", " ".join(description.split()))


def _tracepoints() -> Iterator[Entry]:
    for root in _TRACEFS:
        with contextlib.suppress(OSError):
            names = (root / "available_events").read_text(errors="replace").split()
            yield from (Entry(name, "tracepoint", "") for name in sorted(names))
            return


def entries() -> Iterator[Entry]:
    """Every name that this machine knows. Their problems are left to `with_problems`."""
    yield from (Entry(*listed) for listed in _meters.listed_events())
    yield from _vendors_events()
    yield from _known_to_perf()
    yield from _tracepoints()


def _try_opening(events: str) -> tuple[str | None, list[str]]:
    """Why none of these can be counted here, if so; and the first one's `only_on`."""
    try:
        tried = _meters.try_opening(os.fsencode(events))["events"]
    except (LookupError, ValueError) as error:
        return f"it is listed, but does not resolve ({error})", []
    problems = [event["problem"] for event in tried]
    return problems[0] if all(problems) else None, tried[0]["only_on"]


def problem_of(events: str) -> str | None:
    """Why none of these can be counted here, or None if any of them can."""
    problem, _ = _try_opening(events)
    return problem


def with_problems(listed: list[Entry]) -> list[Entry]:
    """The entries with their problems filled in, found by opening each.

    perf's events and the tracepoints are many and slow to open, so one event stands in for each
    of those kinds: `instructions`, and the first tracepoint.
    """
    stand_ins = {"perf": "instructions"}
    problems: dict[str, str | None] = {}
    result = []
    for entry in listed:
        if entry.kind == "tracepoint":
            stand_ins.setdefault("tracepoint", entry.name)
        name = stand_ins.get(entry.kind, entry.name)
        if name not in problems:
            problems[name] = problem_of(name)
        result.append(replace(entry, problem=problems[name]))
    return result


def describe_resolved(event: RawEvent) -> ResolvedEvent:
    """Take what the resolver found, and open the event to see whether it has a problem."""
    problem, only_on = _try_opening(event["name"])
    return ResolvedEvent(
        label=event["label"],
        name=event["name"],
        user=event["user"],
        kernel=event["kernel"],
        encodings=[Encoding(*fields) for fields in event["encodings"]],
        problem=event["problem"] or problem,
        only_on=only_on,
    )


def advice_for(unknown: str, aliases: Iterable[str]) -> str:
    """What to tell a user who named an unknown event. `aliases` are further names to suggest."""
    stem = re.sub(r":[uk]+$", "", unknown).lower()
    if stem == "none":
        return "'none' leaves all counters out, so it must stand alone"
    known = [*aliases, *(entry.name for entry in entries())]
    spelling_of = {name.lower(): name for name in known}
    near = difflib.get_close_matches(stem, spelling_of, cutoff=0.7)
    cause = _meters.why_unknown(os.fsencode(unknown))
    if near:
        question = f"did you mean {' or '.join(spelling_of[name] for name in near)}?"
        return f"{question} If not, {cause}" if cause else question
    if cause:
        return cause
    advice = "`perfzone events --all` lists those of this machine"
    if not libpfm.load():
        advice += ". A vendor's names need libpfm4 or perf to be installed"
    return advice
