"""Turns a zone's rows into the sets of calls that are explained: all, each group and each thread.

The rows are either all the zone's, or the picks of a census.
"""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterator, Sequence, Set
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pyarrow.compute as pc
from numpy.typing import NDArray

from perfzone.analysis.criteria import Criterion
from perfzone.analysis.explain.calls import Order, ZoneCalls
from perfzone.analysis.explain.sifting import Mask, Sampled, Sifted, Unsifted, sift
from perfzone.analysis.grouping import Slicing
from perfzone.analysis.slicing import grouped
from perfzone.analysis.stats.weighted import whole_weights
from perfzone.recording.census import Census, Omitted, Stratum, Totals
from perfzone.recording.kept.old_calls import has_old_calls, weights_of_rows
from perfzone.recording.rows import Positions, Rows

Locate = Callable[[NDArray[np.void]], Positions]  # gives the row of each pick, or -1


class Picks(NamedTuple):
    """The rows of a stratum, in order."""

    at: Positions
    weights: NDArray[np.int64]
    totals: Totals | None  # None if they are not of just the calls that these stand for
    order: Order | None

    @staticmethod
    def of(stratum: Stratum, locate: Locate) -> Picks:
        at = locate(stratum.picks)
        in_order = np.argsort(at)
        in_order = in_order[at[in_order] >= 0]
        picks = stratum.picks[in_order]
        weights = whole_weights(1 / picks["chance"], stratum.totals.calls)
        totals = stratum.totals if weights.sum() == stratum.totals.calls else None
        return Picks(at[in_order], weights, totals, Order(picks["place"], picks["number"]))

    @staticmethod
    def of_all(parts: Sequence[Picks]) -> Picks:
        if len(parts) == 1:
            return parts[0]
        at = np.concatenate([part.at for part in parts])
        weights = np.concatenate([part.weights for part in parts])
        totals = [part.totals for part in parts if part.totals]
        in_all = Totals.of_all(totals) if len(totals) == len(parts) else None
        return Picks(np.sort(at), weights[np.argsort(at)], in_all, None)


class GroupOfCalls(NamedTuple):
    value: str
    calls: ZoneCalls
    is_in_it: Mask  # for each of the whole zone's calls


@dataclass(frozen=True)
class ZoneReading:
    calls: ZoneCalls  # those that were chosen
    unsifted: Unsifted
    notes: Sequence[str]
    slicing: Slicing  # by which they were chosen
    _calls_of: Callable[[Picks], ZoneCalls]
    # A census gives each value of the tag of --by, and each thread, a sample of its own.
    _by_value: Sequence[Picks] = ()
    _by_thread: Sequence[Picks] = ()

    def by_thread(self) -> Iterator[ZoneCalls]:
        if not self._by_thread:
            return self.calls.by_thread()
        parts = list(map(self._calls_of, self._by_thread))
        return iter(sorted(parts, key=lambda part: part.thread_keys(np.arange(1)).item()))

    def by_tag(self, key: str) -> Iterator[GroupOfCalls]:
        calls, parts = self.calls, self._by_value
        if not parts:
            codes, values = grouped(calls.tags[key], calls.durations, weights=calls.weights)
            for code, value in enumerate(values):
                is_in_it = codes == code
                yield GroupOfCalls(value, calls.subset(np.flatnonzero(is_in_it)), is_in_it)
            return
        # One call stands for each value. The whole zone's follow with no weight, for their codes.
        nothing = np.zeros(len(calls.durations), np.int64)
        at = np.append([part.at[0] for part in parts], calls.positions(np.arange(len(nothing))))
        weights = np.append([part.weights.sum() for part in parts], nothing)
        means = np.append([self._calls_of(part).ranked.mean() or 0 for part in parts], nothing)
        tag = self._calls_of(Picks(at, weights, None, None)).tags[key]
        codes, values = grouped(tag, means, weights=weights)
        for code, value in enumerate(values):
            members = list(itertools.compress(parts, codes[: len(parts)] == code))
            group = self._calls_of(Picks.of_all(members))
            yield GroupOfCalls(value, group, codes[len(parts) :] == code)


