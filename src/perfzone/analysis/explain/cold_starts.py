"""Finds and words cold starts: slow calls that are the first of their worker.

A worker is a process or a thread, and a process may also be cold for each route. A first call is
measured against the later calls of its own route, as clients often begin with the same one.
"""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from perfzone._base.service_names import DETAIL_TAGS
from perfzone._base.text import approx_duration, counted
from perfzone.analysis.explain.calls import ZoneCalls
from perfzone.analysis.explain.model import Pattern
from perfzone.analysis.explain.phrases import share_of_extra
from perfzone.analysis.explain.predictors import Predictors
from perfzone.analysis.explain.tail import Split
from perfzone.analysis.slicing import as_levels
from perfzone.analysis.stats import weighted
from perfzone.analysis.stats.regression import Floats
from perfzone.analysis.stats.significance import FAMILY_ALPHA, bonferroni, fisher_exact
from perfzone.analysis.stats.subsamples import Indices
from perfzone.analysis.stats.trends import cusum_change_point
from perfzone.recording.labels import label_among
from perfzone.recording.rows import Positions, Rows

Mask = NDArray[np.bool_]

# Only the start of each process is searched, with about so many calls in all.
_MOST_CALLS = 200_000
_FEWEST_CALLS_OF_PROCESS = 100

_HIGH_FACTOR = 2  # A call is high if it takes this many times as long as usual.
_FEWEST_CALLS_FOR_PACE = 10  # With so many later calls, a process's own pace is allowed for.
_FIRST_FEW = 4  # A health check may come before the call that finds the process cold.
_STILL_COLD = 0.1  # of the extra time of the worker's first slow call
_NEARLY_AS_MUCH = 0.8
_ALPHA = FAMILY_ALPHA / 2


@dataclass(frozen=True)
class ColdStarts:
    """The calls that were slow because they came first. Each array has a value for each."""

    of: str  # what they were the first of: "process", "thread", or the key of a tag
    at: Positions
    workers: Indices  # Those with the same number came one after another.
    usual_ns: Floats  # for a later call of the same sort, with any preemption


class _Calls(NamedTuple):
    """The calls that are searched, by process and then in the order of their starts."""

    starts_ns: NDArray[np.int64]
    durations_ns: Floats
    sorts: Indices  # such as routes
    extras_ns: Floats  # beyond the usual and apart from preemption, or 0 unless the call is high


def find_cold_starts(rows: Rows, zone: str, earliest: Positions, from_ns: int) -> ColdStarts | None:
    """Looks at all the zone's calls, since the first that --where chose is no worker's first.

    A plain zone on one thread has no workers, and is left to the warm-up of `patterns`.
    `earliest` has finished calls from the start of each process, with none skipped. `from_ns` is
    where the window that was read begins.
    """
    at = _starts_of_processes(rows, earliest, from_ns)
    processes = rows.process_numbers(at)
    threads = _pairs(processes, rows.column("thread", at))
    key = DETAIL_TAGS.get(zone)
    if not len(at) or (key is None and not threads.any()):
        return None
    sorts = as_levels(rows.own_tags[key].take(at))[0] if key in rows.own_tags else 0 * processes

    durations_ns = rows.column("duration_ns", at).astype(float)
    unpreempted_ns = durations_ns - rows.preempted_ns(at)
    usual_ns = _usual_ns(unpreempted_ns, processes, sorts)
    extras_ns = np.where(unpreempted_ns > _HIGH_FACTOR * usual_ns, unpreempted_ns - usual_ns, 0)
    calls = _Calls(rows.since_start_ns(at), durations_ns, sorts, extras_ns)

    # The plainest account comes first.
    trials = [("process", processes, 1), ("process", processes, _FIRST_FEW)]
    if threads.max() > len(np.unique(processes)) - 1:
        trials.append(("thread", threads, 1))
    if key and sorts.any():
        trials.append((key, _pairs(processes, sorts), 1))
    alpha = bonferroni(_ALPHA, len(trials))
    found = [(of, workers, _cold(calls, workers, few, alpha)) for of, workers, few in trials]
    most_ns = max(extras_ns[cold].sum() for _, _, cold in found)
    for of, workers, cold in found:
        if len(cold) and extras_ns[cold].sum() >= _NEARLY_AS_MUCH * most_ns:
            later_ns = _usual_ns(durations_ns, processes, sorts)
            return ColdStarts(of, at[cold], workers[cold], later_ns[cold])
    return None


