"""Answers from the history's totals, for a service whose older calls have no rows any more.

The totals know only the time and the chosen tag. For a question about those, the recent calls are
folded in memory too, so that one set of periods covers all the calls in one way.
"""

from __future__ import annotations

import collections
import itertools
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace

from perfzone._base.service_names import QUERY, REQUEST, TASK
from perfzone._base.text import counted
from perfzone._base.wall_times import Span
from perfzone.analysis.choice import Choice, Comparison, with_period
from perfzone.analysis.conditions import Column, value_test
from perfzone.analysis.grouping import MAX_GROUPS
from perfzone.analysis.history_notes import describe_widening
from perfzone.analysis.model import Profile
from perfzone.analysis.profile import build_profile, with_groups
from perfzone.queries.routes import with_route_tables
from perfzone.recording.clocks import shifts_to_wall_clock
from perfzone.recording.directory import Chosen, Progress, Source
from perfzone.recording.folding import DEFAULT_TAGS
from perfzone.recording.history_reading import (
    ALL_TIME,
    History,
    HistoryTotals,
    count_calls,
    no_tags,
    overlaps,
    trees_of,
)
from perfzone.recording.history_rows import Tree, as_routes
from perfzone.recording.names import as_typed
from perfzone.recording.period_totals import (
    OTHER_VALUES,
    PATH_SUMS,
    Numbering,
    Period,
    Subject,
    Tags,
    ZonePath,
    add_up,
    hull,
)
from perfzone.recording.process import Process
from perfzone.recording.summary import Summary, read_without_history, with_history

UNKNOWN = "(unknown)"

_MOST_VALUES = 4096  # that are ranked for --by, or suggested for --where
_MOST_STRANDED = 0.01  # of the queries, for the rest to be shown
_ANY_PATH = ZonePath("", None, ())
_SELF_NS = PATH_SUMS.index("self_ns")


@dataclass(frozen=True)
class Picked:
    """The periods and the rows that a choice asks for."""

    history: History
    living: Summary  # of the processes that still have files
    choice: Choice
    by: str | None
    asked: Span | None
    span: Span  # of whole periods
    # Whether the calls with those tags are chosen, or None if the history cannot tell.
    meets: Callable[[Tags], bool | None]

    @property
    def bounds(self) -> Span:
        """Which periods to read."""
        return self.span if self.asked else ALL_TIME

    def if_chosen(self, tags: Tags) -> Tags | None:
        """For a numbering that adds up all that is shown."""
        is_shown = self.meets(tags) and (not self.by or self.group_of(tags) is not None)
        return () if is_shown else None

    def group_of(self, tags: Tags) -> str | None:
        return dict(tags).get(self.by or "", UNKNOWN)


def pick(
    source: Source, history: History, choice: Choice, by: str | None, progress: Progress
) -> Picked | None:
    """None if single calls must answer instead, because they are all recent or no total can."""
    comparisons = [condition.comparison(history.keys) for condition in choice.where]
    by = None if by is None else as_typed(str(by))
    keys = {comparison.key for comparison in comparisons} | ({by} if by else set())
    if not keys <= set(history.keys) or len(keys) > len(DEFAULT_TAGS):
        return None
    choice = with_period(choice, source, with_kept_rows=False)
    asked = choice.period.span if choice.period else None
    if asked and asked.from_ns >= history.span.to_ns:
        return None

    living = read_without_history(source, False, lambda done: progress(done / 4))
    span = ALL_TIME
    if choice.period:
        wider, recorded = history.widened(choice.period.span), choice.period.recorded
        span = Span(max(wider.from_ns, recorded.from_ns), min(wider.to_ns, recorded.to_ns))
    history.fold_recent(
        sorted(keys) or DEFAULT_TAGS, span, lambda done: progress((1 + 3 * done) / 4)
    )
    if not asked:
        span = hull([history.span, *(period.span for period in history.recent)])
    for key in keys:
        if next(_values(history, key), None) is None:
            return None
    tests = [
        (comparison.key, _test(history, comparison, is_exact=condition.exact is not None))
        for condition, comparison in zip(choice.where, comparisons, strict=True)
    ]
    return Picked(history, living, choice, by, asked, span, lambda tags: _meets(tags, tests))


