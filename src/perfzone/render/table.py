"""Lays out a tree of zones in columns.

Rich's own tables cut long names short and take seconds over a few thousand rows.
"""

from collections.abc import Iterator, Sequence

from rich.cells import cell_len
from rich.text import Text

from perfzone.analysis.model import Node
from perfzone.render.words import duration, percent, printable, quantity, shorten

WIDTH = 100

_INDENTED_LEVELS = 12  # deeper rows give their level as a number
_EVENT_HEADINGS = {"task-clock": "cpu", "page-faults": "faults", "context-switches": "switches"}


def walk(nodes: Sequence[Node], level: int = 0) -> Iterator[tuple[int, Node]]:
    for node in nodes:
        yield level, node
        yield from walk(node.children, level + 1)


def table_lines(roots: Sequence[Node], events: Sequence[str]) -> Iterator[Text]:
    rows = list(walk(roots))
    with_active = any(node.active_ns != node.total_ns for _, node in rows)
    headings = ["calls", "total", *["active"] * with_active, "self", "share", "p50", "p99", "max"]
    headings += (_EVENT_HEADINGS.get(event, printable(event)) for event in events)
    labels = ["zone", *(_label(level, node.name) for level, node in rows)]
    cells = [headings, *(_cells(node, with_active) for _, node in rows)]

    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    longest = max(map(cell_len, labels))
    gap = 2 if longest + sum(widths) + 2 * len(widths) <= WIDTH else 1
    label_width = min(longest, WIDTH - sum(widths) - gap * len(widths))
    for at, (label, row) in enumerate(zip(labels, cells, strict=True)):
        line = Text(label, "cyan" if at else "")
        if cell_len(label) > label_width:  # a long name gets a line of its own
            yield line
            line = Text()
        figures = "".join(cell.rjust(gap + width) for cell, width in zip(row, widths, strict=True))
        padding = " " * (label_width - line.cell_len)
        yield Text.assemble(line, padding, figures, style="" if at else "bold")


def _label(level: int, name: str) -> str:
    indent = "  " * min(level, _INDENTED_LEVELS) + f"[{level}] " * (level > _INDENTED_LEVELS)
    return indent + shorten(printable(name), WIDTH - len(indent))


def _cells(node: Node, with_active: bool) -> list[str]:
    counters = [
        "~" * (counter.status == "estimated")
        + (duration if event == "task-clock" else quantity)(counter.value)
        for event, counter in node.counters.items()
    ]
    return [
        f"{node.calls:,}",
        *map(duration, (node.total_ns, *[node.active_ns] * with_active, node.self_ns)),
        percent(node.share),
        *map(duration, (node.p50_ns, node.p99_ns, node.max_ns)),
        *counters,
    ]
