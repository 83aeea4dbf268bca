"""Names the lines behind a straggler, by setting its samples against the rest of its group's."""

from __future__ import annotations

from collections.abc import Iterator, Sequence, Set
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from perfzone.analysis.lines.contrast import contrast
from perfzone.analysis.lines.model import Lines
from perfzone.analysis.ranks.members import Member
from perfzone.analysis.ranks.model import Imbalance
from perfzone.analysis.stats.subsamples import stratified_sample, systematic_sample
from perfzone.recording.directory import Source, ignore_progress
from perfzone.recording.process import Process
from perfzone.recording.rows import Positions, Rows
from perfzone.recording.sampled_spans import SampledSpans, samples_of_calls, samples_of_threads
from perfzone.recording.stacks import Stacks, read_stacks

# These keep the reading of a large job short.
_MOST_OTHER_RANKS = 8
_MOST_SPANS = 50_000


def with_straggler_lines(
    imbalance: Imbalance,
    source: Source,
    group: Sequence[Member],
    processes: Sequence[Process],
    zone: str | None,
    waits: Set[str],
) -> Imbalance:
    """`group` and `zone` are the straggler's, and `waits` has the zones in which the ranks wait.

    The calls of that zone are compared first. They miss work that is in no zone, in more calls
    rather than longer ones, or around a wait, so the stretches between waits are compared next.
    """
    straggler = imbalance.straggler
    assert straggler
    (late,) = (member for member in group if member.number == straggler.rank)
    others = [member for member in group if member is not late]
    others = [others[at] for at in systematic_sample(np.arange(len(others)), _MOST_OTHER_RANKS)]
    chosen = [each for member in (late, *others) for each in _processes_of(member, processes)]
    stacks, warnings = read_stacks(source, only={(each.host, each.pid) for each in chosen})
    part = replace(source, excerpts=dict.fromkeys(each.file for each in chosen), team=None)
    comparison = _Comparison(part, stacks, late, others)

    found = comparison.of_calls(zone) if zone else Lines()
    is_of_zone = bool(found.lines)
    if waits and not is_of_zone:
        found = comparison.between_waits(waits)
    notes = list(imbalance.notes)
    if found.shortage:
        notes.append(
            f"{imbalance.noun.capitalize()} {straggler.rank} has too few stack samples to name a "
            "line. Run for longer, or raise --stacks HZ."
        )
    return replace(
        imbalance,
        straggler=replace(
            straggler, lines=found.lines, lines_in=straggler.zone if is_of_zone else None
        ),
        notes=tuple(notes),
        warnings=(*imbalance.warnings, *warnings),
    )


def _processes_of(member: Member, processes: Sequence[Process]) -> list[Process]:
    if member.is_rank:
        return [process for process in processes if process.rank == member.number]
    return [member.process]


class _Comparison:
    def __init__(
        self, source: Source, stacks: Sequence[Stacks], late: Member, others: Sequence[Member]
    ) -> None:
        """The source has only the processes of those members."""
        self._source = source
        self._stacks = stacks
        self._late = late
        self._others = others

    def of_calls(self, zone: str) -> Lines:
        rows = Rows(self._source, {zone}, ignore_progress, gpu=False)
        at = self._compared_calls(rows)
        at = at[stratified_sample(len(at), _MOST_SPANS)]
        return self._contrast(samples_of_calls(self._stacks, self._source, rows, at), rows, at)

    def between_waits(self, waits: Set[str]) -> Lines:
        rows = Rows(self._source, waits, ignore_progress, gpu=False)
        before, after = _consecutive(rows, self._compared_calls(rows))
        kept = stratified_sample(len(after), _MOST_SPANS)
        spans = _spans_between(rows, before[kept], after[kept])
        return self._contrast(samples_of_threads(self._stacks, spans), rows, after[kept])

    def _compared_calls(self, rows: Rows) -> Positions:
        at = _finished(rows)
        if self._late.thread is None:
            return at
        threads = [member.thread for member in (self._late, *self._others)]
        return at[np.isin(rows.column("thread", at), np.array(threads))]

    def _contrast(self, sampled: SampledSpans, rows: Rows, at: Positions) -> Lines:
        if self._late.thread is not None:
            return contrast(sampled, rows.column("thread", at) == self._late.thread)
        late_files = {process.file for process in _processes_of(self._late, rows.processes)}
        is_late = np.array([process.file in late_files for process in rows.processes], bool)
        return contrast(sampled, is_late[rows.process_numbers(at)])


def _finished(rows: Rows) -> Positions:
    """Those that a size limit kept only for being slow are left out."""
    is_kept: NDArray[np.bool_] = rows.column("duration_ns") >= 0
    is_recent = rows.is_after_snapshot()
    return np.flatnonzero(is_kept if is_recent is None else is_kept & is_recent)


def _consecutive(rows: Rows, at: Positions) -> tuple[Positions, Positions]:
    """Each pair of calls of which the second is the next to begin on its thread."""
    at = at[
        np.lexsort(
            (rows.column("start_ns", at), rows.column("thread", at), rows.process_numbers(at))
        )
    ]
    starts_ns = rows.column("start_ns", at)
    ends_ns = starts_ns + rows.column("duration_ns", at)
    is_pair = (np.diff(rows.process_numbers(at)) == 0) & (np.diff(rows.column("thread", at)) == 0)
    is_pair &= starts_ns[1:] > ends_ns[:-1]
    return at[:-1][is_pair], at[1:][is_pair]


def _spans_between(
    rows: Rows, before: Positions, after: Positions
) -> Iterator[tuple[Process, int, int, int]]:
    columns = (
        rows.process_numbers(after),
        rows.column("thread", after),
        rows.column("start_ns", before) + rows.column("duration_ns", before),
        rows.column("start_ns", after),
    )
    for number, thread, from_ns, to_ns in zip(*(each.tolist() for each in columns), strict=True):
        process = rows.processes[number]
        known = process.threads.get(thread)
        yield process, known.tid if known else 0, from_ns, to_ns
