"""The results of pz.Counters, pz.bench and `perfzone stat`, as plain lines that need no Rich."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING

from perfzone._base.event_units import Unit, unit_of
from perfzone._base.text import MISSING, counted, duration, printable, rate
from perfzone.analysis.ratios import NOT_COUNTED, describe_tlb_rates
from perfzone.render.columns import COUNTS, Meanings, event_meaning, ratio_meaning

if TYPE_CHECKING:
    from perfzone.counting.meter import Count, Reading


def reading_lines(reading: Reading) -> Iterator[str]:
    """A line for each count and ratio, and then the reasons why any are not exact."""
    rows = [(_value_text(count), printable(label)) for label, count in reading.counts.items()]
    rows += ((rate(name, value), name) for name, value in reading.ratios().items())
    rows.append((duration(reading.elapsed_ns), "elapsed"))
    width = max(len(value) for value, _ in rows)
    yield from (f"{value:>{width}}  {label}" for value, label in rows)

    labels_by_reason: dict[str, list[str]] = {}
    reasons = [(label, count.reason) for label, count in reading.counts.items()]
    for label, reason in (*reasons, *reading.ratio_reasons().items()):
        if reason and reason != NOT_COUNTED:  # The event's own reason says more than that.
            labels_by_reason.setdefault(reason, []).append(label)
    for reason, labels in labels_by_reason.items():
        yield printable(f"{', '.join(labels)}: {reason}.")
    yield from describe_tlb_rates(reading.ratios(), reading.processor)


def reading_meanings(reading: Reading) -> Meanings:
    """What each row of `reading_lines` means, by its label."""
    events = {label: event_meaning(count.event) for label, count in reading.counts.items()}
    ratios = {name: ratio_meaning(name) for name in reading.ratios()}
    return {**events, **ratios, **COUNTS}


def _value_text(count: Count) -> str:
    if count.value is None:
        return MISSING
    unit = unit_of(count.event)
    if unit is not Unit.COUNT:
        text = unit.text(count.value)
    elif count.fractional_scale:
        text = f"{count.amount:,.6g}"
    else:
        text = f"{count.value:,}"
    if count.unit:
        text += f" {printable(count.unit)}"
    return f"~{text}" if count.status == "estimated" else text


def runs_lines(runs: int, kept: int, set_aside: Mapping[str, int]) -> Iterator[str]:
    """How many of pz.bench's runs were kept, and why the others were not."""
    yield f"From {kept:,} of {counted(runs, 'run')}."
    for reason, number in set_aside.items():
        yield printable(f"Set aside {number:,}: {reason}.")
