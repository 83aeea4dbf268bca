"""Shows frames as text.

It starts with the average frame as a tree for the GPU, if any, and one for the CPU, in the layout
of ernie's profiler, which native/replay/frame_text.c has. Counters, percentiles and the slowest
frames follow.
"""

import math
from collections.abc import Iterator, Sequence

from rich.cells import cell_len
from rich.text import Text

from perfzone import _replay
from perfzone._base.event_units import unit_of
from perfzone._base.text import (
    MISSING,
    amount,
    approx_duration,
    counted,
    percent,
    printable,
    shorten,
)
from perfzone._base.wall_times import wall_time
from perfzone.analysis.frames.findings import (
    Budget,
    Findings,
    FrameNode,
    FrameTree,
    Growth,
    SlowFrame,
)
from perfzone.analysis.frames.rows import FrameRow
from perfzone.recording.labels import process_label
from perfzone.render.columns import AVERAGE_FRAME, FRAME_TREE, event_meaning
from perfzone.render.table import WIDTH, Legend, heading_of, room_beside, side_by_side
from perfzone.render.text import hanging, paragraph

_MAX_HEADING_WIDTH = 28
_MIN_NAME_WIDTH = 8  # however deeply a name is indented
_MAX_ZONES_LISTED = 5


def frames_lines(
    findings: Findings, cpu: Sequence[FrameRow], gpu: Sequence[FrameRow], brief: bool
) -> Iterator[Text]:
    """`cpu` and `gpu` are the rows that were chosen for display. `brief` gives only the trees."""
    for device, tree, rows in ("GPU", findings.gpu, gpu), ("CPU", findings.cpu, cpu):
        if tree.frames or brief:  # The layout of ernie has even an empty tree.
            yield from _tree_lines(device, tree, rows)
    if brief:
        return
    if not findings.cpu.frames:
        yield Text("No frame has finished. Call pz.frame() once in each turn of the main loop.")
    else:
        yield from Legend().define(FRAME_TREE, FRAME_TREE)
        yield Text()
        yield from _counter_tables(findings, cpu)
        for sentence in times_in_words(findings):
            yield from paragraph(sentence)
        if findings.budget and findings.budget.over:
            yield from paragraph(_worst_in_words(findings.budget))
        yield from _slowest_lines(findings)
    for note in (*_row_notes(findings, len(cpu) + len(gpu)), *findings.notes):
        yield from paragraph(note, "dim")
    for warning in findings.warnings:
        yield from paragraph(f"Warning: {warning}", "yellow")


def times_in_words(findings: Findings) -> Iterator[str]:
    """A sentence on the percentiles of the frames' durations, and one on any budget."""
    figures = ", ".join(f"{name} {format_ms(ms)}" for name, ms in findings.frame_ms.items())
    yield f"Frames {findings.first} to {findings.last}: {figures}."
    if findings.budget:
        yield _budget_in_words(findings.budget, findings.cpu.frames)


def where_it_grew(growth: Growth) -> str:
    """The path of zones and its thread, as in "update > autosave, on MainThread"."""
    path = " > ".join(growth.path) or "outside any zone"
    thread = f"GPU queue {growth.thread}" if growth.gpu else growth.thread
    return f"{path}, on {thread}"


def format_ms(ms: float | None) -> str:
    """A time in milliseconds, in whichever unit suits it."""
    return approx_duration(None if ms is None else ms * 1e6)


def _label(row: FrameRow) -> str:
    indent = "  " * (row.depth + 1)
    return indent + shorten(printable(row.name), max(WIDTH - len(indent), _MIN_NAME_WIDTH))


def _tree_lines(device: str, tree: FrameTree, rows: Sequence[FrameRow]) -> Iterator[Text]:
    for line in _replay.frame_heading(device, tree.ms, tree.frames).splitlines():
        yield Text(line, "bold")
    for row in rows:
        label = _label(row)
        share = math.nan if row.percent is None else row.percent
        text = Text(_replay.frame_line(label, cell_len(label), row.ms, share))
        text.stylize("cyan", 0, len(label))
        yield from text.split()  # A long name gets a line of its own.
    yield Text()


