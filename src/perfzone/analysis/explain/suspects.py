"""Finds and words the ways of spending time that may be why the slow calls were slow.

No time is given to two suspects. breakdown.py decides which of them are causes.
"""

from __future__ import annotations

import functools
from collections.abc import Mapping, Sequence

from perfzone._base.text import counted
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
from perfzone.analysis.explain.gap import TIMES_AS_OFTEN, Gap, Suspect
from perfzone.analysis.explain.model import LEAST_EFFECT, Tail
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
    noun: str,
    stragglers: Stragglers,
) -> list[Suspect]:
    """Time that another thread, task or process is blamed for is *removed* from the accounts.

    So those come first, and the other suspects get what is left. `noun` is the word for a call.
    """
    return [
        *concurrent_suspects(accounts, gap, tail, lines),
        *straggler_suspects(accounts, gap, stragglers),
        *own_suspects(accounts, gap, noun),
    ]


def own_suspects(accounts: Accounts, gap: Gap, noun: str) -> list[Suspect]:
    """Those that blame no other thread, task or process."""
    return [
        _garbage_collection(accounts, gap),
        _preemption(accounts),
        _blocking(accounts, gap),
        _queueing(accounts),
        *_children(accounts, gap, (), noun),
    ]


# ---- Garbage collection, preemption and blocking ----


def _garbage_collection(accounts: Accounts, gap: Gap) -> Suspect:
    def describe() -> str:
        return f"is in gc: {_contrast_counts(gap, accounts.collections, 'collection')}"

    return Suspect("gc", "gc", accounts.gc_ns, describe)


def _preemption(accounts: Accounts) -> Suspect:
    def describe() -> str:
        return "is spent preempted, waiting for a CPU"

    return Suspect("preempted", "preempted", accounts.preempted_ns, describe)


def _queueing(accounts: Accounts) -> Suspect:
    def describe() -> str:
        return "is spent queued, waiting for a free thread of a pool"

    return Suspect("queued", "queued", accounts.queued_ns, describe)


def _blocking(accounts: Accounts, gap: Gap) -> Suspect:
    """The zone's own waits. Those inside a child go to the child."""
    wait_ns = accounts.wait_ns.get((), gap.zeros())

    def describe() -> str:
        if gap.extra(accounts.suspended_ns) >= gap.extra(wait_ns) / 2:
            return "is spent suspended, at an await or a yield"
        if gap.extra(accounts.idle_ns + accounts.suspended_ns) >= gap.extra(wait_ns) / 2:
            return "is spent waiting: at an await or a switch of greenlets, or blocked"
        words = "is spent blocked, as in a sleep, I/O or a lock"
        if accounts.knows_switches:
            words += f": {_contrast_counts(gap, accounts.switches, 'context switch')}"
        return words

    return Suspect("blocked", "blocked", wait_ns, describe)


# ---- The zones inside ----


def _children(accounts: Accounts, gap: Gap, parent: Path, noun: str) -> list[Suspect]:
    """The deepest zones under `parent` that hold much of the gap, and the rest of those above."""
    least_share = _LEAST_SHARE_IF_NESTED if parent else LEAST_SHARE_LISTED
    least_extra_ns = least_share * gap.extra(gap.durations_ns)
    suspects = []
    for path, total_ns in _totals_of_children(accounts, parent).items():
        is_large = (
            abs(gap.extra(total_ns)) >= least_extra_ns or gap.effect(total_ns) >= LEAST_EFFECT
        )
        if is_large or is_repeated(accounts, gap, path):
            deeper = _children(accounts, gap, path, noun)
            rest_ns = total_ns - sum(suspect.amounts_ns for suspect in deeper)
            describe = functools.partial(_describe_child, accounts, gap, path)
            if detail_of(path) is not None:
                describe = functools.partial(_describe_sort, accounts, gap, path, rest_ns, noun)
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


def _describe_sort(accounts: Accounts, gap: Gap, path: Path, amounts_ns: Amounts, noun: str) -> str:
    """For a path that ends in a Detail."""
    *outer, zone = zones_of(path)
    counts, durations_ns = accounts.calls[path], accounts.durations_ns[path]
    groups = gap.slowed_by(amounts_ns), gap.typical
    means_ns = (durations_ns[group].sum() / max(counts[group].sum(), 1) for group in groups)
    slow, typical = map(Figures, gap.usual_counts(counts, amounts_ns), means_ns)
    words = describe_detail(zone, detail_of(path) or "", slow, typical, noun)
    return f"is in {describe_zones(outer)}, in {words}" if outer else f"is in {words}"


def _describe_child(accounts: Accounts, gap: Gap, path: Path) -> str:
    def extra_inside(by_path: Mapping[Path, Amounts]) -> float:
        inside = (amounts for inner, amounts in by_path.items() if inner[: len(path)] == path)
        return gap.extra(sum(inside, gap.zeros()))

    words = f"is in {describe_zones(zones_of(path))}"
    slow_calls, typical_calls = gap.means(accounts.calls[path])
    if slow_calls > TIMES_AS_OFTEN * typical_calls:
        words += f", called {_rounded(slow_calls)} times against {_rounded(typical_calls)}"
    not_waiting_ns = extra_inside(accounts.work_ns) + extra_inside(accounts.unknown_ns)
    if extra_inside(accounts.wait_ns) > not_waiting_ns:
        words += ", mostly waiting"
    return words


# ---- Wording that several of them share ----


def _contrast_counts(gap: Gap, counts: Amounts, noun: str) -> str:
    """For example, "2.5 collections a call, against 0"."""
    slow, typical = gap.means(counts)
    if _rounded(slow) != "1":
        noun = counted(2, noun).removeprefix("2 ")  # This makes it plural.
    return f"{_rounded(slow)} {noun} a call, against {_rounded(typical)}"


def _rounded(mean_count: float) -> str:
    if mean_count >= 10:
        return f"{mean_count:,.0f}"
    if mean_count >= 0.005:
        return f"{mean_count:.2g}"
    return "0"
