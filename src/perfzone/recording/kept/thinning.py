"""Says which units are in the sample, by the rule of recording/sampling.py.

A unit's chance is 2 ** (level / 8), or 1 if its level is above 0. Thinning lowers the levels, and
keeps the units whose draws still pass. It begins with those that have been `thinned` by the fewest
levels so far. The units of a quiet time or a rare route have levels to spare, and go last.
"""

from __future__ import annotations

import numpy as np
from numpy.typing import NDArray

from perfzone.recording.kept.bundles import Bundle, Column, Mask
from perfzone.recording.sampling import draws

LEVELS_IN_A_HALVING = 8
MINUTE_NS = 60 * 10**9

_SLOWEST = 3  # of each zone's calls in a period
_SHARE_FOR_SLOWEST = 0.25


def level_of(scores: NDArray[np.float64]) -> Column:
    """The least level that gives at least that chance."""
    levels: Column = np.ceil(LEVELS_IN_A_HALVING * np.log2(scores)).astype(np.int64)
    return levels


def chances_at(levels: Column) -> NDArray[np.float64]:
    chances: NDArray[np.float64] = 2.0 ** (levels.clip(max=0) / LEVELS_IN_A_HALVING)
    return chances


def needed_levels(call_ids: Column, starts_ns: Column) -> Column:
    """The least level at which each call is in the sample."""
    return level_of(draws(call_ids, starts_ns))


def find_slowest(periods: Column, zones: Column, durations_ns: Column) -> Mask:
    """Whether each call is among the few slowest of its zone in its period."""
    order = np.lexsort((-durations_ns, zones, periods))
    periods, zones = periods[order], zones[order]
    is_later = np.zeros(len(order), bool)
    is_later[order[_SLOWEST:]] = (periods[_SLOWEST:] == periods[:-_SLOWEST]) & (
        zones[_SLOWEST:] == zones[:-_SLOWEST]
    )
    return ~is_later


def thin(bundle: Bundle, share: float) -> Bundle:
    """Leaves at most that share of the cells.

    The slowest calls are spared, in periods that are made long enough for them to fit.
    """
    costs, roots, units = bundle.cells(), bundle.roots(), bundle["units"]
    room = costs.sum() * share
    is_spared = _spare_slowest(bundle, costs, room * _SHARE_FOR_SLOWEST)
    needed = needed_levels(roots["call_id"], roots["start_ns"])
    # A unit is lost once it is thinned by more than this.
    limits = units["thinned"] + units["level"] - needed
    lost = np.cumsum(np.bincount(limits, costs * ~is_spared))
    thinned = units["thinned"].clip(1 + np.searchsorted(lost, costs.sum() - room))
    levels = units["level"] - (thinned - units["thinned"])
    levels[is_spared] = levels[is_spared].clip(0)
    return bundle.with_table("units", level=levels, thinned=thinned).select(levels >= needed)


def _spare_slowest(bundle: Bundle, costs: Column, room: float) -> Mask:
    """Only a unit that is still certain to be there can be made certain to stay."""
    starts_ns, ends_ns = bundle.wall_spans_ns()
    durations_ns, zones = ends_ns - starts_ns, bundle["units"]["zone_name"]
    at = np.flatnonzero((bundle["units"]["level"] >= 0) & (costs <= room))
    period_ns = MINUTE_NS
    while True:
        periods = starts_ns[at] // period_ns
        at = at[find_slowest(periods, zones[at], durations_ns[at])]
        if costs[at].sum() <= room or period_ns > np.ptp(starts_ns):
            break
        period_ns *= 2
    at = at[np.argsort(-durations_ns[at], kind="stable")]
    is_spared = np.zeros(len(bundle), bool)
    is_spared[at[np.cumsum(costs[at]) <= room]] = True
    return is_spared
