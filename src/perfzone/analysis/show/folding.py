"""Folds a call's family into a tree of a bounded number of rows.

Like calls under one row share a row. The rows with the most time are then opened first, until there
is no more room, so the work and the result do not grow with the depth of the family.
"""

from __future__ import annotations

import heapq
import itertools
import statistics
from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass, field

from perfzone.recording.families import Member

MOST_STEPS = 40  # of a waterfall as it is usually shown, besides the gaps

_FEWEST_FOLDED = 3
# A call keeps a row of its own if it has this share of the whole, and is so many times as long as
# the median of its like.
_OUTLIER_SHARE = 0.1
_OUTLIER_FACTOR = 3


@dataclass(eq=False)
class Fold:
    members: list[Member]  # in order of start
    is_rest: bool = False  # Its members are unlike, and nothing under them is shown.
    children: list[Fold] = field(default_factory=list)


class Folding:
    """`statuses` go by the members' positions, and `end_ns` stands in for the end of a call that
    is unfinished. With no `most_rows`, each call has a row."""

    def __init__(
        self, root: Member, statuses: Sequence[int], end_ns: int, most_rows: int | None
    ) -> None:
        self._statuses = statuses
        self._end_ns = end_ns
        self._most_rows = most_rows
        self._whole_ns = self.duration_ns(root)
        self.root = Fold([root])
        self._open_largest()

    def end_ns(self, member: Member) -> int:
        return max(self._end_ns, member.start_ns) if member.end_ns is None else member.end_ns

    def duration_ns(self, member: Member) -> int:
        return self.end_ns(member) - start_of(member)

    def _open_largest(self) -> None:
        """Each row that still has candidates under it needs one more row, for the rest."""
        candidates: list[tuple[int, int, Fold, Fold]] = []
        tie_breakers = itertools.count()
        unopened: dict[Fold, int] = {}

        def add_candidates(parent: Fold) -> None:
            for child in self._folds_under(parent):
                total_ns = sum(map(self.duration_ns, child.members))
                heapq.heappush(candidates, (-total_ns, next(tie_breakers), child, parent))
                unopened[parent] = unopened.get(parent, 0) + 1

        add_candidates(self.root)
        rows = 1
        while candidates and (self._most_rows is None or rows + len(unopened) < self._most_rows):
            *_, fold, parent = heapq.heappop(candidates)
            parent.children.append(fold)
            unopened[parent] -= 1
            if not unopened[parent]:
                del unopened[parent]
            rows += 1
            add_candidates(fold)

        left_out: dict[Fold, list[Member]] = {}
        for *_, fold, parent in candidates:
            left_out.setdefault(parent, []).extend(fold.members)
        for parent, members in left_out.items():
            parent.children.append(Fold(sorted(members, key=start_of), is_rest=True))

    def _folds_under(self, parent: Fold) -> Iterator[Fold]:
        children = [child for member in parent.members for child in member.children]
        alike: dict[Hashable, list[Member]] = {}
        for child in sorted(children, key=start_of):
            key = child.name, child.detail, child.is_task, self._statuses[child.position]
            alike.setdefault(key, []).append(child)
        for members in alike.values():
            is_few = len(members) < _FEWEST_FOLDED and len(parent.members) == 1
            if self._most_rows is None or is_few:
                yield from (Fold([member]) for member in members)
            else:
                yield from self._without_outliers(members)

    def _without_outliers(self, members: list[Member]) -> Iterator[Fold]:
        median_ns = statistics.median_low(map(self.duration_ns, members))
        limit_ns = max(_OUTLIER_FACTOR * median_ns, _OUTLIER_SHARE * self._whole_ns)
        yield Fold([member for member in members if self.duration_ns(member) <= limit_ns])
        yield from (Fold([member]) for member in members if self.duration_ns(member) > limit_ns)


def start_of(member: Member) -> int:
    """A job's time includes its wait for a thread."""
    return member.start_ns - member.queued_ns
