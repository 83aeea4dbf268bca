"""Divides the calls of one fold into units, and gives each unit its chance of being kept.

A fold decides on the calls that *began* in its time. All their records are then still there, on
whichever threads, though some are in later blocks:

               since            until       seen
    blocks       |--- folded -----|-- read --|
    whole              |=====|  |=======|
    late     |=======|                           It ended after what the last fold had seen.
    next fold                        |====|
"""

from __future__ import annotations

import functools
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from perfzone._base.service_names import DETAIL_TAGS, REQUEST, ROUTE, TASK, TASK_CALL
from perfzone.recording.kept import thinning
from perfzone.recording.kept.bundles import Column, Mask
from perfzone.recording.parts import Part
from perfzone.recording.tags import TAG, TEXT, all_cells

# A call with a larger family is lone, and those inside it are units of their own.
_MOST_MEMBERS = 500
_MOST_MEMBERS_OF_A_REQUEST = 5000

# What is kept of each minute of a process, until room runs short.
_UNITS_IN_A_MINUTE = 300
_ROWS_IN_A_MINUTE = 30_000
_MOST_BOOST = 4  # Slow calls may bring a sort of call so many times its share.
_LEAST_SHARE_OF_A_MINUTE = 1 / 60

_MAX_JUMP_ROUNDS = 32  # Only the cycle of a damaged file needs more.


class Cursor(NamedTuple):
    """What has been decided of a process's calls. The times are on its own clock."""

    until_ns: int = 0  # on those that began by then,
    seen_ns: int = 0  # if they had ended by this time
    taken_ids: tuple[int, ...] = ()  # and on these later ones, which were part of their units


class Units(NamedTuple):
    roots: Column  # positions in the rows
    levels: Column
    is_whole: Mask


