"""The page's Frames tab: a chart of frame times, the slowest frames, and the average frame."""

from collections.abc import Iterator, Sequence

from perfzone._base.text import amount, percent
from perfzone.analysis.frames.findings import FrameNode, SlowFrame
from perfzone.analysis.page.model import FrameStudy
from perfzone.render.frames import format_ms, times_in_words, when_and_where, where_it_grew
from perfzone.render.html import blocks
from perfzone.render.html.blocks import Block, card, plain_table, present, words
from perfzone.render.html.lines import extra_time_points
from perfzone.render.html.views import downsampling_notes

_MAX_ROWS = 400


def frames_view(study: FrameStudy) -> list[Block]:
    findings = study.findings
    return present(
        _frame_times_card(study),
        card("The slowest frames", *map(_slow_frame, findings.slowest)),
        card("The average frame", _average_frame_table(findings.cpu.zones)),
        card("The average frame, on the GPU", _average_frame_table(findings.gpu.zones)),
    )


def _frame_times_card(study: FrameStudy) -> Block | None:
    findings = study.findings
    notes = []
    if findings.budget:
        budget_ns = findings.budget.ms * 1e6
    else:
        budget_ns = None
        notes.append("--budget 16.6ms would draw a budget, and count the frames over it.")
    notes += downsampling_notes(len(study.indices), findings.cpu.frames)
    notes += findings.notes

    chart = {
        "kind": "frameTimes",
        "indices": study.indices,
        "starts": study.starts_ns,
        "durations": study.durations_ns,
        "limit": budget_ns,
    }
    return card(
        "Frame times",
        words("lead", *times_in_words(findings)),
        chart,
        words("note", *notes),
    )


def _slow_frame(frame: SlowFrame) -> Block:
    """A collapsed table of what grew, under a line that names the zone that grew most."""
    rows = [
        (where_it_grew(growth), format_ms(growth.ms), format_ms(growth.typical_ms))
        for growth in frame.grew
    ]
    detail = f"frame {frame.index}, against a typical {format_ms(frame.typical_ms)}"
    if frame.grew:
        detail += f": {where_it_grew(frame.grew[0])}"
    return blocks.folded(
        format_ms(frame.ms),
        plain_table([("what grew", "in this frame", "typically"), *rows]),
        blocks.words("note", f"It began {when_and_where(frame)}."),
        words("point", frame.culprit.evidence) if frame.culprit else None,
        extra_time_points(frame.lines),
        detail=blocks.label(detail),
    )


def _average_frame_table(roots: Sequence[FrameNode]) -> Block | None:
    rows = list(_rows(roots, 0))
    if len(rows) > _MAX_ROWS:
        rows[_MAX_ROWS:] = [blocks.row("(`perfzone frames` has the rest)", ["", "", ""])]
    return blocks.table(["zone", "time", "share", "calls"], rows)


def _rows(nodes: Sequence[FrameNode], level: int) -> Iterator[Block]:
    for node in nodes:
        share = None if node.percent is None else node.percent / 100
        cells = format_ms(node.ms), percent(share), amount(node.calls)
        yield blocks.row(node.name, cells, level)
        yield from _rows(node.children, level + 1)
