"""What the page shows of each drawn call, and how many calls it can afford to draw."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from perfzone._base.event_units import unit_of
from perfzone.analysis.explain.calls import SLOWEST_SHOWN, ZoneCalls
from perfzone.analysis.model import Node, Profile, walk
from perfzone.analysis.nesting import places_of
from perfzone.analysis.show.calls import FEWEST_TYPICAL_CALLS, CallReader, ancestors_of, detail_keys
from perfzone.analysis.show.model import Call, Count, Division, Step, Typical
from perfzone.analysis.stats import weighted
from perfzone.analysis.stats.subsamples import Indices
from perfzone.analysis.withheld.model import Culprit

# Making a waterfall takes time for each member of the call's family. So the page has a budget of
# members, of which each drawn call also costs a few for itself and for what ran meanwhile.
_COST_OF_A_CALL = 2
_COST_OF_MEANWHILE = 2
_SHARES_OF_FIRST_ZONE = 3
_FEWEST_DOTS, _MOST_DOTS = 40, 2000
_FEWEST_MEMBERS = 24


class Head(NamedTuple):
    """What is known of a drawn call from its own row and those around it."""

    file: Path
    id: int
    call: Call
    inside: tuple[Call, ...]  # the calls around it, outermost first
    ids_above: tuple[int, ...]  # of the same calls
    typical: Typical | None
    counts: tuple[Count, ...]
    is_among_slowest: bool
    is_on_gpu: bool


@dataclass(frozen=True)
class Inside:
    """A drawn call's waterfall, as `perfzone show` has it."""

    steps: tuple[Step, ...]
    division: Division
    culprit: Culprit | None
    members: int  # how many calls its family has, with itself
    unread: int  # how many of those were left out, for the size of the page
    notes: tuple[str, ...]


class Meanwhile(NamedTuple):
    """The calls that ran during a call or a frame, in any process."""

    calls: list[Call]
    has_more: bool


class DrawnCall(NamedTuple):
    inside: Inside | None  # None if a running program has overwritten the call
    meanwhile: Meanwhile | None  # None if too few of the calls of that time have been kept


# ---- The budget ----


def dots_of_each(zones: Sequence[Node], profile: Profile, members: int) -> list[int]:
    """How many calls of each zone to draw, for a budget of so many members."""
    has_company = profile.thread_count > 1 or any(each.spawned for _, each in walk(profile.zones))
    least = _COST_OF_A_CALL + (_COST_OF_MEANWHILE if has_company else 0)
    costs = np.array([least + _mean_descendants(zone, profile) for zone in zones])
    wanted = np.array([min(zone.calls, _MOST_DOTS) for zone in zones]) * costs
    shares = np.where(np.arange(len(zones)) == 0, _SHARES_OF_FIRST_ZONE, 1)
    dots = (_share_out(members, wanted, shares) / costs).round().astype(int)
    return [max(count, _FEWEST_DOTS) for count in dots.tolist()]


def members_of_each(
    sizes: NDArray[np.int64], shares: NDArray[np.int64], members: int
) -> NDArray[np.int64]:
    """How many members of each family to read, for a budget of so many in all."""
    return _share_out(members, sizes, shares).astype(np.int64).clip(_FEWEST_MEMBERS)


def _mean_descendants(zone: Node, profile: Profile) -> float:
    below = (node for place in places_of(zone, profile) for _, node in walk(place.children))
    return sum(node.calls for node in below) / zone.calls


def _share_out(
    total: int, wanted: NDArray[np.number], shares: NDArray[np.int64]
) -> NDArray[np.float64]:
    """Divides a total by those shares. What one does not want of its part goes to the others."""
    given = wanted.astype(float)
    left, shares_left = float(total), int(shares.sum())
    for at in np.argsort(wanted / shares).tolist():
        given[at] = min(given[at], left * shares[at] / shares_left)
        left -= given[at]
        shares_left -= shares[at]
    return given


# ---- Heads ----


