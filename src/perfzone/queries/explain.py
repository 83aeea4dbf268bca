"""Explains a zone: reads its calls, then reads again what is inside the slow and typical ones.

The steps themselves are in analysis/explain, whose __init__.py lists them.
"""

from __future__ import annotations

import copy
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from perfzone._base.units import parse_share
from perfzone._replay import MOST_BUCKETS
from perfzone.analysis.choice import Choice, with_period
from perfzone.analysis.explain import remarks
from perfzone.analysis.explain.breakdown import Breakdown, break_down
from perfzone.analysis.explain.callers import join_lines
from perfzone.analysis.explain.calls import ZoneCalls
from perfzone.analysis.explain.clues import Clues, find_clues
from perfzone.analysis.explain.cold_starts import without_marks_of_cold_calls
from perfzone.analysis.explain.culprits import (
    Culprits,
    find_culprits,
    note_on_all_calls,
    with_culprits,
)
from perfzone.analysis.explain.features import list_features
from perfzone.analysis.explain.fit import Sample
from perfzone.analysis.explain.gap import Gap
from perfzone.analysis.explain.model import (
    Explained,
    Findings,
    Group,
    Pattern,
    Statement,
    Tail,
)
from perfzone.analysis.explain.next_steps import Asked, next_step, with_wider_tail
from perfzone.analysis.explain.phrases import short
from perfzone.analysis.explain.points import Point
from perfzone.analysis.explain.predictors import Predictors, find_predictors
from perfzone.analysis.explain.ranking import rank_causes
from perfzone.analysis.explain.reading import ZoneReading
from perfzone.analysis.explain.repeats import at_deepest_zone, with_repeats_marked
from perfzone.analysis.explain.sampled import (
    Compared,
    choose_calls,
    hidden_lines,
    within_measured_time,
    without_bystanders,
    without_lag,
    without_marks,
)
from perfzone.analysis.explain.sizes import per_item
from perfzone.analysis.explain.spells import worst_spell
from perfzone.analysis.explain.suggestions import suggest
from perfzone.analysis.explain.tail import CloseLook, Split, Tested, is_negligible, split_calls
from perfzone.analysis.explain.verdict import Facts, Teller
from perfzone.analysis.grouping import Slicing
from perfzone.analysis.history_notes import describe_cut
from perfzone.analysis.lines.contrast import rank_lines
from perfzone.analysis.lines.model import Lines
from perfzone.analysis.model import Node, Profile
from perfzone.analysis.notes import describe_coverage
from perfzone.analysis.profile import build_profile
from perfzone.analysis.slicing import is_number
from perfzone.analysis.stats import weighted
from perfzone.analysis.stats.ranked import nearest_rank
from perfzone.analysis.stats.subsamples import Indices
from perfzone.analysis.timeline import Timeline
from perfzone.queries.allocating_lines import read_allocating_lines
from perfzone.queries.asking import as_asked, zone_to_explain
from perfzone.queries.history import pick
from perfzone.queries.inside_stragglers import with_stragglers
from perfzone.queries.insides import Background, Insides
from perfzone.queries.machines import read_notes
from perfzone.queries.measured import what_was_measured
from perfzone.queries.old_calls import with_old_calls_for
from perfzone.queries.patterns import Patterns
from perfzone.queries.stragglers import StragglerSearch
from perfzone.queries.timelines import read_timeline
from perfzone.queries.zone_calls import ZoneReader
from perfzone.recording.directory import Progress, Source, ignore_progress
from perfzone.recording.kept.old_calls import has_old_calls
from perfzone.recording.machine import Machine
from perfzone.recording.summary import read_history, read_summary

_CLOSE_LOOKS_AT_PREEMPTION = 5  # times the usual, as they must outnumber the preempted calls


@dataclass(frozen=True)
class Request:
    """The options of `perfzone explain`."""

    zone: str | None  # With None, one is chosen.
    tail: float | None = None  # the share of the calls that count as slow
    buckets: int = 16
    tables: bool = True
    by_thread: bool = False
    slicing: Slicing = Slicing()  # noqa: RUF009

    @property
    def shapes_statistics(self) -> bool:
        """Whether it has an option that only the statistics show, so that they must be wanted."""
        return self.by_thread or not self.tables or self.buckets != Request.buckets

    def __post_init__(self) -> None:
        if not isinstance(self.zone, str | None):
            raise TypeError(f"a zone's name must be a str, not {type(self.zone).__name__}")
        if not isinstance(self.buckets, int) or not 1 <= self.buckets <= MOST_BUCKETS:
            raise ValueError(f"there can be 1 to {MOST_BUCKETS} buckets, not {self.buckets!r}")


