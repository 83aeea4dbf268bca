"""Chooses the one command with which a verdict ends. It must work on the same recording."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from perfzone._base.service_names import DETAIL_TAGS
from perfzone._base.wall_times import Span
from perfzone.analysis.commands import explain_command, reading_command, show_command
from perfzone.analysis.explain.gap import TIMES_AS_OFTEN
from perfzone.analysis.explain.model import Cause, Findings, NextStep, Pattern
from perfzone.analysis.explain.phrases import short
from perfzone.analysis.explain.points import MOST, Point
from perfzone.analysis.explain.sizes import is_input_size
from perfzone.analysis.explain.tail import is_negligible
from perfzone.analysis.grouping import OTHER_VALUES, UNSET
from perfzone.analysis.model import Node
from perfzone.analysis.naming import spelling
from perfzone.analysis.pytorch_zones import is_collective
from perfzone.analysis.tails import MIN_CALLS_FOR_TAIL

_WIDER_TAIL = 5  # times the share of the calls that counted as slow


@dataclass(frozen=True)
class Asked:
    """What was explained, in the terms of a command."""

    recording: Sequence[Path] | None  # None if only Python can reach it
    zone: Node
    zones: Sequence[Node]  # all those of the recording
    noun: str
    where: tuple[str, ...]
    span: Span | None
    per: str | None
    has_samples: bool
    has_ranks: bool  # or other processes, which `ranks` compares likewise

    def for_group(self, key: str, value: str, is_range: bool) -> Asked | None:
        """For the calls of one group of --by, if a condition can choose them."""
        lowest, _, highest = value.partition(" to ")
        where = (f"{key}>={lowest}", f"{key}<={highest}") if is_range else (f"{key}={value}",)
        if value in (UNSET, OTHER_VALUES) or not f"{key}{value}".isprintable():
            return None
        return replace(self, where=(*self.where, *where))

    def spelled(self) -> str:
        return spelling(self.zone, self.zones)

    def other_zone(self, name: str) -> Node | None:
        same = (zone for zone in self.zones if zone.name == name and zone.gpu == self.zone.gpu)
        return min(same, key=lambda zone: zone.automatic, default=None)


def next_step(
    findings: Findings, opener: Point | None, asked: Asked, slowest_ns: int | None
) -> NextStep | None:
    """`slowest_ns` is the duration of the call that was slowest, which may be for its size."""
    spell = next((each for each in findings.patterns if each.is_spell), None)
    if spell and spell.span != asked.span:
        purpose = f"To see why {asked.noun}s were slow during that spell"
        return _explain(purpose, replace(asked, span=spell.span))
    if is_collective(asked.zone.name) and asked.has_ranks:
        return _ranks(asked)
    tail = findings.tail
    if tail and is_negligible(tail):
        return _where_time_goes(asked)

    hidden = findings.without_preemption
    # Nothing more can be learnt of a wait for a CPU, so what lies behind it is followed instead.
    if hidden and isinstance(opener, Cause) and opener.kind == "preempted" and hidden.causes:
        findings, opener = hidden, hidden.causes[0]
    step = _for_straggler(findings.causes, asked) or _for_tag(opener, findings.calls, asked)
    step = step or _for_deeper_zone(findings, opener, asked)
    if not opener:
        step = _for_burst(findings.patterns, asked)
    return step or _close_up(asked, slowest_ns)


def with_wider_tail(share: float, asked: Asked) -> NextStep:
    options = {"tail": f"{min(_WIDER_TAIL * share, 0.5):.2g}"}
    return _explain(f"To count more of the {asked.noun}s as slow", asked, options)


def _explain(purpose: str, asked: Asked, options: Mapping[str, str] | None = None) -> NextStep:
    options = {**({"per": asked.per} if asked.per else {}), **(options or {})}
    words = explain_command(asked.recording, asked.spelled(), asked.where, asked.span, **options)
    return NextStep(purpose, words)


def _explain_other(name: str, asked: Asked) -> NextStep | None:
    zone = asked.other_zone(name)
    if not zone or zone is asked.zone or zone.calls < MIN_CALLS_FOR_TAIL:
        return None
    step = _explain(
        f"To see why the slow calls of {short(name)} are slow", replace(asked, zone=zone, per=None)
    )
    return replace(step, zone=name)


def _report(purpose: str, asked: Asked, *flags: str) -> NextStep | None:
    if not asked.recording:
        return None
    return NextStep(
        purpose, reading_command("report", asked.recording, asked.where, asked.span, flags)
    )


def _ranks(asked: Asked) -> NextStep | None:
    purpose = "To see which rank the others wait for"
    return NextStep(purpose, reading_command("ranks", asked.recording)) if asked.recording else None


def _close_up(asked: Asked, slowest_ns: int | None, purpose: str | None = None) -> NextStep | None:
    """`show` takes no GPU zone, and goes by a call's whole duration even with --per."""
    if asked.zone.gpu or slowest_ns is None:
        return _report("To see it among the other zones", replace(asked, where=(), span=None))
    if not asked.recording:
        return None
    where = (*asked.where, f"duration<={slowest_ns}ns") if asked.per else asked.where
    words = show_command(asked.recording, asked.spelled(), *where, span=asked.span)
    return NextStep(purpose or f"To see what the slowest {asked.noun} did, step by step", words)


