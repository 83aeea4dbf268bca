"""Says what a culprit did, and what to try about it."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from perfzone._base.text import byte_size, list_some, printable, shorten
from perfzone.analysis.machine_notes import cpus_in_words
from perfzone.analysis.withheld.model import Culprit, Holder, Rival
from perfzone.recording.machine import Machine

_NAME_WIDTH = 60
_MOST_NAMED = 3

_ADVICE = {
    "throttling": "Raise the container's CPU limit, or run fewer threads and workers in it.",
    "stolen": "Use a virtual machine with dedicated CPUs. A burstable one may be out of credit.",
    "workers": "Run fewer processes at once, or give the run more CPUs.",
    "threads": "Run fewer threads, as OMP_NUM_THREADS sets for most numerical libraries, or give "
    "the run more CPUs.",
    "unseen": "Look for the other work from the host, as with `perf top`, or reserve CPUs for "
    "this run.",
    "swap": "Free or add memory. Recording with -e memory shows which calls allocate it.",
    "memory-limit": "Raise the container's memory limit. Recording with -e memory shows which "
    "calls allocate most.",
}
_DOINGS = {
    "throttling": "the container was throttled",
    "stolen": "the virtual machine's host had the CPU",
    "rival": "{} had the CPU",
    "workers": "other processes of this run ({}) had the CPU",
    "threads": "other threads had the CPU",
    "unseen": "unseen processes had the CPU",
    "swap": "swapping stalled the machine",
    "memory-limit": "its memory limit stalled the container",
}


def with_evidence(
    culprit: Culprit | None, opening: str, whose: str, machines: Sequence[Machine]
) -> Culprit | None:
    """Gives it a sentence that goes on from `opening` with "when". `whose` is "its" or "their"."""
    if not culprit:
        return None
    return replace(culprit, evidence=f"{opening} when {_describe(culprit, whose, machines)}.")


def _describe(culprit: Culprit, whose: str, machines: Sequence[Machine]) -> str:
    where = ""
    if len({machine.host for machine in machines}) > 1:
        where = f" on host {list_some([*map(_shown, culprit.hosts)], _MOST_NAMED)}"
    kind, limit = culprit.kind, culprit.limit
    if kind == "throttling":
        words = f"the container{where} was throttled"
        if limit is None:
            words += ", by a limit that cannot be seen from inside it"
        else:
            words += f": its limit is {cpus_in_words(limit)}"
        if culprit.rivals:
            words += f", which it shares with {_name_rivals(culprit.rivals)}"
        return words
    if kind == "stolen":
        return f"the virtual machine's host took {whose} CPU{where} away (stolen time)"
    if kind == "threads":
        return f"other threads of the same process had {whose} CPU{where}"
    if kind == "unseen":
        return (
            f"processes that could not be seen had {whose} CPU{where}: they were short-lived, or "
            "outside the container"
        )
    if kind in ("rival", "workers"):
        is_one = sum(rival.processes for rival in culprit.rivals) == 1
        who = "another process" if is_one else "other processes"
        if all(rival.is_own for rival in culprit.rivals):
            who += " of this run"
        return f"{who} had {whose} CPU{where}: {_name_rivals(culprit.rivals)}"
    at_limit = f"the container{where} was at its memory limit"
    if limit is not None:
        at_limit += f" of {byte_size(limit)}"
    if kind == "memory-limit":
        return at_limit
    return f"the machine{where} was swapping" if limit is None else f"{at_limit}, and swapping"


def describe_rise(holder: Holder, then: float, otherwise: float) -> str:
    """A clause on its shares of the time, during a burst and otherwise."""
    doing = _DOINGS[holder.kind].format(_shown(holder.name))
    return f"{doing} for {then:.0%} of the time, where {otherwise:.0%} is usual"


def _name_rivals(rivals: Sequence[Rival]) -> str:
    """For example, "backup.sh (pid 412), 8 processes of cc1"."""
    names = [
        f"{rival.processes:,} processes of {_shown(rival.name)}"
        if rival.processes > 1
        else f"{_shown(rival.name)} (pid {rival.pids[0]})"
        for rival in rivals
    ]
    return list_some(names, _MOST_NAMED)


def advise(culprit: Culprit) -> str:
    strangers = [_shown(rival.name) for rival in culprit.rivals if not rival.is_own]
    if culprit.kind == "rival":
        return (
            f"Stop `{strangers[0]}`, lower its priority with `renice`, or keep it on other CPUs "
            "with `taskset`."
        )
    if culprit.kind == "throttling" and strangers:
        return f"Move `{strangers[0]}` out of the container, or raise the container's CPU limit."
    if culprit.kind == "swap" and culprit.limit is not None:
        return _ADVICE["memory-limit"]
    return _ADVICE[culprit.kind]


def _shown(name: str) -> str:
    return shorten(printable(name), _NAME_WIDTH)
