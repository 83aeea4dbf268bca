"""Finds and words the ways of spending time that may be why the slow calls were slow.

No time is given to two suspects. breakdown.py decides which of them are causes.
"""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass

import numpy as np

from perfzone._base.text import counted, shorten
from perfzone.analysis.explain.accounts import Accounts, Amounts, ConcurrentZone, Path
from perfzone.analysis.explain.gap import Gap
from perfzone.analysis.explain.model import LEAST_EFFECT, NAME_WIDTH, Kind
from perfzone.analysis.stats.significance import FAMILY_ALPHA, bonferroni, fisher_exact

LEAST_SHARE_LISTED = 0.02  # A part with less of the gap gets no row of its own.
_LEAST_SHARE_IF_NESTED = 0.1  # A deeper zone with less of the gap counts as part of its parent.

_PRESENT_SHARE = 0.1  # A concurrent zone is present in a call if it fills this much of it.
_TIMES_AS_PRESENT = 4  # This ratio between slow and typical calls makes a brief zone a suspect.
_MOST_HANDOVER_NS = 1e6

_TIMES_AS_OFTEN = 1.3  # A smaller rise in a child's number of calls is not mentioned.
_LONGEST_PATH_SHOWN = 4


@dataclass(frozen=True)
class Suspect:
    kind: Kind
    name: str
    amounts_ns: Amounts
    # This returns what follows "So much of that" in the verdict. It is called only for a cause.
    describe: Callable[[], str]


def find_suspects(accounts: Accounts, gap: Gap) -> list[Suspect]:
    """Time that a concurrent zone is blamed for is *removed* from the accounts.

    So those zones come first, and the other suspects get what is left.
    """
    return [
        *_concurrent_zones(accounts, gap),
        _garbage_collection(accounts, gap),
        _preemption(accounts),
        _blocking(accounts, gap),
        *_children(accounts, gap, ()),
    ]


# ---- Waiting for another thread, task or GPU queue ----


def _concurrent_zones(accounts: Accounts, gap: Gap) -> Iterator[Suspect]:
    """The zones that fill much more of the slow calls than of the typical ones.

    Each must also be present in significantly many of the slow calls, by Fisher's exact test.
    """
    overlap_ns = accounts.overlap_ns
    alpha = bonferroni(FAMILY_ALPHA, tests=len(overlap_ns))
    for zone in sorted(overlap_ns, key=lambda zone: -gap.extra(overlap_ns[zone])):
        shares = np.minimum(overlap_ns[zone] / np.maximum(gap.durations_ns, 1), 1)
        slow_share, typical_share = gap.means(shares)
        is_present = (shares >= _PRESENT_SHARE) & accounts.found
        p_value = fisher_exact(
            hits=int((is_present & gap.slow).sum()),
            slow=int(gap.slow.sum()),
            marked=int(is_present.sum()),
            calls=int(accounts.found.sum()),
        )
        by_difference = slow_share - typical_share >= LEAST_EFFECT
        by_ratio = slow_share >= max(_PRESENT_SHARE, _TIMES_AS_PRESENT * typical_share)
        if (by_difference or by_ratio) and p_value < alpha:
            yield Suspect(
                "task" if zone.is_task else "thread",
                zone.name,
                _take_waits(accounts, gap, zone),
                functools.partial(
                    _describe_concurrent, accounts, gap, zone, slow_share, typical_share
                ),
            )


def _is_thread(zone: ConcurrentZone) -> bool:
    return not zone.is_task and not zone.is_gpu


def _takes_cpu(accounts: Accounts, zone: ConcurrentZone) -> bool:
    """A computing thread that takes the GIL often takes the CPU with it."""
    return _is_thread(zone) and zone.name in accounts.computing_zones


def _take_waits(accounts: Accounts, gap: Gap, zone: ConcurrentZone) -> Amounts:
    """Removes the waiting that the zone can explain from the accounts, and returns it.

    The recording does not say which wait overlapped the zone, so each gives up the same share.
    """
    sources = list(accounts.wait_ns.values())
    explainable_ns = accounts.overlap_ns[zone]
    if _takes_cpu(accounts, zone):
        sources.append(accounts.preempted_ns)
        # Handing the GIL over and back wakes two threads, which can take longer than the zone.
        explainable_ns = explainable_ns + np.minimum(2 * explainable_ns, _MOST_HANDOVER_NS)
    idle_ns = sum(sources, gap.zeros())
    taken_ns: Amounts = np.minimum(idle_ns, explainable_ns)
    share_left = 1 - np.divide(taken_ns, idle_ns, gap.zeros(), where=idle_ns > 0)
    for source in sources:
        source *= share_left
    return taken_ns