def _where_time_goes(asked: Asked) -> NextStep | None:
    """Where every call is as slow as the next, the question is what they all do."""
    purpose = f"To see where all the {asked.noun}s spend their time"
    if asked.has_samples and not asked.zone.gpu and not asked.spelled().startswith("-"):
        return _report(purpose, asked, "--lines", asked.spelled())
    return _report(purpose, asked)


def _for_straggler(causes: Sequence[Cause], asked: Asked) -> NextStep | None:
    cause = next((each for each in causes if each.straggler), None)
    if not cause or not cause.straggler:
        return None
    if is_collective(cause.name) and asked.has_ranks:
        return _ranks(asked)
    # Another thread's calls need not have the tags of those that wait for them.
    elsewhere, name = replace(asked, where=(), per=None), short(cause.name)
    slow_calls, typical_calls = cause.straggler.slow_calls, cause.straggler.typical_calls
    if not typical_calls and (zone := asked.other_zone(cause.name)):
        purpose = f"To see what the slowest call of {name} did"
        return _close_up(replace(elsewhere, zone=zone), zone.max_ns, purpose)
    if slow_calls > TIMES_AS_OFTEN * typical_calls:
        return _report(f"To see how the calls of {name} are shared out", elsewhere, "--by-thread")
    return _explain_other(cause.name, elsewhere)


def _for_tag(opener: Point | None, calls: int, asked: Asked) -> NextStep | None:
    if not isinstance(opener, Cause) or opener.kind != "tag" or opener.effect < MOST:
        return None
    key, value = opener.name, opener.detail
    if value is None:
        if asked.per or not is_input_size(key) or not key.isprintable():
            return None
        purpose = f"To see whether any {asked.noun}s are slow for their size"
        return _explain(purpose, asked, {"per": key})
    narrowed = asked.for_group(key, value, is_range=False)
    has_enough = (opener.share_of_calls or 0) * calls >= MIN_CALLS_FOR_TAIL
    if not narrowed or not has_enough or key != DETAIL_TAGS.get(asked.noun):
        return None
    return _explain(
        f"To see why some {asked.noun}s for that {key} are slower than others", narrowed
    )


def _for_deeper_zone(findings: Findings, opener: Point | None, asked: Asked) -> NextStep | None:
    """Only if the verdict knows no more than that the time is in that zone."""
    zone = findings.verdict.deeper_zone
    if not isinstance(opener, Cause) or opener.kind != "child" or opener.name != zone:
        return None
    # A condition on a duration or a count would mean something else there.
    return _explain_other(zone, replace(asked, where=tuple(filter(_is_equality, asked.where))))


def _is_equality(condition: str) -> bool:
    return "<" not in condition and ">" not in condition


def _for_burst(patterns: Sequence[Pattern], asked: Asked) -> NextStep | None:
    burst = next((each for each in patterns if each.kind == "burst"), None)
    if not burst or not burst.span:
        return None
    return _report(
        "To see all that ran during the burst", replace(asked, where=(), span=burst.span)
    )