def heads_of(calls: ZoneCalls, drawn: Indices) -> list[Head]:
    rows, at = calls.rows, calls.positions(drawn)
    if not len(at):
        return []
    above = [ancestors_of(rows, position) for position in at.tolist()]
    positions = sorted({*at.tolist(), *(position for each in above for position in each)})
    described = dict(zip(positions, CallReader(rows, {}).calls(positions), strict=True))
    ids = dict(zip(positions, rows.column("call_id", np.array(positions)).tolist(), strict=True))
    processes = [rows.processes[number] for number in rows.process_numbers(at).tolist()]
    zone = processes[0].zone(int(rows.column("zone", at[:1])[0]))
    counts = {name: rows.counts(name, at).tolist() for name in calls.events()}
    units = {name: unit_of(rows.event_names[name]) for name in counts}
    slowest = set(calls.slowest_indices().tolist())
    peers = _Peers(calls, zone.name)

    heads = []
    for place, (index, position) in enumerate(zip(drawn.tolist(), at.tolist(), strict=True)):
        sort = peers.sort_of(index)
        own = {name: values[place] for name, values in counts.items()}
        head = Head(
            file=processes[place].file,
            id=ids[position],
            call=described[position],
            inside=tuple(described[each] for each in above[place]),
            ids_above=tuple(ids[each] for each in above[place]),
            typical=sort.typical(described[position].elapsed_ns),
            counts=tuple(
                Count(name, units[name], value if value >= 0 else None, sort.medians[name])
                for name, value in own.items()
            ),
            is_among_slowest=index in slowest,
            is_on_gpu=zone.gpu,
        )
        heads.append(head)
    return heads


class _Sort:
    """The calls that a drawn one is compared with."""

    def __init__(self, calls: ZoneCalls, indices: Indices, *, are_newest: bool) -> None:
        self._calls, self._indices, self._are_newest = calls, indices, are_newest
        self._is_sample = calls.weights is not None
        self._weights = np.ones(len(indices)) if calls.weights is None else calls.weights[indices]
        self._durations_ns = np.sort(calls.durations[indices])
        self._count = int(self._weights.sum())
        at = calls.positions(indices)
        self.medians = {
            name: self._quantile(calls.rows.counts(name, at), 0.5) for name in calls.events()
        }

    def typical(self, duration_ns: int) -> Typical | None:
        p50_ns, p99_ns = self._percentiles_ns
        if p50_ns is None or p99_ns is None:
            return None
        slower = len(self._indices) - int(self._durations_ns.searchsorted(duration_ns, "right"))
        # A sample is sure to have the few slowest calls, but not all those above any other.
        is_known = not self._is_sample or slower < SLOWEST_SHOWN
        return Typical(
            self._count,
            slower if is_known else None,
            p50_ns,
            p99_ns,
            self._are_newest,
            self._is_sample,
        )

    @functools.cached_property
    def _percentiles_ns(self) -> tuple[int | None, int | None]:
        durations_ns = self._calls.durations[self._indices]
        return self._quantile(durations_ns, 0.5), self._quantile(durations_ns, 0.99)

    def _quantile(self, values: NDArray[np.int64], share: float) -> int | None:
        is_known = values >= 0
        if np.count_nonzero(is_known) < FEWEST_TYPICAL_CALLS:
            return None
        return int(weighted.quantile(values[is_known], self._weights[is_known], share))


class _Peers:
    """Divides a zone's calls as `show` does: by route or statement, and less any old ones that a
    size limit kept for being slow. A sample may have too few of a route, and is left whole."""

    def __init__(self, calls: ZoneCalls, zone: str) -> None:
        self._calls = calls
        self._sorts: dict[int, _Sort] = {}
        self._codes = np.zeros(len(calls.durations), np.int64)
        self._is_recent = None
        if calls.weights is not None:
            return
        at = calls.positions(np.arange(len(self._codes)))
        for key in calls.rows.own_tags.keys() & set(detail_keys(zone)):
            coded = calls.rows.own_tags[key].take(at).dictionary_encode(null_encoding="encode")
            self._codes = self._codes * len(coded.dictionary) + coded.indices.to_numpy()
        is_recent = calls.rows.is_after_snapshot()
        self._is_recent = None if is_recent is None else is_recent[at]

    def sort_of(self, index: int) -> _Sort:
        code = int(self._codes[index])
        if code not in self._sorts:
            is_alike = self._codes == code
            if self._is_recent is not None:
                is_alike &= self._is_recent
            are_newest = self._is_recent is not None
            self._sorts[code] = _Sort(self._calls, np.flatnonzero(is_alike), are_newest=are_newest)
        return self._sorts[code]
