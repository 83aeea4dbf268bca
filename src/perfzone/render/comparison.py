"""What `perfzone compare` prints: as text, and as Markdown for a pull request."""

import re
from collections.abc import Callable, Iterator

from rich.text import Text

from perfzone._base.text import (
    MISSING,
    amount,
    approx_duration,
    counted,
    list_some,
    printable,
    shorten,
)
from perfzone.analysis.compare.model import Change, Compared, ZoneChange
from perfzone.analysis.compare.runs import CALLS, TIME, TIMES
from perfzone.render.table import WIDTH, lay_out
from perfzone.render.text import paragraph

_MARKS = {"pass": "ok", "fail": "FAILED", "unknown": "UNKNOWN", None: ""}
_COLOURS = {"pass": "bold green", "fail": "bold red", "unknown": "bold yellow", None: "bold"}
_MOST_ROWS = 40
_MOST_FINDINGS = 8
_MOST_ZONES_NAMED = 3
_NEARLY_ALL = 0.9  # of a change

# The two formats share their wording. Each passes in functions that make the user's text safe.
_Quote = Callable[[str], str]
_Row = tuple[str, ...]


def comparison_lines(compared: Compared) -> Iterator[Text]:
    yield from paragraph(_verdict(compared, _plain_name), _COLOURS[compared.outcome])
    for finding in _findings(compared, _plain_name, escape=str):
        first, *rest = paragraph(finding, indent=2)
        yield Text(f"- {first.plain[2:]}")
        yield from rest
    for table in _tables(compared, _plain_name):
        labels, *columns = zip(*table, strict=True)
        yield Text()
        yield from lay_out(list(labels), columns)
    yield Text()
    for note in _notes(compared):
        yield from paragraph(note, "dim")
    for warning in compared.warnings:
        yield from paragraph(f"Warning: {warning}", "yellow")


def markdown_lines(compared: Compared) -> Iterator[str]:
    yield f"**{_verdict(compared, _markdown_name)}**"
    yield ""
    for finding in _findings(compared, _markdown_name, escape=_escape_markdown):
        yield f"- {finding}"
    for headings, *rows in _tables(compared, _markdown_name):
        alignments = [":--"] + ["--:"] * (len(headings) - 1)
        yield ""
        for row in (headings, alignments, *rows):
            yield f"| {' | '.join(row)} |"
    yield ""
    yield _escape_markdown(" ".join(_notes(compared)))
    for warning in compared.warnings:
        yield ""
        yield f"> **Warning:** {_escape_markdown(warning)}"


# ---- Quoting ----


