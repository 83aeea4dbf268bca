"""Reads the kept calls of some time into one bundle, which does not grow with the history."""

from __future__ import annotations

import contextlib
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from perfzone._base.text import counted
from perfzone._base.wall_times import Span
from perfzone.recording.folders import Folder
from perfzone.recording.kept import snapshots
from perfzone.recording.kept.bundles import Bundle, Mask, length, merge
from perfzone.recording.kept.segments import read_outline, read_segment
from perfzone.recording.kept.thinning import LEVELS_IN_A_HALVING, MINUTE_NS, thin

MOST_CELLS = 2_000_000
MOST_PROCESSES = 500

# A process's wall clock may have drifted from that of the first on its host, which readers go by.
_MARGIN_NS = MINUTE_NS // 6
_FAVOUR = 32 * LEVELS_IN_A_HALVING


class Gathered(NamedTuple):
    bundle: Bundle
    is_thinned: bool  # There were too many to hold.
    warnings: list[str]


def gather(folder: Folder, span: Span | None, texts: Sequence[str], share: float = 1) -> Gathered:
    """Takes that share of the usual room."""
    from_ns, to_ns = (
        (span.from_ns - _MARGIN_NS, span.to_ns + _MARGIN_NS) if span else (0, 2**63 - 1)
    )
    gathered = merge([])
    units = damaged = 0
    for file in folder.kept_calls():
        outline = read_outline(file)
        if outline and (outline.to_ns < from_ns or outline.from_ns > to_ns):
            continue
        bundle = read_segment(file)
        if bundle is None:
            damaged += 1
            continue
        if span:
            starts_ns, ends_ns = bundle.wall_spans_ns()
            bundle = bundle.select((ends_ns >= from_ns) & (starts_ns <= to_ns))
        if texts:
            thinned = bundle["units"]["thinned"] + _FAVOUR * _has_tag(bundle, texts)
            bundle = bundle.with_table("units", thinned=thinned)
        units += len(bundle)
        gathered = _within_bounds(merge([gathered, bundle]), share)
    warning = (
        f"{folder.path} has {counted(damaged, 'damaged segment')} of old calls, which are left out"
    )
    return Gathered(gathered, len(gathered) < units, [warning] if damaged else [])


def _has_tag(bundle: Bundle, texts: Sequence[str]) -> Mask:
    """Whether each unit has a call with one of those values, as text or as an integer."""
    wanted = {text.encode("utf-8", "surrogatepass") for text in texts}
    integers = []
    for text in texts:
        with contextlib.suppress(ValueError, OverflowError):
            integers.append(np.int64(text))
    values = bundle["values"]
    records = np.unique(values["record"]).tolist()
    matching = [each for each in records if snapshots.text_in(bundle.blobs[each]) in wanted]
    is_match = np.isin(values["record"], matching) | np.isin(values["number"], integers)
    return np.bincount(bundle.units_of("values")[is_match], minlength=len(bundle)) > 0


def _within_bounds(bundle: Bundle, share: float) -> Bundle:
    while True:
        excess = max(
            bundle.cells().sum() / (MOST_CELLS * share),
            length(bundle["processes"]) / max(MOST_PROCESSES * share, 1),
        )
        if excess <= 1:
            return bundle
        bundle = thin(bundle, 0.9 / excess)
