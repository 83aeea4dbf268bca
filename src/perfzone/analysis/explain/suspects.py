"""Finds and words the ways of spending time that may be why the slow calls were slow.

No time is given to two suspects. breakdown.py decides which of them are causes.
"""

from __future__ import annotations

import functools
from collections.abc import Mapping, Sequence

from perfzone.analysis.explain.accounts import (
    Accounts,
    Amounts,
    Path,
    describe_zones,
    detail_of,
    zones_of,
)
from perfzone.analysis.explain.concurrency import concurrent_suspects
from perfzone.analysis.explain.details import Figures, describe_detail
from perfzone.analysis.explain.gap import TIMES_AS_OFTEN, Gap, Suspect, Words
from perfzone.analysis.explain.model import LEAST_EFFECT, Tail
from perfzone.analysis.explain.phrases import how_many_times, short, times
from perfzone.analysis.explain.stragglers import Stragglers, straggler_suspects
from perfzone.analysis.lines.model import Line

LEAST_SHARE_LISTED = 0.02  # A part with less of the gap gets no row of its own.
_LEAST_SHARE_IF_NESTED = 0.1  # A deeper zone with less of the gap counts as part of its parent.

_TIMES_AS_MANY = 3
_FEWEST_REPEATS = 10
_LEAST_SHARE_REPEATING = 0.3  # of the slow calls


def find_suspects(
    accounts: Accounts,
    gap: Gap,
    tail: Tail,
    lines: Sequence[Line],
    stragglers: Stragglers,
) -> list[Suspect]:
    """Time that another thread, task or process is blamed for is *removed* from the accounts.

    So those come first, and the other suspects get what is left.
    """
    return [
        *concurrent_suspects(accounts, gap, tail, lines),
        *straggler_suspects(accounts, gap, stragglers),
        *own_suspects(accounts, gap),
    ]


def own_suspects(accounts: Accounts, gap: Gap) -> list[Suspect]:
    """Those that blame no other thread, task or process."""
    return [
        _garbage_collection(accounts, gap),
        _preemption(accounts),
        _blocking(accounts, gap),
        _queueing(accounts),
        *_children(accounts, gap, ()),
    ]


# ---- Garbage collection, preemption and blocking ----


def _garbage_collection(accounts: Accounts, gap: Gap) -> Suspect:
    def describe() -> Words:
        slow, typical = gap.usual_counts(accounts.collections, accounts.gc_ns)
        more = f"It runs {times(slow)} in a slow call, and {times(typical)} in a typical one."
        if slow <= typical:
            more = "It runs no more often than usual, but for longer."
        return Words("are paused by Python's garbage collector", "in the collector", more)

    return Suspect("gc", "gc", accounts.gc_ns, describe)


def _preemption(accounts: Accounts) -> Suspect:
    def describe() -> Words:
        return Words("are ready to run, but have to wait for a CPU", "spent waiting for a CPU")

    return Suspect("preempted", "preempted", accounts.preempted_ns, describe)


def _queueing(accounts: Accounts) -> Suspect:
    def describe() -> Words:
        return Words("wait for a thread of a pool, as none is free", "in the pool's queue")

    return Suspect("queued", "queued", accounts.queued_ns, describe)


def _blocking(accounts: Accounts, gap: Gap) -> Suspect:
    """The zone's own waits. Those inside a child go to the child."""
    wait_ns = accounts.wait_ns.get((), gap.zeros())

    def describe() -> Words:
        if gap.extra(accounts.suspended_ns) >= gap.extra(wait_ns) / 2:
            return Words("wait longer at an await or a yield", "in that wait")
        if gap.extra(accounts.idle_ns + accounts.suspended_ns) >= gap.extra(wait_ns) / 2:
            deed = "wait longer: at an await, at a switch of greenlets or in a blocking call"
            return Words(deed, "in that wait")
        more = ""
        slow, typical = gap.usual_counts(accounts.switches, wait_ns)
        if accounts.knows_switches and slow > typical:
            more = f"A slow call stops {times(slow)}, and a typical one {times(typical)}."
        return Words("stop and wait, as in a sleep, for I/O or for a lock", "in that wait", more)

    return Suspect("blocked", "blocked", wait_ns, describe)


