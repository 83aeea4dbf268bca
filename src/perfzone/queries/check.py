"""Judges rules against a recording, reading a zone's calls only when a rule needs them."""

import functools
from collections.abc import Iterable
from dataclasses import replace

from perfzone.analysis.check import Verdict, judge, validate_rule
from perfzone.analysis.choice import EVERY_CALL, Choice
from perfzone.analysis.profile import build_profile
from perfzone.analysis.rules import Rule, parse_rule
from perfzone.analysis.warnings import why_incomplete
from perfzone.queries.narrowing import narrow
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
    source: Source,
    rules: Iterable[Rule],
    progress: Progress = ignore_progress,
    choice: Choice = EVERY_CALL,
) -> list[Verdict]:
    summary = read_summary(source, by_thread=False, progress=progress)
    whole = profile = build_profile(summary)
    if choice:
        source = narrow(source, choice, progress)
        profile = build_profile(read_summary(source, by_thread=False, progress=progress))
    dropped = [source.chosen.dropped] if source.chosen and source.chosen.dropped else []
    lost = why_incomplete([process for process, _ in summary.processes], summary.warnings + dropped)

    # Consecutive rules on one zone share a reading, and only one zone's calls stay in memory.
    @functools.lru_cache(maxsize=1)
    def calls_of(zone: str, gpu: bool) -> Calls:
        calls = read_calls(source, zone, progress, gpu)
        return replace(calls, warnings=calls.warnings + dropped)

    return [judge(rule, profile, calls_of, lost, whole) for rule in rules]
