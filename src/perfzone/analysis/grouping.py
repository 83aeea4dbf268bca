"""The options --by and --per, and the groups into which --by puts the values of a tag."""

from __future__ import annotations

import bisect
import collections
import itertools
import math
import sys
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

from perfzone.analysis.choice import EVERY_CALL, Choice
from perfzone.analysis.conditions import describe_absent
from perfzone.analysis.event_names import find_event
from perfzone.recording.names import as_typed
from perfzone.recording.period_totals import OTHER_VALUES as OTHER_VALUES
from perfzone.recording.subjects import TAKEN, Classifier, Recorded
from perfzone.recording.surveys import Survey, TagNames

UNSET = "(not set)"
MAX_GROUPS = 12
RANGE_COUNT = 5  # a numeric tag with too many values for groups is split into quintiles


@dataclass(frozen=True)
class Slicing:
    choice: Choice = EVERY_CALL
    by: str | None = None  # the tag by which calls are grouped
    per: str | None = None  # the tag or the event that says how many items a call worked on

    @staticmethod
    def of(choice: Choice, by: str | None, per: str | None) -> Slicing:
        return Slicing(
            choice,
            None if by is None else as_typed(str(by)),
            None if per is None else as_typed(str(per)),
        )

    def resolve(self, tags: TagNames, event_names: Mapping[str, str]) -> Slicing:
        """Gives an event of --per its label. Raises ValueError for a name that no call has."""
        if self.by is not None and self.by not in tags:
            if find_event(self.by, event_names):
                raise ValueError(
                    f"--by takes a tag, but {self.by} is an event; choose calls by it with "
                    f"--where '{self.by}>0'"
                )
            raise ValueError(describe_absent(self.by, tags))
        if self.per is None or self.per in tags:
            return self
        if event := find_event(self.per, event_names):
            return replace(self, per=event)
        raise ValueError(describe_absent(self.per, tags))


def describe_no_number(per: str) -> str:
    return f"the tag {per!r} is not a number, so there is no cost for each of it"


def range_name(lowest: float, highest: float) -> str:
    return f"{lowest:.12g} to {highest:.12g}"


class Grouping(NamedTuple):
    names: dict[int, str]  # by label, in the order in which they are shown; some may have no call
    classifier: Classifier


def group_values(surveys: Sequence[Survey], most: int = MAX_GROUPS) -> Grouping:
    """Groups the values of one tag, which has a survey in each of some recordings.

    Each value is a group, and the one with the most time comes first. If there are too many values,
    numbers are grouped into ranges, and of other values the cheapest share one last group.
    """
    has_one_type = len({survey.type for survey in surveys}) == 1
    times_ns: collections.Counter[str] = collections.Counter()
    spellings = collections.defaultdict(list)
    for survey in surveys:
        for each in survey.values:
            name = str(survey.value_of(each.recorded))
            if survey.type is float and not has_one_type:
                name = name.removesuffix(".0")
            times_ns[name] += each.ns
            spellings[name].append(each.recorded)
    if all(survey.is_number for survey in surveys) and len(times_ns) > MAX_GROUPS:
        return _ranges(surveys)

    names = dict(enumerate((name for name, _ in times_ns.most_common(most)), TAKEN))
    listed: list[tuple[Recorded, int]] = [
        (recorded, label) for label, name in names.items() for recorded in spellings[name]
    ]
    other = TAKEN + len(names)
    classifier = Classifier.constant(other)._replace(listed=listed)
    return Grouping(names | {other: OTHER_VALUES}, classifier)


def _ranges(surveys: Sequence[Survey]) -> Grouping:
    """Ascending ranges with about equally many calls, and then the numbers that are not finite."""
    spans = sorted(
        (float(each.recorded), each.highest, each.calls)
        for survey in surveys
        for each in survey.values
        if math.isfinite(each.highest)
    )
    lows = [low for low, _, _ in spans]
    calls_through = list(itertools.accumulate(calls for _, _, calls in spans))
    ranks = [calls_through[-1] * part // RANGE_COUNT for part in range(RANGE_COUNT) if spans]
    bounds = sorted({lows[bisect.bisect_right(calls_through, rank)] for rank in ranks})
    starts = [*(bisect.bisect_left(lows, bound) for bound in bounds), len(spans)]
    names = {
        label: range_name(lows[start], max(high for _, high, _ in spans[start:end]))
        for label, (start, end) in enumerate(itertools.pairwise(starts), TAKEN)
    }
    unset = TAKEN + len(names)
    classifier = Classifier.constant(unset)
    if names:
        classifier = classifier._replace(
            bounds=[-sys.float_info.max, *bounds[1:], math.inf],
            number_labels=[unset, *names, unset],
        )
    return Grouping(names | {unset: UNSET}, classifier)
