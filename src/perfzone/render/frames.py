"""Frames as text: ernie's two trees, column for column, and then what perfzone adds."""

from collections.abc import Iterator, Sequence

from rich.cells import cell_len
from rich.text import Text

from perfzone._base.text import MISSING, about, amount, counted, percent, printable, shorten, some
from perfzone.analysis.frames.findings import Findings, FrameNode, Growth, Tree
from perfzone.analysis.frames.rows import FrameRow
from perfzone.analysis.rules import CLOCKS
from perfzone.render.table import HEADINGS, WIDTH, lay_out, side_by_side
from perfzone.render.text import paragraph

_NAME_WIDTH = 56
_FRAMES_NAMED = 12


def frames_lines(
    findings: Findings, cpu: Sequence[FrameRow], gpu: Sequence[FrameRow], brief: bool
) -> Iterator[Text]:
    yield from _tree("GPU", findings.gpu, gpu)
    yield from _tree("CPU", findings.cpu, cpu)
    if brief:
        return
    if not findings.cpu.frames:
        yield Text("No frame has finished. Call pz.frame() once in each turn of the main loop.")
    else:
        yield from _counters(findings.cpu, cpu)
        for sentence in times_in_words(findings):
            yield from paragraph(sentence)
        yield from _slowest(findings)
    for note in (*_row_notes(findings, [*cpu, *gpu]), *findings.notes):
        yield from paragraph(note, "dim")
    for warning in findings.warnings:
        yield from paragraph(f"Warning: {warning}", "yellow")


def _label(row: FrameRow) -> str:
    indent = "  " * (row.depth + 1)
    return indent + shorten(printable(row.name), max(WIDTH - len(indent), 8))


def _tree(side: str, tree: Tree, rows: Sequence[FrameRow]) -> Iterator[Text]:
    yield Text(f"{'':{_NAME_WIDTH}} Duration (ms)    Percent", "bold")
    yield Text(f"{f'{side} total':{_NAME_WIDTH}}{tree.ms:13.3f} ({tree.frames} frames)", "bold")
    for row in rows:
        label = _label(row)
        if cell_len(label) > _NAME_WIDTH:  # a long name gets a line of its own
            yield Text(label, "cyan")
            label = ""
        share = MISSING if row.percent is None else f"{row.percent:.2f}%"
        padding = " " * (_NAME_WIDTH - cell_len(label))
        yield Text.assemble((label, "cyan"), f"{padding}{row.ms:13.3f}{share:>11}")
    yield Text()


def _nodes_of(tree: Tree, rows: Sequence[FrameRow]) -> Iterator[FrameNode]:
    """Threads may share a name, and differ then in their time."""
    levels = [tree.zones]
    for row in rows:
        node = next(
            node for node in levels[row.depth] if (node.name, node.ms) == (row.name, row.ms)
        )
        levels[row.depth + 1 :] = [node.children]
        yield node


def _counters(tree: Tree, rows: Sequence[FrameRow]) -> Iterator[Text]:
    nodes = list(_nodes_of(tree, rows))
    if not nodes:
        return
    labels = ["For each frame", *map(_label, rows)]
    columns = [("calls", *(amount(row.calls) if row.depth else "" for row in rows))]
    for event in nodes[0].counters:
        words = about if event.rpartition(".")[2] in CLOCKS else amount
        heading = shorten(printable(HEADINGS.get(event, event)), _NAME_WIDTH // 2)
        columns.append((heading, *(words(node.counters[event]) for node in nodes)))
    for part in side_by_side(columns, WIDTH - min(max(map(cell_len, labels)), WIDTH // 2)):
        yield from lay_out(labels, part)
        yield Text()


def _ms(ms: float | None) -> str:
    return about(None if ms is None else ms * 1e6)


def times_in_words(findings: Findings) -> Iterator[str]:
    figures = ", ".join(f"{name} {_ms(ms)}" for name, ms in findings.frame_ms.items())
    yield f"Frames {findings.first} to {findings.last}: {figures}."
    if budget := findings.budget:
        frames = findings.cpu.frames
        which = some(list(map(str, budget.frames)), _FRAMES_NAMED)
        yield (
            f"Over the budget of {_ms(budget.ms)}: {budget.over:,} of {counted(frames, 'frame')}"
            + f" ({percent(budget.over / frames)}): {which}" * bool(which)
            + "."
        )


def _slowest(findings: Findings) -> Iterator[Text]:
    if findings.slowest:
        yield Text()
        typical = _ms(findings.slowest[0].typical_ms)
        yield Text(
            f"The slowest frames, against a typical {typical}, and what grew in them", "bold"
        )
    for frame in findings.slowest:
        yield Text(f"  Frame {frame.index}: {_ms(frame.ms)}")
        for growth in frame.grew:
            more = f"+{_ms(growth.ms - growth.typical_ms)}"
            yield Text(f"  {more:>9}  {shorten(printable(where_it_grew(growth)), WIDTH - 13)}")


def where_it_grew(growth: Growth) -> str:
    place = f"GPU queue {growth.thread}" if growth.gpu else growth.thread
    return f"{' > '.join(growth.path) or 'outside any zone'}, on {place}"


def _row_notes(findings: Findings, shown: Sequence[FrameRow]) -> Iterator[str]:
    nodes = [*findings.cpu.zones, *findings.gpu.zones]
    for node in nodes:
        nodes += node.children
    if len(nodes) > len(shown):
        yield f"{counted(len(nodes) - len(shown), 'row')} not shown, for depth or a small time."
    if still_open := [shorten(node.name, WIDTH // 2) for node in nodes if not node.calls]:
        yield (
            f"No call of {', '.join(still_open[:5])} ended in these frames, so the figures are "
            "those of the zones inside."
        )
    if any(None in node.counters.values() for node in nodes):
        yield f"{MISSING} Some call had no exact count; `perfzone report` says why."
