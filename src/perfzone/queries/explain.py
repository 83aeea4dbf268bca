"""Explains a zone: reads its calls, then reads again what is inside the slow and typical ones."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from perfzone.analysis.coverage import describe_coverage
from perfzone.analysis.explain import verdict
from perfzone.analysis.explain.accounts import Accounts
from perfzone.analysis.explain.breakdown import Breakdown, Ledger
from perfzone.analysis.explain.calls import ZoneCalls
from perfzone.analysis.explain.model import Explained, Findings, Group
from perfzone.analysis.explain.patterns import find_patterns
from perfzone.analysis.explain.predictors import Sample, find_markers
from perfzone.analysis.explain.tail import Split, random_subset, split
from perfzone.analysis.model import Node, Profile
from perfzone.analysis.naming import find_zone
from perfzone.analysis.profile import build_profile
from perfzone.analysis.slicing import Slicing, grouped
from perfzone.recording.directory import Progress, Source, ignore_progress
from perfzone.recording.focus import read_focus
from perfzone.recording.rows import Rows
from perfzone.recording.summary import read_summary

MOST_BUCKETS = 256
_CLOSE_LOOKS, _MOST_NODES = 400, 100_000  # calls of each kind whose trees are read, and their size
_SAMPLED_CALLS, _SAMPLED_SLOW_CALLS = 50_000, 500


@dataclass(frozen=True)
class Request:
    zone: str
    tail: float | None = None
    buckets: int = 16
    tables: bool = True
    by_thread: bool = False
    slicing: Slicing = Slicing()  # noqa: RUF009

    def __post_init__(self) -> None:
        if not isinstance(self.zone, str):
            raise TypeError(f"a zone's name must be a str, not {type(self.zone).__name__}")
        if not isinstance(self.buckets, int) or not 1 <= self.buckets <= MOST_BUCKETS:
            raise ValueError(f"there can be 1 to {MOST_BUCKETS} buckets, not {self.buckets!r}")


def parse_tail(tail: str | float | None) -> float | None:
    """A share, as 0.05 or "5%"."""
    if tail is None:
        return None
    try:
        text = str(tail).strip()
        share = float(text.removesuffix("%")) / (100 if text.endswith("%") else 1)
    except ValueError:
        share = 0
    if not 0 < share <= 0.5:
        raise ValueError(
            f"the tail is a share of the calls up to half, such as 5% or 0.05, not {tail!r}"
        )
    return share


def explain(source: Source, request: Request, progress: Progress = ignore_progress) -> Explained:
    profile = build_profile(read_summary(source, False, lambda done: progress(done / 4)))
    found = find_zone(request.zone, profile.flat)
    return explain_zone(source, profile, found, request, lambda done: progress((1 + 3 * done) / 4))[
        0
    ]


def explain_zone(
    source: Source, profile: Profile, found: Node, request: Request, progress: Progress
) -> tuple[Explained, ZoneCalls]:
    """`profile` is that of the whole recording."""
    zone, roots = found.name, [node for node in profile.zones if node.gpu == found.gpu]
    places = list(_places(roots, zone, ()))
    around = {name for path, _ in places for name in path}
    rows = Rows(source, {zone, *around}, lambda done: progress(done * 2 / 3), found.gpu)
    calls, notes = ZoneCalls.choose(rows, zone, around, request.slicing, request.buckets)

    explainer = _Explainer(
        source, profile, request, found, sum(_size(node) for _, node in places), len(places)
    )
    whole = explainer.split(calls)
    explained = Explained(
        **{**vars(explainer.findings(calls, whole)), **vars(calls.statistics(request.tables))},
        zone=zone,
        per=calls.throughput(),
        by=request.slicing.by,
        groups=tuple(explainer.groups(calls, whole)),
        threads=tuple(calls.statistics_by_thread(request.tables)) if request.by_thread else (),
        histogram=calls.histogram(),
        slowest=calls.slowest(),
        notes=(*notes, *describe_coverage(rows.processes)),
        warnings=profile.warnings,
    )
    return explained, calls


def _places(
    nodes: Sequence[Node], zone: str, path: tuple[str, ...]
) -> Iterator[tuple[tuple[str, ...], Node]]:
    for node in nodes:
        if node.name == zone:
            yield path, node
        yield from _places(node.children, zone, (*path, node.name))


def _size(node: Node) -> int:
    return 1 + sum(_size(child) for child in node.children if not child.automatic)


class _Explainer:
    def __init__(
        self,
        source: Source,
        profile: Profile,
        request: Request,
        zone: Node,
        nodes: int,
        places: int,
    ) -> None:
        self._source, self._profile, self._request, self._zone = source, profile, request, zone
        self._has_children = nodes > places
        self._close_looks = max(min(_CLOSE_LOOKS, _MOST_NODES // nodes), 20)

    def findings(self, calls: ZoneCalls, parted: Split | None) -> Findings:
        count, ranked = len(calls.durations), calls.duration_column.ranked
        p50, p99 = (
            ranked.at_rank(-(-count * percent // 100) - 1) if count else None
            for percent in (50, 99)
        )
        if not parted:
            return Findings(count, p50, p99, verdict.too_few(count), None, (), (), (), (), None)
        tail = parted.tail
        headline = verdict.headline(count, tail, self._request.slicing.per)
        if tail.extra_ns <= verdict.LEAST_TAIL * tail.typical_ns:
            return Findings(count, p50, p99, (headline,), tail, (), (), (), (), None)

        breakdown = self._break_down(calls, parted)
        some = random_subset(count, max(_SAMPLED_CALLS, int(_SAMPLED_SLOW_CALLS / tail.share)))
        sample = Sample(
            calls.durations[some].astype(float), np.isin(some, parted.slow), tail.typical_ns
        )
        features = calls.features(some, computing=not breakdown or breakdown.work_effect >= 0.5)
        markers = find_markers(list(features), sample)
        patterns = tuple(find_patterns(calls.of_busiest_thread(some), sample.durations, tail))

        causes = verdict.rank(breakdown, markers)
        suggestions = tuple(verdict.suggest(causes, breakdown, self._measured(calls)))
        lines = (headline, *verdict.reasons(causes, breakdown, markers, patterns))
        lines += verdict.lopsided(calls.durations[parted.slow[:2]], tail)
        parts = breakdown.parts if breakdown else ()
        quiet = None
        if any(cause.kind == "preempted" for cause in causes):
            unhindered = calls.less_preemption()
            quiet = self.findings(unhindered, self.split(unhindered))
            lines += verdict.behind_preemption(causes, quiet)
        return Findings(count, p50, p99, lines, tail, causes, parts, patterns, suggestions, quiet)

    def split(self, calls: ZoneCalls) -> Split | None:
        return split(calls.durations, calls.duration_column.ranked, self._request.tail)

    def _break_down(self, calls: ZoneCalls, parted: Split) -> Breakdown | None:
        slow, weights, typical = parted.sample(self._close_looks)
        chosen = np.append(slow, typical)
        at = calls.positions(chosen)
        focuses = read_focus(self._source, calls.rows, at, np.arange(len(at)), watching=True)
        cpu_shares = {
            node.name: (node.counters["task-clock"].value or 0) / node.total_ns
            if node.total_ns
            else 1
            for node in self._profile.flat
            if "task-clock" in node.counters and not node.gpu
        }
        accounts = Accounts(len(at), focuses, cpu_shares)
        durations = calls.times_of(at, less_preemption=not calls.with_preemption).astype(float)
        accounts.preempted *= calls.with_preemption
        return Ledger(accounts, durations, calls.scales(chosen), weights, parted.tail).break_down()

    def _measured(self, calls: ZoneCalls) -> verdict.Measured:
        events = calls.rows.events.values()
        return verdict.Measured(
            automatic=self._zone.automatic,
            gpu=self._zone.gpu,
            children=self._has_children,
            tags=bool(calls.tags),
            counters=bool(events),
            hardware=any(event.group or event.full_name == "instructions" for event in events),
            other_threads=self._profile.thread_count > len(self._profile.processes),
        )

    def groups(self, calls: ZoneCalls, whole: Split | None) -> Iterator[Group]:
        if (key := self._request.slicing.by) is None:
            return
        codes, values = grouped(calls.tags[key], calls.durations)
        for code, value in enumerate(values):
            group = calls.subset(np.flatnonzero(codes == code))
            parted = self.split(group)
            slow_calls = np.count_nonzero(codes[whole.slow] == code) if whole else 0
            yield Group(
                **vars(self.findings(group, parted)),
                value=value,
                slow_calls=int(slow_calls),
                per=group.throughput(),
            )
