"""Makes a bundle of the calls that are to be kept from one fold of one process."""

from __future__ import annotations

import functools
import os
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from perfzone import _replay
from perfzone.compacting.kept_units import Cursor as Cursor
from perfzone.compacting.kept_units import Forest, Units
from perfzone.recording import legs
from perfzone.recording.collector import put_down_to_collections
from perfzone.recording.contents import Contents
from perfzone.recording.directory import WHOLE_RECORDING, Source, ignore_progress
from perfzone.recording.folders import Folder
from perfzone.recording.kept import samples as kept_samples
from perfzone.recording.kept import snapshots
from perfzone.recording.kept.bundles import (
    CLOCKS,
    ROW_HALF_WORDS,
    ROW_WORDS,
    Blobs,
    Bundle,
    Column,
    Mask,
    Table,
    make_table,
)
from perfzone.recording.kept.segments import encode_segment
from perfzone.recording.parts import Part
from perfzone.recording.process import describe
from perfzone.recording.sample_pieces import JoinedSamples
from perfzone.recording.sample_runs import expand_ranges
from perfzone.recording.stack_files import read_header_of
from perfzone.recording.stack_sections import read_sections
from perfzone.recording.stacks import Stacks
from perfzone.recording.tags import ATTRIBUTE, TEXT

# So many blocks are read beyond the fold's: a few, and then more if some call has not ended.
_LOOK_AHEAD_BLOCKS = 4, 64


class _OneFile(Folder):
    def __init__(self, contents: Contents) -> None:
        super().__init__(Path())
        self._contents = contents

    def calls(self, file: Path) -> Contents:
        return self._contents


class _Read(NamedTuple):
    source: Source
    raw: _replay.RawProcess
    forest: Forest


def keep_calls(
    name: str,
    contents: Contents,
    checkpoint: bytes | None,
    cursor: Cursor = Cursor(),  # noqa: B008
    samples: JoinedSamples | None = None,
) -> tuple[bytes, Cursor]:
    """Returns a segment, or nothing, with some of the calls that began by the new checkpoint.

    `contents` has the old checkpoint and every later block, or else a gap's own snapshot. There is
    no new checkpoint if the process is over. Afterwards, no sample is needed from before the
    cursor's `until_ns`.
    """
    contents = contents.with_blocks(
        block._replace(read=functools.cache(block.read)) for block in contents.blocks
    )
    until_ns = None if checkpoint is None else snapshots.until_ns_of(checkpoint)
    for extra_blocks in _LOOK_AHEAD_BLOCKS:
        read, is_all = _read(Path(name), contents, cursor, until_ns, extra_blocks)
        if is_all or not read.forest.has_open_calls():
            break
    if not len(read.forest.ids):
        return b"", cursor
    units = read.forest.choose()
    if not len(units.roots):
        return b"", read.forest.cursor()
    segment, _ = encode_segment(_Maker(read, units).bundle(contents, samples))
    return segment, read.forest.cursor()


def _read(
    file: Path, contents: Contents, cursor: Cursor, until_ns: int | None, extra_blocks: int
) -> tuple[_Read, bool]:
    """Also returns whether that was every block."""
    blocks = contents.blocks
    count = len(blocks)
    if until_ns is not None:
        begun = (at for at, block in enumerate(blocks, 1) if 0 < block.begin_ns <= until_ns)
        later = range(max(begun, default=0) + extra_blocks, len(blocks))
        # The cursor holds only if this reads at least as far as the last fold did.
        count = next((at for at in later if blocks[at].begin_ns > cursor.seen_ns), len(blocks))
    folder = _OneFile(contents.with_blocks(blocks[:count]))
    source = Source(file, excerpts={file: None}, shows_task_calls=True, folders=(folder,))
    raw, table = _replay.tabulate(source.reading(file, ignore_progress), None)
    seen_ns = blocks[count].begin_ns - 1 if count < len(blocks) else raw["end_ns"]
    last_ns = raw["end_ns"] if until_ns is None else max(until_ns, cursor.until_ns)
    part = Part.of(describe(file, raw), table)
    forest = Forest(part, cursor, last_ns, seen_ns, is_over=until_ns is None)
    return _Read(source, raw, forest), count >= len(blocks)


