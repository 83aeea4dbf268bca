"""Reads the stack samples in a part of a recording, thread by thread, for the exports."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from perfzone.queries.excerpts import Extract
from perfzone.recording.clocks import shifts_onto_clock_of
from perfzone.recording.directory import Source, ignore_progress
from perfzone.recording.process import Process
from perfzone.recording.rows import Rows
from perfzone.recording.sample_runs import find_pieces
from perfzone.recording.sampled_spans import samples_of_calls
from perfzone.recording.stacks import Stacks, State, read_stacks, stacks_of
from perfzone.recording.summary import read_summary

_Column = NDArray[np.int64]
LATEST_NS = 2**62  # later than any sample, and safe in a signed column


class Runs(NamedTuple):
    """Columns with an entry for each run, which is some samples in a row that all saw the same.

    Only the times of a run's first and last samples are known. The rest are spread evenly between.
    """

    tid: _Column
    state: _Column  # an index into a list of states
    from_ns: _Column
    to_ns: _Column
    samples: _Column
    weight_ns: _Column

    def take(self, at: NDArray[np.intp] | NDArray[np.bool_] | slice) -> Runs:
        return Runs(*(column[at] for column in self))


@dataclass(frozen=True)
class ThreadSamples:
    """The samples of one thread, or else of all the tasks that were suspended on it."""

    stacks: Stacks
    process: Process | None  # None if the process recorded no zones
    tid: int
    name: str
    is_suspended: bool
    states: Sequence[State]
    runs: Runs  # in order of their starts, which count from the start of the recording

    def totals(self) -> Iterator[tuple[State, int, int]]:
        """Each state that was seen, with its number of samples and their weight in nanoseconds."""
        seen, index = np.unique(self.runs.state, return_inverse=True)
        counts = np.bincount(index, self.runs.samples)
        weights_ns = np.bincount(index, self.runs.weight_ns)
        for state, count, weight_ns in zip(seen.tolist(), counts, weights_ns, strict=True):
            yield self.states[state], int(count), int(weight_ns)


def read_thread_samples(
    extract: Extract, processes: Sequence[Process]
) -> tuple[list[ThreadSamples], list[str]]:
    """The threads that have samples in the extract, by process, and the reader's warnings."""
    source = extract.source
    whole = replace(source, excerpts=None)
    all_stacks, warnings = read_stacks(whole)
    names = _thread_names(whole)
    owners = {id(stacks_of(all_stacks, process)): process for process in processes}
    shifts_ns = shifts_onto_clock_of(processes, all_stacks, source.from_ns)

    threads: list[ThreadSamples] = []
    for stacks, shift_ns in zip(all_stacks, shifts_ns, strict=True):
        process = owners.get(id(stacks))
        excerpt = source.excerpts[process.file] if process and source.excerpts else None
        if extract.span is None or (source.chosen and source.chosen.where):
            if not process:
                continue
            states, runs = _runs_in_calls(stacks, process, source)
        elif excerpt:  # Each process has its own times for a range of frames.
            states, runs = _runs_between(stacks, *excerpt[:2])
        else:
            states, runs = _runs_between(stacks, *(ns - shift_ns for ns in extract.span))
        runs = runs._replace(from_ns=runs.from_ns + shift_ns, to_ns=runs.to_ns + shift_ns)
        known_names = names.get(process.file, {}) if process else {}
        for tid, is_suspended, own_runs in _split_by_thread(states, runs):
            name = known_names.get(tid) or stacks.thread_name(tid)
            if is_suspended:
                name += " (suspended tasks)"
            threads.append(
                ThreadSamples(stacks, process, tid, name, is_suspended, states, own_runs)
            )
    return threads, warnings


def _thread_names(source: Source) -> dict[Path, dict[int, str]]:
    """By file and tid, the names that threads have in their calls. The sampler has the kernel's."""
    return {
        process.file: {thread.tid: thread.name for thread in process.threads.values()}
        for process, _ in read_summary(source, False).processes
    }


def _runs_between(stacks: Stacks, from_ns: int, to_ns: int) -> tuple[list[State], Runs]:
    """The times are on the process's own clock."""
    # Runs may overlap, so each has a key of its own, and a span with that key.
    keys = np.arange(len(stacks.samples))
    ends = (np.full(len(keys), min(max(ns, 0), LATEST_NS)) for ns in (from_ns, to_ns))
    records = find_pieces(stacks.samples, keys, keys, *ends).samples
    states, state = stacks.states(records)
    ends_ns = records["from_ns"] + records["span_ns"]
    columns = records["tid"], state, records["from_ns"], ends_ns, records["count"]
    return states, Runs(*(column.astype(np.int64) for column in (*columns, records["weight_ns"])))


def _runs_in_calls(stacks: Stacks, process: Process, source: Source) -> tuple[list[State], Runs]:
    """The samples of the calls in one process's excerpt, or of its chosen calls."""
    excerpt = source.excerpts[process.file] if source.excerpts else None
    source = replace(source, excerpts={process.file: excerpt}).with_task_calls()
    rows = Rows(source, None, ignore_progress)
    # A call's samples include those of the calls inside it, so only the outermost are asked for.
    outermost = np.flatnonzero(rows.parents == np.arange(len(rows)))
    found = samples_of_calls([stacks], source, rows, outermost)
    columns = found.tid, found.state, found.from_ns, found.to_ns, found.count, found.weight_ns
    return found.states, Runs(*columns)


def _split_by_thread(states: list[State], runs: Runs) -> Iterator[tuple[int, bool, Runs]]:
    """Each tid, whether these are its suspended tasks, and the runs.

    Suspended tasks are kept apart, because their time overlaps their thread's own.
    """
    is_suspended = np.array([state.waiting == "await" for state in states], bool)[runs.state]
    keys = 2 * runs.tid + is_suspended
    order = np.lexsort((runs.from_ns, keys))
    for at in np.split(order, np.flatnonzero(np.diff(keys[order])) + 1):
        if len(at):
            yield int(runs.tid[at[0]]), bool(is_suspended[at[0]]), runs.take(at)