def _plain_name(name: str) -> str:
    return shorten(printable(name), WIDTH // 2)


def _markdown_name(name: str) -> str:
    """A name as code. Backticks cannot hold a backtick, or in a table a bar or a backslash."""
    text = shorten(printable(name), WIDTH)
    return f"<code>{_escape_markdown(text)}</code>" if re.search(r"[`|\\]", text) else f"`{text}`"


def _escape_markdown(text: str) -> str:
    """Writes every character that means something to Markdown or to GitHub as an entity."""
    return re.sub(r"[\\`*_\[\]<>|~&$@#]", lambda found: f"&#{ord(found[0])};", printable(text))


def _metric_name(metric: str, quote: _Quote) -> str:
    """Only an event's name comes from the user."""
    return metric if metric in (*TIMES, CALLS) else quote(metric)


# ---- Sentences ----


def _verdict(compared: Compared, quote: _Quote) -> str:
    def zones_where(is_wanted: Callable[[ZoneChange], bool]) -> str:
        names = [quote(zone.name) for zone in compared.zones if is_wanted(zone)]
        return list_some(names, _MOST_ZONES_NAMED)

    metric = _metric_name(compared.metric, quote)
    limit = f"{100 * (compared.fail_above or 0):g}%"
    changes = [zone.changes[compared.metric] for zone in compared.zones]
    if all(change.head is None for change in changes):
        return f"Inconclusive: no zone of the head has a figure for {metric}."
    if compared.outcome == "fail":
        failed = zones_where(lambda zone: zone.outcome == "fail")
        return f"Regression: {metric} rose by more than {limit} in {failed}."
    if compared.outcome == "pass":
        return f"Passed: in no zone that is gated can {metric} have risen by over {limit}."
    if compared.outcome == "unknown":
        unknown = zones_where(lambda zone: zone.outcome == "unknown")
        return (
            f"Inconclusive: it is not known whether {metric} rose by more than {limit} in "
            f"{unknown or 'any zone, as none is gated'}."
        )
    if changed := zones_where(lambda zone: zone.changes[compared.metric].significant):
        return f"A change of {metric} was found in {changed}."
    if all(change.reason for change in changes):
        return f"Inconclusive: no zone's {metric} has an interval."
    return f"No change of {metric} was found."


def _worst_first(compared: Compared) -> list[ZoneChange]:
    """The zones that failed or are unknown, and then the rest, each in their existing order."""
    return sorted(compared.zones, key=lambda zone: zone.outcome not in ("fail", "unknown"))


def _findings(compared: Compared, quote: _Quote, escape: _Quote) -> Iterator[str]:
    """A line for each zone about which there is something to say."""
    lines = []
    for zone in _worst_first(compared):
        if remarks := list(_remarks(zone, compared, quote, escape)):
            lines.append(f"{quote(zone.name)}: {', '.join(remarks)}")
    yield from lines[:_MOST_FINDINGS]
    if len(lines) > _MOST_FINDINGS:
        yield f"and {len(lines) - _MOST_FINDINGS:,} more"


def _remarks(zone: ZoneChange, compared: Compared, quote: _Quote, escape: _Quote) -> Iterator[str]:
    change = zone.changes[compared.metric]
    calls = zone.changes[CALLS]
    if change.significant:
        yield f"{_size(change)} ({_interval(change)})"
    if zone.origin:
        how_much = "all" if zone.origin.share >= _NEARLY_ALL else "most"
        where = " > ".join(map(quote, zone.origin.path)) or "its own code"
        yield f"{how_much} of it in {where}"
    if change.significant and compared.metric != CALLS and calls.significant:
        yield f"with {_size(calls)} calls"
    if zone.reason:
        yield escape(zone.reason)
    elif change.reason and (not compared.outcome or calls.change is None):
        # Beside a gate, a zone outside it gets a reason only if not even its calls can be compared.
        yield escape(change.reason)


def _notes(compared: Compared) -> Iterator[str]:
    runs = f"{counted(compared.base_runs, 'run')} of the base and {compared.head_runs} of the head"
    if compared.paired:
        runs += ", in turn"
    yield f"From {runs}. Figures are the median run's. Another metric is shown where it changed."
    if compared.detectable is not None:
        verb = "fail" if compared.outcome else "find"
        yield (
            f"The smallest change that this would {verb} four times in five, in any zone that "
            f"matters, is {_percent(compared.detectable, signed=False)}."
        )
    if compared.needs_more_runs:
        yield "More runs would narrow the intervals; --simulator callgrind has no noise."
    if compared.outcome and any(not zone.outcome for zone in compared.zones):
        yield "A zone with no mark is not gated; --gate chooses which are."
    if len(compared.zones) > _MOST_ROWS:
        yield f"The JSON has all {len(compared.zones):,} zones."


# ---- Tables ----


def _tables(compared: Compared, quote: _Quote) -> Iterator[list[_Row]]:
    """All zones by the chosen metric; then, for each other metric, the zones in which it changed.

    The mean and the percentiles get a table only if they are chosen.
    """
    zones = _worst_first(compared)
    if not zones:
        return
    yield _table(compared, compared.metric, zones, quote)
    for metric in zones[0].changes:
        is_total = metric == TIME or metric not in TIMES
        changed = [zone for zone in zones if zone.changes[metric].significant]
        if metric != compared.metric and is_total and changed:
            yield _table(compared, metric, changed, quote)


def _table(compared: Compared, metric: str, zones: list[ZoneChange], quote: _Quote) -> list[_Row]:
    """The first row has the headings."""
    has_gate = metric == compared.metric and compared.outcome is not None
    figure = approx_duration if metric in compared.clocks else amount
    interval = f"{compared.confidence:.0%} interval"
    headings = (_metric_name(metric, quote), "base", "head", "change", interval)
    rows: list[_Row] = [(*headings, "gate") if has_gate else headings]
    for zone in zones[:_MOST_ROWS]:
        change = zone.changes[metric]
        figures = (figure(change.base), figure(change.head), _size(change), _interval(change))
        row = (quote(zone.name), *figures)
        rows.append((*row, _MARKS[zone.outcome]) if has_gate else row)
    return rows


# ---- Numbers ----


def _size(change: Change) -> str:
    return "from 0" if change.base == 0 and change.head else _percent(change.change)


def _interval(change: Change) -> str:
    if change.low is None and change.high is None:
        return MISSING
    return f"{_percent(change.low)} to {_percent(change.high)}"


def _percent(share: float | None, *, signed: bool = True) -> str:
    """The smaller the share, the more decimals it gets. Zero has neither decimals nor a sign."""
    if share is None:
        return MISSING
    if not share:
        return f"{share:.0%}"
    if abs(share) >= 1:
        decimals = 0
    elif abs(share) >= 0.01:
        decimals = 1
    else:
        decimals = 2
    sign = "+" if signed else ""
    return f"{share:{sign}.{decimals}%}"