class _Maker:
    """Makes each table for the chosen units. A *call* is an index into their members."""

    def __init__(self, read: _Read, units: Units) -> None:
        self._source, self._raw, self._forest = read
        self._units = units
        self._process = read.forest.part.process
        self._blobs = Blobs()

        forest = read.forest
        unit_of = np.full(len(forest.ids) + 1, -1)  # The last is for the head -1.
        unit_of[units.roots] = np.arange(len(units.roots))
        unit_of = np.where(forest.heads >= 0, unit_of[forest.heads], unit_of[:-1])
        at = np.flatnonzero(unit_of >= 0)
        is_root = units.roots[unit_of[at]] == at
        # The position of each member, by unit, and with a parent before its children.
        self._at = at[np.lexsort((forest.levels[at], forest.starts_ns[at], ~is_root, unit_of[at]))]
        self._unit = unit_of[self._at]
        self._rows = forest.part.rows[self._at]

    def bundle(self, contents: Contents, samples: JoinedSamples | None) -> Bundle:
        process, units, add = self._process, self._units, self._blobs.add
        tables = {"values": self._values(), "calls": self._calls(), "legs": self._legs()}
        is_watched, header = np.zeros(len(units.roots), bool), b""
        end_ns = process.end_ns
        if samples:
            stacks, header, sample_tables = self._samples(samples, tables["legs"])
            tables |= sample_tables
            is_watched = self._is_watched(stacks)
            end_ns = end_ns if stacks.is_live else max(end_ns, stacks.end_ns)
        is_gap = process.snapshot and not process.snapshot.is_checkpoint
        zones, indices = np.unique(self._forest.zones[units.roots], return_inverse=True)
        tables["units"] = make_table(
            process=np.zeros(len(units.roots)),
            level=units.levels,
            thinned=np.zeros(len(units.roots)),
            is_counted=np.full(len(units.roots), not is_gap),
            zone_name=add(process.zone(zone).name.encode() for zone in zones.tolist())[indices],
            is_watched=is_watched,
        )
        tables["processes"] = make_table(
            name=add([os.fsencode(process.file.name)]),
            header=add([contents.header]),
            definitions=add([contents.definitions]),
            samples_header=add([header]),
            shift_ns=[process.start_wall_ns - process.start_ns],
            end_ns=[end_ns],
        )
        return Bundle.of(self._blobs, **tables)

    def _calls(self) -> Table:
        forest, rows, add = self._forest, self._rows, self._blobs.add
        tasks, numbers = np.unique(rows["task"], return_inverse=True)
        known = forest.part.tasks[tasks[tasks >= 0]]
        records = map(snapshots.task_record, forest.texts(known["name"]), known["level"].tolist())
        task_records = np.append(np.zeros(len(tasks) - len(known), np.int64), add(records))

        threads = {thread["index"]: thread for thread in self._raw["threads"]}
        distinct, indices = np.unique(rows["thread"], return_inverse=True)
        found = (threads.get(number) for number in distinct.tolist())
        thread_records = add(snapshots.thread_records(each) if each else b"" for each in found)

        outermost = self._at.copy()
        for _ in range(rows["depth"].max()):
            has_parent = (forest.part.rows["parent_id"][outermost] >= 0) & (
                forest.above[outermost] >= 0
            )
            outermost[has_parent] = forest.above[outermost[has_parent]]
        events = (f"event{slot}" for slot in range(self._process.slots))
        return make_table(
            unit=self._unit,
            **{column: rows[column] for column in (*ROW_WORDS, *ROW_HALF_WORDS, *events)},
            is_task_call=forest.is_task_call[self._at],
            is_in_task_call=forest.is_task_call[outermost] & (outermost != self._at),
            spawner=forest.part.spawner_ids()[self._at].clip(0),
            task_record=task_records[numbers],
            thread_records=thread_records[indices],
        )

    def _values(self) -> Table:
        """A root also gets the tags of the calls above it, which may not be kept."""
        forest = self._forest
        is_attribute = forest.cells["kind"] == ATTRIBUTE
        attributes, own = forest.cells[is_attribute], forest.cells[~is_attribute]
        parts = [
            _cells_of(attributes, np.arange(len(self._at)), self._rows["attributes"]),
            _cells_of(own, np.arange(len(self._at)), self._at),
        ]
        calls = np.searchsorted(self._unit, np.arange(len(self._units.roots)))
        outer = self._units.roots
        for _ in range(min(forest.levels[outer].max(), _replay.LEVELS)):
            has_above = forest.above[outer] >= 0
            calls, outer = calls[has_above], forest.above[outer[has_above]]
            is_seen = ~forest.is_task_call[outer]
            parts.insert(0, _cells_of(forest.settled_tags, calls[is_seen], outer[is_seen]))
        call, cells = (np.concatenate(each) for each in zip(*parts, strict=True))
        order = np.argsort(call, kind="stable")
        call, cells = call[order], cells[order]

        is_text = cells["type"] == TEXT
        texts = forest.texts(cells["bits"][is_text])
        make_record = functools.cache(snapshots.value_record)
        records = (
            make_record(kind, key, value_type, next(texts) if value_type == TEXT else b"")
            for kind, key, value_type in cells[["kind", "key", "type"]].tolist()
        )
        numbers = np.where(is_text, 0, cells["bits"].view(np.int64))
        return make_table(call=call, record=self._blobs.add(records), number=numbers)

    def _legs(self) -> Table:
        """A lone call has one leg, which is unknown."""
        ids, is_whole = self._rows["call_id"], self._units.is_whole[self._unit]
        found, clocks = legs.read_raw_legs(
            self._source, self._process, ids[is_whole], with_clocks=True, with_turns=True
        )
        lone = np.zeros(np.count_nonzero(~is_whole), found.dtype)
        lone["call"], lone["kind"] = ids[~is_whole], legs.UNKNOWN
        found = np.append(found, lone)
        clocks = np.append(clocks, np.zeros((len(lone), len(CLOCKS)), np.int64), axis=0)

        by_id = np.argsort(ids)
        call = by_id[np.searchsorted(ids[by_id], found["call"])]
        order = np.lexsort((found["from_ns"], self._unit[call]))
        call, found = call[order], found[order]
        table = make_table(
            call=call,
            **{column: found[column] for column in ("from_ns", "thread", "kind")},
            task=found["task"] | found["is_main_greenlet"].astype(np.int64) << 32,
            **dict(zip(CLOCKS, clocks[order].T, strict=True)),
        )

        # It takes a call that was suspended, or a task, to make use of when the loop was ready.
        is_special = ~np.isin(table["kind"], [legs.RUNS, legs.ENDED])
        is_special |= self._forest.is_task_call[self._at[call]]
        is_plain = np.bincount(self._unit[call], is_special)[self._unit[call]] == 0
        table["ready_ns"][is_plain] = table["waking_ns"][is_plain] = 0
        return table

    def _spans_ns(self, calls: Column) -> tuple[Column, Column]:
        """A call that did not finish may have hung for long after its process's last record."""
        rows = self._rows[calls]
        ends_ns = np.where(rows["duration_ns"] < 0, 2**61, rows["start_ns"] + rows["duration_ns"])
        return rows["start_ns"], ends_ns

    def _samples(self, file: JoinedSamples, table: Table) -> tuple[Stacks, bytes, dict[str, Table]]:
        starts_ns, ends_ns = self._spans_ns(np.arange(len(self._at)))
        file = file.between(starts_ns.min(), ends_ns.max())
        header, header_bytes = read_header_of(file, self._process.file)
        contents = read_sections(file, is_finished=True)
        stacks = Stacks(header, contents, WHOLE_RECORDING)

        # The legs of a task's outermost call cover those of the calls inside it.
        is_outermost = self._rows["parent_id"] < 0
        is_outermost[np.searchsorted(self._unit, np.arange(len(self._units.roots)))] = True
        at = np.flatnonzero(is_outermost[table["call"]] & (table["kind"] <= legs.IN_TASK))
        at = at[np.argsort(table["call"][at], kind="stable")]
        call, kind, task = table["call"][at], table["kind"][at], table["task"][at]
        is_last = np.append(call[1:] != call[:-1], True)[: len(call)]
        is_unseen = (self._rows["active_ns"] < 0) & (self._rows["duration_ns"] >= 0)
        outer_legs = legs.Legs(
            call=self._unit[call],
            kind=np.where(is_unseen[call], legs.IN_TASK, kind),
            from_ns=table["from_ns"][at],
            to_ns=np.where(is_last, ends_ns[call], np.roll(table["from_ns"][at], -1)),
            tid=legs.tids_of(self._process, table["thread"][at]),
            task=task & 0xFFFFFFFF,
            is_main_greenlet=task >> 32 != 0,
        )
        found = kept_samples.find_samples(stacks.samples, outer_legs)
        # The collections may not be kept, so it is settled now which holders were in one.
        put_down_to_collections(self._source, self._process, stacks, found.samples)
        return (
            stacks,
            kept_samples.header_to_keep(header_bytes),
            kept_samples.as_tables(found, contents, self._blobs),
        )

    def _is_watched(self, stacks: Stacks) -> Mask:
        starts_ns, ends_ns = self._spans_ns(np.arange(len(self._at)))
        tids = legs.tids_of(self._process, self._rows["thread"])
        is_watched = stacks.is_watched(tids, starts_ns, ends_ns.clip(max=stacks.end_ns))
        has_all: Mask = np.bincount(self._unit, ~is_watched) == 0
        return has_all & self._units.is_whole


def _cells_of(
    cells: NDArray[np.void], calls: Column, owners: Column
) -> tuple[Column, NDArray[np.void]]:
    """Gives each call the cells of its owner, in their order."""
    cells = cells[np.isin(cells["owner"], owners)]
    cells = cells[np.argsort(cells["owner"], kind="stable")]
    firsts, ends = (np.searchsorted(cells["owner"], owners, side) for side in ("left", "right"))
    which, at = expand_ranges(firsts, ends)
    return calls[which], cells[at]
