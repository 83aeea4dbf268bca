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

from perfzone import _meters
from perfzone.counting import libpfm

_PMUS = Path("/sys/bus/event_source/devices")
TRACEFS = (Path("/sys/kernel/tracing"), Path("/sys/kernel/debug/tracing"))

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
_CACHES = {
    "L1-dcache": "the level 1 data cache",
    "L1-icache": "the level 1 instruction cache",
    "LLC": "the last-level cache",
    "dTLB": "the data TLB",
    "iTLB": "the instruction TLB",
    "branch": "the branch predictor",
    "node": "this NUMA node's memory",
}


@dataclass(frozen=True)
class Entry:
    name: str
    kind: str
    description: str
    problem: str | None = None  # why this machine cannot count it


def _generic() -> Iterator[Entry]:
    for name, members in _meters.sets().items():
        yield Entry(name, "set", members.replace(",", ", "))
    for name in _meters.generic_names():
        if cache := re.fullmatch(r"(.*)-(load|store|prefetch)(-misses|e?s)", name):
            verb = "that missed" if cache[3] == "-misses" else "that went to"
            plural = {"prefetch": "Prefetches"}.get(cache[2], f"{cache[2].title()}s")
            yield Entry(name, "cache", f"{plural} {verb} {_CACHES[cache[1]]}")
        else:
            is_hardware = _meters.resolve(name.encode())["events"][0]["encodings"][0][0] == 0
            yield Entry(name, "hardware" if is_hardware else "software", _MEANINGS[name])


def _listed_by_pmus() -> Iterator[Entry]:
    for file in sorted(_PMUS.glob("*/events/*")):
        with contextlib.suppress(OSError):
            if "=" in (terms := file.read_text().strip()):
                yield Entry(f"{file.parents[1].name}/{file.name}/", "pmu", terms)


def _known_to_perf() -> Iterator[Entry]:
    try:
        listing = subprocess.run(
            ["perf", "list", "pmu"], capture_output=True, text=True, errors="replace", timeout=30
        ).stdout
    except (OSError, subprocess.TimeoutExpired):
        return
    for name, description in re.findall(r"^  ([\w.-]+) *\n +\[([^]]*)\]", listing, re.MULTILINE):
        yield Entry(name, "perf", " ".join(description.split()))


def _tracepoints() -> Iterator[Entry]:
    for root in TRACEFS:
        with contextlib.suppress(OSError):
            names = (root / "available_events").read_text().split()
            yield from (Entry(name, "tracepoint", "") for name in sorted(names))
            return


def entries() -> Iterator[Entry]:
    yield from _generic()
    yield from _listed_by_pmus()
    yield from (Entry(name, "libpfm4", description) for name, description in libpfm.events())
    yield from _known_to_perf()
    yield from _tracepoints()


def problem_of(events: str) -> str | None:
    """Why none of these can be counted here."""
    try:
        problems = [event["problem"] for event in _meters.probe(os.fsencode(events))["events"]]
    except (LookupError, ValueError) as error:
        return f"it is listed, but does not resolve ({error})"
    return problems[0] if all(problems) else None


def probed(listed: list[Entry]) -> list[Entry]:
    """Asks the kernel about each. One stands for all of a kind that is long and slow to open."""
    stand_ins = {"perf": "instructions", "tracepoint": ""}
    problems: dict[str, str | None] = {}
    result = []
    for entry in listed:
        if stand_ins.get(entry.kind) == "":
            stand_ins[entry.kind] = entry.name
        name = stand_ins.get(entry.kind, entry.name)
        if name not in problems:
            problems[name] = problem_of(name)
        result.append(replace(entry, problem=problems[name]))
    return result


def advice_for(unknown: str, aliases: Iterable[str]) -> str:
    stem = re.sub(r":[uk]+$", "", unknown)
    if stem.lower() == "none":
        return "'none' leaves all counters out, so it must stand alone"
    names = {name.lower(): name for name in (*aliases, *(entry.name for entry in entries()))}
    near = difflib.get_close_matches(stem.lower(), names, cutoff=0.7)
    if near:
        return f"did you mean {' or '.join(names[name] for name in near)}?"
    missing = "" if libpfm.load() else ". A vendor's names need libpfm4 or perf to be installed"
    return f"`perfzone events --all` lists those of this machine{missing}"
