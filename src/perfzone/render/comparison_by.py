"""Words what `perfzone compare --by` says, for comparison_formats.py to lay out."""

from collections.abc import Callable, Iterator

from perfzone._base.event_units import Unit
from perfzone._base.text import (
    MISSING,
    amount,
    approx_duration,
    counted,
    list_some,
    percent,
    quantity,
    shorten,
)
from perfzone.analysis.compare.by_tag.calls import P99, TOTALS
from perfzone.analysis.compare.by_tag.doubts import TOO_SMALL
from perfzone.analysis.compare.by_tag.gate import has_more_errors
from perfzone.analysis.compare.by_tag.model import Behind, ComparedBy, PartChange, ValueChange
from perfzone.analysis.compare.model import Change
from perfzone.analysis.compare.runs import TIMES
from perfzone.analysis.lines.wording import describe_line
from perfzone.analysis.stats.intervals import FEWEST_RUNS
from perfzone.render.comparison_formats import (
    MARKS,
    MOST_ROWS,
    Finding,
    Quote,
    Row,
    Worded,
    change_as_percent,
    describe_repeating,
    interval,
    metric_name,
    size,
)

_MOST_NAMED = 3
_DETAIL_WIDTH = 160


def word_comparison_by(compared: ComparedBy, quote: Quote, escape: Quote) -> Worded:
    words = _Words(compared, quote, escape)
    return Worded(
        compared.outcome,
        words.verdict(),
        list(words.findings()),
        list(words.tables()),
        [*_notes(compared), *compared.notes],
        compared.warnings,
    )


def _is_in_doubt(change: Change) -> bool:
    return change.low is not None and change.reason not in (None, TOO_SMALL)


def _has_risen(value: ValueChange) -> bool:
    return any(each.significant and (each.change or 0) > 0 for each in value.changes.values())


def _has_fallen(value: ValueChange) -> bool:
    return any(each.significant and (each.change or 0) < 0 for each in value.changes.values())


def _has_doubts(value: ValueChange) -> bool:
    return any(map(_is_in_doubt, value.changes.values()))


def _makes_more_calls(value: ValueChange) -> bool:
    return any(part.calls and part.calls.head > part.calls.base for part in value.recounted)


def _calls(mean: float) -> str:
    return "1 call" if mean == 1 else f"{amount(mean)} calls"


def _worst_first(value: ValueChange) -> tuple[bool, ...]:
    is_worse = _has_risen(value) or has_more_errors(value) or _makes_more_calls(value)
    return (
        value.outcome != "fail",
        not is_worse,
        value.outcome != "unknown",
        not (_has_fallen(value) or _has_doubts(value)),
    )


