"""Adds the calls that the history has kept of some time to a recording's own.

They become rows in the snapshots of their processes, and a process that is gone gets files for the
purpose. So whatever reads single calls reads old ones too, and only statistics need their weights.
"""

from __future__ import annotations

import copy
import os
import struct
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from perfzone._base.wall_times import Span
from perfzone.recording.call_sets import IDS_IN_A_BLOCK
from perfzone.recording.contents import Contents
from perfzone.recording.directory import SAMPLES_SUFFIX, Source
from perfzone.recording.folders import File, Folder
from perfzone.recording.kept import snapshots, thinning
from perfzone.recording.kept.bundles import Bundle, Column, Mask, take
from perfzone.recording.kept.gathering import Gathered, gather
from perfzone.recording.kept.samples import as_section
from perfzone.recording.process import Process
from perfzone.recording.rows import Rows
from perfzone.recording.sample_pieces import JoinedSamples, StoredPiece, take_piece
from perfzone.recording.stack_files import HEADER_BYTES, identity_in
from perfzone.recording.stack_sections import SPAN

_STOP_NS = struct.Struct("<q")
_STOP_OFFSET = 80  # in a file's header


class _Old(NamedTuple):
    """One file with its old calls."""

    contents: Contents
    with_task_calls: Contents
    ids: Column  # of the old calls, in order
    weights: NDArray[np.float64]


def with_old_calls(source: Source, span: Span | None, texts: Sequence[str] = ()) -> Source:
    """Adds those of a span of the wall clock's time, or of all time.

    Too many are thinned further, and last of all those that have a tag with one of the `texts`.
    """
    with_history = [folder for folder in source.folders if folder.kept_calls()]
    if not with_history or has_old_calls(source):
        return source

    def extended(folder: Folder) -> Folder:
        return OldCallsFolder(folder, gather(folder, span, texts, share=1 / len(with_history)))

    folders = tuple(extended(each) if each in with_history else each for each in source.folders)
    return replace(source, folders=folders)


def has_old_calls(source: Source) -> bool:
    return any(isinstance(each, OldCallsFolder) and each.old for each in source.folders)


def is_thinned_for_reading(source: Source) -> bool:
    """Whether a shorter span would have more of its old calls."""
    return any(isinstance(each, OldCallsFolder) and each.is_thinned for each in source.folders)


def sample_weights(
    source: Source, process: Process, call_ids: Column, starts_ns: Column
) -> NDArray[np.float64]:
    """How many calls each of a process's stands for, which is 1 for a recent one.

    It is 0 for an old one outside the sample, such as the block of a quiet thread may still have.
    """
    weights = np.ones(len(call_ids))
    at = np.flatnonzero(starts_ns <= (process.snapshot.until_ns if process.snapshot else -1))
    weights[at] = 0
    folder = source.folder_of(process.file)
    if old := isinstance(folder, OldCallsFolder) and folder.old.get(process.file):
        found = np.searchsorted(old.ids, call_ids[at]).clip(max=len(old.ids) - 1)
        weights[at] = np.where(old.ids[found] == call_ids[at], old.weights[found], 0)
    return weights


def weights_of_rows(rows: Rows) -> NDArray[np.float64]:
    """The same for all the rows."""
    weights = (
        sample_weights(rows.source, part.process, part.rows["call_id"], part.rows["start_ns"])
        for part in rows.parts
    )
    return np.concatenate([np.empty(0), *weights])


