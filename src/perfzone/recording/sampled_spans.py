"""Joins stack samples to spans of time: to calls, or to stretches of a thread.

A sample belongs to a span if it was taken inside it, and then brings its whole weight. So a call
that is shorter than the sampler's period mostly has no sample and sometimes one that outweighs it,
and the mean over many calls is right.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from perfzone.recording.collector import put_down_to_collections
from perfzone.recording.directory import Source
from perfzone.recording.legs import Legs, read_legs, unbroken_legs
from perfzone.recording.paths import Paths
from perfzone.recording.pools import with_pool
from perfzone.recording.process import Process
from perfzone.recording.rows import Positions, Rows
from perfzone.recording.sample_runs import Pieces, Samples, find_pieces
from perfzone.recording.stacks import Frame, Stacks, State, source_line_in, stacks_of
from perfzone.recording.task_samples import (
    can_be_joined,
    drop_own_holders,
    is_await,
    pieces_of_legs,
)

_LOOP_DEPTHS = 256  # how many values that field can have
_MOST_CALLERS = 200  # frames, however long a chain of tasks is
MOST_PIECES = 1 << 18
_FEWEST_BITS_MERGED = 20  # of a time in nanoseconds
_PIECE_COLUMNS = "span", "state", "weight_ns", "count", "process", "tid", "from_ns", "to_ns"

_Integers = NDArray[np.int64]


def _no_integers() -> _Integers:
    return np.empty(0, np.int64)


@dataclass(frozen=True)
class SampledSpans:
    """The samples of some spans. A span that is not watched has none, unless they are asked for."""

    # These have an entry for each span that was asked for.
    durations_ns: _Integers
    is_watched: NDArray[np.bool_]  # The sampler covered it, and its samples have been kept.
    displaced_ns: _Integers  # for how long the sampler kept it from its CPU

    # These have an entry for each piece: the part of one run of like samples that is in one span.
    # The pieces are in order of span, and then of time. Past MOST_PIECES, like ones that are near
    # each other are merged, which keeps every total but blurs the times.
    span: _Integers
    state: _Integers  # an index into `states`
    weight_ns: _Integers
    count: _Integers

    states: list[State]

    # These say where each piece came from. The times are those of its first and last sample.
    process: _Integers = field(default_factory=_no_integers)  # an index into `stacks`
    tid: _Integers = field(default_factory=_no_integers)
    from_ns: _Integers = field(default_factory=_no_integers)
    to_ns: _Integers = field(default_factory=_no_integers)

    stacks: Sequence[Stacks] = ()

    def source_line(self, frame: Frame) -> str | None:
        return source_line_in(self.stacks, frame)

    def of_span(self, span: int) -> SampledSpans:
        """As if only that span had been asked for."""
        first, end = np.searchsorted(self.span, [span, span + 1]).tolist()
        pieces = {name: getattr(self, name)[first:end] for name in _PIECE_COLUMNS}
        states = []
        if end > first:
            numbers, pieces["state"] = np.unique(pieces["state"], return_inverse=True)
            pieces["span"] = pieces["span"] - span
            states = [self.states[number] for number in numbers.tolist()]
        return replace(
            self,
            durations_ns=self.durations_ns[span : span + 1],
            is_watched=self.is_watched[span : span + 1],
            displaced_ns=self.displaced_ns[span : span + 1],
            states=states,
            **pieces,
        )


def samples_of_calls(
    stacks: Sequence[Stacks],
    source: Source,
    rows: Rows,
    at: Positions,
    paths: Paths | None = None,
    *,
    with_unwatched: bool = False,
) -> SampledSpans:
    """The samples of the calls at those positions, each with all the calls inside it.

    A call gets only its own task's samples, and none from while it had yielded. If it is in a
    coroutine, its stacks start at the task, whether that was running or suspended. With its entry
    in `paths`, it gets those of each task that it waited for, in place of its own from that time.
    `with_unwatched` keeps what samples there are of a call that the sampler did not wholly cover.
    """
    durations_ns = rows.column("duration_ns", at)
    joined = _Joined(stacks, durations_ns.clip(0), with_unwatched)
    process_numbers = rows.process_numbers(at)
    has_path = np.isin(np.arange(len(at)), list(paths.legs) if paths else [])
    for number in np.unique(process_numbers):
        process = rows.processes[number]
        of_process = stacks_of(stacks, process)
        if of_process is None:
            continue
        calls = np.flatnonzero((process_numbers == number) & ~has_path & (durations_ns >= 0))
        if len(calls):
            for is_watched, pieces in _own_pieces(of_process, source, rows, at[calls], process):
                joined.add(of_process, calls, is_watched, pieces, process)
        calls = np.flatnonzero((process_numbers == number) & has_path)
        if paths and len(calls):
            _add_paths(joined, source, of_process, process, paths, calls)
        joined.done_with(of_process)
    return joined.result()


def samples_by_window(
    stacks: Stacks, source: Source, rows: Rows, at: Positions
) -> Iterator[SampledSpans]:
    """As `samples_of_calls`, for one window of time after another, so that no pieces are merged.

    The calls have finished, and are all of that one process. There is at least one window.
    """
    process = rows.processes[rows.process_numbers(at[:1])[0]]
    for is_watched, pieces in _own_pieces(stacks, source, rows, at, process):
        joined = _Joined([stacks], rows.column("duration_ns", at))
        joined.add(stacks, np.arange(len(at)), is_watched, pieces, process)
        yield joined.result()


def _own_pieces(
    stacks: Stacks, source: Source, rows: Rows, at: Positions, process: Process
) -> Iterator[tuple[NDArray[np.bool_], Pieces]]:
    """Whether each call was watched, and the pieces of each window. There is at least one."""
    legs = _legs_of(source, rows, at, process, stacks)
    is_watched = _is_watched(stacks, legs)
    for pieces in pieces_of_legs(stacks, legs):
        put_down_to_collections(source, process, stacks, pieces.samples)
        yield is_watched, pieces


def _add_paths(
    joined: _Joined,
    source: Source,
    stacks: Stacks,
    process: Process,
    paths: Paths,
    calls: Positions,
) -> None:
    """A task's stacks go on from that of its waiter, which may have the only line of the user's."""
    legs, is_on_path, waiters = paths.legs_of(calls)
    is_watched = _is_watched(stacks, legs)
    spawned = [paths.spawned[call] for call in calls.tolist()]
    for by_leg in pieces_of_legs(stacks, legs._replace(call=np.arange(len(is_on_path)))):
        callers = _Callers.of_waiters(stacks, by_leg.select(~is_on_path[by_leg.span]), waiters)
        leg, samples = by_leg.select(is_on_path[by_leg.span])
        pieces = Pieces(legs.call[leg], samples)
        drop_own_holders(pieces, spawned)
        put_down_to_collections(source, process, stacks, pieces.samples)
        callers = callers._replace(numbers=callers.numbers[leg])
        joined.add(stacks, calls, is_watched, pieces, process, callers)


class _Callers(NamedTuple):
    """Frames to put before some stacks. `numbers` has an index into `stacks` for each of those."""

    stacks: list[tuple[Frame, ...]]
    numbers: _Integers

    @staticmethod
    def of_waiters(stacks: Stacks, pieces: Pieces, waiters: Positions) -> _Callers:
        """For each leg, the stacks at which its waiter and theirs were mostly seen."""
        leg, samples = pieces.select(np.argsort(pieces.samples["weight_ns"]))
        states, indices = stacks.states(samples, {})
        seen = zip(indices.tolist(), samples["loop_depth"].tolist(), strict=True)
        heaviest = dict(zip(leg.tolist(), seen, strict=True))

        numbers_by_stack: dict[tuple[Frame, ...], int] = {(): 0}
        inside: dict[
            int, tuple[tuple[Frame, ...], int]
        ] = {}  # by waiter: its stack, and its number
        numbers = np.zeros(len(waiters), np.int64)
        for waiter in np.unique(waiters[waiters != np.arange(len(waiters))]).tolist():
            stack, _ = inside.get(int(waiters[waiter]), ((), 0))
            if waiter in heaviest:
                index, loop_depth = heaviest[waiter]
                stack += tuple(
                    each for each in states[index].stack[loop_depth:] if not each.is_native
                )
            stack = stack[-_MOST_CALLERS:]
            inside[waiter] = stack, numbers_by_stack.setdefault(stack, len(numbers_by_stack))
        for index, waiter in enumerate(waiters.tolist()):
            if waiter != index:
                numbers[index] = inside[waiter][1]
        return _Callers(list(numbers_by_stack), numbers)


def _is_watched(stacks: Stacks, legs: Legs) -> NDArray[np.bool_]:
    """For each call, whether its samples are known in all of its legs."""
    is_good = can_be_joined(legs) & stacks.is_watched(legs.tid, legs.from_ns, legs.to_ns)
    is_watched: NDArray[np.bool_] = np.bincount(legs.call, ~is_good) == 0
    return is_watched


def samples_of_threads(
    stacks: Sequence[Stacks], spans: Iterable[tuple[Process | Stacks, int, int, int]]
) -> SampledSpans:
    """The samples of each process, tid, start and end, whatever tasks the thread was running."""
    listed = list(spans)
    tids, from_ns, to_ns = np.array([span[1:] for span in listed], np.int64).reshape(-1, 3).T
    joined = _Joined(stacks, (to_ns - from_ns).clip(0))
    spans_by_process: dict[int, list[int]] = {}
    for index, (process, *_) in enumerate(listed):
        spans_by_process.setdefault(id(process), []).append(index)
    for indices in spans_by_process.values():
        given = listed[indices[0]][0]
        of_process = given if isinstance(given, Stacks) else stacks_of(stacks, given)
        if of_process is None:
            continue
        at = np.array(indices)
        is_watched = of_process.is_watched(tids[at], from_ns[at], to_ns[at])
        for window in of_process.windows(from_ns[at], to_ns[at]):
            samples = _on_threads(window.runs)
            ends_ns = (each[at].clip(window.from_ns, window.to_ns) for each in (from_ns, to_ns))
            pieces = find_pieces(samples, samples["tid"], tids[at], *ends_ns)
            joined.add(
                of_process, at, is_watched, pieces, given if isinstance(given, Process) else None
            )
        joined.done_with(of_process)
    return joined.result()


def all_samples(stacks: Sequence[Stacks], *, only_first: bool = False) -> SampledSpans:
    """One span for each thread, which lasts for as long as its samples stand for.

    The samples of suspended tasks are left out, since they are no thread's time. `only_first` takes
    so few of each process's that no pieces are merged.
    """
    most = max(MOST_PIECES // max(len(stacks), 1), 1) if only_first else None
    tids_of_each = [_tids_in(_threads_batches(each, most)) for each in stacks]
    joined = _Joined(stacks, np.zeros(sum(map(len, tids_of_each)), np.int64))
    first_span = 0
    for of_process, tids in zip(stacks, tids_of_each, strict=True):
        spans = first_span + np.arange(len(tids))
        for samples in _threads_batches(of_process, most):
            pieces = Pieces(np.searchsorted(tids, samples["tid"]), samples)
            durations_ns = np.bincount(pieces.span, samples["weight_ns"], len(tids))
            joined.durations_ns[spans] += durations_ns.astype(np.int64)
            joined.add(of_process, spans, np.ones(len(tids), bool), pieces)
        joined.done_with(of_process)
        first_span += len(tids)
    return joined.result()


def _threads_batches(stacks: Stacks, most: int | None) -> Iterator[Samples]:
    for batch in stacks.batches():
        samples = _on_threads(batch)[:most]
        yield samples
        if most is not None:
            most -= len(samples)
            if not most:
                return


def _legs_of(source: Source, rows: Rows, at: Positions, process: Process, stacks: Stacks) -> Legs:
    """Spares the second reading of a program that has no tasks or generators."""
    is_unbroken = np.array_equal(rows.column("active_ns", at), rows.column("duration_ns", at))
    if is_unbroken and not stacks.has_coroutines:
        return unbroken_legs(rows, at, process)
    return read_legs(source, rows, at, process)


def _on_threads(samples: Samples) -> Samples:
    """The threads' own samples, with whole stacks."""
    own = samples[~is_await(samples)]
    own["loop_depth"] = 0
    return own