def _values(history: History, key: str) -> Iterator[str]:
    """Those of all time, the recent ones first. One may come many times."""
    for periods in itertools.chain([history.recent], history.batches(ALL_TIME)):
        for tags in periods[0].legend.tags if periods else ():
            if (value := dict(tags).get(key)) is not None:
                yield value


def _test(history: History, comparison: Comparison, *, is_exact: bool) -> Callable[[str], bool]:
    """Raises ValueError for a value that no call has, unless it may be in an overflow."""
    key = comparison.key
    if comparison.value.lower() in ("true", "false"):
        spelled = comparison.value.title()
        if spelled in _values(history, key):
            comparison = comparison._replace(value=spelled)
    some = list(dict.fromkeys(itertools.islice(_values(history, key), _MOST_VALUES)))
    column = Column(str, some, lambda test: any(map(test.is_met, _values(history, key))))
    return value_test(column, comparison, is_exact).is_met


def _meets(tags: Tags, tests: Sequence[tuple[str, Callable[[str], bool]]]) -> bool | None:
    values = dict(tags)
    outcome: bool | None = True
    for key, is_met in tests:
        value = values.get(key, OTHER_VALUES)
        if value == OTHER_VALUES:
            outcome = None
        elif value is None or not is_met(value):
            return False
    return outcome


@dataclass(frozen=True)
class Answer:
    summary: Summary
    total: list[Period]  # of all that is shown, without tags
    doubt: str | None  # words, if some calls were left out that may have been asked for


def answer(picked: Picked) -> Answer:
    """The summary has the processes that lived in the span, but all the calls are its history's."""
    history, bounds = picked.history, picked.bounds
    if picked.choice or picked.by:
        old = _sum(history.old_periods(bounds), picked.if_chosen)
    else:
        old = list(filter(None, [history.sum_of_old()]))
    total = old + _sum(history.recent_periods(bounds), picked.if_chosen)
    living = [process for process, _ in picked.living.processes]
    totals = HistoryTotals(
        trees_of(total, living), history.coverage(bounds), count_calls(trees_of(old, ()))
    )
    chosen = None
    if picked.choice:
        span = picked.span if picked.asked else None
        where = tuple(condition.text for condition in picked.choice.where)
        windows = picked.choice.period.windows if picked.choice.period else {}
        chosen = Chosen({}, where, span, windows, dropped=None, has_later_passes=False)
    processes: list[Tree] = [(process, []) for process in _alive_in(living, bounds)]
    summary = replace(picked.living, processes=processes, chosen=chosen)
    return Answer(with_history(summary, totals, history.warnings), total, _describe_doubt(picked))


def _sum(periods: Iterable[Period], tags: Callable[[Tags], Tags | None]) -> list[Period]:
    """As one period, or as none if there were none."""
    totals = add_up(periods, Numbering(tags))
    return [totals.period()] if totals.span else []


def _alive_in(processes: Sequence[Process], span: Span) -> Iterator[Process]:
    shifts_ns = shifts_to_wall_clock(processes)
    for process in processes:
        from_ns, to_ns = (ns + shifts_ns[process.boot] for ns in (process.start_ns, process.end_ns))
        if overlaps(
            Span(from_ns, ALL_TIME.to_ns if process.state == "running" else to_ns + 1), span
        ):
            yield process


def _as_any_path(subject: Subject) -> Subject | None:
    return _ANY_PATH if isinstance(subject, ZonePath) else None


