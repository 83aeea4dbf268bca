"""Shares out waits among whatever may have caused them.

A note covers a quarter of a second, and does not say at which moments anything happened. So a
holder gets a share of a wait in proportion to how much waiting it can have caused in the wait's
periods, and no more than that amount is enough for.
"""

from __future__ import annotations

import bisect
import collections
import statistics
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from perfzone.analysis.withheld.model import Holder, Wait
from perfzone.recording.machine import Machine, Period, joined

LEAST_SHARE = 0.6  # of the lost time, for a culprit to be named

_NOTABLE = 0.1  # as a share of a call's duration
_MOST_PERIODS_OF_A_WAIT = 16  # Any more are joined.

# For a wait and a period, this gives the most waiting that each holder can have caused. The key
# None stands for whatever cannot be named.
Capacities = Callable[[Wait, Period], Mapping[Holder | None, float]]


class Credit(NamedTuple):
    """One holder's part in one wait."""

    holder: Holder
    wait: Wait
    period: Period  # the one in which it can have caused most of the wait
    by_time: float  # as a share of all the lost time
    by_calls: float  # the same, if no call counts for more than the median one


def share_of(credits: Sequence[Credit]) -> float:
    """The smaller of the two, so that a culprit has most of the time, and in most of the calls."""
    return min(sum(each.by_time for each in credits), sum(each.by_calls for each in credits))


def share_out(waits: Sequence[Wait], capacities: Capacities) -> list[Credit]:
    """Time for which there are no notes goes to nobody."""
    waits = [wait for wait in waits if wait.lost_ns > 0 and wait.to_ns > wait.from_ns]
    if not any(wait.machine for wait in waits):
        return []
    lost_ns = np.array([wait.lost_ns for wait in waits])
    weights = np.array([wait.weight for wait in waits])
    by_time = weights * lost_ns
    by_calls = weights * np.minimum(lost_ns, _usual_loss_ns(waits))
    by_time, by_calls = by_time / by_time.sum(), by_calls / by_calls.sum()

    credits = []
    for at, (wait, needed_ns) in enumerate(zip(waits, _needs(waits), strict=True)):
        for holder, period, share in _shares(wait, needed_ns, capacities):
            shares = float(share * by_time[at]), float(share * by_calls[at])
            credits.append(Credit(holder, wait, period, *shares))
    return credits


def _usual_loss_ns(waits: Sequence[Wait]) -> float:
    """A median, in which the calls that lost next to nothing do not outvote the others."""
    slowed = [each for each in waits if each.lost_ns >= _NOTABLE * (each.to_ns - each.from_ns)]
    return statistics.median(wait.lost_ns for wait in slowed or waits)


def periods_between(machine: Machine | None, from_ns: int, to_ns: int) -> Sequence[Period]:
    periods = machine.periods if machine else ()
    first = bisect.bisect_right(periods, from_ns, key=lambda period: period.end_ns)
    return periods[first : bisect.bisect_left(periods, to_ns, key=lambda period: period.start_ns)]


def _needs(waits: Sequence[Wait]) -> Iterator[float]:
    """For each wait, all the time that its thread lost in its periods, in it and in the others.

    The calls of tasks overlap, and one delay of their thread is in them all. It counts only once.
    """
    by_thread = collections.defaultdict(list)
    for wait in waits:
        by_thread[id(wait.machine), wait.pid, wait.tid].append(wait[1:4])
    spans = {}
    for thread, rows in by_thread.items():
        starts_ns, ends_ns, lost_ns = np.array(rows, float).T
        overlaps_ns = np.minimum.outer(ends_ns, ends_ns) - np.maximum.outer(starts_ns, starts_ns)
        spans[thread] = starts_ns, ends_ns, lost_ns / overlaps_ns.clip(0).sum(axis=1).clip(1)

    for wait in waits:
        periods = periods_between(wait.machine, wait.from_ns, wait.to_ns)
        noted = (periods[0].start_ns, periods[-1].end_ns) if periods else (0, 0)
        starts_ns, ends_ns, rates = spans[id(wait.machine), wait.pid, wait.tid]
        yield float(rates @ (ends_ns.clip(*noted) - starts_ns.clip(*noted)))


def _shares(
    wait: Wait, needed_ns: float, capacities: Capacities
) -> Iterator[tuple[Holder, Period, float]]:
    """Each holder, the period in which it can have caused most of the wait, and its share."""
    during_ns: dict[Holder | None, dict[int, float]] = collections.defaultdict(dict)
    whole_ns: dict[Holder | None, float] = collections.defaultdict(float)
    noted_ns = 0
    periods = _few(periods_between(wait.machine, wait.from_ns, wait.to_ns))
    for number, period in enumerate(periods):
        overlap_ns = min(period.end_ns, wait.to_ns) - max(period.start_ns, wait.from_ns)
        noted_ns += overlap_ns
        for holder, ns in capacities(wait, period).items():
            if ns > 0 and overlap_ns > 0:
                during_ns[holder][number] = ns * overlap_ns / period.length_ns
                whole_ns[holder] += ns

    all_during_ns = sum(sum(parts.values()) for parts in during_ns.values())
    noted = min(noted_ns / (wait.to_ns - wait.from_ns), 1)
    for holder, parts in during_ns.items():
        if holder is not None:
            in_proportion = sum(parts.values()) / all_during_ns
            enough_for = whole_ns[holder] / max(needed_ns, noted * wait.lost_ns)
            most = max(parts, key=parts.__getitem__)
            yield holder, periods[most], noted * min(in_proportion, enough_for)


def _few(periods: Sequence[Period]) -> Sequence[Period]:
    if len(periods) <= _MOST_PERIODS_OF_A_WAIT:
        return periods
    step = -(-len(periods) // _MOST_PERIODS_OF_A_WAIT)
    return [joined(periods[at : at + step]) for at in range(0, len(periods), step)]


def strongest(credits: Sequence[Credit]) -> Credit:
    return max(credits, key=lambda each: each.by_time)


def hosts_of(credits: Sequence[Credit]) -> tuple[str, ...]:
    """The hosts that have a fair part of the credit, that with most first."""
    shares: dict[str, float] = collections.defaultdict(float)
    for each in credits:
        if each.wait.machine:
            shares[each.wait.machine.host] += each.by_time
    fair_share = max(shares.values(), default=0) / 4
    ranked = sorted(shares, key=shares.__getitem__, reverse=True)
    return tuple(host for host in ranked if shares[host] >= fair_share)
