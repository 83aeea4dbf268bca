"""Reads the allocation samples of a zone's slow and typical calls, for `explain`."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial

import numpy as np

from perfzone._base.resource_names import ALLOCATED_BYTES
from perfzone.analysis.explain.allocating_lines import (
    ComparedCalls,
    Questions,
    find_allocating_lines,
)
from perfzone.analysis.explain.calls import ZoneCalls
from perfzone.analysis.explain.model import Cause
from perfzone.analysis.explain.predictors import Predictors
from perfzone.analysis.explain.tail import Split
from perfzone.analysis.explain.usage import PAGE_FAULTS
from perfzone.analysis.lines.allocations import ExtraAllocation
from perfzone.analysis.lines.model import Line
from perfzone.analysis.stats.subsamples import systematic_sample
from perfzone.queries.insides import Insides
from perfzone.recording.stacks import source_line_in

_MOST_CALLS = 2000  # of the slow, and of the typical


def read_allocating_lines(
    causes: Sequence[Cause],
    lines: Sequence[Line],
    predictors: Predictors,
    insides: Insides,
    calls: ZoneCalls,
    split: Split,
) -> list[ExtraAllocation]:
    """The lines behind the allocations and collections that the causes and lines tell of."""
    labels = [name for name, each in calls.rows.events.items() if each.full_name == ALLOCATED_BYTES]
    questions = Questions.of(causes, predictors, lines, labels[0]) if labels else None
    if not questions:
        return []
    compared = _read_calls(insides, calls, split, labels[0])
    return list(find_allocating_lines(questions, compared, partial(source_line_in, insides.stacks)))


def _read_calls(insides: Insides, calls: ZoneCalls, split: Split, label: str) -> ComparedCalls:
    most = _MOST_CALLS
    if insides.may_spawn:
        slow_ns = calls.rows.column("duration_ns", calls.positions(split.slow)).mean()
        most = insides.most_close_looks(slow_ns)
    slow = systematic_sample(split.slow, most)
    indices = np.append(slow, systematic_sample(split.typical, most))
    at = calls.positions(indices)
    return ComparedCalls(
        found=insides.allocation_samples(at),
        is_slow=np.arange(len(indices)) < len(slow),
        scales=calls.scales(indices),
        measured_bytes=calls.rows.counts_or_nan(label, at),
        faults=calls.rows.counts_or_nan(PAGE_FAULTS, at),
        is_per_item=calls.per is not None,
    )
