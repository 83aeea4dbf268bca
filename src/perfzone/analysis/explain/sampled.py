"""Chooses the calls whose stack samples are compared, and weighs the lines against the causes."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from perfzone.analysis.explain.accounts import Accounts, Amounts
from perfzone.analysis.explain.breakdown import Breakdown
from perfzone.analysis.explain.calls import ZoneCalls
from perfzone.analysis.explain.gap import Gap
from perfzone.analysis.explain.model import LEAST_EFFECT, LEAST_SHARE_OF_GAP, Cause, Part, Tail
from perfzone.analysis.explain.tail import Split
from perfzone.analysis.lines.contrast import Means, contrast, rank_lines
from perfzone.analysis.lines.model import Line, Lines
from perfzone.analysis.lines.wording import line_evidence
from perfzone.analysis.model import Node
from perfzone.analysis.stats.subsamples import Indices, systematic_sample
from perfzone.recording.pools import CONNECTION_POOL
from perfzone.recording.sampled_spans import SampledSpans

# Each group has enough calls to last about this long in all, within the bounds that follow. At the
# default rate that gives some thousands of samples.
_WANTED_NS = 5e9
_FEWEST_CALLS = 400
_MOST_CALLS = 20_000


class Compared(NamedTuple):
    """Indices of calls, with two flags for each. Those that have neither are typical."""

    indices: Indices
    is_slow: NDArray[np.bool_]
    is_nearly_slow: NDArray[np.bool_]

    def contrast(
        self, sampled: SampledSpans, indices: Indices, calls: ZoneCalls, tail: Tail
    ) -> Lines:
        """`sampled` is of the calls with those `indices`, which may be more than are compared."""
        return contrast(
            replace(sampled, is_watched=sampled.is_watched & np.isin(indices, self.indices)),
            np.isin(indices, self.indices[self.is_slow]),
            is_nearly_slow=np.isin(indices, self.indices[self.is_nearly_slow]),
            durations_ns=calls.durations[indices].astype(float),
            means=Means(tail.mean_ns, tail.typical_ns),
            with_preemption=calls.includes_preemption,
        )


def choose_calls(
    calls: ZoneCalls,
    split: Split,
    typical_call_ns: float,
    limit: Callable[[float], int] | None,
) -> Compared:
    """A call is *nearly slow* if it has half the extra time of the quickest slow one.

    `typical_call_ns` is a measured duration, whereas the calls' may be for each item. `limit`
    says how many calls of some measured duration can be afforded, if not all can.
    """
    tail, durations = split.tail, calls.durations
    most = int(np.clip(_WANTED_NS / max(typical_call_ns, 1), _FEWEST_CALLS, _MOST_CALLS))
    least_ns = max((tail.typical_ns + tail.from_ns) / 2, durations[split.typical].max(initial=0))
    nearly_slow = np.setdiff1d(np.flatnonzero(durations > least_ns), split.slowest)
    nearly_slow = calls.evenly(nearly_slow)
    most_slow = most_typical = most
    if limit:
        most_slow = min(most, limit(typical_call_ns * tail.mean_ns / max(tail.typical_ns, 1)))
        most_typical = min(most, limit(typical_call_ns))
    groups = [systematic_sample(each, most_slow) for each in (split.slow, nearly_slow)]
    groups.append(systematic_sample(split.typical, most_typical))
    group_numbers = np.repeat(np.arange(len(groups)), [len(group) for group in groups])
    return Compared(np.concatenate(groups), group_numbers == 0, group_numbers == 1)


def within_measured_time(found: Lines, accounts: Accounts, gap: Gap, tail: Tail) -> Lines:
    """Cuts each line down to the time that was measured for its state, or leaves it out.

    A thread that is throttled, or whose virtual CPU is taken away, looks to the sampler as if it
    ran. A line is named for its main state, so as much again may be in another.
    """
    if not gap.exists():
        return found
    work_ns = sum(accounts.work_ns.values(), gap.zeros()) * accounts.knows_cpu_time
    wait_ns = sum(accounts.wait_ns.values(), accounts.queued_ns)
    unpreempted_ns = gap.durations_ns - accounts.preempted_ns

    def most(line: Line, measure: Callable[[Amounts], float]) -> float:
        if line.waiting == "cpu":
            return measure(gap.durations_ns - work_ns)
        in_state_ns = unpreempted_ns - (work_ns if line.waiting else wait_ns)
        return min(2 * measure(in_state_ns), measure(unpreempted_ns))

    kept = []
    for line in found.lines:
        effect = min(line.effect, most(line, gap.effect))
        most_share = most(line, gap.extra) / gap.extra(gap.durations_ns)
        extra_ns = min(line.extra_ns, most_share * tail.extra_ns)
        is_large = effect >= LEAST_EFFECT or extra_ns >= LEAST_SHARE_OF_GAP * tail.extra_ns
        if is_large and extra_ns > 0:
            cut = replace(line, effect=effect, extra_ns=extra_ns)
            kept.append(replace(cut, evidence=line_evidence(cut)))
    return replace(found, lines=tuple(rank_lines(kept)))


def without_bystanders(
    found: Lines, causes: Sequence[Cause], parts: Sequence[Part], tail: Tail
) -> Lines:
    """Leaves out the lines that only happened to be running during a collection or a stall.

    The samples cannot tell those from a line's own work, but the recording has timed them.
    """
    effect = sum(cause.effect for cause in causes if cause.kind == "gc")
    effect += sum(part.extra_ns for part in parts if part.kind == "stall") / tail.extra_ns
    if effect < LEAST_EFFECT:
        return found

    def is_own_time(line: Line) -> bool:
        return line.waiting is not None or line.effect - effect >= LEAST_EFFECT

    return replace(found, lines=tuple(filter(is_own_time, found.lines)))


def without_lag(found: Lines, breakdown: Breakdown | None) -> Lines:
    """Leaves out the awaits that were long only because the event loop was busy.

    The others, strongest first, must mostly fit in the causes that an await can be part of.
    """
    if not breakdown or not any(cause.kind == "loop" for cause in breakdown.causes):
        return found
    kept = []
    room = sum(
        each.effect for each in breakdown.causes if each.kind in ("blocked", "queued", "child")
    )
    for line in found.lines:
        is_await = line.waiting == "await" and not line.holder
        if not is_await or line.on == CONNECTION_POOL or room >= line.effect / 2:
            kept.append(line)
            room -= line.effect if is_await else 0
    return replace(found, lines=tuple(kept))


def without_marks(found: Lines, zones: Iterable[Node]) -> Lines:
    """Leaves out a wait for a CPU at a line that marks a zone.

    A probe reads the thread's CPU clock, and the kernel then notices that its turn is over.
    """
    marks = {(location.file, location.line) for zone in zones for location in zone.locations}
    kept = [
        line for line in found.lines if line.waiting != "cpu" or (line.file, line.line) not in marks
    ]
    return replace(found, lines=tuple(kept))


def hidden_lines(lines: Sequence[Line], without_preemption: Sequence[Line]) -> list[Line]:
    """The lines that stand out only once preemption is taken out."""
    named = {(line.file, line.line) for line in lines if line.waiting != "cpu"}
    return [line for line in without_preemption if (line.file, line.line) not in named]
