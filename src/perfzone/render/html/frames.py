"""The page's Frames tab: the budget, a chart, the frames over that budget and the average frame.

The reader gives the budget, so assets/frames.js makes the list, and each frame's view.
"""

from collections.abc import Iterator, Sequence

from perfzone._base.text import amount, percent
from perfzone._base.units import MILLISECOND_NS
from perfzone._base.wall_times import wall_time
from perfzone.analysis.commands import reading_command
from perfzone.analysis.frames.findings import MIN_GROWTH_SHARE, MIN_SLOWDOWN, FrameNode, Place
from perfzone.analysis.page.model import FrameStudy, Overview
from perfzone.render.columns import AVERAGE_FRAME, FRAME_LIST, GROWTH
from perfzone.render.frames import format_ms, times_in_words
from perfzone.render.html import blocks
from perfzone.render.html.blocks import Block, card, defined_headings, label, present, words
from perfzone.render.html.calls import TEXT_WIDTHS, process_facts
from perfzone.render.html.lines import extra_time_points
from perfzone.render.html.links import Studies
from perfzone.render.html.packs import pack, pack_list
from perfzone.render.html.views import downsampling_notes
from perfzone.render.html.waterfalls import Waterfalls

_MAX_ROWS = 400
_MOST_ZONES_OF_A_PATH = 4


def frames_view(study: FrameStudy, studies: Studies) -> list[Block]:
    findings = study.findings
    percentiles, *_ = times_in_words(findings)
    chart = {
        "kind": "budgetedFrames",
        "indices": study.indices,
        "starts": study.starts_ns,
        "durations": study.durations_ns,
    }
    notes = (*downsampling_notes(len(study.indices), findings.cpu.frames), *findings.notes)
    return present(
        card(
            "Frame times",
            words("lead", percentiles),
            {"kind": "budgetField"},
            chart,
            words("note", *notes),
        ),
        {"kind": "frameList"},
        card("The average frame", _average_frame(findings.cpu.zones, studies, gpu=False)),
        card(
            "The average frame, on the GPU", _average_frame(findings.gpu.zones, studies, gpu=True)
        ),
    )


def frames_data(overview: Overview, studies: Studies) -> Block | None:
    """What assets/frames.js needs to list the frames and to open them, on any tab."""
    study = overview.frames
    if not study:
        return None
    findings, listed, profile = study.findings, study.listed, overview.profile
    breakdowns, budget = listed.breakdowns, findings.budget
    columns = {
        "indices": listed.indices,
        "starts": listed.starts_ns,
        "durations": listed.durations_ns,
        "threads": [*map(label, listed.threads)],
        "ladder": study.ladder._asdict(),
        "parts": {
            **breakdowns._asdict(),
            "places": [_place(place, studies) for place in breakdowns.places],
        },
    }
    return {
        "count": findings.cpu.frames,
        "slowest": listed.slowest,
        "budget": budget and {"ns": round(budget.ms * MILLISECOND_NS), "over": budget.over},
        "typical_ns": study.typical_ns,
        "least_slowdown": MIN_SLOWDOWN,
        "least_growth": MIN_GROWTH_SHARE,
        "process": list(process_facts(study.process)),
        "command": reading_command("frames", overview.recording, profile.where, profile.span),
        "list": defined_headings(["frame", *FRAME_LIST], FRAME_LIST),
        "breakdown": defined_headings(["where", *GROWTH], GROWTH),
        "listed": pack(columns),
        "close_ups": pack_list(list(_close_ups(overview, study, studies))),
    }


def _place(place: Place, studies: Studies) -> Block:
    """A path that is too long loses its middle. Each zone has the number of its view."""
    zones = [(label(name), studies.get((name, place.gpu))) for name in place.path]
    if len(zones) > _MOST_ZONES_OF_A_PATH:
        zones[1 : 2 - _MOST_ZONES_OF_A_PATH] = [("…", None)]
    return {
        "zones": zones,
        "thread": label(f"GPU queue {place.thread}" if place.gpu else place.thread),
    }


def _close_ups(overview: Overview, study: FrameStudy, studies: Studies) -> Iterator[Block]:
    """The lines and the timeline of each of the first few listed frames."""
    waterfalls, listed = Waterfalls(overview, studies, TEXT_WIDTHS[1]), study.listed
    explained = {frame.index: frame for frame in study.findings.slowest}
    for at, meanwhile in enumerate(overview.in_frames):
        from_ns = overview.origin_ns + listed.starts_ns[at]
        where = from_ns, listed.durations_ns[at], study.process, listed.threads[at]
        causes = []
        if frame := explained.get(listed.indices[at]):
            culprit = words("point", frame.culprit.evidence) if frame.culprit else None
            causes = present(culprit, *extra_time_points(frame.lines))
        yield {
            "wall_time": wall_time(from_ns),
            "causes": causes,
            "lines": waterfalls.lines(listed.lines[at]),
            "lanes": list(waterfalls.lanes(meanwhile, *where)),
            "has_more": meanwhile.has_more,
        }


def _average_frame(roots: Sequence[FrameNode], studies: Studies, *, gpu: bool) -> Block | None:
    rows: list[Block] = []
    for level, node in _walk(roots, 0):
        if len(rows) == _MAX_ROWS:
            rows.append(blocks.row("(`perfzone frames` has the rest)", ["", "", ""]))
            break
        share = None if node.percent is None else node.percent / 100
        cells = format_ms(node.ms), percent(share), amount(node.calls)
        is_thread = not level and not gpu
        rows.append(
            blocks.row(
                node.name, cells, level, None if is_thread else studies.get((node.name, gpu))
            )
        )
    return blocks.table(["zone", "time", "share", "calls"], rows, AVERAGE_FRAME)


def _walk(nodes: Sequence[FrameNode], level: int) -> Iterator[tuple[int, FrameNode]]:
    for node in nodes:
        yield level, node
        yield from _walk(node.children, level + 1)
