"""One screen of `perfzone top`. A narrow terminal loses whole columns, not parts of numbers."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

from rich.cells import cell_len
from rich.text import Text

from perfzone._base.text import (
    amount,
    counted,
    duration,
    percent,
    printable,
    rate,
    shorten,
)
from perfzone._base.units import SECOND_NS
from perfzone._base.wall_times import wall_span, wall_time
from perfzone.analysis.delta import Delta, OpenCalls
from perfzone.analysis.model import Node, walk
from perfzone.analysis.selection import Selection
from perfzone.recording.names import key_of, label_zones
from perfzone.render.table import (
    HEADINGS,
    Legend,
    heading_of,
    lay_out,
    marked,
    side_by_side,
    zone_meanings,
)
from perfzone.render.text import paragraph

if TYPE_CHECKING:
    from perfzone.recording.stacks import State

_KEY_HELP = "q quit  s sort ({})  f tree or flat  w whole run or lately  space pause"

_OPEN_CALLS_KEY = " (how long, since when, where, in which zones)"

# Columns are dropped before zones' names get less room than this.
_RESERVED_NAME_WIDTH = 16
_MIN_NAME_WIDTH = 4
_MAX_NAME_WIDTH = 48
_MAX_HEADING_WIDTH = 16
_COLUMN_GAP = 2
_MAX_INDENT_LEVELS = 6

_MAX_OPEN_CALLS = 8
_MAX_THREAD_WIDTH = 16
_MAX_PATH_ZONES = 20
_MIN_PATH_WIDTH = 8
_PLACE_INDENT = 9
_MAX_WARNINGS = 2
_DAY_NS = 24 * 3600 * SECOND_NS

# Every screen has two lines of title, a blank one, the headings, "and N more", and the keys.
_FIXED_LINES = 6


@dataclass
class View:
    """What the user has chosen with the keys."""

    sort: str
    flat: bool
    whole_run: bool = False
    paused: bool = False


def screen(name: str, delta: Delta, view: View, width: int, height: int | None) -> Iterator[Text]:
    """The lines of one screen. With no height they are for a pipe: every row, and no keys."""
    profile = Selection(sort=view.sort).apply(delta.profile)
    rows = list(walk(profile.flat if view.flat else profile.zones))
    footer = _footer(delta, width, height)
    definitions = _definitions(rows, delta, width, height)
    max_rows = len(rows)
    if height:
        max_rows = max(height - len(footer) - len(definitions) - _FIXED_LINES, 1)

    yield Text(f"{shorten(printable(name), width // 3)}: {_state(delta, view)}", "bold")
    span = "the whole run" if delta.is_whole_run else f"the last {duration(delta.span_ns)}"
    when = f"from {wall_span(*profile.span)}" if profile.span else f"that ended in {span}"
    which = printable(f" with {' and '.join(profile.where)}") if profile.where else ""
    covered = f"Calls{which} {when}{_pauses(delta)}, with counters for each call"
    yield from [Text(covered, "dim")] if height else paragraph(covered, "dim")
    yield Text()
    if rows:
        yield from lay_out(*_table(rows[:max_rows], delta, width), width)
    else:
        yield Text("No call has ended.")
    if len(rows) > max_rows:
        yield Text(f"and {len(rows) - max_rows:,} more", "dim")
    else:
        yield Text()
    yield from definitions
    yield from footer
    if height:
        yield Text(_KEY_HELP.format(printable(view.sort)), "dim")


def _pauses(delta: Delta) -> str:
    if delta.recorded_ns is None:
        return " (partly paused)"
    paused_ns = delta.span_ns - delta.recorded_ns
    return f" (less {duration(paused_ns)} paused)" if paused_ns else ""


def _state(delta: Delta, view: View) -> str:
    if delta.running_processes:
        doing = "not recording" if delta.profile.is_paused else "recording"
        state = f"{counted(delta.running_processes, 'process')} {doing}"
    elif delta.is_watched:
        state = "running, but with no zones to record"
    elif not delta.profile.processes and not delta.all_calls:
        state = "no process has begun a zone"  # Nothing tells whether its program has ended.
    else:
        state = "not running"
    paused = " (paused)" if view.paused else ""
    return f"{state}, {counted(delta.all_calls, 'call')}{paused}"


def _definitions(
    rows: Sequence[tuple[int, Node]], delta: Delta, width: int, height: int | None
) -> list[Text]:
    """What the columns mean, unless that would take too much of a small terminal."""
    if not rows:
        return []
    _, columns = _table(rows[:height], delta, width)
    lines = [*Legend(width).define([each[0] for each in columns], zone_meanings(delta.profile))]
    return [*lines, Text()] if not height or len(lines) <= height // 4 else []


def _table(
    rows: Sequence[tuple[int, Node]], delta: Delta, width: int
) -> tuple[list[str], list[tuple[str, ...]]]:
    """The labels, and as many columns as fit. The zones' names get the room that is left."""
    columns = _columns([node for _, node in rows], delta)
    zone_labels = label_zones(map(key_of, [*delta.profile.flat, *(node for _, node in rows)]))
    names = [_indented(marked(node, zone_labels[key_of(node)]), level) for level, node in rows]
    reserved_width = min(max(map(cell_len, names)), _RESERVED_NAME_WIDTH)
    fitting = next(side_by_side(columns, width - reserved_width))

    free_width = width - sum(_COLUMN_GAP + max(map(cell_len, column)) for column in fitting)
    name_width = min(max(free_width, _MIN_NAME_WIDTH), _MAX_NAME_WIDTH)
    labels = ["zone", *(shorten(name, name_width) for name in names)]
    return labels, fitting


