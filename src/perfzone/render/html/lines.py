"""The page's cards of stack samples: flame graphs, annotated source and the costliest lines."""

from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

from perfzone._base.text import approx_duration, counted, percent, printable, quantity, shorten
from perfzone.analysis.lines.allocations import AllocationProfile, describe_allocating_line
from perfzone.analysis.lines.frames import python_part
from perfzone.analysis.lines.model import Line, SourceLine
from perfzone.analysis.lines.profile import LineCost
from perfzone.analysis.lines.wording import (
    describe_frame,
    describe_line,
    describe_place,
    describe_wait,
    short_path,
)
from perfzone.analysis.page.model import Box, LineStudy, ListedLine, Listing, Omitted, Study, Wait
from perfzone.render import columns
from perfzone.render import lines as text
from perfzone.render.html.blocks import (
    Block,
    card,
    command,
    defined_headings,
    label,
    present,
    row,
    table,
    words,
)

_MAX_ROWS = 15
_MIN_ROWS = 5
_MIN_SHARE_OF_A_ROW = 0.01
_ROW_WIDTH = 400
_SOURCE_WIDTH = 160
_TAB_WIDTH = 8
_ESTIMATED = "estimated from stack samples"
_HOW_TO_READ_A_FLAME = (
    "Each box is a line of code, and under it is what that line called. A dashed box is a wait."
)
_HOW_TO_READ_SOURCE = (
    "Times are estimated from stack samples. They include all that the line called, and are blank "
    "if no sample fell there."
)


def contrast_cards(study: Study) -> Iterator[Block | None]:
    """Where a zone's slow calls spent their time, against its typical ones."""
    if not study.boxes:
        return
    flame = {
        "kind": "flame",
        "root": "The average slow call",
        "hint": "Width is time in a slow call.",
        "boxes": [_contrasted_box(box) for box in study.boxes],
    }
    legend = (
        f"Times are {_ESTIMATED}. Orange is extra time: the stronger a box's "
        "colour, the more of it is extra, and a grey box takes as long in a typical call."
    )
    caution = []
    if not study.explained.lines:
        caution.append("No line stands out, so the differences in colour may be chance.")
    yield card(
        "Where a slow call spends its time",
        words("note", f"{_HOW_TO_READ_A_FLAME} {legend}"),
        words("point", *caution),
        flame,
    )
    headings = "slow call", "typical call"
    yield card(
        "The lines that hold the extra time",
        *_source(study.listings, headings, lambda line: [line.ns, line.typical_ns]),
    )


def profile_cards(study: LineStudy) -> list[Block]:
    """Where the time went in a program that has no zones."""
    lines = study.lines
    total_ns = lines.total_ns
    boxes = [
        _box(box, f"{_estimate(box.ns)}, {percent(box.ns / total_ns)} of all")
        for box in study.boxes
    ]
    costs = sorted(
        (cost for group in lines.groups for cost in group.costs), key=lambda cost: -cost.total_ns
    )
    large = sum(cost.total_ns >= _MIN_SHARE_OF_A_ROW * total_ns for cost in costs)
    shown = costs[: min(max(large, _MIN_ROWS), _MAX_ROWS)]
    rows = [_cost_row(cost, total_ns) for cost in shown]
    notes = list(text.notes(lines))
    if len(shown) < len(costs):
        hidden = counted(len(costs) - len(shown), "more row")
        notes.append(f"`perfzone report --lines --min-ms 0` has {hidden} with less time.")
    suggestion = []
    if lines.suggested_zone:
        suggestion = [words("plain", f"{text.WHY_A_ZONE}:"), command(text.command_with_zone(lines))]
    return present(
        card(
            text.headline(lines),
            table(["line", "time", "share", "samples"], rows, columns.LINES),
            words("note", *notes),
            *suggestion,
        ),
        _allocations_card(lines.allocations),
        card(
            "Where the time went, by line",
            words("note", f"{_HOW_TO_READ_A_FLAME} Times are {_ESTIMATED}."),
            {"kind": "flame", "hint": "Width is time.", "boxes": boxes},
        ),
        card(
            "The source of the costliest lines",
            *_source(study.listings, ["time"], lambda line: [line.ns]),
        ),
    )