def _nodes_of_rows(tree: FrameTree, rows: Sequence[FrameRow]) -> Iterator[FrameNode]:
    """Finds each row's node in the tree. Threads may share a name, so the time must match too."""
    siblings_at_depth = [tree.zones]
    for row in rows:
        siblings = siblings_at_depth[row.depth]
        node = next(node for node in siblings if node.name == row.name and node.ms == row.ms)
        siblings_at_depth[row.depth + 1 :] = [node.children]
        yield node


def _counter_tables(findings: Findings, rows: Sequence[FrameRow]) -> Iterator[Text]:
    """The calls and counts of each row in the average frame."""
    nodes = list(_nodes_of_rows(findings.cpu, rows))
    if not nodes:
        return
    labels = ["For each frame", *map(_label, rows)]
    calls = [amount(row.calls) if row.depth else "" for row in rows]  # A thread has no calls.
    columns = [("calls", *calls)]
    meanings = {"calls": AVERAGE_FRAME["calls"]}
    for event in nodes[0].counters:
        unit = unit_of(findings.event_names[event])
        heading = shorten(printable(heading_of(event)), _MAX_HEADING_WIDTH)
        meanings[heading] = event_meaning(findings.event_names[event])
        columns.append((heading, *(unit.text(node.counters[event]) for node in nodes)))
    for part in side_by_side(columns, room_beside(labels)):
        yield from Legend().table(labels, part, meanings)
        yield Text()


def _budget_in_words(budget: Budget, frames: int) -> str:
    over = f"{budget.over:,} of {counted(frames, 'frame')}"
    share = f" ({percent(budget.over / frames)})" if budget.over else ""
    return f"Over the budget of {format_ms(budget.ms)}: {over}{share}."


def _worst_in_words(budget: Budget) -> str:
    worst = ", ".join(f"{index} ({format_ms(ms)})" for index, ms in budget.worst)
    if budget.over == len(budget.worst):
        return f"Worst first: {worst}."
    return (
        f"Worst first: {worst} and {budget.over - len(budget.worst):,} more. "
        "--format json lists them all."
    )


def _when_and_where(frame: SlowFrame) -> str:
    return f"at {wall_time(frame.timestamp_ns)} in {process_label(frame.process, with_host=False)}"


def _slowest_lines(findings: Findings) -> Iterator[Text]:
    """With a budget, a frame that kept to it needs no explaining."""
    budget_ms = findings.budget.ms if findings.budget else 0
    slowest = [frame for frame in findings.slowest if frame.ms > budget_ms]
    if not slowest:
        return
    typical = format_ms(slowest[0].typical_ms)
    yield Text()
    yield Text(f"The slowest frames, against a typical {typical}, and what grew in them", "bold")
    for frame in slowest:
        yield Text(f"  Frame {frame.index}: {format_ms(frame.ms)}, {_when_and_where(frame)}")
        for growth in frame.grew:
            extra = f"+{format_ms(growth.extra_ms)}"
            where = shorten(printable(where_it_grew(growth)), WIDTH - 13)
            yield Text(f"  {extra:>9}  {where}")
        if frame.culprit:
            yield from hanging(Text(" " * 4), frame.culprit.evidence)
        if frame.lines:
            # This is imported late because it loads NumPy, which is needed only for samples.
            from perfzone.render.lines import extra_time_rows

            yield from extra_time_rows(frame.lines)


def _all_nodes(findings: Findings) -> list[FrameNode]:
    """The nodes of both trees, breadth first."""
    nodes: list[FrameNode] = []
    level = [*findings.cpu.zones, *findings.gpu.zones]
    while level:
        nodes += level
        level = [child for node in level for child in node.children]
    return nodes


def _row_notes(findings: Findings, rows_shown: int) -> Iterator[str]:
    """Notes on the rows that are hidden, that have no finished call, or that lack a count."""
    nodes = _all_nodes(findings)
    if len(nodes) > rows_shown:
        yield f"{counted(len(nodes) - rows_shown, 'row')} not shown, for depth or a small time."
    still_open = [shorten(node.name, WIDTH // 2) for node in nodes if not node.calls]
    if still_open:
        yield (
            f"No call of {', '.join(still_open[:_MAX_ZONES_LISTED])} ended in these frames, so the "
            "figures are those of the zones inside."
        )
    if any(None in node.counters.values() for node in nodes):
        yield f"{MISSING} Some call had no exact count; `perfzone report` says why."
