"""Reads the stack samples in a part of a recording, thread by thread, for the exports."""

from __future__ import annotations

import collections
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from perfzone.queries.excerpts import Extract
from perfzone.recording import call_sets
from perfzone.recording.clocks import shifts_onto_clock_of
from perfzone.recording.directory import Source
from perfzone.recording.parts import Part
from perfzone.recording.process import Process
from perfzone.recording.row_batches import finished_calls
from perfzone.recording.sample_chunks import LAST_NS, Chunk, Records, windows
from perfzone.recording.sample_runs import find_pieces
from perfzone.recording.sampled_spans import samples_by_window
from perfzone.recording.spool import Spool
from perfzone.recording.stacks import Stacks, State, read_stacks, stacks_of
from perfzone.recording.summary import read_summary

# A run is some samples in a row that all saw the same. Only the times of its first and last are
# known, and the rest are spread evenly between. Its state is an index into a list of states.
RUN = np.dtype([(name, "<i8") for name in ("from_ns", "span_ns", "state", "count", "weight_ns")])

_Found = tuple[list[State], NDArray[np.integer], Records]  # states, and each run's tid and record


@dataclass(frozen=True)
class ThreadSamples:
    """The samples of one thread, or else of all the tasks that were suspended on it."""

    stacks: Stacks
    process: Process | None  # None if the process recorded no zones
    tid: int
    name: str
    is_suspended: bool
    states: Sequence[State]
    chunks: Sequence[Chunk]

    def runs(self) -> Iterator[Records]:
        """In order of their starts, which count from that of the recording. No batch is empty."""
        return filter(len, (window.beginning() for window in windows(self.chunks, RUN)))

    def totals(self) -> Iterator[tuple[int, int, int]]:
        """Each state that was seen, with its number of samples and their weight in nanoseconds."""
        totals: dict[int, tuple[int, int]] = {}
        for chunk in self.chunks:
            runs = chunk.load()
            seen, index = np.unique(runs["state"], return_inverse=True)
            sums = (np.bincount(index, runs[name]).tolist() for name in ("count", "weight_ns"))
            for state, count, weight_ns in zip(seen.tolist(), *sums, strict=True):
                count_before, ns_before = totals.get(state, (0, 0))
                totals[state] = count_before + int(count), ns_before + int(weight_ns)
        return ((state, *totals[state]) for state in sorted(totals))


def read_thread_samples(
    extract: Extract, processes: Sequence[Process]
) -> tuple[list[ThreadSamples], list[str]]:
    """The threads that have samples in the extract, by process, and the reader's warnings."""
    source = extract.source
    whole = replace(source, excerpts=None)
    all_stacks, warnings = read_stacks(whole)
    # Only these have their threads' own names. The sampler has the kernel's.
    replayed = {process.file: process for process, _ in read_summary(whole, False).processes}
    owners = {id(stacks_of(all_stacks, process)): process for process in processes}
    shifts_ns = shifts_onto_clock_of(processes, all_stacks, source.from_ns)

    sorter = _Sorter()
    threads: list[ThreadSamples] = []
    for stacks, shift_ns in zip(all_stacks, shifts_ns, strict=True):
        process = owners.get(id(stacks))
        with_threads = replayed.get(process.file) if process else None
        excerpt = source.excerpts[process.file] if process and source.excerpts else None
        if extract.span is None or (source.chosen and source.chosen.where):
            if not with_threads:
                continue
            found = _runs_in_calls(stacks, with_threads, source)
        elif excerpt:  # Each process has its own times for a range of frames.
            found = _runs_between(stacks, *excerpt[:2])
        else:
            found = _runs_between(stacks, *(ns - shift_ns for ns in extract.span))
        known = with_threads.threads.values() if with_threads else ()
        names = {thread.tid: thread.name for thread in known}
        for (tid, is_suspended), chunks in sorted(sorter.by_thread(found, shift_ns).items()):
            name = names.get(tid) or stacks.thread_name(tid)
            if is_suspended:
                name += " (suspended tasks)"
            threads.append(
                ThreadSamples(stacks, process, tid, name, is_suspended, sorter.states, chunks)
            )
        stacks.forget()
    return threads, warnings


def _runs_between(stacks: Stacks, from_ns: int, to_ns: int) -> Iterator[_Found]:
    """The times are on the process's own clock."""
    span_ns = [min(max(ns, 0), LAST_NS) for ns in (from_ns, to_ns)]
    for window in stacks.windows(*span_ns):
        samples = window.beginning()
        # Runs may overlap, so each has a key of its own, and a span with that key.
        keys = np.arange(len(samples))
        ends = (np.full(len(keys), ns) for ns in span_ns)
        samples = find_pieces(samples, keys, keys, *ends).samples
        states, state = stacks.states(samples)
        columns = samples["from_ns"], samples["span_ns"], state, samples["count"]
        yield states, samples["tid"], np.rec.fromarrays([*columns, samples["weight_ns"]], RUN)


def _runs_in_calls(stacks: Stacks, process: Process, source: Source) -> Iterator[_Found]:
    """The samples of the calls in one process's excerpt, or of its chosen calls."""
    excerpt = source.excerpts[process.file] if source.excerpts else None
    source = replace(source, excerpts={process.file: excerpt}).with_task_calls()

    def is_outermost(part: Part) -> NDArray[np.bool_]:
        """A call's samples include those of the calls inside it."""
        parent_ids = part.rows["parent_id"]
        has_parent = parent_ids >= 0
        if source.chosen:
            has_parent &= call_sets.contains(source.chosen.ids[process.file], parent_ids)
        return ~has_parent

    if source.chosen and not source.chosen.ids.get(process.file):
        return
    for rows, at in finished_calls(source, process, None, is_outermost):
        for found in samples_by_window(stacks, source, rows, at):
            columns = found.from_ns, found.to_ns - found.from_ns, found.state, found.count
            yield found.states, found.tid, np.rec.fromarrays([*columns, found.weight_ns], RUN)


class _Sorter:
    """Puts runs aside by thread, and numbers the states of all processes alike."""

    def __init__(self) -> None:
        self.states: list[State] = []
        self._numbers: dict[State, int] = {}
        self._spool = Spool()

    def by_thread(
        self, each_batch: Iterable[_Found], shift_ns: int
    ) -> dict[tuple[int, bool], list[Chunk]]:
        """By tid, and whether these are its suspended tasks, whose time overlaps its own."""
        chunks = collections.defaultdict(list)
        for states, tids, found in each_batch:
            runs = np.asarray(found).view(RUN)
            is_suspended = np.array([state.waiting == "await" for state in states], bool)
            keys = 2 * tids.astype(np.int64) + is_suspended[runs["state"]]
            runs["state"] = np.array([*map(self._number, states)], np.int64)[runs["state"]]
            runs["from_ns"] += shift_ns
            order = np.argsort(keys, kind="stable")
            for at in np.split(order, np.flatnonzero(np.diff(keys[order])) + 1):
                if len(at):
                    tid, is_of_tasks = divmod(int(keys[at[0]]), 2)
                    chunks[tid, bool(is_of_tasks)].append(Chunk.of(runs[at], self._spool))
        return {key: sorted(each, key=lambda chunk: chunk.from_ns) for key, each in chunks.items()}

    def _number(self, state: State) -> int:
        if state not in self._numbers:
            self._numbers[state] = len(self.states)
            self.states.append(state)
        return self._numbers[state]
