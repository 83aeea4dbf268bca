"""Moves the stack samples of some units into a bundle's tables, and makes a file of them again."""

from __future__ import annotations

import struct
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from perfzone.recording.kept.bundles import (
    COLUMNS,
    Blobs,
    Bundle,
    Column,
    Table,
    make_table,
    stacks_needed,
    take,
)
from perfzone.recording.legs import AWAITS, IN_TASK, RUNS, Legs
from perfzone.recording.names import COLLECTOR
from perfzone.recording.sample_runs import Samples, find_pieces
from perfzone.recording.section_headers import Body, make_section
from perfzone.recording.stack_files import with_notes, with_status
from perfzone.recording.stack_sections import SAMPLE, SPAN, STACK, Contents, Text
from perfzone.recording.stacks import COLLECTION_STACK
from perfzone.recording.task_samples import is_await

# A unit with more runs than this keeps only some of its single samples, with more weight.
_MOST_RUNS = 2000

# A sample's times are kept to about a microsecond, which halves their size.
_ROUNDED = "from_ns", "span_ns", "weight_ns", "displaced_ns"
_ROUNDING_NS = 1024

_STRING = struct.Struct("<IIqq")  # struct pz_string_record
_KEPT_NOTES = "boot", "rate", "native", "argument"
_GENERATION = 2**32 - 1  # No piece has this one.


class Found(NamedTuple):
    unit: Column
    samples: Samples


def find_samples(samples: Samples, legs: Legs) -> Found:
    """The whole runs that reach into any leg of each unit. `legs.call` is the unit."""
    runs = np.zeros(len(samples), [*SAMPLE.descr, ("index", "<i8")])
    runs[list(SAMPLE.fields or ())] = samples
    runs["index"] = np.arange(len(samples))
    tids = samples["tid"].astype(np.int64)
    by_task = np.isin(legs.kind, [AWAITS, IN_TASK])
    # An event loop that a thread's main greenlet runs is inside that greenlet's calls.
    by_thread = (legs.kind == RUNS) | ((legs.kind == IN_TASK) & legs.is_main_greenlet)
    is_awaiting = is_await(samples)
    task_keys, leg_keys = tids << 32 | samples["task"], legs.tid << 32 | legs.task
    pairs = [np.empty((2, 0), np.int64)]
    for which, run_keys, is_wanted, keys in (
        (~is_awaiting, tids, by_thread, legs.tid),
        (~is_awaiting, task_keys, legs.kind == IN_TASK, leg_keys),
        (is_awaiting, task_keys, by_task, leg_keys),
    ):
        at = np.flatnonzero(is_wanted)
        if len(at):
            spans = legs.from_ns[at], legs.to_ns[at]
            leg, pieces = find_pieces(runs[which], run_keys[which], keys[at], *spans)
            pairs.append(np.stack([legs.call[at[leg]], pieces["index"]]))
    units, indices = np.concatenate(pairs, axis=1)
    units, indices = np.divmod(np.unique(units * len(samples) + indices), max(len(samples), 1))
    return _with_few_enough_runs(Found(units, samples[indices]))


def _with_few_enough_runs(found: Found) -> Found:
    """Taking every so many samples is what a lower rate would have done."""
    unit, samples = found
    is_single = (samples["count"] == 1) & ~is_await(samples)
    strides = np.where(is_single, np.bincount(unit)[unit] // _MOST_RUNS + 1, 1)
    samples["weight_ns"] = (samples["weight_ns"] * strides).clip(max=2**31)
    is_kept = np.cumsum(is_single) % strides == 0
    return Found(unit[is_kept], samples[is_kept])


def as_tables(found: Found, contents: Contents, blobs: Blobs) -> dict[str, Table]:
    """The tables `stacks` and `samples`. `contents` defines the ids that the samples have."""
    strings = blobs.add(map(_string_blob, [*contents.strings, Text(COLLECTOR.encode())]))
    frames = np.append(contents.stacks, np.array([(0, len(strings) - 1, 0, 0, 0)], STACK))
    stacks = make_table(**{column: frames[column] for column in COLUMNS["stacks"]})
    stacks |= {column: strings[stacks[column]] for column in ("function", "file")}

    def names_of(tids: Column) -> Column:
        distinct, indices = np.unique(tids, return_inverse=True)
        return strings[[contents.thread_names.get(tid, 0) for tid in distinct.tolist()]][indices]

    columns = {column: found.samples[column] for column in SAMPLE.fields or ()}
    samples = make_table(unit=found.unit, **columns)
    samples["holder_stack"][samples["holder_stack"] == COLLECTION_STACK] = len(frames) - 1
    samples["on"] = strings[samples["on"]]
    samples |= {"name": names_of(samples["tid"]), "holder_name": names_of(samples["holder_tid"])}
    for column in _ROUNDED:
        samples[column] = (samples[column] + _ROUNDING_NS // 2) // _ROUNDING_NS * _ROUNDING_NS
    return {"stacks": stacks, "samples": samples}


def header_to_keep(header: bytes) -> bytes:
    """A file's header without what went wrong in it, which units that are not watched show."""
    header = with_notes(header, _KEPT_NOTES)
    return with_status(header, torn=0, lost=0, failure=0, is_closed=True, has_reached_limit=False)


def _string_blob(text: Text) -> bytes:
    if not text.data:
        return b""
    return _STRING.pack(len(text.data), bool(text.stamp), *(text.stamp or (0, 0))) + text.data


def as_section(bundle: Bundle, samples: Table, spans: NDArray[np.void]) -> bytes:
    """A section with some of a bundle's samples, which are of one process. `spans` are watched."""
    # A run that reached into two units is there twice.
    identity = np.stack([samples[column] for column in ("from_ns", "tid", "task", "waiting")])
    _, firsts = np.unique(identity, axis=1, return_index=True)
    samples = take(samples, firsts)

    used = np.flatnonzero(stacks_needed(bundle["stacks"], samples))
    stacks = take(bundle["stacks"], used)
    tids, at = np.unique(np.append(samples["tid"], samples["holder_tid"]), return_index=True)
    names = np.append(samples["name"], samples["holder_name"])[at]
    strings = np.unique(
        np.concatenate([[0], stacks["function"], stacks["file"], samples["on"], names])
    )

    stacks |= {column: np.searchsorted(strings, stacks[column]) for column in ("function", "file")}
    stacks["caller"] = np.searchsorted(used, stacks["caller"])
    samples |= {
        column: np.searchsorted(used, samples[column]) for column in ("stack", "holder_stack")
    }
    samples["on"] = np.searchsorted(strings, samples["on"])
    texts = [bundle.blobs[number] for number in strings[1:].tolist()]
    body = Body(
        strings=b"".join(text[: _STRING.size] for text in texts),
        text=b"".join(text[_STRING.size :] for text in texts),
        stacks=_records(stacks, STACK)[1:].tobytes(),
        threads=np.stack([tids, np.searchsorted(strings, names)], axis=1).astype("<u4").tobytes(),
        spans=spans.astype(SPAN).tobytes(),
        samples=_records(samples, SAMPLE).tobytes(),
    )
    return make_section(_GENERATION, (0, 0, 0), body)


def _records(table: Table, kind: np.dtype[np.void]) -> NDArray[np.void]:
    names = kind.names or ()
    records = np.zeros(len(table[names[0]]), kind)
    for name in names:
        records[name] = table[name]
    return records
