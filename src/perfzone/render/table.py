"""Lays out tables as text: a report's tree of zones, and the columns of any other table.

Rich's own tables are not used, as they cut long names short and take seconds over a few thousand
rows.
"""

import contextlib
import os
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace

from rich.cells import cell_len
from rich.text import Text

from perfzone._base.event_units import Unit
from perfzone._base.text import (
    MISSING,
    approx_duration,
    duration,
    percent,
    printable,
    rate,
    shorten,
)
from perfzone.analysis.event_names import spell_event
from perfzone.analysis.model import Counter, Node, Profile, walk
from perfzone.recording.events import OTHERS
from perfzone.render.columns import PER_ITEM, ZONES, Meanings, event_meaning, ratio_meaning

# Text is laid out for the terminal's width, within these bounds. Both are in terminal cells.
WIDTH = 100
NARROW_WIDTH = 80
SPAWNED_MARK = "+"

# The short headings of the events that are counted by default.
HEADINGS = {"task-clock": "cpu", "page-faults": "faults", "context-switches": "switches"}

# No event is given a heading that any table uses for something else.
_OWN_HEADINGS = {
    *("zone", "calls", "total", "active", "self", "share", "p50", "p99", "max"),
    *("items", "time", "a second", "calls/s", "errors/s", *HEADINGS.values()),
}

_MAX_INDENTED_LEVEL = 12  # Deeper rows give their level as a number.
_HEADING_WIDTH = 44
_GAP = 2  # between columns, if there is room
_LEAST_NAME_WIDTH = 18  # Counters move to a second table before the names get less room than this.

_Column = tuple[str, ...]  # its heading, and then its cells


def _terminal_width() -> int | None:
    """COLUMNS, or else the width of the terminal on standard output or error, if there is one."""
    widths = []
    with contextlib.suppress(KeyError, ValueError):
        widths.append(int(os.environ["COLUMNS"]))
    for descriptor in (1, 2):
        with contextlib.suppress(OSError):
            widths.append(os.get_terminal_size(descriptor).columns)
    return next((min(max(width, NARROW_WIDTH), WIDTH) for width in widths if width > 0), None)


def text_width() -> int:
    return _terminal_width() or NARROW_WIDTH


def table_width() -> int:
    """In a file or a pipe, a table takes more room than text so that each row stays whole."""
    return _terminal_width() or WIDTH


class Legend:
    """Defines each column of one command's output, under the first table that has it."""

    def __init__(self, width: int | None = None) -> None:
        self._width = width
        self._defined: set[tuple[str, str]] = set()

    def table(
        self,
        labels: Sequence[str],
        columns: Sequence[_Column],
        meanings: Meanings,
        room: int | None = None,
    ) -> Iterator[Text]:
        """The lines of `lay_out`, and then those of the definitions."""
        yield from lay_out(labels, columns, room or self._width)
        yield from self.define([column[0] for column in columns], meanings, room)

    def define(
        self, headings: Iterable[str], meanings: Meanings, room: int | None = None
    ) -> Iterator[Text]:
        """As many definitions go on a line as fit there whole."""
        width = room or self._width or text_width()
        line = Text()
        for heading in headings:
            meaning = meanings.get(heading)
            if meaning is None or (heading, meaning) in self._defined:
                continue
            self._defined.add((heading, meaning))
            definition = Text.assemble(printable(heading), (f": {printable(meaning)}.", "dim"))
            if line and line.cell_len + _GAP + definition.cell_len > width:
                yield line
                line = Text()
            if definition.cell_len > width:
                yield Text(f"{printable(heading)}:")
                yield Text(shorten(f"  {printable(meaning)}.", width), "dim")
            else:
                line = Text.assemble(line, " " * _GAP, definition) if line else definition
        if line:
            yield line


def marked(node: Node, name: str) -> str:
    """A row's name, after the mark of a spawned zone if it is one."""
    return f"{SPAWNED_MARK} {name}" if node.spawned else name


