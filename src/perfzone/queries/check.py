"""Judges rules against a recording, reading a zone's calls only when a rule needs them."""

from collections.abc import Iterable
from dataclasses import replace

from perfzone.analysis.check import Verdict, judge, validate_rule
from perfzone.analysis.choice import EVERY_CALL, Choice
from perfzone.analysis.conditions import AbsentValueError
from perfzone.analysis.model import Node
from perfzone.analysis.profile import build_profile
from perfzone.analysis.rules import Rule, parse_rule
from perfzone.analysis.warnings import why_incomplete
from perfzone.analysis.zone_values import ZoneValues
from perfzone.queries.chosen_totals import read_chosen_totals
from perfzone.queries.narrowing import narrow
from perfzone.recording.directory import Chosen, Progress, Source, ignore_progress
from perfzone.recording.summary import read_summary


def parse_rules(texts: Iterable[str]) -> list[Rule]:
    """Raises ValueError for a rule that is wrong whatever the recording holds."""
    rules = [parse_rule(text) for text in texts]
    for rule in rules:
        validate_rule(rule)
    return rules


def judge_all(
    source: Source,
    rules: Iterable[Rule],
    progress: Progress = ignore_progress,
    choice: Choice = EVERY_CALL,
) -> list[Verdict]:
    summary = read_summary(source, by_thread=False, progress=progress)
    whole = profile = build_profile(summary)
    processes = [process for process, _ in summary.processes]
    warnings = [*summary.warnings]
    for later in summary.later_passes:
        warnings += later.warnings
    if choice:
        chosen = read_chosen_totals(source, choice, progress)
        profile = build_profile(chosen.summary)
        if chosen.narrowed:
            source, summary = chosen.narrowed, chosen.summary
        else:  # Only the history's losses in that time matter.
            warnings = [*chosen.summary.warnings]
            source = _recent_calls(source, choice)
            summary = read_summary(source, by_thread=False)
        warnings += filter(None, [chosen.lacking])
    lost = why_incomplete(processes, warnings)

    def calls_of(zone: Node) -> ZoneValues:
        return ZoneValues(source, summary, zone, progress)

    return [judge(rule, profile, calls_of, lost, whole) for rule in rules]


def _recent_calls(source: Source, choice: Choice) -> Source:
    """Those of a choice that are not in the history, which may be none."""
    try:
        return narrow(source, choice)
    except AbsentValueError:
        return replace(source, chosen=Chosen({}, (), None, {}, None, has_later_passes=False))