class OldCallsFolder(Folder):
    def __init__(self, inner: Folder, gathered: Gathered) -> None:
        super().__init__(inner.path)
        self._inner = inner
        bundle, self.is_thinned, self._warnings = gathered
        self._shows_task_calls = False
        names = (os.fsdecode(bundle.blobs[name]) for name in bundle["processes"]["name"].tolist())
        paths = [self.path / os.path.basename(name) for name in names]
        self.old = dict(zip(paths, self._join_calls(bundle, paths), strict=True))
        self._samples = dict(self._join_samples(bundle, paths))

    def _join_calls(self, bundle: Bundle, paths: Sequence[Path]) -> Iterator[_Old]:
        present = set(self._inner.files())
        bases = [
            self._inner.contents(path) if path in present else _contents_of_gone(bundle, number)
            for number, path in enumerate(paths)
        ]
        calls = bundle["calls"]
        units = bundle["units"]
        processes = units["process"][calls["unit"]]
        weights = (units["is_counted"] / thinning.chances_at(units["level"]))[calls["unit"]]
        order = np.lexsort((calls["call_id"], processes))
        by_process = np.split(order, np.searchsorted(processes[order], np.arange(1, len(paths))))
        is_wanted = np.zeros(len(order), bool)
        for base, at in zip(bases, by_process, strict=False):
            is_wanted[at] = _lacks(base, calls["call_id"][at])

        plain = shown = snapshots.rows_by_process(bundle, is_wanted, with_task_calls=False)
        if calls["is_in_task_call"].any() or calls["is_task_call"].any():
            shown = snapshots.rows_by_process(bundle, is_wanted, with_task_calls=True)
        for base, at, rows, shown_rows in zip(bases, by_process, plain, shown, strict=False):
            snapshot = base.snapshot or snapshots.empty_checkpoint(0)
            contents = with_task_calls = base._replace(snapshot=snapshot + rows)
            if shown is not plain:
                with_task_calls = base._replace(snapshot=snapshot + shown_rows)
            yield _Old(contents, with_task_calls, calls["call_id"][at], weights[at])

    def _join_samples(self, bundle: Bundle, paths: Sequence[Path]) -> Iterator[tuple[Path, File]]:
        """A process that recorded several times has several files of calls, but one of samples."""
        groups: dict[bytes, list[int]] = {}
        headers = [bundle.blobs[each] for each in bundle["processes"]["samples_header"].tolist()]
        for number in np.argsort(bundle["processes"]["end_ns"]).tolist():
            if headers[number]:
                groups.setdefault(identity_in(headers[number]), []).append(number)
        recent = {identity: (path, file) for identity, path, file in self._recent_samples()}
        spans, span_processes = _watched_spans(bundle)
        sample_processes = bundle["units"]["process"][bundle["samples"]["unit"]]
        for identity, numbers in groups.items():
            samples = take(bundle["samples"], np.flatnonzero(np.isin(sample_processes, numbers)))
            watched = spans[np.isin(span_processes, numbers)]
            section = as_section(bundle, samples, watched)
            if identity in recent:
                path, file = recent[identity]
                last_ns = np.append(watched["to_ns"], samples["from_ns"]).max(initial=0)
                yield path, file.with_earlier(section, int(last_ns))
            else:
                path = paths[numbers[-1]].with_suffix(SAMPLES_SUFFIX)
                piece = StoredPiece.of_bytes(0, 0, section)
                yield path, JoinedSamples(headers[numbers[-1]], False, [piece])

    def _recent_samples(self) -> Iterator[tuple[bytes, Path, JoinedSamples]]:
        for path in self._inner.with_suffix(SAMPLES_SUFFIX):
            try:
                with self._inner.open(path) as file:
                    joined = file if isinstance(file, JoinedSamples) else _as_joined(file, path)
            except (OSError, ValueError, NotImplementedError):
                continue  # The survey of the samples tells of this.
            yield identity_in(joined.read(0, HEADER_BYTES)), path, joined

    def with_task_calls(self) -> Folder:
        folder = copy.copy(self)
        folder._shows_task_calls = True
        return folder

    def files(self) -> list[Path]:
        return sorted({*self._inner.files(), *self.old, *self._samples})

    def open(self, file: Path) -> File:
        return self._samples.get(file) or self._inner.open(file)

    def calls(self, file: Path) -> bytes | Contents:
        if old := self.old.get(file):
            return old.with_task_calls if self._shows_task_calls else old.contents
        return self._inner.calls(file)

    def size(self, file: Path) -> int:
        if file in self._samples:
            return self._samples[file].size()
        if old := self.old.get(file):
            return len(old.contents.snapshot) + len(old.contents.blocks) * IDS_IN_A_BLOCK * 8
        return self._inner.size(file)

    def version(self, file: Path) -> object:
        return None if file in self.old or file in self._samples else self._inner.version(file)

    def subfolder(self, name: str) -> Folder | None:
        return self._inner.subfolder(name)

    def packed_ns(self) -> int | None:
        return self._inner.packed_ns()

    def warnings(self) -> Sequence[str]:
        return [*self._inner.warnings(), *self._warnings]

    def history(self) -> Sequence[File]:
        return self._inner.history()

    def marks(self) -> set[str]:
        return self._inner.marks()

    def as_it_stands(self) -> Folder:
        return self._inner.as_it_stands()


def _as_joined(file: File, path: Path) -> JoinedSamples:
    taken = take_piece(file, path)
    piece = StoredPiece.of_bytes(taken.from_ns, taken.to_ns, taken.piece)
    return JoinedSamples(taken.header, not taken.is_last, [piece])


def _contents_of_gone(bundle: Bundle, number: int) -> Contents:
    """It is given as closed when it was last seen, and as being in no run's roster."""
    process = {column: int(values[number]) for column, values in bundle["processes"].items()}
    header = bytearray(bundle.blobs[process["header"]])
    _STOP_NS.pack_into(header, _STOP_OFFSET, process["end_ns"])
    return Contents(
        header=bytes(header),
        is_closed=True,
        is_live=False,
        is_damaged=False,
        definitions=snapshots.without_properties(
            bundle.blobs[process["definitions"]], "run", "listed"
        ),
        snapshot=snapshots.empty_checkpoint(process["end_ns"]),
        blocks=(),
    )


def _lacks(contents: Contents, sorted_ids: Column) -> Mask:
    """Whether each call needs a row. The blocks of a quiet thread can still have a kept call."""
    is_first: Mask = np.diff(sorted_ids, prepend=0) != 0
    is_there = np.isin(sorted_ids // IDS_IN_A_BLOCK, [block.serial for block in contents.blocks])
    is_there |= np.isin(sorted_ids, snapshots.open_call_ids(contents.snapshot))
    return is_first & ~is_there


def _watched_spans(bundle: Bundle) -> tuple[NDArray[np.void], Column]:
    """A span for the outermost call of each task of the watched units, and the process of each."""
    calls = bundle["calls"]
    is_outermost = (calls["parent_id"] < 0) | (np.diff(calls["unit"], prepend=-1) != 0)
    calls = take(calls, is_outermost & (bundle["units"]["is_watched"][calls["unit"]] != 0))
    spans = np.zeros(len(calls["unit"]), SPAN)
    spans["from_ns"] = calls["start_ns"]
    spans["to_ns"] = np.where(
        calls["duration_ns"] < 0,
        bundle.of_process("end_ns")[calls["unit"]],
        calls["start_ns"] + calls["duration_ns"],
    )
    records, indices = np.unique(calls["thread_records"], return_inverse=True)
    tids = [snapshots.tid_in(bundle.blobs[each]) for each in records.tolist()]
    spans["tid"] = np.array(tids, np.int64)[indices]
    return spans[spans["tid"] > 0], bundle["units"]["process"][calls["unit"]][spans["tid"] > 0]
