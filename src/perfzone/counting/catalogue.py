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

_PMUS = Path("/sys/bus/event_source/devices")
_TRACEFS = (Path("/sys/kernel/tracing"), Path("/sys/kernel/debug/tracing"))
_PERF_TYPE_HARDWARE = 0

_MEANINGS = {
    "cycles": "CPU cycles, at whatever speed the core was running",
    "instructions": "Instructions retired",
    "cache-references": "Accesses to a cache of the vendor's choice, usually the last level",
    "cache-misses": "Those of them that missed",
    "branches": "Branch instructions retired",
    "branch-misses": "Branches that were mispredicted",
    "bus-cycles": "Cycles of the bus clock",
    "stalled-cycles-frontend": "Cycles in which no instruction was ready to issue",
    "stalled-cycles-backend": "Cycles in which execution waited, often for memory",
    "ref-cycles": "Cycles at a constant reference speed",
    "cpu-clock": "Nanoseconds on a CPU, by that CPU's clock",
    "task-clock": "Nanoseconds on a CPU, user and kernel",
    "page-faults": "Page faults, minor and major",
    "context-switches": "Times the thread left the CPU",
    "cpu-migrations": "Times the thread moved to another CPU",
    "minor-faults": "Page faults that needed no I/O",
    "major-faults": "Page faults that waited for I/O",
    "alignment-faults": "Unaligned accesses that the kernel had to mend",
    "emulation-faults": "Instructions that the kernel had to emulate",
    "cgroup-switches": "Context switches to a task of another cgroup",
}
_RESOURCE_MEANINGS = {
    "allocated-bytes": "Bytes asked of the allocators, whether or not they were freed again",
    "allocations": "Blocks asked of the allocators",
    "peak-rss-growth": "Bytes by which the process's peak resident size was raised",
    "read-bytes": "Bytes from read() and its kin, which recv() is not among",
    "written-bytes": "Bytes to write() and its kin, which send() is not among",
    "read-syscalls": "Calls of read() and its kin",
    "write-syscalls": "Calls of write() and its kin",
    "disk-read-bytes": "Bytes fetched from a disk, and not from the page cache",
    "disk-written-bytes": "Bytes of the page cache that were changed, and will reach a disk",
}
_CACHES = {
    "L1-dcache": "the level 1 data cache",
    "L1-icache": "the level 1 instruction cache",
    "LLC": "the last-level cache",
    "dTLB": "the data TLB",
    "iTLB": "the instruction TLB",
    "branch": "the branch predictor",
    "node": "this NUMA node's memory",
}
_OPERATIONS = {"load": "Loads", "store": "Stores", "prefetch": "Prefetches"}
_CACHE_EVENT = r"(?P<cache>.*)-(?P<operation>load|store|prefetch)(?P<ending>-misses|e?s)"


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


def _named_sets() -> Iterator[Entry]:
    for name, members in _meters.named_sets().items():
        yield Entry(name, "set", members.replace(",", ", "))


def is_resource(name: str) -> bool:
    """Whether the event with that full name is one of those of `-e memory` and `-e io`."""
    return name in _RESOURCE_MEANINGS


def _generic_entry(name: str) -> Entry:
    if is_resource(name):
        return Entry(name, "resource", _RESOURCE_MEANINGS[name])
    if match := re.fullmatch(_CACHE_EVENT, name):
        operations = _OPERATIONS[match["operation"]]
        verb = "that missed" if match["ending"] == "-misses" else "that went to"
        return Entry(name, "cache", f"{operations} {verb} {_CACHES[match['cache']]}")
    (event,) = _meters.resolve(name.encode())["events"]
    encoding = Encoding(*event["encodings"][0])
    kind = "hardware" if encoding.type == _PERF_TYPE_HARDWARE else "software"
    return Entry(name, kind, _MEANINGS[name])


def _read(file: Path) -> str:
    """A file of sysfs, or nothing if it cannot be read."""
    try:
        return file.read_text(errors="replace").strip()
    except OSError:
        return ""


def _listed_by_pmus() -> Iterator[Entry]:
    files: list[Path] = []
    with contextlib.suppress(OSError):
        files = sorted(_PMUS.glob("*/events/*"))
    for file in files:
        description = _read(file)
        # The files for events' scales and units hold no terms.
        if "=" not in description:
            continue
        if scale := _read(Path(f"{file}.scale")):
            description += f"; times {scale}"
        if unit := _read(Path(f"{file}.unit")):
            description += f"; in {unit}"
        yield Entry(f"{file.parents[1].name}/{file.name}/", "pmu", description)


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
    yield from _named_sets()
    yield from (_generic_entry(name) for name in _meters.generic_names())
    yield from _listed_by_pmus()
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
