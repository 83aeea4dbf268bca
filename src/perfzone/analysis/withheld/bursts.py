"""Finds what the machine did far more of during a burst than otherwise. None of it is blamed."""

from __future__ import annotations

import collections
from collections.abc import Iterator, Sequence

from perfzone.analysis.stats.subsamples import stratified_sample
from perfzone.analysis.withheld.cpu import cpu_capacities
from perfzone.analysis.withheld.credit import periods_between
from perfzone.analysis.withheld.memory import memory_capacities
from perfzone.analysis.withheld.model import Holder, Wait
from perfzone.recording.machine import Period

_FAR_MORE = 3  # times as much as otherwise
_LEAST_SHARE = 0.1  # of the time
_MOST_PERIODS = 200
_MOST_THREADS = 8


def far_more_then(calls: Sequence[Wait]) -> Iterator[tuple[Holder, float, float]]:
    """Each holder with its share of the time then and otherwise, the largest first.

    `calls` are those of the burst. Only their CPUs are looked at.
    """
    threads = collections.defaultdict(list)
    for call in calls:
        threads[id(call.machine), call.pid, call.tid, call.cpu].append(call)
    busiest = sorted(threads.values(), key=len, reverse=True)[:_MOST_THREADS]
    then: dict[Holder, float] = collections.defaultdict(float)
    otherwise: dict[Holder, float] = collections.defaultdict(float)
    for own_calls in busiest:
        call = own_calls[0]._replace(was_switched=True)
        from_ns = min(each.from_ns for each in own_calls)
        to_ns = max(each.to_ns for each in own_calls)
        others = [
            period
            for period in (call.machine.periods if call.machine else ())
            if period.end_ns <= from_ns or period.start_ns >= to_ns
        ]
        if not others:
            continue
        weight = len(own_calls) / sum(map(len, busiest))
        during = periods_between(call.machine, from_ns, to_ns)
        overlaps_ns = [min(each.end_ns, to_ns) - max(each.start_ns, from_ns) for each in during]
        lengths_ns = [each.length_ns for each in others]
        for totals, periods, ns in ((then, during, overlaps_ns), (otherwise, others, lengths_ns)):
            for holder, share in _shares_of_time(call, periods, ns):
                totals[holder] += weight * share
    for holder in sorted(then, key=then.__getitem__, reverse=True):
        if then[holder] >= max(_LEAST_SHARE, _FAR_MORE * otherwise[holder]):
            yield holder, min(then[holder], 1), otherwise[holder]


def _shares_of_time(
    call: Wait, periods: Sequence[Period], weights: Sequence[int]
) -> Iterator[tuple[Holder, float]]:
    """The terms of a weighted mean over the periods, for each holder."""
    sampled = [at for at in stratified_sample(len(periods), _MOST_PERIODS) if weights[at] > 0]
    total = sum(weights[at] for at in sampled)
    for at in sampled:
        period = periods[at]
        for holder, ns in (cpu_capacities(call, period) | memory_capacities(call, period)).items():
            if holder and ns:
                yield holder, ns / period.length_ns * weights[at] / total
