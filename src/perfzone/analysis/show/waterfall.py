"""Makes the rows of a call's waterfall, and gives each its part of the critical path's time."""

from __future__ import annotations

import bisect
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from perfzone.analysis.lines.frames import cut_at
from perfzone.analysis.lines.profile import LineCost, Sampled, group_by_line
from perfzone.analysis.lines.program import Program
from perfzone.analysis.show.folding import Fold, Folding, start_of
from perfzone.analysis.show.model import Call, Division, SampledLine, Step, StepKind, TimeSplit
from perfzone.recording.critical_path import AWAITS, CLIENT_ZONES, QUEUED, RUNS, Stretch
from perfzone.recording.families import Member
from perfzone.recording.pools import CONNECTION_POOL
from perfzone.recording.sample_runs import expand_ranges
from perfzone.recording.sampled_spans import SampledSpans
from perfzone.recording.stacks import Frame, State

# Less than these shares of the whole call earn no row of a gap, and no line.
_LEAST_SHARE_OF_GAP = 0.02
_LEAST_SHARE_OF_LINE = 0.05
_MOST_LINES_OF_A_STEP = 4


@dataclass(eq=False)
class _Row:
    """A step that is being made. One with no fold is a gap."""

    fold: Fold | None
    depth: int
    stretches: list[Stretch] = field(default_factory=list)
    states: dict[State, Sampled] = field(default_factory=dict)
    children: list[_Row] = field(default_factory=list)

    @property
    def start_ns(self) -> int:
        return start_of(self.fold.members[0]) if self.fold else self.stretches[0].from_ns


class Waterfall:
    """`samples` has one span, which is the call's along its critical path."""

    def __init__(self, folding: Folding, path: Sequence[Stretch], samples: SampledSpans) -> None:
        self._folding = folding
        self._samples = samples
        self._program = Program(state.stack for state in samples.states)
        (root,) = folding.root.members
        self._start_ns = root.start_ns
        self._whole_ns = folding.duration_ns(root)

        self._top = _Row(folding.root, 0)
        owners = self._add_rows()
        for stretch in path:
            owners[stretch.member].stretches.append(stretch)
        for row in list(_walk(self._top)):
            if _has_gaps(row) or row is self._top:
                self._move_into_gaps(row)
        if len(samples.span):
            self._place_samples(samples)

    def steps(
        self, calls_at: Callable[[list[int]], list[Call]], *, with_every_gap: bool = False
    ) -> tuple[Step, ...]:
        """`calls_at` describes the members at some positions of the family's rows."""
        least_ns = 0 if with_every_gap else _LEAST_SHARE_OF_GAP * self._whole_ns
        rows = [
            row for row in _walk(self._top) if row.fold or _length_ns(row.stretches) >= least_ns
        ]
        firsts = {row: row.fold.members[0] for row in rows if row.fold and not row.fold.is_rest}
        calls = calls_at([member.position for member in firsts.values()])
        call_of = dict(zip(firsts, calls, strict=True))
        return tuple(self._step(row, call_of.get(row)) for row in rows)

    def _add_rows(self) -> dict[Member, _Row]:
        """Makes a row for each fold. Returns the row that stands for each member."""
        owners = {}
        folds = [(self._folding.root, self._top)]
        for fold, row in folds:  # The list grows as it is read.
            members = _with_descendants(fold.members) if fold.is_rest else fold.members
            owners.update(dict.fromkeys(members, row))
            row.children = [_Row(child, row.depth + 1) for child in fold.children]
            folds += zip(fold.children, row.children, strict=True)
        return owners

    def _move_into_gaps(self, row: _Row) -> None:
        """A row's own time is cut wherever a row under it begins or ends. So the many short gaps
        between folded calls are one."""
        cuts_ns = []
        if row.fold and len(row.fold.members) == 1:
            for child in row.fold.children:
                cuts_ns += [start_of(child.members[0]), self._folding.end_ns(child.members[-1])]
        cuts_ns.sort()
        gaps: defaultdict[tuple[int, bool], list[Stretch]] = defaultdict(list)
        for stretch in row.stretches:
            place = bisect.bisect_right(cuts_ns, stretch.from_ns)
            gaps[place, stretch.kind == QUEUED].append(stretch)
        row.stretches = []
        row.children += [_Row(None, row.depth + 1, stretches) for stretches in gaps.values()]
        row.children.sort(key=lambda child: child.start_ns)

    def _place_samples(self, samples: SampledSpans) -> None:
        """A run of like samples can span many stretches. They are taken to be evenly spaced."""
        rows = list(_walk(self._top))
        starts = sorted((each.from_ns, at) for at, row in enumerate(rows) for each in row.stretches)
        if not starts:
            return
        starts_ns, row_numbers = np.array(starts).T
        piece, place = expand_ranges(np.zeros_like(samples.count), samples.count)
        intervals_ns = (samples.to_ns - samples.from_ns) // np.maximum(samples.count - 1, 1)
        times_ns = samples.from_ns[piece] + place * intervals_ns[piece]
        row_of_sample = row_numbers[(np.searchsorted(starts_ns, times_ns, "right") - 1).clip(0)]

        keys = row_of_sample * len(samples.states) + samples.state[piece]
        distinct, indices, counts = np.unique(keys, return_inverse=True, return_counts=True)
        weights_ns = np.bincount(indices, samples.weight_ns[piece] / samples.count[piece])
        for key, ns, count in zip(distinct.tolist(), weights_ns, counts.tolist(), strict=True):
            at, state = divmod(key, len(samples.states))
            rows[at].states[samples.states[state]] = Sampled(round(ns), count)

    def _step(self, row: _Row, first: Call | None) -> Step:
        members = row.fold.members if row.fold else []
        if row.fold:
            spans = [(start_of(member), self._folding.end_ns(member)) for member in members]
        else:
            spans = [(stretch.from_ns, stretch.to_ns) for stretch in row.stretches]
        kind = _kind_of(row)
        return Step(
            kind=kind,
            depth=row.depth,
            spans_ns=tuple((start - self._start_ns, end - self._start_ns) for start, end in spans),
            longest_ns=max(end - start for start, end in spans),
            calls=len(_with_descendants(members) if kind == "others" else members),
            first=first,
            split=split_of(row.stretches),
            lines=tuple(self._lines(row)),
        )

    def _lines(self, row: _Row) -> list[SampledLine]:
        """A sample may stand for longer than its whole row took, so only the shares are used."""
        sampled_ns = sum(each.ns for each in row.states.values())
        if not sampled_ns:
            return []
        scale = _length_ns(row.stretches) / sampled_ns
        if not self._samples.is_watched.all():  # Nothing is known of the time between them.
            scale = min(scale, 1)
        return main_lines(row.states, self._samples, self._program, scale, self._whole_ns)


