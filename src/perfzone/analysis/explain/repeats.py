"""Says a finding once, at the deepest zone that it explains.

A slow call makes every call around it slow, so the zones around it have the same finding. So do
zones that have nothing to do with each other, if the finding is of the process or the machine.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

from perfzone._base.text import list_some, shorten
from perfzone.analysis.explain.model import NAME_WIDTH, Explained, Findings, Group
from perfzone.analysis.explain.tail import is_negligible

# These kinds of finding fall on whichever zone is running.
_FROM_OUTSIDE = ("preempted", "loop", "thread", "task", "gc")


class Told(NamedTuple):
    """A zone whose verdict is to be shown, with the zones whose verdicts would repeat it."""

    explained: Explained
    also: tuple[Explained, ...]

    @property
    def remark(self) -> str | None:
        names = [shorten(each.zone, NAME_WIDTH) for each in self.also]
        return f"It also slows {list_some(names)}." if names else None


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
    if finding == inner.verdict.finding:
        return inner.zone in outer.zones_inside or inner.zone == outer.verdict.deeper_zone
    return finding.kind in ("child", "straggler") and inner.zone == outer.verdict.deeper_zone


def _share(one: Explained, other: Explained) -> bool:
    finding = one.verdict.finding
    return (
        finding is not None and finding.kind in _FROM_OUTSIDE and finding == other.verdict.finding
    )


def with_repeats_marked(whole: Findings, groups: Sequence[Group], tag: str) -> Iterator[Group]:
    """Marks each group of --by whose finding is that of all the calls, or of an earlier group."""
    told_for = {whole.verdict.finding: "all calls"}
    for group in groups:
        finding = group.verdict.finding
        if finding and finding in told_for:
            yield replace(group, repeats=f"The cause is the same as for {told_for[finding]}.")
        else:
            told_for[finding] = shorten(f"{tag}={group.value}", NAME_WIDTH)
            yield group