def _tids_in(batches: Iterable[Samples]) -> _Integers:
    return np.unique(
        np.concatenate([_no_integers(), *(np.unique(each["tid"]) for each in batches)])
    )


class _Joined:
    """Gathers the pieces of each process, and numbers their states alike."""

    def __init__(
        self, stacks: Sequence[Stacks], durations_ns: _Integers, with_unwatched: bool = False
    ) -> None:
        self._with_unwatched = with_unwatched
        self.durations_ns = durations_ns.astype(np.int64)
        self._stacks = stacks
        self._process_numbers = {id(each): number for number, each in enumerate(stacks)}
        self._is_watched = np.zeros(len(durations_ns), bool)
        self._displaced_ns = np.zeros(len(durations_ns), np.int64)
        self._state_numbers: dict[State, int] = {}
        self._columns = {name: [_no_integers()] for name in _PIECE_COLUMNS}
        self._room = MOST_PIECES

    def add(
        self,
        stacks: Stacks,
        spans: Positions,
        is_watched: NDArray[np.bool_],
        pieces: Pieces,
        process: Process | None = None,
        callers: _Callers | None = None,
    ) -> None:
        """`pieces.span` indexes `spans` and `is_watched`. `process` has the names of threads."""
        if self._room < 0:
            self._merge_pieces()
        threads = process.threads.values() if process else ()
        names = {thread.tid: thread.name for thread in threads if thread.name}
        self._is_watched[spans] = is_watched
        is_kept = is_watched[pieces.span] | self._with_unwatched
        within, samples = pieces.select(is_kept)
        callers = callers and callers._replace(numbers=callers.numbers[is_kept])
        displaced_ns = np.bincount(within, samples["displaced_ns"], len(spans))
        self._displaced_ns[spans] += displaced_ns.astype(np.int64)
        from_ns = samples["from_ns"].astype(np.int64)
        part = {
            "span": spans[within],
            "state": self._number_states(stacks, samples, names, callers),
            "weight_ns": samples["weight_ns"],
            "count": samples["count"],
            "process": np.full(len(samples), self._process_numbers[id(stacks)]),
            "tid": samples["tid"],
            "from_ns": from_ns,
            "to_ns": from_ns + samples["span_ns"],
        }
        for name, column in part.items():
            self._columns[name].append(column.astype(np.int64))
        self._room -= len(samples)

    def done_with(self, stacks: Stacks) -> None:
        if len(self._stacks) > 1:
            stacks.forget()

    def _take_sorted(self, *keys: str) -> dict[str, _Integers]:
        """This copies one column at a time, to save memory."""
        columns = {name: np.concatenate(self._columns.pop(name)) for name in _PIECE_COLUMNS}
        order = np.lexsort([columns[name] for name in reversed(keys)])
        return {name: columns.pop(name)[order] for name in _PIECE_COLUMNS}

    def _merge_pieces(self) -> None:
        """Makes one piece of those that are alike but for their times, and are close in time."""
        columns = self._take_sorted("span", "state", "tid", "from_ns")
        is_unlike = np.any([np.diff(columns[name]) != 0 for name in ("span", "state", "tid")], 0)
        for bits in range(_FEWEST_BITS_MERGED, 64):
            is_first = np.append(True, is_unlike | (np.diff(columns["from_ns"] >> bits) != 0))
            if is_first.sum() <= max(MOST_PIECES // 2, 2 * is_unlike.sum() + 2):
                break
        firsts = np.flatnonzero(is_first)
        ways = {"weight_ns": np.add, "count": np.add, "to_ns": np.maximum}
        for name in _PIECE_COLUMNS:
            self._columns[name] = [ways.get(name, np.minimum).reduceat(columns.pop(name), firsts)]
        self._room = max(MOST_PIECES - len(firsts), len(firsts) // 2)

    def _number_states(
        self,
        stacks: Stacks,
        samples: Samples,
        thread_names: dict[int, str],
        callers: _Callers | None,
    ) -> _Integers:
        """Also takes the event loop's frames off each stack."""
        states, indices = stacks.states(samples, thread_names)
        outer_stacks, outer = callers or ([()], 0)
        keys = (indices.astype(np.int64) + outer * len(states)) * _LOOP_DEPTHS
        distinct, indices = np.unique(keys + samples["loop_depth"], return_inverse=True)
        numbers = []
        for key in distinct.tolist():
            pair, loop_depth = divmod(key, _LOOP_DEPTHS)
            number, index = divmod(pair, len(states))
            stack = outer_stacks[number] + states[index].stack[loop_depth:]
            state = with_pool(states[index]._replace(stack=stack))
            numbers.append(self._state_numbers.setdefault(state, len(self._state_numbers)))
        return np.array(numbers, np.int64)[indices]

    def result(self) -> SampledSpans:
        return SampledSpans(
            durations_ns=self.durations_ns,
            is_watched=self._is_watched,
            displaced_ns=self._displaced_ns,
            states=list(self._state_numbers),
            stacks=self._stacks,
            **self._take_sorted("span", "from_ns"),
        )
