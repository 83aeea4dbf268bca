"""Judges rules against a recording, reading a zone's calls only when a rule needs them."""

from collections.abc import Iterable

from perfzone.analysis.check import Verdict, judge, validate_rule
from perfzone.analysis.choice import EVERY_CALL, Choice
from perfzone.analysis.model import Node
from perfzone.analysis.profile import build_profile
from perfzone.analysis.rules import Rule, parse_rule
from perfzone.analysis.warnings import why_incomplete
from perfzone.analysis.zone_values import ZoneValues
from perfzone.queries.narrowing import narrow
from perfzone.recording.directory import Progress, Source, ignore_progress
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
        source = narrow(source, choice, progress)
        summary = read_summary(source, by_thread=False, progress=progress)
        profile = build_profile(summary)
    if source.chosen and source.chosen.dropped:
        warnings.append(source.chosen.dropped)
    lost = why_incomplete(processes, warnings)

    def calls_of(zone: Node) -> ZoneValues:
        return ZoneValues(source, summary, zone, progress)

    return [judge(rule, profile, calls_of, lost, whole) for rule in rules]
