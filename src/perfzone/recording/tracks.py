"""Keeps one process's totals up to date, by replaying only the blocks that are new.

The totals are those since the process began, so it does not matter whether its size limit or the
compactor has taken some of its calls meanwhile.
"""

from __future__ import annotations

import functools
import itertools
from collections.abc import Iterable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from perfzone import _replay
from perfzone._base.wall_times import Span
from perfzone.recording import folding
from perfzone.recording.contents import Contents, copies_covered
from perfzone.recording.directory import WHOLE_RECORDING, ignore_progress
from perfzone.recording.folders import Folder
from perfzone.recording.history_rows import process_with_events
from perfzone.recording.period_totals import (
    Legend,
    Numbering,
    Period,
    Subject,
    ZonePath,
    add_up,
    subtract,
)
from perfzone.recording.process import Process, describe

NO_CALLS = Period(Span(0, 0), 1, Legend([], []), b"", {})

_LIVE_READ_ATTEMPTS = 3


def total(*parts: Iterable[Period]) -> Period:
    """It has no tags."""
    periods = (period for period in itertools.chain(*parts) if period.rows)
    return add_up(itertools.chain([NO_CALLS], periods), Numbering(lambda _: ())).period()


def difference(later: Sequence[Period], earlier: Sequence[Period]) -> Period:
    """The calls that only the first have, without tags. No sum goes below zero."""
    # A path also says how its events were read, which can change while a process runs.
    described: dict[object, str] = {}

    def alike(subject: Subject) -> Subject:
        if not isinstance(subject, ZonePath):
            return subject
        events = described.setdefault(_slots_of(subject.events), subject.events)
        return subject._replace(events=events)

    first, second = (
        add_up([NO_CALLS, *periods], Numbering(lambda _: (), alike)).period()
        for periods in (later, earlier)
    )
    return subtract(first, second).period()


@functools.lru_cache(maxsize=64)
def _slots_of(events: str) -> object:
    process = process_with_events(events)
    return process.slots, tuple((each.name, each.full_name, each.slot) for each in process.events)


class _Replayed(NamedTuple):
    """The blocks that will not change again."""

    snapshot: bytes = b""
    in_snapshot: Period = NO_CALLS
    # These differ from those only once the recorder has put some routes in its overflow.
    totals: Period = NO_CALLS

    def moved_to(self, contents: Contents) -> _Replayed:
        """The contents have a later snapshot of the same process."""
        if contents.snapshot == self.snapshot:
            return self
        in_snapshot = folding.totals_of_snapshot(contents)
        totals = total([self.totals, difference([in_snapshot], [self.in_snapshot])])
        return _Replayed(contents.snapshot, in_snapshot, totals)


class Track(NamedTuple):
    process: Process
    version: object  # of its file
    counted: Period  # the most that any reading has found
    open_paths: list[ZonePath]
    folded_through: int  # the last ordinal that is in a service's history
    folded: Period
    replayed: _Replayed

    @property
    def is_running(self) -> bool:
        return self.process.state == "running"


def follow(folder: Folder, file: Path, track: Track | None) -> tuple[Track, Period]:
    """A newer track, and the calls that it has gained. Raises what `_replay` does."""
    version = folder.version(file)
    before = track.replayed if track else _Replayed()
    folded_through, folded = (track.folded_through, track.folded) if track else (0, NO_CALLS)
    checkpoint = folder.checkpoint(file)
    if copies_covered(checkpoint) != folded_through:
        folded_through = copies_covered(checkpoint)
        outline = folder.contents_after(file, checkpoint)
        folded = total([folding.totals_of_snapshot(outline._replace(snapshot=checkpoint))])
    if track and not track.is_running and version == track.version:
        return track._replace(folded_through=folded_through, folded=folded), NO_CALLS

    # A live file at its size limit can reuse a block before the block has been read.
    for _ in range(_LIVE_READ_ATTEMPTS):
        start = folder.contents_after(file, before.snapshot)
        ordinals = (block.ordinal for block in start.blocks)
        filled = folding.advance(start, max([copies_covered(start.snapshot), *ordinals]))
        whole = folding.advance(filled, None)
        if not (whole.is_damaged and whole.is_live):
            break
    replayed = before.moved_to(start).moved_to(filled)
    counted = track.counted if track else NO_CALLS
    gained = difference([replayed.moved_to(whole).totals], [counted])

    reading = whole, WHOLE_RECORDING, None, ignore_progress, False, None
    raw, nodes = _replay.summarize(reading, False)
    process = replace(describe(file, raw), snapshot=None)
    open_paths = []
    if start.is_live:
        paths = zip(folding.paths_of_nodes(raw, process, nodes), nodes, strict=True)
        open_paths = [path for path, node in paths if node["unfinished"]]
        # What could not be read may be in the recorder's own snapshot by the next time.
        replayed = before if whole.is_damaged else replayed
    else:
        replayed = _Replayed()
    counted = total([counted, gained])
    return Track(process, version, counted, open_paths, folded_through, folded, replayed), gained
