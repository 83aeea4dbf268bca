"""Words what `perfzone compare` says, for comparison_formats.py to lay out."""

import math
from collections.abc import Callable, Iterator

from perfzone._base.resource_names import ALLOCATED_BYTES
from perfzone._base.text import counted, list_some
from perfzone.analysis.compare.model import MOST_RUNS, Compared, ZoneChange
from perfzone.analysis.compare.runs import CALLS, TIME, TIMES
from perfzone.analysis.compare.samples import fewest_runs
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

_MOST_ZONES_NAMED = 3
_NEARLY_ALL = 0.9  # of a change


def word_comparison(compared: Compared, quote: Quote, escape: Quote) -> Worded:
    return Worded(
        compared.outcome,
        _verdict(compared, quote),
        [*_advice(compared, escape), *_findings(compared, quote, escape)],
        list(_tables(compared, quote)),
        [*_notes(compared), *compared.notes],
        compared.warnings,
    )


# ---- Sentences ----


def _verdict(compared: Compared, quote: Quote) -> str:
    def zones_where(is_wanted: Callable[[ZoneChange], bool]) -> str:
        names = [quote(zone.name) for zone in compared.zones if is_wanted(zone)]
        return list_some(names, _MOST_ZONES_NAMED)

    metric = metric_name(compared.metric, quote)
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


def _advice(compared: Compared, escape: Quote) -> Iterator[Finding]:
    """What would decide a gate that noise, or too few runs, left undecided."""
    if compared.runs_needed is None:
        return
    runs = _rounded_up(compared.runs_needed)
    has_noise = compared.needs_more_runs
    words = f"About {runs:,} runs a side would" if has_noise else f"{runs} runs a side might"
    if not compared.paired:
        yield Finding(f"{words} decide it, or fewer in pairs, with --base and --head.")
    elif runs <= MOST_RUNS:
        yield Finding(f"{words} decide it: add --runs {runs}.")
    else:
        yield Finding(f"{words} decide it, which is more than --runs allows.")
    if compared.metric in compared.repeatable:
        return
    count = escape(compared.repeatable[0]) if compared.repeatable else ALLOCATED_BYTES
    flags = f"--metric {count} --fail-above 1%"
    if not (compared.paired or compared.repeatable):
        flags = f"record with -e memory, and use {flags}"
    yield Finding(
        f"Or gate on a count that repeats: {flags}. For instructions, use --simulator callgrind "
        "--roi ZONE."
    )


def _rounded_up(runs: int) -> int:
    """An estimate of over twenty is not good to the last digit."""
    step = 1 if runs <= 20 else 10 if runs <= 200 else 100
    return math.ceil(runs / step) * step


def _worst_first(compared: Compared) -> list[ZoneChange]:
    """The zones that failed or are unknown, and then the rest, each in their existing order."""
    return sorted(compared.zones, key=lambda zone: zone.outcome not in ("fail", "unknown"))


def _findings(compared: Compared, quote: Quote, escape: Quote) -> Iterator[Finding]:
    """One for each zone about which there is something to say."""
    for zone in _worst_first(compared):
        if remarks := list(_remarks(zone, compared, quote, escape)):
            yield Finding(f"{quote(zone.name)}: {', '.join(remarks)}")


def _remarks(zone: ZoneChange, compared: Compared, quote: Quote, escape: Quote) -> Iterator[str]:
    change = zone.changes[compared.metric]
    calls = zone.changes[CALLS]
    if change.significant:
        is_one_figure = change_as_percent(change.low) == change_as_percent(change.high)
        yield size(change) if is_one_figure else f"{size(change)} ({interval(change)})"
    if zone.origin:
        how_much = "all" if zone.origin.share >= _NEARLY_ALL else "most"
        where = " > ".join(map(quote, zone.origin.path)) or "its own code"
        yield f"{how_much} of it in {where}"
    if change.significant and compared.metric != CALLS and calls.significant:
        yield f"with {size(calls)} calls"
    if zone.reason:
        yield escape(zone.reason)
    elif change.reason and (not compared.outcome or calls.change is None):
        # Beside a gate, a zone outside it gets a reason only if not even its calls can be compared.
        yield escape(change.reason)


def _notes(compared: Compared) -> Iterator[str]:
    runs = f"{counted(compared.base_runs, 'run')} of the base and {compared.head_runs} of the head"
    if compared.paired:
        runs += ", in turn"
    yield f"From {runs}. Figures are the median run's. Other metrics have a table if they changed."
    yield from _notes_on_method(compared)
    if compared.detectable is not None and not compared.repeats:
        verb = "fail" if compared.outcome else "find"
        yield (
            f"The smallest change that this would {verb} four times in five, in any zone that "
            f"matters, is {change_as_percent(compared.detectable, signed=False)}."
        )
    if negligible := [zone.name for zone in compared.zones if zone.is_negligible]:
        yield (
            f"Undecided, but too small to matter to the whole even at worst: "
            f"{list_some(negligible, _MOST_ZONES_NAMED)}."
        )
    if compared.outcome and any(not zone.outcome for zone in compared.zones):
        yield "A zone with nothing under gate is not tested; --gate chooses which are."
    if len(compared.zones) > MOST_ROWS:
        yield f"The JSON has all {len(compared.zones):,} zones."


def _notes_on_method(compared: Compared) -> Iterator[str]:
    if any(zone.changes[compared.metric].without_cpu_waits for zone in compared.zones):
        yield (
            "The machine was busy. The changes leave out waiting for a CPU where both sides "
            "waited alike, but the figures include it."
        )
    if compared.repeats is not None:
        is_single = compared.base_runs == compared.head_runs == 1
        yield describe_repeating(compared.metric, compared.repeats, is_single)


# ---- Tables ----


def _tables(compared: Compared, quote: Quote) -> Iterator[list[Row]]:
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


def _table(compared: Compared, metric: str, zones: list[ZoneChange], quote: Quote) -> list[Row]:
    """The first row has the headings."""
    has_gate = metric == compared.metric and compared.outcome is not None
    figure = compared.units[metric].text
    has_few_runs = min(compared.base_runs, compared.head_runs) < fewest_runs(compared.paired)
    is_range = has_few_runs and metric in compared.repeatable
    headings = (
        metric_name(metric, quote),
        "base",
        "head",
        "change",
        "range" if is_range else f"{compared.confidence:.0%} interval",
    )
    rows: list[Row] = [(*headings, "at most", "gate") if has_gate else headings]
    for zone in zones[:MOST_ROWS]:
        change = zone.changes[metric]
        figures = (figure(change.base), figure(change.head), size(change), interval(change))
        row = (quote(zone.name), *figures)
        at_most = change_as_percent(change.at_most)
        rows.append((*row, at_most, MARKS[zone.outcome]) if has_gate else row)
    return rows