def table_lines(roots: Sequence[Node], profile: Profile, legend: Legend) -> Iterator[Text]:
    """A table of times and default counters, and then as many more as the other figures need."""
    rows = list(walk(roots))
    nodes = [node for _, node in rows]
    labels = [_label(level, marked(node, node.name)) for level, node in rows]
    if nodes and nodes[0].gpu:  # A GPU zone has no counters.
        profile = replace(profile, events=(), ratios=())

    default_counts = [
        _count_column(nodes, profile, event, HEADINGS[event])
        for event in profile.events
        if event in HEADINGS
    ]
    main, moved = _time_columns(nodes) + default_counts, []
    room = table_width() - min(max(map(cell_len, labels), default=0), _LEAST_NAME_WIDTH)
    if default_counts and sum(1 + _width(column) for column in main) > room:
        main, moved = _time_columns(nodes), default_counts
    meanings = zone_meanings(profile)
    yield from legend.table(["zone", *labels], main, meanings)

    per_item_title = f"for each of {shorten(printable(profile.per or ''), _HEADING_WIDTH // 2)}"
    more_tables = (
        ("zone", moved + _named_event_columns(nodes, profile)),
        ("other threads, during", _other_thread_columns(nodes, profile)),
        (per_item_title, per_item_columns(nodes, profile)),
    )
    for title, columns in more_tables:
        titled_labels = [title, *labels]
        for part in side_by_side(columns, room_beside(titled_labels)):
            yield Text()
            yield from legend.table(titled_labels, part, meanings)


def _label(level: int, name: str) -> str:
    indent = "  " * min(level, _MAX_INDENTED_LEVEL)
    if level > _MAX_INDENTED_LEVEL:
        indent += f"[{level}] "
    return indent + shorten(printable(name), table_width() - len(indent))


def heading_of(event: str, ratios: Sequence[str] = ()) -> str:
    """What an event's column is called, in a table that also has those ratios."""
    return HEADINGS.get(event) or spell_event(event, {*_OWN_HEADINGS, *ratios})


def zone_meanings(profile: Profile) -> Meanings:
    """What each column of a table of zones means, with those of the recording's events."""
    meanings = {**ZONES, **PER_ITEM}
    for event, full_name in profile.event_names.items():
        meaning = event_meaning(full_name.removeprefix(OTHERS))
        if event.startswith(OTHERS):
            meaning += ", in the process's other threads"
        heading = heading_of(event, profile.ratios)
        # The text shortens a long heading, and the page does not.
        meanings[heading] = meanings[_event_heading(heading)] = meaning
    return meanings | {ratio: ratio_meaning(ratio) for ratio in profile.ratios}


def _event_heading(name: str) -> str:
    return shorten(printable(name), _HEADING_WIDTH)


def has_active_column(nodes: Sequence[Node]) -> bool:
    """Active time is shown only if it differs from some zone's total, as when a call suspends."""
    return any(node.active_ns != node.total_ns for node in nodes)


def _time_columns(nodes: list[Node]) -> list[_Column]:
    columns = [
        ("calls", *[f"{node.calls:,}" for node in nodes]),
        ("total", *[duration(node.total_ns) for node in nodes]),
    ]
    if has_active_column(nodes):
        columns.append(("active", *[duration(node.active_ns) for node in nodes]))
    columns += [
        ("self", *[duration(node.self_ns) for node in nodes]),
        ("share", *[percent(node.share) for node in nodes]),
        ("p50", *[duration(node.p50_ns) for node in nodes]),
        ("p99", *[duration(node.p99_ns) for node in nodes]),
        ("max", *[duration(node.max_ns) for node in nodes]),
    ]
    return columns


def _count_column(nodes: list[Node], profile: Profile, event: str, heading: str) -> _Column:
    cells = (count_text(node.counters[event], profile.unit(event)) for node in nodes)
    return _event_heading(heading), *cells