def parse_tail(tail: str | float | None) -> float | None:
    """Reads a share of the calls, given as 0.05 or "5%"."""
    if tail is None:
        return None
    share = parse_share(str(tail)) or 0
    if not 0 < share <= 0.5:
        raise ValueError(
            f"the tail is a share of the calls up to half, such as 5% or 0.05, not {tail!r}"
        )
    return share


def explain(source: Source, request: Request, progress: Progress = ignore_progress) -> Explained:
    """Raises ValueError if the recording has no such zone or tag."""
    recent, source = source, with_old_calls_for(source, request.slicing.choice)
    # Reading the totals is the first quarter of the progress.
    summary = read_summary(source, False, lambda done: progress(done / 4))
    profile = build_profile(summary)
    zone = zone_to_explain(request.zone, source, profile)
    machines = read_notes(source, profile.processes)
    background = Background(source, profile)
    picked, notes = None, []
    if history := read_history(recent):
        choice = with_period(request.slicing.choice, recent)
        # A sample can miss a short incident in a long history, but the totals by minute cannot.
        picked = pick(recent, history, choice, None, ignore_progress)
        notes = describe_unkept(source, choice)

    def explain_one(zone: Node, progress: Progress = ignore_progress) -> Explained:
        reader = ZoneReader(
            source, summary, profile, [zone], request.slicing, request.buckets, request.by_thread
        )
        reading = reader.read(zone, lambda done: progress((1 + 2 * done) / 4))
        timeline = read_timeline(picked, zone) if picked else None
        explained = explain_zone(background, machines, zone, reading, request, timeline=timeline)
        return replace(explained, notes=(*explained.notes, *notes))

    explained = explain_one(zone, progress)
    if request.zone is None:
        return at_deepest_zone(explained, profile.flat, explain_one)
    return explained


def describe_unkept(source: Source, choice: Choice) -> list[str]:
    """A note, if the choice reaches into a history that has kept none of its calls."""
    if has_old_calls(source):
        return []
    cut = describe_cut(read_history(source), choice.period.span if choice.period else None)
    return [f"{cut[0].upper()}{cut[1:]}."] if cut else []


def explain_zone(
    background: Background,
    machines: Sequence[Machine],
    zone: Node,
    reading: ZoneReading,
    request: Request,
    zones: int = 1,
    timeline: Timeline | None = None,
) -> Explained:
    """Explains one of so many zones. The timeline is that of a service's history."""
    profile, calls = background.profile, reading.calls
    patterns = Patterns(background, machines, reading.unsifted, zone.name)
    insides = Insides(background, calls.rows, zone, zones)
    asked = as_asked(background, zone, reading.slicing)
    explainer = _Explainer(profile, machines, request, asked, insides, patterns)
    split = explainer.split(calls)
    findings = explainer.findings(
        calls, split, asked, worst_spell(timeline, asked.noun) if timeline else None
    )
    statistics = calls.statistics(request.tables)
    groups = list(explainer.groups(reading, split))
    threads = reading.by_thread() if request.by_thread else ()
    return Explained(
        **(vars(findings) | vars(statistics)),
        zone=zone.name,
        gpu=zone.gpu,
        zones_inside=frozenset(insides.zones_inside),
        per=calls.throughput(),
        by=request.slicing.by,
        groups=tuple(with_repeats_marked(findings, groups, request.slicing.by or "")),
        threads=tuple(each.thread_statistics(request.tables) for each in threads),
        histogram=calls.histogram(),
        slowest=calls.slowest(),
        notes=(
            *note_on_all_calls(machines, calls, findings),
            *reading.notes,
            *remarks.on_sampling(calls.count, calls.sampling),
            *describe_coverage(calls.rows.processes),
        ),
        warnings=profile.warnings,
    )


class _ToRead(NamedTuple):
    close: CloseLook
    compared: Compared | None
    indices: Indices  # those of the close look, and then the rest of the compared calls