def main_lines(
    states: Mapping[State, Sampled],
    samples: SampledSpans,
    program: Program,
    scale: float,
    whole_ns: int,
) -> list[SampledLine]:
    """The few lines that hold a fair share of `whole_ns`, once their time is times `scale`."""
    lines = [
        SampledLine(frame, samples.source_line(frame), cost, round(scale * cost.total_ns))
        for frame, cost in _costs_by_wait(states, program)
        if scale * cost.total_ns >= _LEAST_SHARE_OF_LINE * whole_ns
    ]
    lines.sort(key=lambda line: -line.estimated_ns)
    lines = lines[:_MOST_LINES_OF_A_STEP]
    frames = [line.frame for line in lines]
    return sorted(lines, key=lambda line: frames.index(line.frame))


def _costs_by_wait(
    states: Mapping[State, Sampled], program: Program
) -> Iterator[tuple[Frame, LineCost]]:
    """One cost for each of the user's lines and kind of wait, whatever libraries were under it.

    The time for which something else held the line up is apart from its other time.
    """
    by_wait: defaultdict[tuple[str | None, object], dict[State, Sampled]] = defaultdict(dict)
    for state, sampled in states.items():
        is_behind_collection = state.holder is not None and state.holder.is_collecting
        cause = state.holder is None, is_behind_collection, state.on == CONNECTION_POOL
        by_wait[state.waiting, cause][state] = sampled
    for (waiting, _), alike in by_wait.items():
        for group in group_by_line(alike, program):
            cost = replace(
                group.costs[0], waiting=waiting, total_ns=group.total_ns, samples=group.samples
            )
            if group.costs[0].total_ns <= group.total_ns / 2 and group.frame in cost.stack:
                cost = replace(cost, stack=cut_at(cost.stack, group.frame))
            yield group.frame, cost


def divide_time(root: Member, path: Sequence[Stretch]) -> Division:
    """The time in queries, upstream calls and the like or in collections, and what the rest was."""
    zones: dict[Member | None, str | None] = {root: None}
    for member in _with_descendants(root.children):
        is_named = member.name in CLIENT_ZONES or member.is_automatic
        zones[member] = zones[member.parent] or (member.name if is_named else None)
    in_zones_ns: Counter[str] = Counter()
    for stretch in path:
        if zone := zones[stretch.member]:
            in_zones_ns[zone] += stretch.to_ns - stretch.from_ns
    rest = split_of(stretch for stretch in path if not zones[stretch.member])
    return Division(dict(in_zones_ns.most_common()), rest)


def split_of(stretches: Iterable[Stretch]) -> TimeSplit:
    totals: Counter[str] = Counter()
    for stretch in stretches:
        length_ns = stretch.to_ns - stretch.from_ns
        if stretch.kind == AWAITS:
            totals["waiting_ns"] += length_ns
        elif stretch.kind == QUEUED:
            totals["queued_ns"] += length_ns
        elif stretch.kind == RUNS and stretch.has_clocks:
            blocked_ns, preempted_ns = int(stretch.blocked_ns), int(stretch.preempted_ns)
            totals["waiting_ns"] += blocked_ns
            totals["preempted_ns"] += preempted_ns
            totals["running_ns"] += length_ns - blocked_ns - preempted_ns
        else:
            totals["unknown_ns"] += length_ns
    return TimeSplit(**totals)


def _kind_of(row: _Row) -> StepKind:
    if not row.fold:
        return "gap"
    if row.fold.is_rest:
        return "others"
    return "task" if row.fold.members[0].is_task else "call"


def _has_gaps(row: _Row) -> bool:
    """Whether a row's own time gets rows of its own. A collection in one of many calls is no
    reason, as the time inside those calls would seem to lie between them."""
    if _kind_of(row) == "task":
        return True
    if row.fold and len(row.fold.members) > 1:
        return any(not child.members[0].is_automatic for child in row.fold.children)
    return bool(row.children)


def _length_ns(stretches: Iterable[Stretch]) -> int:
    return sum(stretch.to_ns - stretch.from_ns for stretch in stretches)


def _walk(top: _Row) -> Iterator[_Row]:
    """Each row comes before those under it. A family can be too deep for recursion."""
    stack = [top]
    while stack:
        row = stack.pop()
        yield row
        stack += reversed(row.children)


def _with_descendants(members: Sequence[Member]) -> list[Member]:
    found = list(members)
    for member in found:  # The list grows as it is read.
        found += member.children
    return found