def _indented(name: str, level: int) -> str:
    return "  " * min(level, _MAX_INDENT_LEVELS) + printable(name)


def _columns(nodes: Sequence[Node], delta: Delta) -> list[tuple[str, ...]]:
    """Each column is its heading and then a cell for each node. The most important come first."""
    columns = [
        ("calls/s", *(amount(delta.per_second(node.calls)) for node in nodes)),
        ("share", *(percent(node.share) for node in nodes)),
        ("p50", *(duration(node.p50_ns) for node in nodes)),
        ("p99", *(duration(node.p99_ns) for node in nodes)),
        ("max", *(duration(node.max_ns) for node in nodes)),
    ]
    if any(node.errors for node in nodes):
        columns.append(("errors/s", *(amount(delta.per_second(node.errors)) for node in nodes)))
    for name in delta.profile.ratios:
        columns.append((name, *(rate(name, node.ratios[name]) for node in nodes)))
    # The events that the user named go before the default ones, which are those in HEADINGS.
    for event in sorted(delta.profile.events, key=lambda event: event in HEADINGS):
        heading = shorten(printable(heading_of(event, delta.profile.ratios)), _MAX_HEADING_WIDTH)
        columns.append((heading, *(_event_cell(node, event, delta) for node in nodes)))
    return columns


def _event_cell(node: Node, event: str, delta: Delta) -> str:
    """The event's count for each call, with a tilde if that is an estimate."""
    text = delta.profile.unit(event).text(delta.per_call(node, event))
    return f"~{text}" if node.counters[event].status == "estimated" else text


def _footer(delta: Delta, width: int, height: int | None) -> list[Text]:
    """The calls that are open now, and the warnings. A terminal gets only the first few of each."""
    open_calls = delta.open_calls
    warnings = delta.profile.warnings
    if height:
        has_places = any(calls.state for calls in open_calls)
        open_calls = open_calls[: min(height // (6 if has_places else 4), _MAX_OPEN_CALLS)]
        warnings = warnings[:_MAX_WARNINGS]

    lines = []
    if open_calls:
        title = "Open now"
        if len(open_calls) < len(delta.open_calls):
            title += f", the oldest {len(open_calls)} of {len(delta.open_calls):,}"
        lines.append(Text.assemble((title, "bold"), (_OPEN_CALLS_KEY, "dim")))
        for calls in open_calls:
            lines.append(_open_calls_line(calls, width))
            if calls.state:
                lines += _place_lines(calls.state, width, is_cut=bool(height))
        lines.append(Text())
    if delta.shortfall and not height:
        lines += paragraph(f"This covers only {duration(delta.span_ns)}, as {delta.shortfall}.")
    for warning in warnings:
        text = f"Warning: {warning}"
        lines += [Text(printable(text), "yellow")] if height else paragraph(text, "yellow")
    return lines


def _open_calls_line(calls: OpenCalls, width: int) -> Text:
    who = f"{calls.calls:,} awaiting" if calls.thread is None else calls.thread
    who = shorten(printable(who), _MAX_THREAD_WIDTH)
    since = wall_time(calls.timestamp_ns)
    if calls.age_ns < _DAY_NS:  # The date then goes without saying.
        _, since = since.split()
    start = f"{duration(calls.age_ns):>7}  {since}  {printable(calls.process)} {who}  "
    path = printable(" > ".join(calls.zones[-_MAX_PATH_ZONES:]))
    path_width = max(width - cell_len(start), _MIN_PATH_WIDTH)
    return Text.assemble(start, (shorten(path, path_width), "cyan"))


def _place_lines(state: "State", width: int, *, is_cut: bool) -> list[Text]:
    """Where a call is now. If that must be cut to fit one line, the library's frames go first."""
    # These are imported late because they load NumPy, which is needed only for samples.
    from perfzone.analysis.lines.wording import describe_place, describe_wait, named_frames

    wait = describe_wait(state.waiting, state.on, state.holder)
    words = f"{describe_place(state.stack)}, {wait}"
    if not is_cut:
        return list(paragraph(words, indent=_PLACE_INDENT))
    room = max(width - _PLACE_INDENT, _MIN_PATH_WIDTH)
    if cell_len(words) > room:
        words = f"{describe_place(tuple(named_frames(state.stack))[:1])}, {wait}"
    return [Text(" " * _PLACE_INDENT + shorten(printable(words), room))]
