"""A *bundle* holds the kept calls of any number of processes, as tables of integers.

What is sampled is a *unit*: a call with its family, or a *lone* call whose family was too large or
is partly gone. Anything that is not a number is a *blob* of bytes, which is stored once.
"""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

Column = NDArray[np.int64]
Table = dict[str, Column]
Mask = NDArray[np.bool_]

ROW_WORDS = (
    "call_id",
    "parent_id",
    "thread",
    "start_ns",
    "duration_ns",
    "self_ns",
    "active_ns",
    "stall_ns",
)
ROW_HALF_WORDS = "zone", "depth", "cpu", "node", "status", "exception"
CLOCKS = "has_clocks", "off_cpu_ns", "preempted_ns", "preemptions", "ready_ns", "waking_ns"

COLUMNS: Mapping[str, Sequence[str]] = {
    # `shift_ns` turns its times into those of the wall clock.
    "processes": ("name", "header", "definitions", "samples_header", "shift_ns", "end_ns"),
    # thinning.py explains `level` and `thinned`. The first of a unit's calls is its *root*. Of a
    # gap only the slowest calls are left, which are no sample and so are not counted.
    "units": ("process", "level", "thinned", "is_counted", "zone_name", "is_watched"),
    # A column `eventN` follows for each event. The rows are as replay gives them with task calls,
    # and `is_in_task_call` says that one of those counts in the depth.
    "calls": (
        *("unit", *ROW_WORDS, *ROW_HALF_WORDS),
        *("is_task_call", "is_in_task_call", "spawner", "task_record", "thread_records"),
    ),
    # A tag, count or attribute. `number` is the second word of its record, unless that has text.
    "values": ("call", "record", "number"),
    # struct pz_leg and struct pz_thread_clocks. Only differences of the clocks have a meaning.
    "legs": ("call", "from_ns", "thread", "task", "kind", *CLOCKS),
    # These two are as in a file of samples. Stack 0 is none.
    "stacks": ("caller", "function", "file", "line", "offset"),
    "samples": (
        *("unit", "from_ns", "span_ns", "weight_ns", "tid", "task", "stack", "on", "holder_tid"),
        *("holder_stack", "displaced_ns", "count", "waiting", "loop_depth", "name", "holder_name"),
    ),
}

# The rows of these tables go with their owners.
_OWNERS = {
    "calls": ("unit", "units"),
    "values": ("call", "calls"),
    "legs": ("call", "calls"),
    "samples": ("unit", "units"),
}
_STACK_COLUMNS = "stack", "holder_stack"
_BLOB_COLUMNS = {
    "values": ("record",),
    "processes": ("name", "header", "definitions", "samples_header"),
    "units": ("zone_name",),
    "calls": ("task_record", "thread_records"),
    "stacks": ("function", "file"),
    "samples": ("on", "name", "holder_name"),
}


class Blobs:
    """Numbers byte strings. The empty one is 0."""

    def __init__(self) -> None:
        self.numbers = {b"": 0}

    def add(self, blobs: Iterable[bytes]) -> Column:
        numbers = self.numbers
        return np.array([numbers.setdefault(each, len(numbers)) for each in blobs], np.int64)


def make_table(**columns: Any) -> Table:
    return {key: np.asarray(column).astype(np.int64) for key, column in columns.items()}


def _empty_table(name: str) -> Table:
    """That of the stacks has the one row which stands for none."""
    return {key: np.zeros(int(name == "stacks"), np.int64) for key in COLUMNS[name]}


def take(table: Table, which: NDArray[Any]) -> Table:
    return {key: column[which] for key, column in table.items()}


def length(table: Table) -> int:
    return len(next(iter(table.values())))


@dataclass(frozen=True)
class Bundle:
    blobs: list[bytes]
    tables: dict[str, Table]

    def __getitem__(self, name: str) -> Table:
        return self.tables[name]

    def __len__(self) -> int:
        return length(self["units"])

    @staticmethod
    def of(blobs: Blobs, **tables: Table) -> Bundle:
        all_tables = {name: tables.get(name) or _empty_table(name) for name in COLUMNS}
        return Bundle(list(blobs.numbers), all_tables)

    def with_table(self, name: str, /, **columns: Column) -> Bundle:
        return Bundle(self.blobs, self.tables | {name: self[name] | columns})

    def roots(self) -> Table:
        """The row of each unit's root."""
        return take(self["calls"], np.searchsorted(self["calls"]["unit"], np.arange(len(self))))

    def spans_ns(self) -> tuple[Column, Column]:
        """When each unit's root began and ended, on its own clock."""
        roots = self.roots()
        starts_ns, durations_ns = roots["start_ns"], roots["duration_ns"]
        last_ns = np.maximum(self.of_process("end_ns"), starts_ns)
        return starts_ns, np.where(durations_ns < 0, last_ns, starts_ns + durations_ns)

    def wall_spans_ns(self) -> tuple[Column, Column]:
        starts_ns, ends_ns = self.spans_ns()
        return starts_ns + self.of_process("shift_ns"), ends_ns + self.of_process("shift_ns")

    def of_process(self, column: str) -> Column:
        """For each unit, its process's value."""
        return self["processes"][column][self["units"]["process"]]

    def units_of(self, name: str) -> Column:
        """The unit of each row of a table that has owners."""
        column, owners = _OWNERS[name]
        return (
            self[name][column] if owners == "units" else self.units_of(owners)[self[name][column]]
        )

    def cells(self) -> Column:
        """How many numbers each unit takes."""
        counts = (
            np.bincount(self.units_of(name), minlength=len(self)) * len(self[name])
            for name in _OWNERS
        )
        return sum(counts, np.zeros(len(self), np.int64))

    def select(self, is_kept: Mask | None = None) -> Bundle:
        """Only some units, or else all, and nothing that those do not need."""
        is_kept = np.ones(len(self), bool) if is_kept is None else is_kept
        masks = {"units": is_kept}
        tables = self.tables | {"units": take(self["units"], is_kept)}
        for name, (column, owners) in _OWNERS.items():
            masks[name] = masks[owners][self[name][column]]
            tables[name] = take(self[name], masks[name])
            tables[name][column] = _renumbering(masks[owners])[tables[name][column]]
        _drop_unused_processes(tables)
        _drop_unused_stacks(tables)
        return Bundle(_drop_unused_blobs(self.blobs, tables), tables)