class _Words:
    def __init__(self, compared: ComparedBy, quote: Quote, escape: Quote) -> None:
        self._compared = compared
        self._quote = quote
        self._escape = escape
        self._by = escape(compared.by)
        self._values = sorted(compared.values, key=_worst_first)
        self._has_several_zones = len({value.zone for value in compared.values}) > 1

    def _name(self, value: ValueChange) -> str:
        name = self._quote(value.value)
        return f"{name} in {self._quote(value.zone)}" if self._has_several_zones else name

    def _names(self, is_wanted: Callable[[ValueChange], bool]) -> str:
        return list_some(
            [self._name(each) for each in self._values if is_wanted(each)], _MOST_NAMED
        )

    # ---- The verdict ----

    def verdict(self) -> str:
        sentences = list(self._gate_verdict() if self._compared.outcome else self._plain_verdict())
        if (common := self._compared.common_change) and any(map(_has_doubts, self._values)):
            sentences.append(
                f"Nearly every {self._by} moved alike, by about {change_as_percent(common)}, as "
                "with another machine or load."
            )
        if busier := self._names(lambda value: _makes_more_calls(value) and not _has_risen(value)):
            sentences.append(f"More queries or other calls are made in {busier}.")
        if failing := self._names(has_more_errors):
            sentences.append(f"More calls fail in {failing}.")
        return " ".join(sentences)

    def _gate_verdict(self) -> Iterator[str]:
        compared = self._compared
        metric = metric_name(compared.metric, self._quote)
        limit = f"{100 * (compared.fail_above or 0):g}%"
        names = self._names(lambda value: value.outcome == compared.outcome)
        if compared.outcome == "fail":
            yield f"Regression: {metric} rose by more than {limit} in {names}."
        elif compared.outcome == "pass":
            yield f"Passed: in no {self._by} that is gated can {metric} have risen by over {limit}."
        else:
            yield (
                f"Inconclusive: it is not known whether {metric} rose by more than {limit} in "
                f"{names or f'any {self._by}, as none is gated'}."
            )

    def _plain_verdict(self) -> Iterator[str]:
        compared = self._compared
        is_time = compared.units[compared.metric] is Unit.TIME
        more, less = ("Slower", "Faster") if is_time else ("Up", "Down")
        risen, fallen, doubted = map(self._names, (_has_risen, _has_fallen, _has_doubts))
        if risen:
            yield f"{more}: {risen}."
        if fallen:
            yield f"{less}: {fallen}."
        if risen or fallen:
            return
        metric = metric_name(compared.metric, self._quote)
        if doubted:
            few = "one recording a side" if compared.runs == (1, 1) else "so few recordings"
            yield f"Inconclusive: {few} cannot tell whether {doubted} changed."
        elif not compared.has_intervals:
            yield f"Inconclusive: no {self._by} has an interval for its {metric}."
        else:
            highest = max(value.changes[compared.metric].high or 0 for value in self._values)
            yield f"No change of {metric} was found in any {self._by}."
            yield f"The intervals leave room for up to {change_as_percent(highest)}."

    # ---- Each value ----

    def findings(self) -> Iterator[Finding]:
        for value in self._values:
            if remarks := list(dict.fromkeys(self._remarks(value))):
                details = [words for each in value.behind for words in self._behind(each, value)]
                yield Finding(f"{self._name(value)}: {'; '.join(remarks)}", details)

    def _remarks(self, value: ValueChange) -> Iterator[str]:
        if not all(value.calls):
            what = "new" if value.calls.head else "gone"
            if self._compared.lacks_old_calls:
                what = f"not among the {'base' if value.calls.head else 'head'}'s newest calls"
            yield f"{what}, with {counted(max(value.calls), 'call')}"
        doubted = []
        for metric, change in value.changes.items():
            words = f"{metric_name(metric, self._quote)} {size(change)} ({interval(change)})"
            if change.significant:
                yield words
            elif _is_in_doubt(change):
                doubted.append((words, change.reason))
        if doubted:
            figures, reasons = zip(*doubted, strict=True)
            yield f"cannot tell {' or '.join(figures)} from luck: {self._escape(reasons[0])}"
        yield from self._recounted(value)
        if value.have_errors_changed:
            base, head = (percent(n / of) for n, of in zip(value.errors, value.calls, strict=True))
            yield f"errors went from {base} to {head}"
        if value.reason and all(value.reason != reason for _, reason in doubted):
            yield self._escape(value.reason)

    def _behind(self, behind: Behind, value: ValueChange) -> Iterator[str]:
        call = "a slow call" if behind.metric == P99 else "the average call"
        more = "more" if behind.extra_ns > 0 else "less"
        for part in behind.parts:
            extra = approx_duration(abs(part.extra_ns))
            yield f"{call} spends {extra} {more} {self._part(part, value)}"
        for line in behind.lines:
            where = self._escape(describe_line(line))
            if behind.extra_ns < 0:
                where += ", in the base's source"
            yield (
                f"{call} spends about {approx_duration(line.extra_ns)} {more} {where} "
                f"({counted(line.samples, 'sample')})"
            )

    def _part(self, part: PartChange, value: ValueChange) -> str:
        if part.kind == "preempted":
            return "waiting for a CPU"
        if part.zone is None or part.calls is None:
            return f"in {self._quote(value.zone)} itself, outside any other zone"
        words = f"in {self._zone(part)}"
        base, head = part.calls
        if part.is_recounted:
            return f"{words}: {_calls(head)}, against {amount(base)}"
        return f"{words}: {approx_duration(part.ns.head)}, against {approx_duration(part.ns.base)}"

    def _zone(self, part: PartChange) -> str:
        name = self._quote(part.zone or "")
        return (
            f'{name} "{self._escape(shorten(part.detail, _DETAIL_WIDTH))}"' if part.detail else name
        )

    def _recounted(self, value: ValueChange) -> Iterator[str]:
        """Those that were not named as holding a change."""
        named = {(part.zone, part.detail) for each in value.behind for part in each.parts}
        for part in value.recounted:
            if part.calls and (part.zone, part.detail) not in named:
                base, head = part.calls
                yield f"{_calls(head)} of {self._zone(part)}, against {amount(base)}"

    # ---- Tables ----

    def tables(self) -> Iterator[list[Row]]:
        """One for each metric, with the chosen one first."""
        return map(self._table, self._values[0].changes)

    def _table(self, metric: str) -> list[Row]:
        compared = self._compared
        is_chosen = metric == compared.metric
        figure = compared.units[metric].text
        heading = f"{metric_name(metric, self._quote)} by {self._by}"
        rows: list[Row] = [(heading, "base", "head", "change", "interval")]
        if is_chosen:
            rows[0] += ("calls", "gate") if compared.outcome else ("calls",)
        for value in self._values[:MOST_ROWS]:
            change = value.changes[metric]
            doubt = "?" if change.low is not None and change.reason else ""
            row: Row = self._name(value), figure(change.base), figure(change.head)
            row += size(change) + doubt, interval(change)
            if is_chosen:
                row += ("/".join(map(quantity, value.calls)),)
                row += (MARKS[value.outcome],) if compared.outcome else ()
            rows.append(row)
        return rows


def _notes(compared: ComparedBy) -> Iterator[str]:
    base, head = (MISSING if rate is None else amount(rate) for rate in compared.calls_a_second)
    yield (
        f"From {counted(compared.runs.base, 'run')} of the base, at {base} calls a second, and "
        f"{compared.runs.head} of the head, at {head}. With {compared.confidence:.0%} "
        "confidence, every true change is inside its interval."
    )
    changes = [
        change for value in compared.values if all(value.calls) for change in value.changes.values()
    ]
    if any(change.reason == TOO_SMALL for change in changes):
        yield f"A change with ? may be luck, as {TOO_SMALL}."
    elif any(map(_is_in_doubt, changes)):
        yield "A change with ? may be luck."
    for reason in dict.fromkeys(each.reason for each in changes if each.low is None):
        yield f"Where there is no interval: {reason}."
    repeats = {value.changes[compared.metric].repeats for value in compared.values} - {None}
    if repeats:
        yield describe_repeating(compared.metric, all(repeats), compared.runs == (1, 1))
    if compared.is_by_runs:
        yield "Each run is one sample, and figures are the median run's."
    elif repeats != {True}:
        yield (
            "The intervals allow for slow stretches and slow processes, but not for a machine or "
            f"a load that differed throughout. That takes {FEWEST_RUNS} or more recordings a side."
        )
    if compared.metric not in (*TIMES, *TOTALS):
        yield "An event's figure is its mean for each call."
    if compared.outcome and any(not value.outcome for value in compared.values):
        yield "A row with nothing under gate is not tested; --gate chooses which are."
    if len(compared.values) > MOST_ROWS:
        yield f"The JSON has all {len(compared.values):,} values."
