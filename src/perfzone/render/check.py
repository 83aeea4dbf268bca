"""The verdicts of `perfzone check`, as lines of text."""

from collections.abc import Iterator

from rich.text import Text

from perfzone._base.text import counted, duration, printable, shorten
from perfzone.analysis.check import Offender, Verdict
from perfzone.render.table import WIDTH
from perfzone.render.text import paragraph

_MARKS = {"pass": ("ok", "green"), "fail": ("FAILED", "red"), "unknown": ("UNKNOWN", "yellow")}
_INDENT = 9


def verdict_lines(verdict: Verdict) -> Iterator[Text]:
    mark, colour = _MARKS[verdict.outcome]
    yield Text.assemble((mark.ljust(_INDENT), colour), printable(verdict.rule.text))
    if findings := "; ".join(filter(None, [_finding(verdict), verdict.trouble])):
        yield from paragraph(findings, indent=_INDENT)
    for offender in verdict.offenders:
        yield Text(
            " " * _INDENT + shorten(printable(_describe(verdict, offender)), WIDTH - _INDENT), "dim"
        )
    if (more := verdict.offending - len(verdict.offenders)) > 0:
        yield Text(f"{' ' * _INDENT}and {more:,} more", "dim")


def _number(verdict: Verdict, value: float) -> str:
    if verdict.is_time:
        return duration(round(value))
    return f"{value:,.0f}" if abs(value) >= 1000 or value % 1 == 0 else f"{value:.4g}"


def _finding(verdict: Verdict) -> str | None:
    if verdict.value is None:
        return None
    value, calls = _number(verdict, verdict.value), counted(verdict.calls, "call")
    if verdict.on_every_call and verdict.offending:
        return f"{verdict.offending:,} of {calls} broke it"
    if verdict.on_every_call:
        return f"the nearest of {calls} is {value}" if verdict.outcome == "pass" else None
    known = " where it is known" if verdict.outcome == "unknown" else f", over {calls}"
    beyond = f"; {verdict.offending:,} are past the bound" if verdict.offending else ""
    return f"{verdict.rule.condition.quantity} is {value}{known}{beyond}"


def _describe(verdict: Verdict, call: Offender) -> str:
    tags = "".join(f", {key}={value}" for key, value in call.tags.items())
    return (
        f"{_number(verdict, call.value):>9}  at {duration(call.start_ns)}, for "
        f"{duration(call.duration_ns)}, on {call.thread} (pid {call.pid}){tags}"
    )
