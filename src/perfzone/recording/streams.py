"""Hands over finished calls in bounded batches, each with its own value of a subject.

This is the Python side of native/slices/stream.h.
"""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterator, Sequence
from typing import TYPE_CHECKING, Any, Protocol, TypeVar

import numpy as np
from numpy.typing import NDArray

from perfzone import _replay
from perfzone.recording.directory import Progress, Source, ignore_progress
from perfzone.recording.parts import RECORD_FIELDS
from perfzone.recording.process import Process
from perfzone.recording.subjects import (
    EVERYWHERE,
    Classifier,
    Count,
    Given,
    Scope,
    Subject,
    replay_each,
)

if TYPE_CHECKING:
    from perfzone._replay import RawProcess, Reading

Batch = NDArray[np.void]  # It has the fields of a Part's rows, and "label".

# The numbers among the types of native/support/value_type.h.
_INT, _UINT, _FLOAT = 2, 3, 4


class Taker(Protocol):
    def take(self, batch: Batch) -> None: ...


_Taker = TypeVar("_Taker", bound=Taker)


def stream_values(
    source: Source,
    processes: Sequence[Process],
    subject: Subject,
    make_taker: Callable[[Process], _Taker],
    *,
    scope: Scope = EVERYWHERE,
    classifier: Classifier | None = None,
    progress: Progress = ignore_progress,
) -> Iterator[_Taker]:
    """Gives a taker the calls of each process, of the zones that the subject is `among`.

    Takers are used on several threads. If a running program's file has to be read again, its taker
    is dropped for a new one.
    """
    raw_classifier = classifier.raw() if classifier else None

    def replay(process: Process, reading: Reading) -> tuple[RawProcess, _Taker]:
        taker = make_taker(process)

        def take(records: bytes, slots: int) -> None:
            taker.take(np.frombuffer(records, _dtype(slots)))

        arguments = subject.raw(process), scope.raw(process), raw_classifier, take
        raw, _ = _replay.stream(reading, *arguments)
        return raw, taker

    return (taker for _, _, taker in replay_each(source, scope.among(processes), replay, progress))


@functools.cache
def _dtype(slots: int) -> np.dtype[np.void]:
    value = [("value", "<u8"), ("type", "<u4"), ("label", "<u4")]
    return np.dtype([*value, *RECORD_FIELDS, *((f"event{slot}", "<i8") for slot in range(slots))])


def numbers_in(batch: Batch, dtype: type[np.number[Any]]) -> tuple[NDArray[np.intp], NDArray[Any]]:
    """Where the calls that have a number are in the batch, and those numbers. NaN is none."""
    types, bits = batch["type"], np.ascontiguousarray(batch["value"])
    numbers = np.zeros(len(batch), dtype)
    has_number = np.zeros(len(batch), bool)
    for value_type, stored in ((_INT, np.int64), (_UINT, np.uint64), (_FLOAT, np.float64)):
        is_of_type = (types == value_type) & ~np.isnan(bits.view(stored))
        numbers[is_of_type] = bits.view(stored)[is_of_type]
        has_number |= is_of_type
    at = np.flatnonzero(has_number)
    return at, numbers[at]


def exact_counts(event: Subject, process: Process, batch: Batch) -> NDArray[np.int64]:
    """The counts of an event that is not the stream's own subject, with -1 where there is none."""
    counts = np.full(len(batch), -1)
    if isinstance(event, Count) and (found := event.event_in(process)):
        is_exact = batch[f"event{found.lost_slot}"] <= 0 if found.lost_slot else True
        return np.where(is_exact, batch[f"event{found.slot}"], counts)
    if isinstance(event, Given) and (pairs := event.numbers.get(process.file)):
        ids, numbers = np.frombuffer(pairs, np.int64).reshape(-1, 2).T
        at = np.searchsorted(ids, batch["call_id"]).clip(max=len(ids) - 1)
        return np.where(ids[at] == batch["call_id"], numbers[at], counts)
    return counts