class Forest:
    """The rows of a fold, with task calls, each linked to its parent or else its spawner."""

    def __init__(self, part: Part, before: Cursor, until_ns: int, seen_ns: int, is_over: bool):
        self.part = part
        self._before, self._until_ns, self._seen_ns = before, until_ns, seen_ns
        rows = part.rows
        self.ids, self.starts_ns = rows["call_id"].copy(), rows["start_ns"].copy()
        self.zones, durations_ns = rows["zone"].copy(), rows["duration_ns"].copy()
        # Once the process is over, a call that did not finish counts as having ended with it.
        never_ns = max(seen_ns, before.seen_ns + 1) + (not is_over)
        self.ends_ns = np.where(durations_ns < 0, never_ns, self.starts_ns + durations_ns)
        self._has_ended = (self.ends_ns <= seen_ns) | is_over
        self.is_task_call = self._is_of(TASK_CALL)

    def _is_of(self, *names: str) -> Mask:
        zones = self.part.process.zones
        return np.isin(self.zones, [number for number in zones if zones[number].name in names])

    def has_open_calls(self) -> bool:
        """Whether reading further could make some unit whole."""
        is_due = (self.starts_ns > self._before.until_ns) & (self.starts_ns <= self._until_ns)
        return bool(np.any(is_due & ~self._has_ended & ~self.is_task_call))

    @functools.cached_property
    def _above_ids(self) -> Column:
        parent_ids = self.part.rows["parent_id"]
        return np.where(parent_ids >= 0, parent_ids, self.part.spawner_ids())

    @functools.cached_property
    def above(self) -> Column:
        """The position of the call above each, or -1."""
        order = np.argsort(self.ids, kind="stable")
        found = order[np.searchsorted(self.ids[order], self._above_ids).clip(max=len(order) - 1)]
        return np.where(self.ids[found] == self._above_ids, found, -1)

    @functools.cached_property
    def levels(self) -> Column:
        """How many calls are above each. Every round doubles the steps that have been climbed."""
        targets = self.above.copy()
        levels = (targets >= 0).astype(np.int64)
        for _ in range(_MAX_JUMP_ROUNDS):
            at = np.flatnonzero(targets >= 0)
            if not len(at):
                break
            levels[at] += levels[targets[at]]
            targets[at] = targets[targets[at]]
        return levels

    @functools.cached_property
    def _generations(self) -> list[Column]:
        """The calls that have one above them and have ended, in sets from the top down."""
        at = np.flatnonzero((self.above >= 0) & self._has_ended)
        at = at[np.argsort(self.levels[at], kind="stable")]
        return np.split(at, np.flatnonzero(np.diff(self.levels[at])) + 1)

    @functools.cached_property
    def _sizes_and_may_be_whole(self) -> tuple[Column, Mask]:
        """A loop around requests is never whole, so that each of those is a unit."""
        is_request = self._is_of(REQUEST, TASK)
        sizes, has_request = np.ones(len(self.ids), np.int64), is_request.copy()
        for at in reversed(self._generations):
            np.add.at(sizes, self.above[at], sizes[at])
            has_request[self.above[at[has_request[at]]]] = True
        is_small = np.where(
            is_request, sizes <= _MOST_MEMBERS_OF_A_REQUEST, ~has_request & (sizes <= _MOST_MEMBERS)
        )
        return sizes, is_small & self._has_ended & ~self.is_task_call

    @functools.cached_property
    def _is_new(self) -> Mask:
        """Whether no earlier fold has decided on each call, by itself or as part of a unit."""
        before = self._before
        was_taken = np.isin(self.ids, before.taken_ids)
        was_seen = self.ends_ns <= before.seen_ns
        for at in self._generations:
            was_taken[at] |= was_taken[self.above[at]] & was_seen[at]
        is_new: Mask = ~was_taken & ~(was_seen & (self.starts_ns <= before.until_ns))
        return is_new

    @functools.cached_property
    def heads(self) -> Column:
        """For each call, the root of the whole unit that this fold has it in, or -1."""
        _, may_be_whole = self._sizes_and_may_be_whole
        is_due = (self.starts_ns > self._before.until_ns) & (self.starts_ns <= self._until_ns)
        heads = np.where(may_be_whole & is_due & self._is_new, np.arange(len(self.ids)), -1)
        for at in self._generations:
            inherited = heads[self.above[at]]
            heads[at] = np.where(inherited >= 0, inherited, heads[at])
        return heads

    def cursor(self) -> Cursor:
        is_taken = (self.heads >= 0) | ~self._is_new
        is_ahead = is_taken & (self.starts_ns > self._until_ns)
        seen_ns = max(self._seen_ns, self._before.seen_ns)
        is_outermost = is_ahead & ~((self.above >= 0) & is_ahead[self.above])
        return Cursor(self._until_ns, seen_ns, tuple(self.ids[is_outermost].tolist()))

    @functools.cached_property
    def cells(self) -> NDArray[np.void]:
        return all_cells(self.part.process, self.part.raw, self.part.rows)

    @functools.cached_property
    def settled_tags(self) -> NDArray[np.void]:
        """A request that has not ended may still have the route with which it began."""
        tags: NDArray[np.void] = self.cells[self.cells["kind"] == TAG]
        routes = [key for key, name in self.part.process.strings.items() if name == ROUTE]
        is_settled: Mask = self._has_ended[tags["owner"]] | ~np.isin(tags["key"], routes)
        return tags[is_settled]

    def texts(self, indices: NDArray[np.uint64]) -> Iterator[bytes]:
        text = bytes(self.part.raw["text"])
        offsets = np.append(0, np.frombuffer(self.part.raw["text_ends"], np.int64))
        return map(
            text.__getitem__, map(slice, offsets[indices].tolist(), offsets[indices + 1].tolist())
        )

    def choose(self) -> Units:
        """The units that are in the sample, in order of start."""
        is_whole = self.heads == np.arange(len(self.ids))
        is_due = self._is_new & self._has_ended & (self.starts_ns <= self._until_ns)
        roots = np.flatnonzero(is_whole | (is_due & (self.heads < 0) & ~self.is_task_call))
        sizes = np.where(is_whole[roots], self._sizes_and_may_be_whole[0][roots], 1)
        levels = self._levels(roots, sizes) if len(roots) else roots
        at = np.flatnonzero(
            levels >= thinning.needed_levels(self.ids[roots], self.starts_ns[roots])
        )
        at = at[np.argsort(self.starts_ns[roots[at]], kind="stable")]
        return Units(roots[at], levels[at], is_whole[roots[at]])

    def _levels(self, roots: Column, sizes: Column) -> Column:
        process = self.part.process
        shift_ns = process.start_wall_ns - process.start_ns
        from_ns = max(self._before.until_ns, process.start_ns)
        starts_ns = self.starts_ns[roots]
        minutes = (np.maximum(starts_ns, from_ns) + shift_ns) // thinning.MINUTE_NS
        distinct, periods = np.unique(minutes, return_inverse=True)
        edges_ns = np.stack([distinct, distinct + 1]) * thinning.MINUTE_NS - shift_ns
        covered_ns = np.diff(edges_ns.clip(from_ns, self._until_ns), axis=0)[0]
        shares = (covered_ns / thinning.MINUTE_NS).clip(_LEAST_SHARE_OF_A_MINUTE)

        durations_ns = self.ends_ns[roots] - starts_ns
        scores = _scores(periods, self._sorts(roots), durations_ns, shares * _UNITS_IN_A_MINUTE)
        rows = np.bincount(periods, scores.clip(max=1) * sizes)
        scores *= (shares * _ROWS_IN_A_MINUTE / rows).clip(max=1)[periods]
        levels = thinning.level_of(scores)
        is_slowest = thinning.find_slowest(periods, self.zones[roots], durations_ns)
        return np.where(is_slowest, levels.clip(0), levels)

    def _sorts(self, roots: Column) -> Column:
        """Numbers the calls by their zone, and by its route, name of a task or the like."""
        process, cells = self.part.process, self.cells
        cells = cells[(cells["kind"] == TAG) & (cells["type"] == TEXT)]
        numbers = {text: number for number, text in process.strings.items()}
        details = np.zeros(len(self.ids), np.int64)
        is_root = np.zeros(len(self.ids), bool)
        is_root[roots] = True
        known: dict[bytes, int] = {}
        for zone, key in DETAIL_TAGS.items():
            found = cells[cells["key"] == numbers[key]] if key in numbers else cells[:0]
            if len(found):
                found = found[(is_root & self._is_of(zone))[found["owner"]]]
                texts = self.texts(found["bits"])
                details[found["owner"]] = [known.setdefault(text, len(known) + 1) for text in texts]
        sorts: Column = self.zones[roots].astype(np.int64) * (len(known) + 1) + details[roots]
        return sorts


def _scores(
    periods: Column, sorts: Column, durations_ns: Column, quotas: NDArray[np.float64]
) -> NDArray[np.float64]:
    """Each call's chance, before it is capped at 1.

    A period's quota is shared among its sorts by the square roots of their counts, so that a rare
    route is not lost. A call that is slower than its sort's median gets more, in proportion.
    """
    _, strata, counts = np.unique(
        periods * (sorts.max() + 1) + sorts, return_inverse=True, return_counts=True
    )
    order = np.lexsort((durations_ns, strata))
    middles = order[np.cumsum(counts) - (counts + 1) // 2]
    roots = np.sqrt(counts)
    of_period = periods[middles]
    rates = quotas[of_period] * roots / np.bincount(of_period, roots)[of_period] / counts

    extras = (durations_ns / durations_ns[middles].clip(1)[strata] - 1).clip(0)
    # A call that is certain takes no more of the allowance for being slower still.
    spent = np.bincount(strata, np.minimum(extras, 1 / rates[strata]))
    scales = ((_MOST_BOOST - 1) * counts / spent.clip(1)).clip(max=1)
    scores: NDArray[np.float64] = rates[strata] * (1 + extras * scales[strata])
    return scores
