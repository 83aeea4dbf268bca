"""Shows a tree of zones on the page, as a table or as a flame graph."""

from collections.abc import Iterator, Sequence

from perfzone._base.text import counted, duration, percent, rate
from perfzone.analysis.model import Node, Profile, walk
from perfzone.render.html.blocks import Block, Cell, label, row, table, words
from perfzone.render.html.links import Studies
from perfzone.render.table import (
    count_text,
    has_active_column,
    heading_of,
    marked,
    per_item_columns,
    zone_meanings,
)


class Tree:
    """A tree of zones, cut down to the `most` that took longest. Their ancestors are among them."""

    def __init__(
        self, roots: Sequence[Node], profile: Profile, studies: Studies, most: int
    ) -> None:
        self._profile = profile
        self._studies = studies
        all_rows = list(walk(roots))
        self._rows = _heaviest_rows(all_rows, most)
        self._left_out = len(all_rows) - len(self._rows)

    def table(self) -> Block | None:
        if not self._rows:
            return None
        columns = list(self._columns([node for _, node in self._rows]))
        cells_by_row = zip(*(cells for _, cells in columns), strict=True)
        rows = (
            row(marked(node, node.name), cells, level, self._study_index(node))
            for (level, node), cells in zip(self._rows, cells_by_row, strict=True)
        )
        return table(["zone", *(heading for heading, _ in columns)], rows, self._meanings())

    def note(self) -> Block | None:
        """Says how many rows were cut, if any were."""
        if not self._left_out:
            return None
        rows = counted(self._left_out, "row")
        return words("note", f"{rows} with less time are left out; the JSON has all.")

    def flame(self) -> Block:
        boxes = [
            {
                "name": label(marked(node, node.name)),
                "spawned": node.spawned,
                "level": level,
                "study": self._study_index(node),
                "ns": node.total_ns or 0,
                "facts": describe_time(node),
            }
            for level, node in self._rows
        ]
        flame: Block = {"kind": "flame", "boxes": boxes}
        if any(node.spawned for _, node in self._rows):
            flame["hint"] = "Width is total time, plus that of the work which the zone spawned."
        return flame

    def _meanings(self) -> dict[str, str]:
        meanings = dict(zone_meanings(self._profile))
        if self._profile.per:
            for heading, *_ in per_item_columns([], self._profile):
                meanings[self._per_item(heading)] = meanings.get(heading, f"{heading} for an item")
        return meanings

    def _per_item(self, heading: str) -> str:
        return f"{heading} ({self._profile.per})"

    def _study_index(self, node: Node) -> int | None:
        return self._studies.get((node.name, node.gpu))

    def _columns(self, nodes: list[Node]) -> Iterator[tuple[str, list[Cell]]]:
        profile = self._profile
        yield "calls", [Cell(f"{node.calls:,}", node.calls) for node in nodes]
        for heading in _time_headings(nodes):
            yield heading, [_time_cell(node, heading) for node in nodes]
        if nodes[0].gpu:  # A GPU zone has no counters.
            return
        for event in profile.event_names:
            cells = [_count_cell(node, event, profile) for node in nodes]
            yield heading_of(event, profile.ratios), cells
        for ratio in profile.ratios:
            yield ratio, [_ratio_cell(node, ratio) for node in nodes]
        for heading, *texts in per_item_columns(nodes, profile):
            yield self._per_item(heading), list(map(Cell, texts))


def describe_time(node: Node) -> str:
    text = f"{duration(node.total_ns)} in {counted(node.calls, 'call')}"
    if node.share is not None:
        text += f", or {percent(node.share)} of all the time in zones"
    if node.self_ns is not None and node.self_ns != node.total_ns:
        text += f"; {duration(node.self_ns)} of that is in no zone inside it"
    return text


def _heaviest_rows(rows: list[tuple[int, Node]], count: int) -> list[tuple[int, Node]]:
    """Keeps `count` of a tree's rows, in their order, and never a child without its parent.

    Ties go to the outer node.
    """

    def priority(level_and_node: tuple[int, Node]) -> tuple[int, int]:
        level, node = level_and_node
        return -node.largest_ns, level

    kept = {id(node) for _, node in sorted(rows, key=priority)[:count]}
    return [(level, node) for level, node in rows if id(node) in kept]


def _time_headings(nodes: list[Node]) -> list[str]:
    headings = ["total"]
    if has_active_column(nodes):
        headings.append("active")
    return [*headings, "self", "share", "p50", "p99", "max"]


def _time_cell(node: Node, heading: str) -> Cell:
    """Every heading but "share" names a field of the node, as "total" does `total_ns`."""
    if heading == "share":
        cell = Cell(percent(node.share), node.share)
    else:
        ns = getattr(node, f"{heading}_ns")
        cell = Cell(duration(ns), ns)
    if cell.value is None:
        return Cell(cell.text, None, _why_time_is_missing(node, heading))
    return cell


def _why_time_is_missing(node: Node, heading: str) -> str:
    if not node.calls:
        return "no call finished"
    if heading in ("active", "self"):
        return "perfzone could not see when it was suspended, or some of its records are lost"
    return "it is part of an outer call"


def _count_cell(node: Node, event: str, profile: Profile) -> Cell:
    counter = node.counters[event]
    return Cell(count_text(counter, profile.unit(event)), counter.value, counter.reason)


def _ratio_cell(node: Node, ratio: str) -> Cell:
    value = node.ratios[ratio]
    return Cell(rate(ratio, value), value, node.ratio_reasons.get(ratio))
