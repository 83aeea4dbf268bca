"""A comparison as text, and as Markdown for a pull request."""

import re
from collections.abc import Callable, Iterator

from rich.text import Text

from perfzone._base.text import MISSING, about, amount, counted, printable, shorten, some
from perfzone.analysis.compare.model import Change, Compared, ZoneChange
from perfzone.analysis.compare.runs import CALLS, TIMES
from perfzone.render.table import WIDTH, lay_out
from perfzone.render.text import paragraph

_MARKS = {"pass": "ok", "fail": "FAILED", "unknown": "UNKNOWN", None: ""}
_COLOURS = {"pass": "bold green", "fail": "bold red", "unknown": "bold yellow", None: "bold"}
_MOST_ROWS, _MOST_FINDINGS = 40, 8

_Quote = Callable[[str], str]
_Row = tuple[str, ...]


def comparison_lines(compared: Compared) -> Iterator[Text]:
    def name(text: str) -> str:
        return shorten(printable(text), WIDTH // 2)

    yield from paragraph(_verdict(compared, name), _COLOURS[compared.outcome])
    for finding in _findings(compared, name, str):
        first, *rest = paragraph(finding, indent=2)
        yield from (Text(f"- {first.plain[2:]}"), *rest)
    for table in _tables(compared, name):
        labels, *columns = zip(*table, strict=True)
        yield from (Text(), *lay_out(list(labels), columns))
    yield Text()
    for note in _notes(compared):
        yield from paragraph(note, "dim")
    for warning in compared.warnings:
        yield from paragraph(f"Warning: {warning}", "yellow")


def markdown_lines(compared: Compared) -> Iterator[str]:
    yield from (f"**{_verdict(compared, _code)}**", "")
    yield from (f"- {finding}" for finding in _findings(compared, _code, _escaped))
    for heading, *rows in _tables(compared, _code):
        yield ""
        for row in (heading, (":--", *["--:"] * (len(heading) - 1)), *rows):
            yield f"| {' | '.join(row)} |"
    yield from ("", _escaped(" ".join(_notes(compared))))
    for warning in compared.warnings:
        yield from ("", f"> **Warning:** {_escaped(warning)}")


def _escaped(text: str) -> str:
    return re.sub(r"[\\`*_\[\]<>|~&$@#]", lambda found: f"&#{ord(found[0])};", printable(text))


def _code(name: str) -> str:
    text = shorten(printable(name), WIDTH)
    return f"<code>{_escaped(text)}</code>" if re.search(r"[`|\\]", text) else f"`{text}`"


def _percent(share: float | None, sign: str = "+") -> str:
    if share is None:
        return MISSING
    digits = 0 if abs(share) >= 1 or not share else 1 if abs(share) >= 0.01 else 2
    return f"{share:{sign if share else ''}.{digits}%}"


def _limit(compared: Compared) -> str:
    return f"{100 * (compared.fail_above or 0):g}%"


def _verdict(compared: Compared, name: _Quote) -> str:
    def having(wanted: Callable[[ZoneChange], bool]) -> str:
        return some([name(zone.name) for zone in compared.zones if wanted(zone)], 3)

    metric = compared.metric if compared.metric in (*TIMES, CALLS) else name(compared.metric)
    rise = f"rose by more than {_limit(compared)}"
    if not any(zone.changes[compared.metric].head is not None for zone in compared.zones):
        return f"Inconclusive: no zone of the head has a figure for {metric}."
    if compared.outcome == "fail":
        return f"Regression: {metric} {rise} in {having(lambda zone: zone.outcome == 'fail')}."
    if compared.outcome == "pass":
        return (
            f"Passed: in no zone that is gated can {metric} have risen by over {_limit(compared)}."
        )
    if compared.outcome == "unknown":
        unknown = having(lambda zone: zone.outcome == "unknown") or "any zone, as none is gated"
        return f"Inconclusive: it is not known whether {metric} {rise} in {unknown}."
    if changed := having(lambda zone: zone.changes[compared.metric].significant):
        return f"A change of {metric} was found in {changed}."
    if all(zone.changes[compared.metric].reason for zone in compared.zones):
        return f"Inconclusive: no zone's {metric} has an interval."
    return f"No change of {metric} was found."


def _findings(compared: Compared, name: _Quote, words: _Quote) -> Iterator[str]:
    found = []
    for zone in sorted(compared.zones, key=lambda zone: zone.outcome not in ("fail", "unknown")):
        change = zone.changes[compared.metric]
        is_told = zone.changes[CALLS].change is None or not compared.outcome
        parts = [f"{_size(change)} ({_interval(change)})"] * change.significant
        if origin := zone.origin:
            where = " > ".join(map(name, origin.path)) or "its own code"
            parts.append(f"{'all' if origin.share >= 0.9 else 'most'} of it in {where}")
        if change.significant and compared.metric != CALLS and zone.changes[CALLS].significant:
            parts.append(f"with {_size(zone.changes[CALLS])} calls")
        if reason := zone.reason or (change.reason if is_told else None):
            parts.append(words(reason))
        found += [f"{name(zone.name)}: {', '.join(parts)}"] * bool(parts)
    yield from found[:_MOST_FINDINGS]
    if len(found) > _MOST_FINDINGS:
        yield f"and {len(found) - _MOST_FINDINGS:,} more"


def _size(change: Change) -> str:
    return "from 0" if change.base == 0 and change.head else _percent(change.change)


def _interval(change: Change) -> str:
    if change.low is None and change.high is None:
        return MISSING
    return f"{_percent(change.low)} to {_percent(change.high)}"


def _tables(compared: Compared, name: _Quote) -> Iterator[list[_Row]]:
    """All zones by the chosen metric. For each other, those in which it changed."""
    worst_first = sorted(compared.zones, key=lambda zone: zone.outcome not in ("fail", "unknown"))
    metrics = (
        [each for each in worst_first[0].changes if each not in TIMES[1:]] if worst_first else []
    )
    for metric in dict.fromkeys([compared.metric, *metrics]):
        is_chosen, figure = (
            metric == compared.metric,
            about if metric in compared.clocks else amount,
        )
        gated = is_chosen and compared.outcome is not None
        rows: list[_Row] = [
            (
                *(name(zone.name), figure(change.base), figure(change.head)),
                *(_size(change), _interval(change), *[_MARKS[zone.outcome]] * gated),
            )
            for zone in worst_first
            if (change := zone.changes[metric]).significant or is_chosen
        ]
        if rows:
            title = metric if metric in (*TIMES, CALLS) else name(metric)
            headings = "base", "head", "change", f"{compared.confidence:.0%} interval"
            yield [(title, *headings, *["gate"] * gated), *rows[:_MOST_ROWS]]


def _notes(compared: Compared) -> Iterator[str]:
    runs = f"{counted(compared.base_runs, 'run')} of the base and {compared.head_runs} of the head"
    yield (
        f"From {runs}{', in turn' * compared.paired}. Figures are the median run's. Another metric "
        "is shown where it changed."
    )
    if compared.detectable is not None:
        yield (
            f"The smallest change that this would {'fail' if compared.outcome else 'find'} four "
            f"times in five, in any zone that matters, is {_percent(compared.detectable, '')}."
        )
    if compared.needs_more_runs:
        yield "More runs would narrow the intervals; --simulator callgrind has no noise."
    if compared.outcome and any(not zone.outcome for zone in compared.zones):
        yield "A zone with no mark is not gated; --gate chooses which are."
    if len(compared.zones) > _MOST_ROWS:
        yield f"The JSON has all {len(compared.zones):,} zones."