class _Explainer:
    """Works out the findings for any set of one zone's calls."""

    def __init__(
        self,
        profile: Profile,
        machines: Sequence[Machine],
        request: Request,
        asked: Asked,
        insides: Insides,
        patterns: Patterns,
    ) -> None:
        self._insides = insides
        self._profile = profile
        self._machines = machines
        self._request = request
        self._asked = asked
        self._zone = asked.zone
        self._patterns = patterns

    def split(self, calls: ZoneCalls) -> Split | None:
        return split_calls(calls, self._request.tail, self._asked.noun)

    def findings(
        self,
        calls: ZoneCalls,
        split: Split | None,
        asked: Asked | None,
        spell: Pattern | None = None,
    ) -> Findings:
        """The verdict ends with a command if `asked` says how one can choose these calls."""
        count, sampling, noun = calls.count, calls.sampling, self._asked.noun
        p50_ns, p99_ns = _percentile_ns(calls, 50), _percentile_ns(calls, 99)
        findings = Findings(count, p50_ns, p99_ns, sampling, remarks.too_few(count, sampling, noun))
        opener = None
        if split:
            findings = replace(findings, tail=split.tail)
            size = remarks.on_size(count, split.tail, self._request.slicing.per, sampling)
            if is_negligible(split.tail):
                findings = replace(findings, verdict=remarks.none_slow(size, noun))
            elif split.has_too_few_seen:
                verdict = remarks.too_few_slow(len(split.slowest), size, noun)
                step = with_wider_tail(split.tail.share, asked) if asked else None
                findings = replace(findings, verdict=replace(verdict, next_step=step))
            else:
                findings, opener = self._with_causes(findings, calls, split, size, spell)
        if spell and spell not in findings.patterns:
            verdict = remarks.with_spell(findings.verdict, spell, noun)
            findings = replace(findings, verdict=verdict, patterns=(spell,))
        if not asked or findings.verdict.next_step:
            return findings
        slowest_ns = next((call.duration_ns for call in calls.slowest()), None)
        step = next_step(findings, opener, asked, slowest_ns)
        return replace(findings, verdict=replace(findings.verdict, next_step=step))

    def _with_causes(
        self,
        findings: Findings,
        calls: ZoneCalls,
        split: Split,
        size: Statement,
        spell: Pattern | None,
    ) -> tuple[Findings, Point | None]:
        """Finds the causes, ranks them, and words the verdict. Also returns its opener."""
        tail = split.tail
        breakdown, found, culprits = self._look_inside(calls, split)

        tested = split.tested(calls)
        clues = find_clues(breakdown, found, tail)
        predictors = _find_predictors(calls, tested, tail, clues)
        patterns, cold = self._patterns.find(calls, split, tested)
        if spell:
            patterns = spell, *(each for each in patterns if each.kind != "burst")
        if len(cold) and predictors.causes:
            of_warm = _find_predictors(calls, tested.without(cold, calls, tail.share), tail, clues)
            predictors = without_marks_of_cold_calls(predictors, of_warm)

        causes = with_culprits(rank_causes(breakdown, predictors, clues), culprits)
        parts = breakdown.parts if breakdown else ()
        found = without_bystanders(found, causes, parts, tail)
        without_preemption, hidden = None, []
        if not self._insides.is_followed_once and any(
            cause.kind == "preempted" for cause in causes
        ):
            unpreempted = self._without_preemption(calls, split)
            without_preemption = self.findings(unpreempted, self.split(unpreempted), None)
            hidden = hidden_lines(found.lines, without_preemption.lines)
        lines = rank_lines([*found.lines, *hidden])

        teller = Teller(
            Facts(
                tail=tail,
                size=size,
                causes=causes,
                lines=[line for line in lines if line not in hidden],
                patterns=patterns,
                allocations=read_allocating_lines(
                    causes, lines, predictors, self._insides, calls, split
                ),
                breakdown=breakdown,
                predictors=predictors,
                outliers=remarks.on_outliers(calls.durations[split.slowest[:2]], tail),
                shortage=found.shortage,
                without_preemption=without_preemption,
                hidden_lines=hidden,
            )
        )
        verdict = teller.verdict()
        measured = what_was_measured(self._zone, calls, self._insides, self._machines)
        advice = suggest(causes, lines, breakdown, measured, without_preemption)
        findings = replace(
            findings,
            verdict=verdict,
            causes=causes,
            lines=tuple(lines),
            stacks=found.stacks,
            allocations=tuple(teller.allocations),
            parts=parts,
            patterns=patterns,
            suggestions=tuple(advice),
            without_preemption=without_preemption,
        )
        return findings, teller.opener

    def groups(self, reading: ZoneReading, whole: Split | None) -> Iterator[Group]:
        """The findings for each value of the tag of --by. `whole` is the split of all the calls."""
        key = self._request.slicing.by
        if key is None:
            return
        calls = reading.calls
        slow = whole.slowest if whole else np.empty(0, np.intp)
        groups = list(reading.by_tag(key))
        splits = [self.split(group.calls) for group in groups]
        explainer = self._for_groups([group.calls for group in groups], splits)
        for (value, group, is_in_it), split in zip(groups, splits, strict=True):
            slow_calls = weighted.total(is_in_it[slow], weighted.among(calls.weights, slow))
            asked = self._asked.for_group(
                key, value, is_number(calls.tags[key]) and " to " in value
            )
            yield Group(
                **vars(explainer.findings(group, split, asked)),
                value=value,
                slow_calls=int(slow_calls),
                per=group.throughput(),
            )

    def _for_groups(
        self, groups: Sequence[ZoneCalls], splits: Sequence[Split | None]
    ) -> _Explainer:
        """In a large recording, the groups share one reading of the calls that are followed."""
        explainer = copy.copy(self)
        explainer._insides = insides = self._insides.for_groups(max(len(groups), 1))
        if insides.is_followed_once:
            looks = [
                (calls, explainer._calls_to_read(calls, split))
                for calls, split in zip(groups, splits, strict=True)
                if split and not is_negligible(split.tail)
            ]
            if looks:
                insides.follow_ahead(
                    (calls.positions(read.indices), len(read.close.indices))
                    for calls, read in looks
                )
        return explainer

    def _calls_to_read(self, calls: ZoneCalls, split: Split) -> _ToRead:
        close = split.close_look(self._close_looks(calls, split))
        compared = self._calls_to_compare(calls, split)
        indices = close.indices
        if compared:
            indices = np.append(indices, np.setdiff1d(compared.indices, indices))
        return _ToRead(close, compared, indices)

    def _close_looks(self, calls: ZoneCalls, split: Split) -> int:
        slow_ns = calls.rows.column("duration_ns", calls.positions(split.slow)).mean()
        return self._insides.most_close_looks(slow_ns)

    def _calls_to_compare(self, calls: ZoneCalls, split: Split) -> Compared | None:
        insides = self._insides
        if not insides.stacks or not len(split.typical):
            return None
        typical_call_ns = calls.rows.column("duration_ns", calls.positions(split.typical)).mean()
        limit = insides.most_followed if insides.may_spawn else None
        return choose_calls(calls, split, typical_call_ns, limit)

    def _look_inside(
        self, calls: ZoneCalls, split: Split
    ) -> tuple[Breakdown | None, Lines, Culprits]:
        """Reads the recording again, for what ran inside and beside some of the calls."""
        (close, slow_weights), compared, indices = self._calls_to_read(calls, split)
        accounts, sampled = self._insides.look(calls.positions(indices), len(close))
        found = Lines()
        if compared and sampled:
            found = compared.contrast(sampled, indices, calls, split.tail)
            found = without_marks(found, self._profile.flat)

        durations_ns = calls.rows.column("duration_ns", calls.positions(close)).astype(float)
        if not calls.includes_preemption:
            durations_ns = (durations_ns - accounts.preempted_ns).clip(0)
            accounts.preempted_ns.fill(0)
        elif sampled:
            accounts.put_down_to_sampler(sampled.displaced_ns[: len(close)].astype(float))
        gap = Gap(durations_ns, calls.scales(close), slow_weights, accounts.found)
        found = within_measured_time(found, accounts, gap, split.tail)
        search = StragglerSearch(self._insides, calls.rows, self._zone)
        awaited = search.find(calls.positions(close), accounts, gap, sampled)
        breakdown = break_down(accounts, gap, split.tail, found.lines, awaited.stragglers)
        if breakdown:
            breakdown = with_stragglers(breakdown, awaited, self._insides.background)
        found = without_lag(found, breakdown)
        if breakdown and sampled:
            breakdown = join_lines(breakdown, found.lines, sampled)
        culprits = find_culprits(
            self._machines, calls, close, slow_weights, accounts, gap, found.lines, split.tail.noun
        )
        return breakdown, found, culprits

    def _without_preemption(self, calls: ZoneCalls, split: Split) -> ZoneCalls:
        """If the slow calls can have awaited anything, the slowest are read again for this."""
        rows, at = calls.rows, calls.positions(split.slow)
        is_unbroken = np.array_equal(rows.column("active_ns", at), rows.column("duration_ns", at))
        if is_unbroken and not self._insides.may_spawn:
            return calls.without_preemption(np.empty(0, np.intp), np.empty(0))
        count = _CLOSE_LOOKS_AT_PREEMPTION * self._close_looks(calls, split)
        count = self._insides.most_accounts(
            min(count, len(calls.durations) // 2), self._zone.mean_ns or 0
        )
        slowest = np.argpartition(calls.durations, -count)[-count:]
        accounts = self._insides.accounts(calls.positions(slowest))
        return calls.without_preemption(slowest, accounts.preempted_ns)


def _find_predictors(calls: ZoneCalls, tested: Tested, tail: Tail, clues: Clues) -> Predictors:
    sampled = tested.indices
    sample = Sample(
        calls.durations[sampled].astype(float),
        calls.unpreempted_durations(sampled),
        tested.is_slow,
        tail.typical_ns,
        tail.noun,
        f" {per_item(short(calls.per))}" if calls.per else "",
        tested.weights,
    )
    return find_predictors(list_features(calls, sampled, clues), sample)


def _percentile_ns(calls: ZoneCalls, percent: int) -> float | None:
    return calls.ranked.at_rank(nearest_rank(calls.count, percent)) if calls.count else None
