"""Lays out a tree of zones in columns.

Rich's own tables cut long names short and take seconds over a few thousand rows.
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from rich.cells import cell_len
from rich.text import Text

from perfzone._base.text import (
    MISSING,
    about,
    amount,
    duration,
    percent,
    printable,
    quantity,
    rate,
    shorten,
)
from perfzone.analysis.model import Counter, Node, Profile
from perfzone.analysis.rules import CLOCKS
from perfzone.recording.events import OTHERS

WIDTH = 100

_INDENTED_LEVELS = 12  # deeper rows give their level as a number
_HEADING_WIDTH = 44
HEADINGS = {"task-clock": "cpu", "page-faults": "faults", "context-switches": "switches"}

_Column = tuple[str, ...]  # its heading, and then its cells


def walk(nodes: Sequence[Node], level: int = 0) -> Iterator[tuple[int, Node]]:
    for node in nodes:
        yield level, node
        yield from walk(node.children, level + 1)


def table_lines(roots: Sequence[Node], profile: Profile) -> Iterator[Text]:
    """The times and default counters, and then as many more tables as the named events need."""
    rows = list(walk(roots))
    nodes = [node for _, node in rows]
    labels = ["zone", *(_label(level, node.name) for level, node in rows)]
    with_active = any(node.active_ns != node.total_ns for node in nodes)
    headings = ["calls", "total", *["active"] * with_active, "self", "share", "p50", "p99", "max"]
    times = list(zip(headings, *(_times(node, with_active) for node in nodes), strict=True))

    if nodes and nodes[0].gpu:
        profile = replace(profile, events=(), ratios=())

    def counts(event: str, heading: str) -> _Column:
        cells = (count_text(node.counters[event], profile.event_names[event]) for node in nodes)
        return shorten(printable(heading), _HEADING_WIDTH), *cells

    defaults = [counts(event, HEADINGS[event]) for event in profile.events if event in HEADINGS]
    yield from lay_out(labels, times + defaults)

    named = [event for event in profile.events if event not in HEADINGS]
    own = [counts(event, event) for event in named if not event.startswith(OTHERS)]
    own += ((name, *(rate(name, node.ratios[name]) for node in nodes)) for name in profile.ratios)
    others = [
        counts(event, HEADINGS.get(label, label))
        for event in named
        if (label := event.removeprefix(OTHERS)) != event
    ]
    per_item = f"for each of {shorten(printable(profile.per or ''), _HEADING_WIDTH // 2)}"
    tables = (
        ("zone", own),
        ("other threads, during", others),
        (per_item, per_item_columns(nodes, profile)),
    )
    for title, columns in tables:
        titled = [title, *labels[1:]]
        for part in side_by_side(columns, WIDTH - min(max(map(cell_len, titled)), WIDTH // 2)):
            yield Text()
            yield from lay_out(titled, part)


def per_item_columns(nodes: list[Node], profile: Profile) -> list[_Column]:
    if profile.per is None:
        return []
    events = [event for event in profile.events if not event.startswith(OTHERS)]

    def cells(node: Node) -> list[str]:
        if not (each := node.per_item):
            return [MISSING] * (3 + len(events))
        counts = (
            "~" * (node.counters[event].status == "estimated")
            + (about if profile.event_names[event] in CLOCKS else amount)(each.counters[event])
            for event in events
        )
        return [amount(each.items), about(each.ns), amount(each.per_second), *counts]

    names = (shorten(printable(HEADINGS.get(event, event)), _HEADING_WIDTH) for event in events)
    return list(zip(("items", "time", "a second", *names), *map(cells, nodes), strict=True))


def side_by_side(columns: list[_Column], room: int) -> Iterator[list[_Column]]:
    part: list[_Column] = []
    for column in columns:
        if part and sum(2 + _width(each) for each in (*part, column)) > room:
            yield part
            part = []
        part.append(column)
    if part:
        yield part


def _width(column: _Column) -> int:
    return max(cell_len(column[0]), *map(len, column))


def lay_out(labels: list[str], columns: list[_Column], room: int = WIDTH) -> Iterator[Text]:
    widths = list(map(_width, columns))
    longest = max(map(cell_len, labels))
    gap = 2 if longest + sum(widths) + 2 * len(widths) <= room else 1
    label_width = min(longest, room - sum(widths) - gap * len(widths))
    for at, (label, *row) in enumerate(zip(labels, *columns, strict=True)):
        line = Text(label, "cyan" if at else "")
        if cell_len(label) > label_width:  # a long name gets a line of its own
            yield line
            line = Text()
        figures = "".join(
            " " * (gap + width - cell_len(cell)) + cell
            for cell, width in zip(row, widths, strict=True)
        )
        padding = " " * (label_width - line.cell_len)
        yield Text.assemble(line, padding, figures.rstrip(), style="" if at else "bold")


def _label(level: int, name: str) -> str:
    indent = "  " * min(level, _INDENTED_LEVELS) + f"[{level}] " * (level > _INDENTED_LEVELS)
    return indent + shorten(printable(name), WIDTH - len(indent))


def _times(node: Node, with_active: bool) -> list[str]:
    return [
        f"{node.calls:,}",
        *map(duration, (node.total_ns, *[node.active_ns] * with_active, node.self_ns)),
        percent(node.share),
        *map(duration, (node.p50_ns, node.p99_ns, node.max_ns)),
    ]


def count_text(counter: Counter, full_name: str) -> str:
    text = duration(counter.value) if full_name in CLOCKS else quantity(counter.value)
    return "~" * (counter.status == "estimated") + text
