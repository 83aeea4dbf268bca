"""Finds which open call had allocated most when its process was killed for lack of memory.

Counts are written only at probes, and a call can allocate until it dies with no probe inside it.
Allocation samples are written as they are taken, into a block that outlives the process.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from typing import TYPE_CHECKING, NamedTuple

from perfzone._base.errors import RecordingError
from perfzone._base.resource_names import ALLOCATED_BYTES
from perfzone._base.text import byte_size, list_some
from perfzone.analysis.model import OutOfMemory, Profile
from perfzone.recording.directory import Source
from perfzone.recording.process import OpenCall, Process

if TYPE_CHECKING:
    from perfzone.recording.allocation_samples import AllocationSamples

_MOST_PROCESSES = 16  # Each is read again.


class _Allocated(NamedTuple):
    process: Process
    call: OpenCall
    total_bytes: float  # with the calls inside it, and with what it had freed
    samples: AllocationSamples


def with_open_allocations(source: Source, profile: Profile) -> Profile:
    """A copy in which each warning of an out-of-memory kill goes on to tell of the open calls."""
    added = {each.warning: _describe_open_calls(source, each) for each in profile.out_of_memory}
    warnings = (f"{each}. {added[each]}" if added.get(each) else each for each in profile.warnings)
    return replace(profile, warnings=tuple(warnings))


def _describe_open_calls(source: Source, kill: OutOfMemory) -> str | None:
    victims = [each for each in kill.victims[:_MOST_PROCESSES] if _open_stacks(each)]
    if not victims:
        return None
    counted = [
        each for each in victims if any(event.full_name == ALLOCATED_BYTES for event in each.events)
    ]
    stacks = [stack for process in counted for stack in _read_stacks(source, process)]
    if not any(call.total_bytes for stack in stacks for call in stack):
        paths = (
            " > ".join(call.zone for call in stack)
            for each in victims
            for stack in _open_stacks(each)
        )
        advice = "" if counted else "; record with -e memory to see which had allocated most"
        return f"The open calls were {list_some(list(dict.fromkeys(paths)))}{advice}"

    # An outer call has all that the inner ones have, and an old one has much that it has freed. So
    # the answer is the innermost call that could account for half of what was in use.
    most_bytes = max(stack[0].total_bytes for stack in stacks)
    least_bytes = min(most_bytes, kill.capacity_bytes) / 2
    candidates = [
        (stack, max(at for at, call in enumerate(stack) if call.total_bytes >= least_bytes))
        for stack in stacks
        if stack[0].total_bytes >= least_bytes
    ]
    stack, at = max(candidates, key=lambda pair: pair[0][pair[1]].total_bytes)
    found = stack[at]
    where = f" in process {found.process.pid}" if len(kill.victims) > 1 else ""
    amount = byte_size(found.total_bytes)
    text = f"Of the open calls, {found.call.zone}{where} had allocated most: {amount}"
    if found.total_bytes > kill.capacity_bytes:
        text += ", with what it had freed"
    text += _describe_line(found)
    if at + 1 < len(stack):
        text += (
            f". Inside it, {stack[-1].call.zone} had allocated {byte_size(stack[-1].total_bytes)}"
        )
    return text


def _open_stacks(process: Process) -> list[tuple[OpenCall, ...]]:
    """The open calls of each thread, the outermost first, and then each call that was awaiting."""
    threads = [each for each in process.threads.values() if each.open_calls and not each.exited]
    return [*(each.open_calls for each in threads), *((call,) for call in process.waiting_calls)]


def _read_stacks(source: Source, process: Process) -> Iterator[list[_Allocated]]:
    # This is imported late because it loads NumPy, which a plain report must not.
    from perfzone.recording.allocation_samples import allocations_by_call

    stacks = _open_stacks(process)
    try:
        by_id = allocations_by_call(
            source, process, [call.id for stack in stacks for call in stack]
        )
    except RecordingError:
        return
    for stack in stacks:
        known = [(call, by_id[call.id]) for call in stack if call.id in by_id]
        if known:
            yield [
                _Allocated(process, call, float(found.samples["weight"].sum()), found)
                for call, found in known
            ]


def _describe_line(found: _Allocated) -> str:
    """The line that has at least half of the bytes, if the samples have stacks and one does."""
    from perfzone.analysis.lines.allocations import describe_allocating_line, profile_allocations

    for line in profile_allocations(found.samples, lambda _: None).lines[:1]:
        if line.amount >= found.total_bytes / 2:
            return f", {line.amount / found.total_bytes:.0%} of it {describe_allocating_line(line)}"
    return ""
