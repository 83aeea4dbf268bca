"""Finds where an event's counts are: in the files of the first pass, or in those of a later one."""

from __future__ import annotations

from pathlib import Path

from perfzone import _replay
from perfzone.recording.directory import Source, ignore_progress
from perfzone.recording.subjects import Count, Given, Subject
from perfzone.recording.summary import Summary


def event_names_of(summary: Summary) -> dict[str, str]:
    """The full name of each label."""
    return {
        each.name: each.full_name for process, _ in summary.processes for each in process.events
    }


def subject_of_event(
    source: Source, summary: Summary, label: str, zone: str | None = None
) -> Subject:
    """`summary` is that of the source. With `zone`, only its calls need have counts."""
    if not source.later_passes() or _has_counts(summary, label):
        return Count(label)
    return Given(_counts_of_later_pass(source, label, zone))


def _has_counts(summary: Summary, label: str) -> bool:
    return any(
        node["events"][event.slot][1] < node["calls"]
        for process, nodes in summary.processes
        for event in process.events
        if event.name == label
        for node in nodes
    )


def _counts_of_later_pass(source: Source, label: str, zone: str | None) -> dict[Path, bytes]:
    """This takes 16 bytes for each call that has an exact count."""
    # These are imported late because they load NumPy and PyArrow, which most choices do not need.
    import numpy as np

    from perfzone.recording.calls import stream_calls

    calls = stream_calls(source, zone)
    found = [np.empty((0, 2), np.int64)]
    for table in calls.tables(ignore_progress):
        is_exact = table[label].is_valid().to_numpy()
        if f"coverage.{label}" in table.column_names:
            is_exact &= table[f"coverage.{label}"].to_numpy() == 1
        exact = table.select(["call_id", label]).filter(is_exact)
        found.append(np.column_stack([column.to_numpy() for column in exact.columns]))
    pairs = np.concatenate(found)
    pairs = pairs[np.argsort(pairs[:, 0])]
    numbers, pairs[:, 0] = np.divmod(pairs[:, 0], 1 << _replay.CALL_ID_BITS)
    parts = np.split(pairs, np.searchsorted(numbers, range(1, len(calls.processes))))
    return {each.file: part.tobytes() for each, part in zip(calls.processes, parts, strict=False)}
