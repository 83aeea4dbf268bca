"""Shows one call close up, as text that needs no colour and fits in 80 columns."""

from collections.abc import Iterator, Sequence

from rich.text import Text

from perfzone._base.service_names import ID, QUEUE_WAIT_NS, REQUEST
from perfzone._base.text import counted, duration, list_some, ordinal, printable, shorten
from perfzone._base.wall_times import wall_time
from perfzone.analysis.show.calls import detail_keys
from perfzone.analysis.show.model import Call, CloseUp, Count, Division, Listing, Typical
from perfzone.render.columns import CALL_COUNTS, WATERFALL
from perfzone.render.table import NARROW_WIDTH, Legend
from perfzone.render.text import paragraph
from perfzone.render.waterfall import (
    Axis,
    describe_outcome,
    describe_split,
    describe_tags,
    task_name,
    title_of,
    waterfall_lines,
)

_NAME_WIDTH = 50
_TAG_VALUE_WIDTH = 400
_MOST_CALLS_AROUND = 3


def close_up_lines(close_up: CloseUp) -> Iterator[Text]:
    axis = Axis(close_up.call.elapsed_ns)
    yield from _heading(close_up)
    yield Text()
    yield from waterfall_lines(close_up.steps, axis)
    yield from _listing("In the same trace", close_up.same_trace, close_up, axis)
    yield from _listing("Meanwhile in this process", close_up.meanwhile, close_up, axis)
    yield Text()
    yield from Legend(NARROW_WIDTH).define(WATERFALL, WATERFALL)
    for note in (*_legend(close_up), *close_up.notes):
        yield from _wrapped(note, "dim")
    if close_up.matches > 1:
        yield from _wrapped(_describe_matches(close_up))
    for warning in close_up.warnings:
        yield from _wrapped(f"Warning: {warning}", "yellow")


def _wrapped(text: str, style: str = "") -> Iterator[Text]:
    return paragraph(text, style, width=NARROW_WIDTH)


def _heading(close_up: CloseUp) -> Iterator[Text]:
    call = close_up.call
    yield from _wrapped(describe_result(call), "bold")
    if tags := describe_tags(call, set(detail_keys(call.zone)), _TAG_VALUE_WIDTH):
        yield from _wrapped(", ".join(tags))

    place = f"{close_up.process_labels[call.process]}, thread {shorten(call.thread, _NAME_WIDTH)}"
    if task := task_name(call):
        place += f", task {task}"
    yield from _wrapped(f"Began {wall_time(call.timestamp_ns)} in {place}.")
    for outer in calls_around(close_up.inside):
        yield from _wrapped(f"Inside {describe_outer(outer)}.")
    if division := describe_division(close_up.division):
        yield from _wrapped(division)
    if close_up.culprit:
        yield from _wrapped(close_up.culprit.evidence)
    if close_up.typical:
        sort = detail_keys(call.zone)[-1] if call.detail else "zone"
        yield from _wrapped(compare(call, close_up.typical, sort))
    yield from _counts(close_up.counts)


def describe_result(call: Call) -> str:
    """For example, "request GET /items took 1.20s and raised KeyError"."""
    if call.duration_ns is None:
        return f"{title_of(call)} is unfinished after at least {duration(call.elapsed_ns)}"
    result = " and ".join([f"took {duration(call.duration_ns)}", *_how_it_ended(call)])
    return f"{title_of(call)} {result}"


def describe_outer(call: Call) -> str:
    length = duration(call.duration_ns) if call.duration_ns is not None else "unfinished"
    return ", ".join([title_of(call), length, *id_of(call)])


def describe_division(division: Division) -> str | None:
    in_zones_ns, rest = division
    if not in_zones_ns and sum(rest) == rest.unknown_ns:
        return None
    return f"Its time: {describe_split(rest, in_zones_ns)}."


def _counts(counts: Sequence[Count]) -> Iterator[Text]:
    """An event that neither this call nor the median one has is left out."""
    shown = [count for count in counts if count.value != 0 or count.p50]
    if not shown:
        return
    labels = ["counted", *(shorten(printable(count.label), _NAME_WIDTH) for count in shown)]
    columns = [
        ("this call", *(count.unit.text(count.value) for count in shown)),
        ("median", *(count.unit.text(count.p50) for count in shown)),
    ]
    yield Text()
    yield from Legend(NARROW_WIDTH).table(labels, columns, CALL_COUNTS)


