"""Trees of zones as tables and flame graphs."""

from collections.abc import Iterator, Mapping, Sequence

from perfzone._base.text import counted, duration, percent, rate
from perfzone.analysis.model import Node, Profile
from perfzone.render.html.blocks import Block, Cell, label, row, table, words
from perfzone.render.table import HEADINGS, count_text, per_item_columns, walk

Studies = Mapping[tuple[str, bool], int]  # their numbers, by zone

_UNSEEN = "perfzone could not see when it was suspended, or some of its records are lost"


class Tree:
    """At most so many of the zones: those that took longest, with all that are around them."""

    def __init__(
        self, roots: Sequence[Node], profile: Profile, studies: Studies, most: int
    ) -> None:
        self._profile, self._studies = profile, studies
        every, weights = list(walk(roots)), _weights(roots)
        ranked = sorted(every, key=lambda each: (-weights[id(each[1])], each[0]))
        kept = {id(node) for _, node in ranked[:most]}
        self._rows = [(level, node) for level, node in every if id(node) in kept]
        self._left_out = len(every) - len(self._rows)

    def _study(self, node: Node) -> int | None:
        return self._studies.get((node.name, node.gpu))

    def table(self, *, percentiles: bool = True) -> Block | None:
        nodes = [node for _, node in self._rows]
        columns = dict(self._columns(nodes, percentiles)) if nodes else {}
        rows = (
            row(node.name, cells, level, self._study(node))
            for (level, node), *cells in zip(self._rows, *columns.values(), strict=True)
        )
        return table(["zone", *(heading for _, heading in columns)], rows)

    def note(self) -> Block | None:
        left_out = (
            f"{counted(self._left_out, 'row')} with less time are left out; the JSON has all."
        )
        return words("note", left_out) if self._left_out else None

    def flame(self) -> Block:
        boxes = [
            {
                "name": label(node.name),
                "level": level,
                "study": self._study(node),
                "ns": node.total_ns or 0,
                "facts": f"{duration(node.total_ns)} in {counted(node.calls, 'call')}, "
                f"{percent(node.share)} of all; {duration(node.self_ns)} is its own",
            }
            for level, node in self._rows
        ]
        return {"kind": "flame", "boxes": boxes}

    def _columns(
        self, nodes: list[Node], percentiles: bool
    ) -> Iterator[tuple[tuple[str, str], list[Cell]]]:
        """Each under its kind and its heading, as an event may have any label."""
        profile = self._profile
        yield ("", "calls"), [Cell(f"{node.calls:,}", node.calls) for node in nodes]
        with_active = any(node.active_ns != node.total_ns for node in nodes)
        times = "total", *["active"] * with_active, "self", "share"
        for name in (*times, *["p50", "p99"] * percentiles, "max"):
            yield ("", name), [_time(node, name) for node in nodes]
        if nodes[0].gpu:
            return
        for event, full_name in profile.event_names.items():
            counters = [node.counters[event] for node in nodes]
            cells = [
                Cell(count_text(each, full_name), each.value, each.reason) for each in counters
            ]
            yield ("event", HEADINGS.get(event, event)), cells
        for name in profile.ratios:
            values, lacking = [node.ratios[name] for node in nodes], "it was not counted"
            cells = [Cell(rate(name, each), each, lacking * (each is None)) for each in values]
            yield ("ratio", name), cells
        for heading, *texts in per_item_columns(nodes, profile):
            yield ("per", f"{heading} ({profile.per})"), list(map(Cell, texts))


def _weights(nodes: Sequence[Node]) -> dict[int, int]:
    """No zone weighs less than one inside it."""
    weights: dict[int, int] = {}
    for _, node in reversed(list(walk(nodes))):
        weights[id(node)] = max(
            [node.total_ns or 0, *(weights[id(each)] for each in node.children)]
        )
    return weights


def _time(node: Node, name: str) -> Cell:
    value = node.share if name == "share" else getattr(node, f"{name}_ns")
    text = percent(value) if name == "share" else duration(getattr(node, f"{name}_ns"))
    if value is not None:
        return Cell(text, value)
    if not node.calls:
        return Cell(text, None, "no call finished")
    return Cell(
        text, None, _UNSEEN if name in ("active", "self") else "it is part of an outer call"
    )