def _describe_doubt(picked: Picked) -> str | None:
    if not picked.choice.where:
        return None
    numbering = Numbering(lambda tags: () if picked.meets(tags) is None else None, _as_any_path)
    calls = _count_calls(picked, numbering)
    if not calls:
        return None
    return (
        f"the history does not have the tag of {counted(calls, 'call')}, which may be among those "
        "asked for and are left out"
    )


def profile_of(picked: Picked) -> Profile:
    """The report, without its timeline."""
    found = answer(picked)
    profile = build_profile(found.summary)
    notes = list(profile.notes)
    if picked.asked:
        notes += describe_widening(picked.asked, picked.span)
    if picked.by:
        living = [process for process, _ in picked.living.processes]
        groups = [(name, trees_of(periods, living)) for name, periods in _groups(picked, picked.by)]
        profile = replace(with_groups(profile, groups), by=picked.by)
        notes.append(f"Calls with no {picked.by}, and inside none that has it, are not shown.")
        if any(group.value == UNKNOWN for group in profile.groups or ()):
            notes.append(
                f"{UNKNOWN} has the calls whose {picked.by} was not kept, or whose spawner was not."
            )
    warnings = (*profile.warnings, *filter(None, [found.doubt]))
    profile = replace(profile, notes=tuple(notes), warnings=warnings)
    rows = list(add_up(found.total, Numbering(no_tags, _if_route)).rows())
    routes = {zone: as_routes(rows, zone) for zone in (REQUEST, TASK)}
    queries = sum(route["queries"] for of_zone in routes.values() for route in of_zone)
    if _count_stranded_queries(picked) > queries * _MOST_STRANDED:
        for route in itertools.chain(*routes.values()):
            route["queried_calls"] = 0
    return with_route_tables(profile, routes)


def _count_stranded_queries(picked: Picked) -> int:
    """Those that were spawned by nobody knows which request, as happens around a gap."""

    def if_spawned_query(subject: Subject) -> Subject | None:
        if isinstance(subject, ZonePath) and any(step.spawned for step in subject.steps):
            return _ANY_PATH if subject.steps[-1].zone.name == QUERY else None
        return None

    return _count_calls(picked, Numbering(_only(()), if_spawned_query))


def _count_calls(picked: Picked, of_paths: Numbering) -> int:
    return sum(
        row.sums[0] for row in add_up(picked.history.periods(picked.bounds), of_paths).rows()
    )


def _if_route(subject: Subject) -> Subject | None:
    return None if isinstance(subject, ZonePath) else subject


def _groups(picked: Picked, by: str) -> Iterator[tuple[str, list[Period]]]:
    """The values with the most time come first, and the rest share one last group."""
    seen: set[str] = set()

    def among_the_first(tags: Tags) -> Tags | None:
        value = picked.group_of(tags) if picked.meets(tags) else None
        if value is None:
            return None
        if len(seen) < _MOST_VALUES:
            seen.add(value)
        return ((by, value if value in seen else OTHER_VALUES),)

    times_ns: collections.Counter[str] = collections.Counter()
    ranked = add_up(picked.history.periods(picked.bounds), Numbering(among_the_first, _as_any_path))
    for row in ranked.rows():
        times_ns[picked.group_of(row.tags) or ""] += row.sums[_SELF_NS]
    costliest = (
        value for value, _ in times_ns.most_common() if value not in (OTHER_VALUES, UNKNOWN)
    )
    names = list(itertools.islice(costliest, MAX_GROUPS))
    names += OTHER_VALUES, UNKNOWN

    def as_group(tags: Tags) -> Tags | None:
        value = picked.group_of(tags) if picked.meets(tags) else None
        return None if value is None else ((by, value if value in names else OTHER_VALUES),)

    grouped = _sum(picked.history.periods(picked.bounds), as_group)
    for name in names:
        yield name, _sum(grouped, _only(((by, name),)))


def _only(wanted: Tags) -> Callable[[Tags], Tags | None]:
    return lambda tags: () if tags == wanted else None
