"""The verdicts of `perfzone check`, as lines of text."""

from collections.abc import Iterator, Sequence

from rich.text import Text

from perfzone._base.event_units import Unit
from perfzone._base.instants import instant
from perfzone._base.text import byte_size, counted, duration, printable, shorten
from perfzone._base.units import Dimension
from perfzone._base.wall_times import wall_time
from perfzone.analysis.check import Offender, Verdict
from perfzone.render.columns import OFFENDERS
from perfzone.render.table import Legend, text_width
from perfzone.render.text import paragraph

_LABELS = {"pass": ("ok", "green"), "fail": ("FAILED", "red"), "unknown": ("UNKNOWN", "yellow")}
_INDENT = 9  # the width of the column of labels


def check_lines(verdicts: Sequence[Verdict]) -> Iterator[Text]:
    for verdict in verdicts:
        yield from _verdict_lines(verdict)
    if any(verdict.offenders for verdict in verdicts):
        yield Text()
        yield Text("Each call is listed after the figure that the rule tests.", "dim")
        yield from Legend().define(OFFENDERS, OFFENDERS)


def _verdict_lines(verdict: Verdict) -> Iterator[Text]:
    """The rule with its outcome, then what was found, and then the worst calls."""
    label, colour = _LABELS[verdict.outcome]
    yield Text.assemble((label.ljust(_INDENT), colour), printable(verdict.rule.text))

    findings = [text for text in (_finding(verdict), verdict.caveat) if text]
    if findings:
        yield from paragraph("; ".join(findings), indent=_INDENT)

    margin = " " * _INDENT
    for offender in verdict.offenders:
        for line in _offender_lines(verdict, offender):
            yield Text(margin + shorten(printable(line), text_width() - _INDENT), "dim")
    unlisted = verdict.offending - len(verdict.offenders)
    if unlisted > 0:
        yield Text(f"{margin}and {unlisted:,} more", "dim")


def _format_value(verdict: Verdict, value: float) -> str:
    if verdict.is_share:
        return f"{100 * value:.4g}%"
    if verdict.unit is Unit.TIME:
        return duration(round(value))
    if verdict.rule.condition.dimension == Dimension.SIZE:
        return byte_size(value)
    if verdict.unit is Unit.SIZE:  # Against a bound of 2M, "1.95MiB" would seem to pass.
        return f"{value:,.0f}B"
    if abs(value) >= 1000 or value % 1 == 0:
        return f"{value:,.0f}"
    return f"{value:.4g}"


def _finding(verdict: Verdict) -> str | None:
    """Say what was measured, if there is anything to say."""
    if verdict.value is None:
        return None
    value = _format_value(verdict, verdict.value)
    calls = counted(verdict.calls, "call")
    if verdict.on_every_call:
        if verdict.offending:
            return f"{verdict.offending:,} of {calls} broke it"
        return (
            f"of {calls}, the nearest to the bound is {value}"
            if verdict.outcome == "pass"
            else None
        )
    scope = " where it is known" if verdict.outcome == "unknown" else f", over {calls}"
    past_bound = f"; {verdict.offending:,} are past the bound" if verdict.offending else ""
    return f"{verdict.rule.condition.quantity} is {value}{scope}{past_bound}"


def _offender_lines(verdict: Verdict, call: Offender) -> list[str]:
    tags = "".join(f", {key}={value}" for key, value in call.tags.items())
    at = instant(call.start_ns, call.duration_ns)
    first = (
        f"{_format_value(verdict, call.value):>9}  at {at}, for "
        f"{duration(call.duration_ns)}, on {call.thread} in {call.process}"
    )
    rest = f"{wall_time(call.timestamp_ns)}{tags}"
    if len(f"{first}, {rest}") <= text_width() - _INDENT:
        return [f"{first}, {rest}"]
    return [first, f"{'':9}  {rest}"]
