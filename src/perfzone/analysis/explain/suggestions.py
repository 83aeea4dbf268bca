"""Advice in words: a remedy, or how to record more. The command to try is in next_steps.py."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from perfzone._base import resource_names as names
from perfzone.analysis.explain.breakdown import Breakdown
from perfzone.analysis.explain.model import LEAST_EFFECT, Cause, Findings
from perfzone.analysis.explain.phrases import short
from perfzone.analysis.lines.model import Line
from perfzone.analysis.pytorch_zones import is_collective
from perfzone.analysis.withheld.wording import advise

_ENOUGH_EFFECT = 0.5  # With this much explained, there is no need to measure more.
_LEAST_EFFECT_FOR_ADVICE = 1 / 3  # A lesser culprit is named, but is not worth acting on first.

_COLLECTIVE = "{} lasts until the last rank joins in, so look for the rank that is late."
_REMEDIES = {
    names.ALLOCATED_BYTES: "Make less at once: work in place or in pieces, or reuse one buffer.",
    names.DISK_READ_BYTES: (
        "Read that data ahead of the call, or leave the page cache room for it: the cache counts "
        "towards a container's memory limit."
    ),
    names.DISK_WRITTEN_BYTES: "Sync less often, or leave the writing to another thread.",
    names.READ_BYTES: "Read only the part that the call needs, or keep what was read.",
    names.WRITTEN_BYTES: "Write less in the call, or leave the writing to another thread.",
    names.READ_SYSCALLS: "Read in larger pieces, or through a buffer.",
    names.WRITE_SYSCALLS: "Write in larger pieces, or through a buffer that is flushed less often.",
}


@dataclass(frozen=True)
class Measured:
    """What the recording has for a zone, and so what it would help to add."""

    is_gpu: bool
    is_automatic: bool  # The zone is perfzone's own, so the user cannot add to it.
    is_native: bool
    is_operator: bool  # The zone is one of PyTorch's operators, so the user cannot add to it.
    is_collective: bool  # It is PyTorch's wait for other ranks.
    used_auto: bool  # The recording was made with --auto.
    has_children: bool
    has_tags: bool
    events: frozenset[str]  # their full names
    has_hardware_counters: bool
    has_other_threads: bool
    has_other_processes: bool
    has_samples: bool
    has_notes: bool  # of the machine
    is_served: bool  # The zone is a service's requests or a worker's tasks.
    used_otel: bool  # or else the recording has zones of the same names


def suggest(
    causes: tuple[Cause, ...],
    lines: Sequence[Line],
    breakdown: Breakdown | None,
    measured: Measured,
    without_preemption: Findings | None,
) -> Iterator[str]:
    """The causes are already ranked."""
    for cause in causes:
        if cause.culprit and cause.effect >= _LEAST_EFFECT_FOR_ADVICE:
            yield advise(cause.culprit)
    if measured.is_collective:
        yield _COLLECTIVE.format("It")
        return
    has_waits = not breakdown or breakdown.wait_effect >= LEAST_EFFECT
    if measured.is_served and has_waits and not measured.used_otel:
        yield "Record with --otel, to have its queries and upstream calls named."
    hidden = without_preemption.causes[:1] if without_preemption else ()
    yield from _for_resources((*causes, *hidden), lines, measured)
    hint = breakdown.hint if breakdown else None
    if awaited := next((each for each in (*causes, *hidden) if each.straggler), None):
        if is_collective(awaited.name):
            yield _COLLECTIVE.format(short(awaited.name))
    elif hint:
        yield hint.advice
    elif measured.has_other_processes and lines and lines[0].waiting in ("pipe", "child"):
        yield (
            "If it waits for another process of the run, give that one's work a zone, as --zone, "
            "--auto and --torch do."
        )
    if sum(line.effect for line in lines) >= _ENOUGH_EFFECT:
        return
    if hint and causes and causes[0].kind == "blocked":
        return
    if causes:
        yield from _follow_up(causes[0], measured)
    if not measured.is_automatic and not _explain_enough(causes):
        yield from _measure_more(breakdown, measured)
    could_be_sampled = not (measured.has_samples or measured.is_gpu or measured.is_automatic)
    if could_be_sampled and (
        not _explain_enough(causes) or causes[0].kind == "blocked" or causes[0].event in _REMEDIES
    ):
        yield "Record with stack samples, as `perfzone run` does, to have the line named."


def _for_resources(
    causes: tuple[Cause, ...], lines: Sequence[Line], measured: Measured
) -> Iterator[str]:
    """The remedy for a resource, or the events that would show one behind its symptoms."""
    events = dict.fromkeys(cause.event for cause in causes if cause.event)
    yield from (_REMEDIES[event] for event in events if event in _REMEDIES)
    is_faulting = any(event.startswith(("page-faults", "minor-faults")) for event in events)
    if is_faulting and names.ALLOCATED_BYTES not in measured.events:
        yield "Record with -e memory, to see how much the slow calls allocate, and where."
    may_be_disk = any(line.waiting == "file" for line in lines) or "major-faults" in events
    if may_be_disk and names.DISK_READ_BYTES not in measured.events:
        yield "Record with -e io, to see what the slow calls read and write, and if a disk is used."


def _follow_up(leading: Cause, measured: Measured) -> Iterator[str]:
    if leading.detail is not None or leading.culprit:
        return
    if leading.kind == "preempted" and not measured.has_notes:
        yield "Record with notes of the machine, as `perfzone run` does, to see what had the CPU."
    elif leading.kind == "blocked" and measured.has_other_threads:
        yield "Add zones around what it waits on."
    elif leading.kind == "blocked":
        yield "Add zones around what it waits on, and in any thread or task that it may wait for."


def _explain_enough(causes: tuple[Cause, ...]) -> bool:
    """The effects of parts of the time add up, but those of associations may overlap."""
    if not causes:
        return False
    timed_effect = sum(cause.effect for cause in causes if cause.extra_ns)
    return max(causes[0].effect, timed_effect) >= _ENOUGH_EFFECT


def _measure_more(breakdown: Breakdown | None, measured: Measured) -> Iterator[str]:
    add = "Add more" if measured.has_children else "Add"
    if measured.is_gpu:
        yield f"{add} GPU zones inside it, and tag what varies."
        return
    if not measured.events:
        yield "Record with the default counters, which tell waiting from working."
    if breakdown and breakdown.unknown_effect >= LEAST_EFFECT:
        yield (
            "Add zones around the code between its waits, and in other tasks. Under Trio, "
            "a `with` block that waits cannot tell its own work from theirs."
        )
    if not breakdown or breakdown.work_effect >= LEAST_EFFECT:
        if not measured.is_operator:
            yield f"{add} zones inside it{_without_editing(measured)}."
            what = "more of what varies" if measured.has_tags else "what varies"
            yield f"Tag each call with {what}, such as its input's size."
        elif not measured.has_tags:
            yield "Record with --torch --capture shapes, to tell the sizes of its inputs apart."
        if not measured.has_hardware_counters:
            yield "Record with -e ipc,cache,branch to tell more work from slower work."


def _without_editing(measured: Measured) -> str:
    """The option that would add zones, of those that the recording has not used up."""
    if measured.is_native:
        return ""
    if measured.used_auto:
        return ", or name the library functions that it calls with --zone"
    return ", or run with --auto"