def _describe_concurrent(
    accounts: Accounts, gap: Gap, zone: ConcurrentZone, slow_share: float, typical_share: float
) -> str:
    name = shorten(zone.name, NAME_WIDTH)
    if zone.is_task:
        meanwhile = f"another task ran {name}"
    else:
        meanwhile = f"{_describe_threads(accounts, gap, zone)} was in {name}"
    waiting = "waiting for the GIL, a lock or a CPU" if _is_thread(zone) else "waiting"
    handover = ", or in handing over" if _takes_cpu(accounts, zone) else ""
    return (
        f"is spent {waiting} while {meanwhile}, which filled {slow_share:.0%} of a slow call and "
        f"{typical_share:.0%} of a typical one{handover}"
    )


def _describe_threads(accounts: Accounts, gap: Gap, zone: ConcurrentZone) -> str:
    """Names the thread or queue on which the zone did most to delay the slow calls."""
    threads = accounts.overlap_ns_by_thread[zone]
    worst = max(threads, key=lambda thread: gap.extra(threads[thread]))
    noun = "GPU queue" if zone.is_gpu else "thread"
    words = f"{noun} {shorten(worst, NAME_WIDTH)}"
    if len(threads) > 1:
        words += f" or one of {len(threads) - 1:,} others"
    return words


# ---- Garbage collection, preemption and blocking ----


def _garbage_collection(accounts: Accounts, gap: Gap) -> Suspect:
    def describe() -> str:
        return f"is in gc: {_contrast_counts(gap, accounts.collections, 'collection')}"

    return Suspect("gc", "gc", accounts.gc_ns, describe)


def _preemption(accounts: Accounts) -> Suspect:
    def describe() -> str:
        return "is spent preempted, waiting for a CPU"

    return Suspect("preempted", "preempted", accounts.preempted_ns, describe)


def _blocking(accounts: Accounts, gap: Gap) -> Suspect:
    """The zone's own waits. Those inside a child go to the child."""
    wait_ns = accounts.wait_ns.get((), gap.zeros())

    def describe() -> str:
        if gap.extra(accounts.suspended_ns) >= gap.extra(wait_ns) / 2:
            return "is spent suspended, at an await or a yield"
        words = "is spent blocked, as in a sleep, I/O or a lock"
        if accounts.knows_switches:
            words += f": {_contrast_counts(gap, accounts.switches, 'context switch')}"
        return words

    return Suspect("blocked", "blocked", wait_ns, describe)


# ---- The zones inside ----


def _children(accounts: Accounts, gap: Gap, parent: Path) -> list[Suspect]:
    """The deepest zones under `parent` that hold much of the gap, and the rest of those above."""
    least_share = _LEAST_SHARE_IF_NESTED if parent else LEAST_SHARE_LISTED
    least_extra_ns = least_share * gap.extra(gap.durations_ns)
    suspects = []
    for path, total_ns in _totals_of_children(accounts, parent).items():
        if abs(gap.extra(total_ns)) >= least_extra_ns or gap.effect(total_ns) >= LEAST_EFFECT:
            deeper = _children(accounts, gap, path)
            rest_ns = total_ns - sum(suspect.amounts_ns for suspect in deeper)
            describe = functools.partial(_describe_child, accounts, gap, path)
            suspects += [*deeper, Suspect("child", path[-1], rest_ns, describe)]
    return suspects


def _totals_of_children(accounts: Accounts, parent: Path) -> dict[Path, Amounts]:
    """The work and waits of each zone directly under `parent`, with all that is inside it."""
    depth = len(parent)
    totals: dict[Path, Amounts] = {}
    for by_path in (accounts.work_ns, accounts.wait_ns):
        for path, amounts in by_path.items():
            if len(path) > depth and path[:depth] == parent:
                child = path[: depth + 1]
                totals[child] = totals.get(child, 0) + amounts
    return totals


def _describe_child(accounts: Accounts, gap: Gap, path: Path) -> str:
    def extra_inside(by_path: Mapping[Path, Amounts]) -> float:
        inside = (amounts for inner, amounts in by_path.items() if inner[: len(path)] == path)
        return gap.extra(sum(inside, gap.zeros()))

    shown = path if len(path) <= _LONGEST_PATH_SHOWN else (path[0], "…", *path[-2:])
    words = "is in " + " > ".join(shorten(name, NAME_WIDTH) for name in shown)
    slow_calls, typical_calls = gap.means(accounts.calls[path])
    if slow_calls > _TIMES_AS_OFTEN * typical_calls:
        words += f", called {_rounded(slow_calls)} times against {_rounded(typical_calls)}"
    if extra_inside(accounts.wait_ns) > extra_inside(accounts.work_ns):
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