def _renumbering(is_kept: Mask) -> Column:
    return np.cumsum(is_kept) - 1


def _drop_unused_processes(tables: dict[str, Table]) -> None:
    used, numbers = np.unique(tables["units"]["process"], return_inverse=True)
    tables["processes"] = take(tables["processes"], used)
    tables["units"]["process"] = numbers


def stacks_needed(stacks: Table, samples: Table) -> Mask:
    """Those of the samples, with their callers and stack 0."""
    is_used: Mask = np.arange(length(stacks)) == 0
    found = np.concatenate([samples[column] for column in _STACK_COLUMNS])
    while len(found := np.unique(found[~is_used[found]])):
        is_used[found] = True
        found = stacks["caller"][found]
    return is_used


def _drop_unused_stacks(tables: dict[str, Table]) -> None:
    stacks, samples = tables["stacks"], tables["samples"]
    is_used = stacks_needed(stacks, samples)
    numbers = _renumbering(is_used)
    tables["stacks"] = take(stacks, is_used)
    tables["stacks"]["caller"] = numbers[tables["stacks"]["caller"]]
    samples.update({column: numbers[samples[column]] for column in _STACK_COLUMNS})


def _drop_unused_blobs(blobs: list[bytes], tables: dict[str, Table]) -> list[bytes]:
    """Those that are left come in the order of their first use."""
    uses = (tables[name][column] for name, columns in _BLOB_COLUMNS.items() for column in columns)
    all_uses = np.concatenate([[0], *uses])
    first_uses = np.full(len(blobs), len(all_uses))
    np.minimum.at(first_uses, all_uses, np.arange(len(all_uses)))
    used = all_uses[np.sort(first_uses[first_uses < len(all_uses)])]
    numbers = np.zeros(len(blobs), np.int64)
    numbers[used] = np.arange(len(used))
    _renumber_blobs(tables, numbers)
    return [blobs[number] for number in used.tolist()]


def _renumber_blobs(tables: dict[str, Table], numbers: Column) -> None:
    for name, columns in _BLOB_COLUMNS.items():
        tables[name] = tables[name] | {column: numbers[tables[name][column]] for column in columns}


def merge(bundles: Sequence[Bundle]) -> Bundle:
    """All their units. A process is described by the bundle that has seen the most of it."""
    blobs = Blobs()
    stacks: dict[tuple[int, ...], int] = {(0,) * len(COLUMNS["stacks"]): 0}
    parts: dict[str, list[Table]] = {name: [] for name in COLUMNS if name != "stacks"}
    counts = dict.fromkeys(parts, 0)
    for bundle in bundles:
        tables = dict(bundle.tables)
        _renumber_blobs(tables, blobs.add(bundle.blobs))
        numbers = _intern_stacks(tables["stacks"], stacks)
        tables["samples"] |= {each: numbers[tables["samples"][each]] for each in _STACK_COLUMNS}
        for name, (column, owners) in (_OWNERS | {"units": ("process", "processes")}).items():
            tables[name] = tables[name] | {column: tables[name][column] + counts[owners]}
        for name in parts:
            parts[name].append(tables[name])
            counts[name] += length(tables[name])

    merged = {name: _concatenate([_empty_table(name), *each]) for name, each in parts.items()}
    merged["stacks"] = dict(zip(COLUMNS["stacks"], np.array(list(stacks), np.int64).T, strict=True))
    _join_processes(merged)
    return Bundle.of(blobs, **merged)


def _intern_stacks(table: Table, known: dict[tuple[int, ...], int]) -> Column:
    """A caller comes before its callee."""
    numbers = [0]
    rows = zip(*(table[column][1:].tolist() for column in COLUMNS["stacks"]), strict=True)
    for caller, *frame in rows:
        numbers.append(known.setdefault((numbers[caller], *frame), len(known)))
    return np.array(numbers, np.int64)


def _concatenate(tables: Sequence[Table]) -> Table:
    """An event that a process lacks is not measured."""
    keys = dict.fromkeys(key for table in tables for key in table)
    return {
        key: np.concatenate(
            [each[key] if key in each else np.full(length(each), -1) for each in tables]
        )
        for key in keys
    }


def _join_processes(tables: dict[str, Table]) -> None:
    processes = tables["processes"]
    names, numbers = np.unique(processes["name"], return_inverse=True)
    latest, samples_headers = np.zeros((2, len(names)), np.int64)
    for row in np.argsort(processes["end_ns"], kind="stable").tolist():
        latest[numbers[row]] = row
        if processes["samples_header"][row]:
            samples_headers[numbers[row]] = processes["samples_header"][row]
    tables["processes"] = take(processes, latest) | {"samples_header": samples_headers}
    tables["units"]["process"] = numbers[tables["units"]["process"]]
