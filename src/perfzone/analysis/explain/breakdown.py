"""Divides the gap between the slow calls and the typical ones into parts that add up to it."""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np

from perfzone._base.text import about, counted, shorten
from perfzone.analysis.explain.accounts import Accounts, Amounts, Bystander, Path
from perfzone.analysis.explain.model import Cause, Kind, Part, Tail
from perfzone.analysis.stats.significance import RISK, chance_of_at_least

LEAST_EFFECT = 0.15
_LEAST_SHARE_OF_GAP = 0.3  # which makes a cause of a part that is in few of the calls
_LISTED, _NAMED = 0.02, 0.1  # shares of the gap that earn a row, and an inner zone its own row
_PRESENT = 0.1  # of a call, that another thread's or task's zone must fill
_HANDOVER_NS = 1e6
_NAME_WIDTH = 60


@dataclass(frozen=True)
class Breakdown:
    parts: tuple[Part, ...]
    causes: tuple[Cause, ...]
    work_effect: float  # of the time on the CPU, gc apart
    wait_effect: float  # and of the waits that nobody else is blamed for


@dataclass(frozen=True)
class _Item:
    kind: Kind
    name: str
    amounts: Amounts
    words: Callable[[], str]  # what follows "So much of that"


class Ledger:
    """The slow calls come first in every array, and the typical ones after them."""

    def __init__(
        self, accounts: Accounts, durations: Amounts, scales: Amounts, weights: Amounts, tail: Tail
    ) -> None:
        """`scales` turn a call's times into those being explained, which may be for each item."""
        self._accounts, self._durations, self._scales, self._tail = (
            accounts,
            durations,
            scales,
            tail,
        )
        is_slow = np.arange(len(durations)) < len(weights)
        self._slow, self._typical = is_slow & accounts.found, ~is_slow & accounts.found
        self._weights = weights[self._slow[is_slow]]
        self._waits = {path: amounts.copy() for path, amounts in accounts.waits.items()}
        self._preempted = accounts.preempted.copy()

    def break_down(self) -> Breakdown | None:
        """None if the calls could not be read again."""
        if not (self._slow.any() and self._typical.any() and self._extra(self._durations) > 0):
            return None
        accounts, nothing = self._accounts, np.zeros(len(self._durations))
        items = [*self._blame_bystanders()]
        items += [
            _Item("gc", "gc", accounts.gc, self._gc_words),
            _Item(
                "preempted",
                "preempted",
                self._preempted,
                lambda: "is spent preempted, waiting for a CPU",
            ),
            _Item("blocked", "blocked", self._waits.get((), nothing), self._blocked_words),
            *self._children(()),
        ]
        parts = [self._part(item.kind, item.name, item.amounts) for item in items]
        own = "own work" if accounts.knows_cpu else "own time"
        parts += [
            self._part("own", own, accounts.work.get((), nothing)),
            self._part("stall", "perfzone's stalls", accounts.stall),
        ]
        causes = (self._cause(item, part) for item, part in zip(items, parts, strict=False))
        return Breakdown(
            self._listed(parts),
            tuple(filter(None, causes)),
            self._effect(sum(accounts.work.values(), nothing)),
            self._effect(sum(self._waits.values(), nothing)),
        )

    def _means(self, amounts: Amounts) -> tuple[float, float]:
        return float(np.average(amounts[self._slow], weights=self._weights)), float(
            amounts[self._typical].mean()
        )

    def _extra(self, amounts: Amounts) -> float:
        slow, typical = self._means(amounts * self._scales)
        return slow - typical

    def _shares(self, amounts: Amounts) -> Amounts:
        """Of each slow call's own extra time. One freak call cannot decide a mean of these."""
        part, whole = (
            scaled[self._slow] - scaled[self._typical].mean()
            for scaled in (amounts * self._scales, self._durations * self._scales)
        )
        shares: Amounts = np.divide(part, whole, np.zeros(len(part)), where=whole > 0)
        return shares.clip(0, 1)

    def _effect(self, amounts: Amounts) -> float:
        return float(np.average(self._shares(amounts), weights=self._weights))

    def _part(self, kind: str, name: str, amounts: Amounts) -> Part:
        """Scaled from the calls that were looked at to all of them."""
        (slow, typical), (all_slow, all_typical) = (
            self._means(each * self._scales) for each in (amounts, self._durations)
        )
        slow *= self._tail.mean_ns / all_slow
        typical *= self._tail.typical_ns / all_typical if all_typical else 0
        return Part(kind, name, slow, typical, slow - typical)  # type: ignore[arg-type]

    def _listed(self, parts: list[Part]) -> tuple[Part, ...]:
        tail = self._tail
        listed = [part for part in parts if abs(part.extra_ns) >= _LISTED * tail.extra_ns]
        listed.sort(key=lambda part: -part.extra_ns)
        slow = tail.mean_ns - sum(part.slow_ns for part in listed)
        typical = tail.typical_ns - sum(part.typical_ns for part in listed)
        return *listed, Part("rest", "the rest", slow, typical, slow - typical)

    def _cause(self, item: _Item, part: Part) -> Cause | None:
        effect, share = self._effect(item.amounts), part.extra_ns / self._tail.extra_ns
        if part.extra_ns <= 0 or (effect < LEAST_EFFECT and share < _LEAST_SHARE_OF_GAP):
            return None
        within = np.average(self._shares(item.amounts) >= _NAMED, weights=self._weights)
        spread = f" It slows {within:.0%} of the slow calls." * bool(0 < within <= 0.9)
        return Cause(
            item.kind,
            item.name,
            f"{about(part.extra_ns)} of that {item.words()}.{spread}",
            effect,
            part.extra_ns,
        )

    def _against(self, amounts: Amounts, noun: str) -> str:
        slow, typical = self._means(amounts)
        noun = counted(1 if _rounded(slow) == "1" else 2, noun)[2:]
        return f"{_rounded(slow)} {noun} a call, against {_rounded(typical)}"

    def _gc_words(self) -> str:
        return f"is in gc: {self._against(self._accounts.collections, 'collection')}"

    def _blocked_words(self) -> str:
        if self._extra(self._accounts.suspended) >= self._extra(self._waits[()]) / 2:
            return "is spent suspended, at an await or a yield"
        words = "is spent blocked, as in a sleep, I/O or a lock"
        if not self._accounts.knows_switches:
            return words
        return f"{words}: {self._against(self._accounts.switches, 'context switch')}"

    def _blame_bystanders(self) -> Iterator[_Item]:
        """Moves waits to the zones that fill more of the slow calls than of the typical ones."""
        overlaps = self._accounts.overlaps
        for bystander in sorted(overlaps, key=lambda each: -self._extra(overlaps[each])):
            shares = np.minimum(overlaps[bystander] / np.maximum(self._durations, 1), 1)
            slow, typical = self._means(shares)
            marked = (shares >= _PRESENT) & self._accounts.found
            counts = (marked & self._slow, self._slow, marked, self._accounts.found)
            chance = chance_of_at_least(*(int(each.sum()) for each in counts))
            fills_more = slow - typical >= LEAST_EFFECT or slow >= max(_PRESENT, 4 * typical)
            if fills_more and chance < RISK / len(overlaps):
                yield self._blame(bystander, slow, typical)

    def _blame(self, bystander: Bystander, slow: float, typical: float) -> _Item:
        # A thread that takes the GIL often takes the CPU with it.
        is_thread = not bystander.is_task and not bystander.is_gpu
        takes_cpu = is_thread and bystander.zone in self._accounts.computes
        sources = [*self._waits.values(), *[self._preempted] * takes_cpu]
        idle = sum(sources, np.zeros(len(self._durations)))
        overlap = self._accounts.overlaps[bystander]
        # Handing the GIL over and back wakes two threads, which can take longer than the zone.
        taken = np.minimum(idle, overlap + takes_cpu * np.minimum(2 * overlap, _HANDOVER_NS))
        for source in sources:
            source *= 1 - np.divide(taken, idle, np.zeros(len(idle)), where=idle > 0)

        threads = self._accounts.threads[bystander]
        name = max(threads, key=lambda thread: self._extra(threads[thread]))
        zone, more = shorten(bystander.zone, _NAME_WIDTH), len(threads) - 1
        who = f"{'GPU queue' if bystander.is_gpu else 'thread'} {shorten(name, _NAME_WIDTH)}"
        who += f" or one of {more:,} others" * (more > 0)
        what = f"another task ran {zone}" if bystander.is_task else f"{who} was in {zone}"
        means = " for the GIL, a lock or a CPU" * is_thread
        words = (
            f"is spent waiting{means} while {what}, which filled {slow:.0%} of a slow call and "
            f"{typical:.0%} of a typical one{', or in handing over' * takes_cpu}"
        )
        return _Item(
            "task" if bystander.is_task else "thread", bystander.zone, taken, lambda: words
        )

    def _below(self, top: Path, tables: tuple[dict[Path, Amounts], ...]) -> Amounts:
        inside = (
            amounts
            for table in tables
            for path, amounts in table.items()
            if path[: len(top)] == top
        )
        return sum(inside, np.zeros(len(self._durations)))

    def _children(self, parent: Path) -> list[_Item]:
        """The deepest zones that hold much of the gap, and what is left of those around them."""
        level, totals = len(parent) + 1, dict[Path, Amounts]()
        for table in (self._accounts.work, self._waits):
            for path, amounts in table.items():
                if len(path) >= level and path[: level - 1] == parent:
                    totals[path[:level]] = totals.get(path[:level], 0) + amounts
        items, least = [], (_NAMED if parent else _LISTED) * self._extra(self._durations)
        for path, amounts in totals.items():
            if abs(self._extra(amounts)) >= least or self._effect(amounts) >= LEAST_EFFECT:
                inner = self._children(path)
                rest = amounts - sum(item.amounts for item in inner)
                items += [
                    *inner,
                    _Item("child", path[-1], rest, functools.partial(self._child_words, path)),
                ]
        return items

    def _child_words(self, path: Path) -> str:
        names = " > ".join(
            shorten(name, _NAME_WIDTH)
            for name in (path if len(path) < 5 else (path[0], "…", *path[-2:]))
        )
        waits, work = (
            self._extra(self._below(path, (table,))) for table in (self._waits, self._accounts.work)
        )
        slow, typical = self._means(self._accounts.calls[path])
        oftener = f", called {_rounded(slow)} times against {_rounded(typical)}" * (
            slow > 1.3 * typical
        )
        return f"is in {names}{oftener}{', mostly waiting' * (waits > work)}"


def _rounded(number: float) -> str:
    return f"{number:,.0f}" if number >= 10 else f"{number:.2g}" if number >= 0.005 else "0"
