"""One fold: the oldest recent segments, and every gap, go into the history.

New segments are written and synced first. Then the index and its copy are replaced, and only then
is any file removed. So the fold may stop at any instant, and the next one sweeps up after it.
"""

from __future__ import annotations

import contextlib
import os
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from perfzone.compacting import disk, history, kept_segments
from perfzone.compacting.advancing import Advance
from perfzone.compacting.limits import Limits, Plan
from perfzone.recording.folders import DiskFile, File, Folder, MemoryFile
from perfzone.recording.moment import Moment
from perfzone.recording.service_index import Index, Loss, decode_index
from perfzone.recording.service_names import (
    HISTORY,
    INDEX_NAMES,
    KEPT,
    RECENT,
    segment_name,
    segment_numbers,
)

_MOST_LOSSES, _MOST_REMARKS = 8, 3
_EARLIER_LOSSES = "the recording lacks other calls too, which were lost before those"


class _Tier(NamedTuple):
    segment: Callable[..., Any]  # makes one from its row in the index
    describe: Callable[[str, File], Any]  # makes one from its file
    update: Callable[..., Sequence[Any]]


_TIERS = {
    HISTORY: _Tier(history.Segment, history.describe_segment, history.update_history),
    KEPT: _Tier(kept_segments.Segment, kept_segments.describe_segment, kept_segments.update_kept),
}


def fold(directory: Path, limits: Limits, plan: Plan, now_ns: int) -> None:
    """Waits for any other fold to end. Raises OSError, or NotImplementedError for a newer index."""
    with contextlib.closing(disk.Locks(directory)) as locks:
        locks.take(disk.FOLDING)
        try:
            _Fold(directory, limits, plan, now_ns).run()
        except OSError:
            with contextlib.suppress(OSError):  # A full disk gets back what was written in vain.
                _sweep(directory)
            raise


class _Store:
    """Where the segments of one kind are written. Those of both kinds share one numbering."""

    def __init__(self, directory: Path, kind: str, last_number: int) -> None:
        self._directory = directory
        self._kind = kind
        self.last_number = last_number

    def open(self, name: str) -> File:
        """One that is missing is given as damaged."""
        try:
            return DiskFile(self._directory / name)
        except FileNotFoundError:
            return MemoryFile(b"")

    def write(self, data: bytes) -> str:
        self.last_number += 1
        name = segment_name(self._kind, self.last_number)
        disk.write_new(self._directory / name, data)
        return name


class _Fold:
    def __init__(self, directory: Path, limits: Limits, plan: Plan, now_ns: int) -> None:
        self._directory = directory
        self._limits = limits
        self._plan = plan
        self._now_ns = now_ns

    def run(self) -> None:
        moment = Moment.take(Folder(self._directory))
        recent = moment.recent
        if recent.is_index_lost:
            recent.index = self._described(recent.index)
        # Without an index on the disk, a segment that was never named would be read as history.
        self._commit(recent.index)

        through = min(self._plan.through, recent.newest - 1)
        plan = self._plan._replace(through=max(through, recent.index.folded))
        advance = Advance(moment, self._limits, plan, self._now_ns)
        index = advance.index._replace(losses=self._fewer(advance.index.losses))
        index = self._update(index, HISTORY, advance.periods)
        index = self._update(index, KEPT, advance.kept)
        self._commit(index)
        # Each round rewrites only a few segments, so that there is room for the old and the new.
        for kind in _TIERS:
            while _size(index, kind) > self._budget(index, kind):
                before, index = index, self._update(index, kind, [])
                if index == before:
                    break
                self._commit(index)

    def _described(self, index: Index) -> Index:
        """Gives the segments their rows again."""
        segments: dict[str, list[Any]] = {kind: [] for kind in _TIERS}
        losses = [Loss(loss.text, self._now_ns) for loss in index.losses]
        for kind, tier in _TIERS.items():
            for name in index.names(kind):
                try:
                    with DiskFile(self._directory / name) as file:
                        segments[kind].append(tier.describe(name, file))
                except ValueError:
                    text = f"{name} was damaged, so the recording lacks that part of its history"
                    losses.append(Loss(text, self._now_ns))
        return index._replace(segments=segments, losses=losses)

    def _fewer(self, losses: Sequence[Loss]) -> list[Loss]:
        """Each is said once, and for as long as the calls that it is about would have been kept."""
        latest = {loss.text: loss for loss in sorted(losses, key=lambda loss: loss.at_ns)}
        oldest_ns = self._now_ns - self._limits.keep_ns if self._limits.keep_ns else 0
        kept = [loss for loss in latest.values() if loss.at_ns >= oldest_ns]
        kept.sort(key=lambda loss: (loss.text == _EARLIER_LOSSES, -loss.at_ns))
        remarks = [loss for loss in kept if loss.is_remark][:_MOST_REMARKS]
        counts = [loss for loss in kept if not loss.is_remark]
        if earlier := counts[_MOST_LOSSES:]:
            counts[_MOST_LOSSES:] = [Loss(_EARLIER_LOSSES, max(each.at_ns for each in earlier))]
        return counts + remarks

    def _budget(self, index: Index, kind: str) -> int:
        """The totals may have half, and the kept calls have whatever the totals leave."""
        half = self._plan.old_bytes // 2
        return half if kind == HISTORY else max(self._plan.old_bytes - _size(index, HISTORY), half)

    def _update(self, index: Index, kind: str, added: Sequence[Any]) -> Index:
        store = _Store(self._directory, kind, index.last_number)
        before = _segments(index, kind)
        after = _TIERS[kind].update(
            before,
            added,
            store,
            budget=self._budget(index, kind),
            now_ns=self._now_ns,
            keep_ns=self._limits.keep_ns,
        )
        if {each.name for each in after} == {each.name for each in before}:
            return index
        segments = {**index.segments, kind: list(after)}
        return index._replace(segments=segments, last_number=store.last_number)

    def _commit(self, index: Index) -> None:
        data = index.encode()
        for name, stored in zip(INDEX_NAMES, _stored_indexes(self._directory), strict=True):
            if stored != data:
                disk.replace(self._directory / name, data)
        _sweep(self._directory)


def _segments(index: Index, kind: str) -> list[Any]:
    return [_TIERS[kind].segment(*row) for row in index.segments.get(kind, ())]


def _size(index: Index, kind: str) -> int:
    return sum(segment.size for segment in _segments(index, kind))


def _stored_indexes(directory: Path) -> list[bytes | None]:
    found: list[bytes | None] = []
    for name in INDEX_NAMES:
        try:
            found.append(Folder(directory).read(directory / name))
        except (FileNotFoundError, ValueError):
            found.append(None)
    return found


def _sweep(directory: Path) -> None:
    """Removes the segments that the index does not need, provided that its copy agrees."""
    for name in INDEX_NAMES:
        disk.draft_of(directory / name).unlink(missing_ok=True)
    data, copy = _stored_indexes(directory)
    index = decode_index(data) if data and data == copy else None
    if not index:
        return
    files = Folder(directory).files()
    for kind in (RECENT, *_TIERS):
        needed = set(index.names(kind))
        for number in segment_numbers(files, kind):
            name = segment_name(kind, number)
            if name not in needed and (kind != RECENT or number <= index.folded):
                os.unlink(directory / name)