def _allocations_card(allocations: AllocationProfile | None) -> Block | None:
    if not allocations or not allocations.lines:
        return None
    rows = [
        _place_row(
            describe_allocating_line(line), text.allocation_figures(line, allocations.total_bytes)
        )
        for line in allocations.lines
    ]
    return card(
        text.allocations_headline(allocations),
        table(["line", "bytes", "share", "samples"], rows, columns.ALLOCATIONS),
    )


def extra_time_points(lines: Sequence[Line]) -> Iterator[Block | None]:
    """The lines behind a slow frame or a straggler."""
    for line in lines:
        yield words("point", f"{_estimate(line.extra_ns)} more {describe_line(line)}.")
        yield quote(line.source)


def quote(source: Sequence[SourceLine]) -> Block | None:
    """The source of the lines that a sentence names, to go under it."""
    lines = (
        f"{Path(frame.file).name}:{frame.line}  {_source_text(text.strip())}"
        for frame, text in source
    )
    return words("quote", *lines)


def _estimate(ns: float | None) -> str:
    return f"~{approx_duration(ns)}" if ns else ""


def _box(box: Box, facts: str) -> Block:
    step = box.step
    if isinstance(step, Wait):
        name = describe_wait(step.waiting, step.on)
    elif isinstance(step, Omitted):
        name = "(more frames)"
    else:
        name = describe_frame(step) or "an unknown place"
    fields = {"name": label(name), "level": box.level, "ns": round(box.ns), "facts": facts}
    return {**fields, "wait": True} if isinstance(step, Wait) else fields


def _contrasted_box(box: Box) -> Block:
    extra_ns = max(box.ns - box.typical_ns, 0)
    facts = f"{_estimate(box.ns)} in a slow call, and "
    if not box.typical_ns:
        facts += "in no sample of a typical one"
    elif not extra_ns:
        facts += f"{_estimate(box.typical_ns)} in a typical one"
    else:
        facts += f"{_estimate(box.typical_ns)} in a typical one, so {_estimate(extra_ns)} is extra"
    return {**_box(box, facts), "shade": round(100 * extra_ns / box.ns)}


def _source(
    listings: Sequence[Listing],
    headings: Sequence[str],
    times_of: Callable[[ListedLine], list[float | None]],
) -> Iterator[Block | None]:
    missing = []
    for listing in listings:
        file = label(short_path(listing.file))
        if not listing.lines:
            missing.append(file)
            continue
        numbers = {line.number for line in listing.lines}
        indent = _shared_indent([_source_text(line.text) for line in listing.lines])
        lines = [
            {
                "figures": [*map(_estimate, times_of(line))],
                "number": line.number,
                "text": _source_text(line.text)[indent:],
                "marked": line.is_marked,
                "follows_gap": line.number > min(numbers) and line.number - 1 not in numbers,
            }
            for line in listing.lines
        ]
        all_headings = defined_headings([*headings, "line", ""], columns.SOURCE)
        yield {"kind": "source", "file": file, **all_headings, "lines": lines}
    if any(listing.lines for listing in listings):
        yield words("note", _HOW_TO_READ_SOURCE)
    if missing:
        files = ", ".join(missing)
        yield words("note", f"Missing here, or changed since the run, and so not shown: {files}.")


def _source_text(line: str) -> str:
    whole = printable(line.rstrip().expandtabs(_TAB_WIDTH))
    return whole if len(whole) <= _SOURCE_WIDTH else f"{whole[:_SOURCE_WIDTH]}…"


def _shared_indent(texts: Sequence[str]) -> int:
    return min((len(text) - len(text.lstrip()) for text in texts if text), default=0)


def _cost_row(cost: LineCost, total_ns: int) -> Block:
    name = describe_place(cost.stack)
    if cost.waiting:  # The wait says more than the native function that makes it.
        wait = describe_wait(cost.waiting, cost.on, cost.holder)
        name = f"{describe_place(python_part(cost.stack))}, {wait}"
    cells = _estimate(cost.total_ns), percent(cost.total_ns / total_ns), quantity(cost.samples)
    return _place_row(name, cells)


def _place_row(name: str, cells: Sequence[str]) -> Block:
    """This name is a phrase, and so it gets more room than a zone's."""
    phrase = shorten(printable(name.removeprefix("at ")), _ROW_WIDTH)
    return {**row("", cells), "name": phrase, "wide": True}
