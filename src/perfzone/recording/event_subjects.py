"""Finds where an event's counts are: in the files of the first pass, or in those of a later one."""

from __future__ import annotations

from pathlib import Path

from perfzone import _replay
from perfzone.recording.directory import Source
from perfzone.recording.subjects import Count, Given, Subject
from perfzone.recording.summary import Summary


def event_names_of(summary: Summary) -> dict[str, str]:
    """The full name of each label."""
    return {
        each.name: each.full_name for process, _ in summary.processes for each in process.events
    }


def subject_of_event(source: Source, summary: Summary, label: str) -> Subject:
    """`summary` is that of the source."""
    if not source.later_passes() or _has_counts(summary, label):
        return Count(label)
    return Given(_counts_of_later_pass(source, label))


def _has_counts(summary: Summary, label: str) -> bool:
    return any(
        node["events"][event.slot][1] < node["calls"]
        for process, nodes in summary.processes
        for event in process.events
        if event.name == label
        for node in nodes
    )


def _counts_of_later_pass(source: Source, label: str) -> dict[Path, bytes]:
    """This takes 16 bytes for each call that has an exact count."""
    # These are imported late because they load NumPy and PyArrow, which most choices do not need.
    import numpy as np

    from perfzone.recording.calls import read_calls

    calls = read_calls(source, None)
    table = calls.table
    is_exact = table[label].is_valid().to_numpy()
    if f"coverage.{label}" in table.column_names:
        is_exact &= table[f"coverage.{label}"].to_numpy() == 1
    numbers, ids = np.divmod(table["call_id"].to_numpy()[is_exact], 1 << _replay.CALL_ID_BITS)
    pairs = np.column_stack([ids, table[label].filter(is_exact).to_numpy()])
    order = np.lexsort((ids, numbers))
    parts = np.split(pairs[order], np.searchsorted(numbers[order], range(1, len(calls.processes))))
    return {each.file: part.tobytes() for each, part in zip(calls.processes, parts, strict=False)}
