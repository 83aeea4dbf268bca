"""Judges rules against a recording, reading each zone's calls as its rules come."""

import functools
from collections.abc import Iterable

from perfzone.analysis.check import Verdict, check_wording, judge
from perfzone.analysis.profile import build_profile
from perfzone.analysis.rules import Rule, parse_rule
from perfzone.recording.calls import read_calls
from perfzone.recording.directory import Progress, Source, ignore_progress
from perfzone.recording.summary import read_summary


def parse_rules(texts: Iterable[str]) -> list[Rule]:
    rules = list(map(parse_rule, texts))
    for rule in rules:
        check_wording(rule)
    return rules


def judge_all(
    source: Source, rules: Iterable[Rule], progress: Progress = ignore_progress
) -> list[Verdict]:
    profile = build_profile(read_summary(source, False, progress))
    calls_of = functools.lru_cache(1)(lambda zone, gpu: read_calls(source, zone, progress, gpu))
    return [judge(rule, profile, calls_of) for rule in rules]