def _named_event_columns(nodes: list[Node], profile: Profile) -> list[_Column]:
    """The events that the user asked for, and the ratios between them."""
    columns = [
        _count_column(nodes, profile, event, heading_of(event, profile.ratios))
        for event in profile.events
        if event not in HEADINGS and not event.startswith(OTHERS)
    ]
    for ratio in profile.ratios:
        columns.append((ratio, *[rate(ratio, node.ratios[ratio]) for node in nodes]))
    return columns


def _other_thread_columns(nodes: list[Node], profile: Profile) -> list[_Column]:
    """What the process's other threads counted during each zone's calls."""
    columns = []
    for event in profile.events:
        if event.startswith(OTHERS):
            name = event.removeprefix(OTHERS)
            columns.append(_count_column(nodes, profile, event, heading_of(name)))
    return columns


def per_item_columns(nodes: list[Node], profile: Profile) -> list[_Column]:
    """The cost and throughput for each item of the tag or the event that `--per` names."""
    if profile.per is None:
        return []
    events = [event for event in profile.events if not event.startswith(OTHERS)]
    unit = profile.unit(profile.per)
    headings = ["items", "time", "a second"]
    headings += [_event_heading(heading_of(event)) for event in events]

    def cells(node: Node) -> list[str]:
        per_item = node.per_item
        if not per_item:
            return [MISSING] * len(headings)
        row = [
            unit.text(per_item.items),
            approx_duration(per_item.ns),
            unit.text(per_item.per_second),
        ]
        for event in events:
            text = profile.unit(event).text(per_item.counters[event])
            row.append(_mark_if_estimated(text, node.counters[event]))
        return row

    return columns_of(headings, map(cells, nodes))


def count_text(counter: Counter, unit: Unit) -> str:
    return _mark_if_estimated(unit.text(counter.value), counter)


def _mark_if_estimated(text: str, counter: Counter) -> str:
    return f"~{text}" if counter.status == "estimated" else text


def columns_of(headings: Sequence[str], rows: Iterable[Sequence[str]]) -> list[_Column]:
    """Transposes rows of cells into the columns that `lay_out` takes."""
    return list(zip(headings, *rows, strict=True))


def room_beside(labels: Sequence[str]) -> int:
    """The width that is left for columns, if the labels may take up to half a line."""
    width = table_width()
    return width - min(max(map(cell_len, labels)), width // 2)


def side_by_side(columns: list[_Column], room: int) -> Iterator[list[_Column]]:
    """Splits columns into consecutive groups, each of which fits in `room` or is one column."""
    part: list[_Column] = []
    for column in columns:
        if part and sum(_GAP + _width(each) for each in (*part, column)) > room:
            yield part
            part = []
        part.append(column)
    if part:
        yield part


def _width(column: _Column) -> int:
    """Only the heading can have wide characters, so `len` is enough for the cells."""
    return max(cell_len(column[0]), *map(len, column))


def lay_out(
    labels: Sequence[str], columns: Sequence[_Column], room: int | None = None
) -> Iterator[Text]:
    """A table's lines: labels on the left, and right-aligned columns. The first row is headings."""
    room = room or table_width()
    widths = list(map(_width, columns))
    longest_label = max(map(cell_len, labels))
    has_room = longest_label + sum(widths) + _GAP * len(widths) <= room
    gap = _GAP if has_room else 1
    label_width = min(longest_label, room - sum(widths) - gap * len(widths))
    for at, (label, *cells) in enumerate(zip(labels, *columns, strict=True)):
        is_heading = at == 0
        line = Text(label, "" if is_heading else "cyan")
        if cell_len(label) > label_width:  # A long name gets a line of its own.
            yield line
            line = Text()
        figures = "".join(
            " " * (gap + width - cell_len(cell)) + cell
            for cell, width in zip(cells, widths, strict=True)
        )
        padding = " " * (label_width - line.cell_len)
        yield Text.assemble(line, padding, figures.rstrip(), style="bold" if is_heading else "")