def _how_it_ended(call: Call) -> list[str]:
    if call.status == "cancelled":
        return ["was cancelled" + (", as when a client hangs up" if call.zone == REQUEST else "")]
    return describe_outcome(call)


def calls_around(inside: Sequence[Call]) -> Sequence[Call]:
    """The outermost, which has the id, and the nearest."""
    return [*inside[:1], *inside[1:][1 - _MOST_CALLS_AROUND :]]


def id_of(call: Call) -> list[str]:
    return describe_tags(call, call.tags.keys() - {ID}, _TAG_VALUE_WIDTH)


def compare(call: Call, typical: Typical, sort: str) -> str:
    """`sort` says what the typical calls have in common with it, as "zone" or "route" does."""
    calls = f"the newest {typical.calls:,}" if typical.are_newest else f"{typical.calls:,}"
    about = "about " if typical.is_estimate else ""
    text = (
        f"Of {calls} calls of this {sort}, the median took {about}{duration(typical.p50_ns)} "
        f"and the p99 {about}{duration(typical.p99_ns)}"
    )
    if call.duration_ns is None or typical.are_newest or typical.slower_calls is None:
        return f"{text}."
    return f"{text}. This is {_in_order_of_slowness(typical.slower_calls + 1)}."


def _in_order_of_slowness(place: int) -> str:
    return "the slowest" if place == 1 else f"the {ordinal(place)} slowest"


def _listing(title: str, listing: Listing, close_up: CloseUp, axis: Axis) -> Iterator[Text]:
    if not listing.calls:
        return
    yield Text()
    yield Text(title, "bold")
    for call in listing.calls:
        offset_ns = call.timestamp_ns - close_up.call.timestamp_ns
        label = ", ".join([title_of(call), *_facts_beside(call, close_up), *id_of(call)])
        yield from axis.row([(offset_ns, offset_ns + call.elapsed_ns)], "=", label)
    if listing.more:
        parts = [
            f"{count:,} more of {shorten(printable(zone), _NAME_WIDTH)}"
            for zone, count in listing.more.items()
        ]
        yield from _wrapped(f"and {list_some(parts)}", "dim")


def _facts_beside(call: Call, close_up: CloseUp) -> Iterator[str]:
    yield from describe_outcome(call)
    if call.active_ns is not None and call.active_ns != call.duration_ns:
        yield f"active for {duration(call.active_ns)}"
    yield from describe_tags(call, call.tags.keys() - {QUEUE_WAIT_NS}, _NAME_WIDTH)
    if call.process != close_up.call.process:
        yield f"in {close_up.process_labels[call.process]}"
    elif call.tid != close_up.call.tid and (not call.detail or _is_holder(call, close_up)):
        yield f"on thread {shorten(call.thread, _NAME_WIDTH)}"


def _is_holder(call: Call, close_up: CloseUp) -> bool:
    """Whether its thread is one that the waterfall names as having held something."""
    holders = (line.cost.holder for step in close_up.steps for line in step.lines)
    return any(holder and holder.thread == call.thread for holder in holders)


def _legend(close_up: CloseUp) -> Iterator[str]:
    text = (
        "A bar shows when the row ran: # is mostly running, . is mostly waiting, and = is either."
    )
    if any(step.lines for step in close_up.steps):
        text += " ~ is estimated from samples."
    yield text
    if any(step.kind == "others" or step.calls > 1 for step in close_up.steps):
        yield "A row of several calls has their total time. --all gives each call a row."
    if close_up.meanwhile.calls:
        yield "What ran meanwhile need not have held this call up."


def _describe_matches(close_up: CloseUp) -> str:
    place = _in_order_of_slowness(close_up.nth)
    text = f"This is {place} of {counted(close_up.matches, 'call')} that match."
    if close_up.nth < close_up.matches:
        text += f" --nth {close_up.nth + 1} shows the next."
    return text