@dataclass(frozen=True)
class Question:
    """Which of a zone's calls are to be explained."""

    zone: str
    enclosing: Set[str]  # the zones whose tags it inherits
    slicing: Slicing
    criteria: Sequence[Criterion]
    buckets: int

    def of_all_rows(self, rows: Rows) -> ZoneReading:
        is_recent = rows.is_after_snapshot()
        weights, sampled = np.ones(len(rows), np.int64), None
        if is_recent is not None and has_old_calls(rows.source):
            weights = self._old_weights(rows)
            sampled = Sampled(weights, weights > 0, Omitted(0, 0, 0, 0), [0] * len(self.criteria))
        sifted = sift(rows, self.zone, self.enclosing, self.slicing, self.criteria, sampled)
        calls_of = _caller(rows, sifted, self.buckets)
        at = np.flatnonzero(sifted.is_kept)
        is_finished = rows.is_of(self.zone) & (rows.column("duration_ns") >= 0)
        recent = np.flatnonzero(is_finished if is_recent is None else is_finished & is_recent)
        return ZoneReading(
            calls_of(Picks(at, weights[at], None, None)),
            Unsifted(rows, recent, None, np.flatnonzero(is_finished)),
            sifted.notes,
            self.slicing,
            calls_of,
        )

    def of_census(self, rows: Rows, census: Census, locate: Locate) -> ZoneReading:
        """`rows` has its picks, their ancestors, and the zone's old rows."""
        chosen = Picks.of(census.chosen, locate)
        sampled = _sampled(rows, census, chosen, locate, self._old_weights(rows))
        sifted = sift(rows, self.zone, self.enclosing, self.slicing, self.criteria, sampled)
        calls_of = _caller(rows, sifted, self.buckets)
        at = np.flatnonzero(sifted.is_kept)
        is_as_counted = np.array_equal(at, chosen.at) and census.per == sifted.per
        if not is_as_counted:
            chosen = Picks(at, sampled.weights[at], None, None)

        def parts(strata: Sequence[Stratum] | None) -> list[Picks]:
            """They are of use only if the whole is a sample, and if they add up to it."""
            if not is_as_counted or chosen.weights.max(initial=0) <= 1:
                return []
            found = [Picks.of(stratum, locate) for stratum in strata or ()]
            return found if all(len(part.at) for part in found) else []

        by_value = parts(census.groups)
        if by_value and self.slicing.by is not None:
            tag = sifted.tags[self.slicing.by]
            if any(len(pc.unique(tag.take(part.at))) > 1 for part in by_value):
                by_value = []  # The tag's column is not simply that of one key.
        unsifted = _unsifted(rows, census.unsifted, locate)
        return ZoneReading(
            calls_of(chosen),
            unsifted,
            sifted.notes,
            self.slicing,
            calls_of,
            by_value,
            parts(census.threads),
        )

    def _old_weights(self, rows: Rows) -> NDArray[np.int64]:
        """They are 1 for all rows but those of a history, unless its calls are asked for by id."""
        if not has_old_calls(rows.source) or self.slicing.choice.is_by_id:
            return np.ones(len(rows), np.int64)
        weights = weights_of_rows(rows) * rows.is_of(self.zone)
        at = np.flatnonzero(weights)
        whole = np.zeros(len(rows), np.int64)
        whole[at] = whole_weights(weights[at], round(weights.sum()))
        return whole


def _caller(rows: Rows, sifted: Sifted, buckets: int) -> Callable[[Picks], ZoneCalls]:
    def calls_of(picks: Picks) -> ZoneCalls:
        tags = {key: tag.take(picks.at) for key, tag in sifted.tags.items()}
        if picks.weights.max(initial=0) <= 1:
            return ZoneCalls(rows, picks.at, tags, sifted.per, buckets)
        return ZoneCalls(
            rows, picks.at, tags, sifted.per, buckets, picks.weights, picks.totals, picks.order
        )

    return calls_of


def _sampled(
    rows: Rows, census: Census, chosen: Picks, locate: Locate, old_weights: NDArray[np.int64]
) -> Sampled:
    weights = np.zeros(len(rows), np.int64)
    is_recent = rows.is_after_snapshot()
    if is_recent is not None:
        weights = old_weights * (~is_recent & (rows.column("duration_ns") >= 0))
    weights[chosen.at] = chosen.weights
    at = locate(np.concatenate([stratum.picks for stratum in census.strata()]))
    is_picked = np.zeros(len(rows), bool)
    is_picked[at[at >= 0]] = True
    return Sampled(weights, is_picked, census.omitted, census.unmet)


def _unsifted(rows: Rows, stratum: Stratum, locate: Locate) -> Unsifted:
    picks = Picks.of(stratum, locate)
    if picks.weights.max(initial=0) <= 1:
        return Unsifted(rows, picks.at, None, picks.at)
    earliest = np.sort(locate(stratum.picks[stratum.picks["is_first"] > 0]))
    return Unsifted(rows, picks.at, picks.weights, earliest[earliest >= 0])
