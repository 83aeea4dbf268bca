"""Says a finding once, at the deepest zone that it explains.

A slow call makes every call around it slow, so the zones around it have the same finding. So do
zones that have nothing to do with each other, if the finding is of the input or the machine.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

from perfzone.analysis.explain.model import Explained, Findings, Group, Rank, Statement
from perfzone.analysis.explain.phrases import and_list, short
from perfzone.analysis.explain.points import MOST
from perfzone.analysis.explain.tail import is_negligible
from perfzone.analysis.model import Node

# These kinds of finding are of the input, the process or the machine, and not of a zone's code.
_FROM_OUTSIDE = ("tag", "process", "cpu", "preempted", "loop", "holder", "gc")


class Told(NamedTuple):
    """A zone whose verdict is to be shown, with the zones whose verdicts would repeat it."""

    explained: Explained
    also: tuple[Explained, ...]

    @property
    def remark(self) -> str | None:
        names = [short(each.zone) for each in self.also]
        return f"The same cause also slows {and_list(names)}." if names else None


def say_once(zones: Sequence[Explained]) -> list[Told]:
    """Each finding takes the place of the first of the zones that have it."""
    members: dict[int, list[int]] = {}
    for at in range(len(zones)):
        teller = _deepest(at, zones)
        teller = next((each for each in members if _share(zones[each], zones[teller])), teller)
        members.setdefault(teller, []).append(at)
    return [
        Told(zones[teller], tuple(zones[at] for at in members[teller] if at != teller))
        for teller in members
    ]


def _deepest(at: int, zones: Sequence[Explained]) -> int:
    """Zones that call each other are each inside the other, so none is visited twice."""
    path = [at]
    while True:
        unvisited = (each for each in range(len(zones)) if each not in path)
        inner = next((each for each in unvisited if repeats(zones[path[-1]], zones[each])), None)
        if inner is None:
            return path[-1]
        path.append(inner)


def repeats(outer: Explained, inner: Explained) -> bool:
    """Whether the outer zone's verdict has nothing to add to that of the inner one."""
    finding = outer.verdict.finding
    if not finding or outer.gpu != inner.gpu or not inner.tail or is_negligible(inner.tail):
        return False
    is_same = finding == inner.verdict.finding
    if inner.zone != outer.verdict.deeper_zone:
        holds_most = _all_extra_ns(inner) >= MOST * _all_extra_ns(outer)
        return is_same and holds_most and inner.zone in outer.zones_inside
    only_points_there = finding.kind in ("child", "straggler")
    return is_same or only_points_there or finding in inner.verdict.lesser_findings


def _all_extra_ns(explained: Explained) -> float:
    return explained.tail.extra_ns * explained.tail.calls if explained.tail else 0


def _share(one: Explained, other: Explained) -> bool:
    finding = one.verdict.finding
    return (
        finding is not None and finding.kind in _FROM_OUTSIDE and finding == other.verdict.finding
    )


def at_deepest_zone(
    explained: Explained, zones: Sequence[Node], explain: Callable[[Node], Explained]
) -> Explained:
    """Goes on to a deeper zone for as long as its verdict would say all that this one does."""
    on_same_device = {zone.name: zone for zone in zones if zone.gpu == explained.gpu}
    outer: list[str] = []
    while (name := explained.verdict.deeper_zone) in on_same_device and name not in outer:
        try:
            inner = explain(on_same_device[name])
        except ValueError:  # Its calls lack a tag that was asked for.
            break
        if inner.zone == explained.zone or not repeats(explained, inner):
            break
        outer.append(explained.zone)
        explained = inner
    if not outer:
        return explained
    words = f"This is also why the slow calls of {and_list([*map(short, outer)])} are slow."
    evidence = *explained.verdict.evidence, Statement(words, Rank.SECONDARY, zones=tuple(outer))
    return replace(explained, verdict=replace(explained.verdict, evidence=evidence))


def with_repeats_marked(whole: Findings, groups: Sequence[Group], tag: str) -> Iterator[Group]:
    """Marks each group of --by whose finding is that of all the calls, or of an earlier group."""
    told_for = {whole.verdict.finding: "all calls"}
    for group in groups:
        finding = group.verdict.finding
        if finding and finding in told_for:
            yield replace(group, repeats=f"The cause is the same as for {told_for[finding]}.")
        else:
            told_for[finding] = short(f"{tag}={group.value}")
            yield group