def _starts_of_processes(rows: Rows, at: Positions, from_ns: int) -> Positions:
    """The first of those calls, in the processes that still have their very first."""
    edges = np.searchsorted(rows.process_numbers(at), np.arange(len(rows.processes) + 1))
    most = max(_MOST_CALLS // len(edges), _FEWEST_CALLS_OF_PROCESS)
    starts = [
        at[start:end][:most]
        for process, start, end in zip(rows.processes, edges, edges[1:], strict=False)
        if process.start_ns >= from_ns and not process.snapshot
    ]
    return np.concatenate([at[:0], *starts])


def _pairs(first: Indices, second: Indices) -> Indices:
    """Numbers the distinct pairs from 0."""
    _, second = np.unique(second, return_inverse=True)
    return np.unique(first * len(second) + second, return_inverse=True)[1]


def _places(groups: Indices) -> Indices:
    """For each call, how many of its group came before it."""
    order = np.argsort(groups, kind="stable")
    places = np.empty_like(order)
    places[order] = np.arange(len(order)) - np.searchsorted(groups[order], groups[order])
    return places


def _medians(values: Floats, groups: Indices, counts_in: Mask, fewest: int) -> Floats:
    """For each call, the median of its group's values that count, or NaN if they are too few."""
    counts = np.bincount(groups[counts_in], minlength=groups.max() + 1)
    ordered = np.append(values[counts_in][np.lexsort((values[counts_in], groups[counts_in]))], 0)
    medians = ordered[np.cumsum(counts) - counts // 2 - 1]
    by_call: Floats = np.where(counts >= fewest, medians, np.nan)[groups]
    return by_call


def _usual_ns(durations_ns: Floats, processes: Indices, sorts: Indices) -> Floats:
    """What a later call of each call's sort takes, or NaN if there is none.

    A process that stays slow is not cold, so the pace of its second half is allowed for.
    """
    of_sort_ns = _medians(durations_ns, sorts, _places(_pairs(processes, sorts)) > 0, 1).clip(1)
    is_late = 2 * _places(processes) >= np.bincount(processes)[processes]
    is_late &= ~np.isnan(of_sort_ns)
    paces = _medians(durations_ns / of_sort_ns, processes, is_late, _FEWEST_CALLS_FOR_PACE)
    usual_ns: Floats = of_sort_ns * np.fmax(paces, 1)
    return usual_ns


def _cold(calls: _Calls, workers: Indices, few: int, alpha: float) -> Indices:
    """The slow calls at the start of each worker, if slow calls begin there more than by chance.

    A worker's consecutive high calls are one *episode*, whose height is their extra time. It is an
    opening one if it begins among the worker's first `few` calls. The opening episodes are tested
    at several heights: that of the highest one, of the highest two, four, and so on.
    """
    order = np.argsort(workers, kind="stable")
    calls = _Calls._make(column[order] for column in calls)
    places = _places(workers)[order]
    is_high = calls.extras_ns > 0
    onsets = np.flatnonzero(is_high & ((places == 0) | ~np.append(False, is_high[:-1])))
    is_first = places < few
    if not is_first[onsets].any():
        return onsets[:0]
    heights_ns = np.add.reduceat(calls.extras_ns, onsets)
    opening_ns = np.sort(heights_ns[is_first[onsets]])[::-1]
    counts = {min(2**power, len(opening_ns)) for power in range(len(opening_ns).bit_length() + 1)}
    for count in sorted(counts, reverse=True):
        least_ns = opening_ns[count - 1]
        if _p_value(calls, is_first, onsets, heights_ns, least_ns) < bonferroni(alpha, len(counts)):
            openings = onsets[is_first[onsets] & (heights_ns >= least_ns)]
            spans = _spans(calls.extras_ns, workers[order], openings)
            cold: Indices = order[np.unique(np.concatenate(list(spans)))]
            return cold
    return onsets[:0]


def _p_value(
    calls: _Calls, is_first: Mask, onsets: Indices, heights_ns: Floats, least_ns: float
) -> float:
    """Fisher's exact test that the episodes of `least_ns` or more begin at first calls.

    Only calls of the same sorts as those first ones are counted. Workers that start together share
    any stall, so where later episodes come in clusters, a cluster's worth of calls counts as one.
    """
    is_opening = is_first[onsets] & (heights_ns >= least_ns)
    is_peer = np.isin(calls.sorts, calls.sorts[onsets[is_opening]])
    is_later = is_peer[onsets] & ~is_first[onsets]
    rivals = onsets[is_later & (heights_ns >= least_ns)]
    cluster = len(rivals) / _moments(calls, rivals) if len(rivals) else 1
    hits = max(round(is_opening.sum() / cluster), _moments(calls, onsets[is_opening]))
    firsts = max(math.ceil(np.count_nonzero(is_first & is_peer) / cluster), hits)
    others = math.ceil(np.count_nonzero(~is_first & is_peer) / cluster)
    p_value = fisher_exact(hits, hits + round(len(rivals) / cluster), firsts, firsts + others)
    # The first calls of the other sorts had their chance too.
    p_value *= float(is_first.sum() / (is_first & is_peer).sum())
    if len(rivals) or not others:
        return p_value
    # One first call among a hundred cannot be significant by its rank alone. But even in a tail as
    # heavy as Pareto's with an index of 1, the highest is k times the next only once in k.
    next_ns = max(heights_ns[is_later].max(initial=0), np.median(calls.durations_ns[is_peer]))
    return p_value * float(min(next_ns / least_ns, 1))


def _moments(calls: _Calls, some: Indices) -> int:
    """Counts the calls, with those that overlap in time as one."""
    some = some[np.argsort(calls.starts_ns[some])]
    reach_ns = np.maximum.accumulate(calls.starts_ns[some] + calls.durations_ns[some])
    return 1 + int(np.count_nonzero(calls.starts_ns[some][1:] > reach_ns[:-1]))


def _spans(extras_ns: Floats, workers: Indices, openings: Indices) -> Iterator[Indices]:
    """The high calls from each opening to where its worker has warmed up, by CUSUM."""
    ends = np.searchsorted(workers, workers[openings], "right")
    for start, end in zip(openings, ends, strict=True):
        is_cold = extras_ns[start:end] >= _STILL_COLD * extras_ns[start]
        length = cusum_change_point(np.append(is_cold, False))
        yield start + np.flatnonzero(is_cold[:length])


def describe_cold_starts(
    cold: ColdStarts, calls: ZoneCalls, split: Split
) -> tuple[Pattern | None, Indices]:
    """The pattern, and the indices of the cold calls. It has neither unless some are slow ones."""
    positions = calls.positions(np.arange(len(calls.durations)))
    at, indices, chosen = np.intersect1d(positions, cold.at, True, return_indices=True)
    is_cold = np.isin(split.slowest, indices)
    if not is_cold.any():
        return None, indices[:0]
    extras_ns = calls.durations[split.slowest] - split.tail.typical_ns
    all_ns = weighted.total(extras_ns, weighted.among(calls.weights, split.slowest))
    share = float(extras_ns[is_cold].sum() / all_ns)

    _, lengths = np.unique(cold.workers[chosen], return_counts=True)
    length = int(np.median(lengths))
    noun = split.tail.noun
    which = f"first {noun}" if length == 1 else f"first {length:,} {noun}s"
    processes = [calls.rows.processes[each] for each in np.unique(calls.rows.process_numbers(at))]
    whose = f"each of {len(processes):,} processes"
    if len(processes) == 1:
        whose = label_among(processes[0], calls.rows.processes) or "the process"
    if cold.of == "thread":
        threads = "one thread" if len(lengths) == 1 else f"each of {len(lengths):,} threads"
        whose = f"{threads} in {whose.removeprefix('each of ')}".removesuffix(" in the process")
    elif cold.of != "process":
        whose = f"a {cold.of} in {whose}"
    verbs = (
        "is slow (a cold start): it takes" if length == 1 else "are slow (a cold start): they take"
    )
    summary = (
        f"The {which} of {whose} {verbs} about "
        f"{approx_duration(np.median(calls.durations[indices]))}, where later ones take "
        f"{approx_duration(np.median(cold.usual_ns[chosen]))}."
    )
    proof = (
        f"Cold starts account for {np.count_nonzero(is_cold):,} of the "
        f"{counted(split.tail.calls, f'slow {noun}')}, and {share_of_extra(share)}."
    )
    return Pattern("warm-up", length, summary, proof, share, tuple(processes)), indices


def without_marks_of_cold_calls(predictors: Predictors, of_warm_calls: Predictors) -> Predictors:
    """Keeps a tag or a process only if it also goes with the slowest of the other calls.

    Cold calls share their process, and often their route or a low id, which did not slow them.
    """
    kept = {(cause.kind, cause.name) for cause in of_warm_calls.causes}
    causes = [
        cause
        for cause in predictors.causes
        if cause.kind not in ("tag", "process") or (cause.kind, cause.name) in kept
    ]
    return replace(predictors, causes=tuple(causes))
