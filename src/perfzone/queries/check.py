"""Judges rules against a recording, reading a zone's calls only when a rule needs them."""

import functools
from collections.abc import Iterable

from perfzone.analysis.check import Verdict, judge, validate_rule
from perfzone.analysis.profile import build_profile
from perfzone.analysis.rules import Rule, parse_rule
from perfzone.analysis.warnings import why_incomplete
from perfzone.recording.calls import Calls, read_calls
from perfzone.recording.directory import Progress, Source, ignore_progress
from perfzone.recording.summary import read_summary


def parse_rules(texts: Iterable[str]) -> list[Rule]:
    """Raises ValueError for a rule that is wrong whatever the recording holds."""
    rules = [parse_rule(text) for text in texts]
    for rule in rules:
        validate_rule(rule)
    return rules


def judge_all(
    source: Source, rules: Iterable[Rule], progress: Progress = ignore_progress
) -> list[Verdict]:
    summary = read_summary(source, by_thread=False, progress=progress)
    profile = build_profile(summary)
    lost = why_incomplete([process for process, _ in summary.processes], summary.warnings)

    # Consecutive rules on one zone share a reading, and only one zone's calls stay in memory.
    @functools.lru_cache(maxsize=1)
    def calls_of(zone: str, gpu: bool) -> Calls:
        return read_calls(source, zone, progress, gpu)

    return [judge(rule, profile, calls_of, lost) for rule in rules]