# ---- The zones inside ----


def _children(accounts: Accounts, gap: Gap, parent: Path) -> list[Suspect]:
    """The deepest zones under `parent` that hold much of the gap, and the rest of those above."""
    least_share = _LEAST_SHARE_IF_NESTED if parent else LEAST_SHARE_LISTED
    least_extra_ns = least_share * gap.extra(gap.durations_ns)
    suspects = []
    for path, total_ns in _totals_of_children(accounts, parent).items():
        is_large = (
            abs(gap.extra(total_ns)) >= least_extra_ns or gap.effect(total_ns) >= LEAST_EFFECT
        )
        if is_large or is_repeated(accounts, gap, path):
            deeper = _children(accounts, gap, path)
            rest_ns = total_ns - sum(suspect.amounts_ns for suspect in deeper)
            describer = _describe_child if detail_of(path) is None else _describe_sort
            describe = functools.partial(describer, accounts, gap, path, rest_ns)
            suspects += [*deeper, Suspect("child", zones_of(path)[-1], rest_ns, describe, path)]
    return suspects


def is_repeated(accounts: Accounts, gap: Gap, path: Path) -> bool:
    """Whether it is one sort of call that many of the slow calls make again and again.

    That is worth saying even if the calls are quick, as the work between them grows with them.
    """
    if detail_of(path) is None:
        return False
    counts = accounts.calls[path]
    usual = counts[gap.typical].mean()
    is_many = counts >= max(_TIMES_AS_MANY * usual, usual + _FEWEST_REPEATS)
    return gap.means(is_many.astype(float))[0] >= _LEAST_SHARE_REPEATING


def _totals_of_children(accounts: Accounts, parent: Path) -> dict[Path, Amounts]:
    """The work and waits of each zone directly under `parent`, with all that is inside it."""
    depth = len(parent)
    totals: dict[Path, Amounts] = {}
    for by_path in (accounts.work_ns, accounts.wait_ns, accounts.unknown_ns):
        for path, amounts in by_path.items():
            if len(path) > depth and path[:depth] == parent:
                child = path[: depth + 1]
                totals[child] = totals.get(child, 0) + amounts
    return totals


def _describe_sort(accounts: Accounts, gap: Gap, path: Path, amounts_ns: Amounts) -> Words:
    """For a path that ends in a Detail."""
    *outer, zone = zones_of(path)
    counts, durations_ns = accounts.calls[path], accounts.durations_ns[path]
    groups = gap.slowed_by(amounts_ns), gap.typical
    means_ns = (durations_ns[group].sum() / max(counts[group].sum(), 1) for group in groups)
    slow, typical = map(Figures, gap.usual_counts(counts, amounts_ns), means_ns)
    return _inside(outer, describe_detail(zone, detail_of(path) or "", slow, typical))


def _describe_child(accounts: Accounts, gap: Gap, path: Path, amounts_ns: Amounts) -> Words:
    def extra_inside(by_path: Mapping[Path, Amounts]) -> float:
        inside = (amounts for inner, amounts in by_path.items() if inner[: len(path)] == path)
        return gap.extra(sum(inside, gap.zeros()))

    *outer, zone = zones_of(path)
    name = f"the zone {short(zone)}"
    not_waiting_ns = extra_inside(accounts.work_ns) + extra_inside(accounts.unknown_ns)
    is_waiting = extra_inside(accounts.wait_ns) > not_waiting_ns
    slow_calls, typical_calls = gap.usual_counts(accounts.calls[path], amounts_ns)
    if slow_calls <= TIMES_AS_OFTEN * typical_calls:
        deed = f"spend longer in {name}"
    elif slow_calls == 1:
        deed = f"run {name}, which typical ones do not"
    else:
        deed = f"run {name} {how_many_times(slow_calls, typical_calls)}"
    more = "It is mostly waiting, not working." if is_waiting else ""
    return _inside(outer, Words(deed, "in that zone", more, (zone,)))


def _inside(outer: Sequence[str], words: Words) -> Words:
    if not outer:
        return words
    place = f"{words.place}, inside {describe_zones(outer)}"
    return words._replace(place=place, zones=(*words.zones, *outer))
