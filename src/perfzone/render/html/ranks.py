"""The page's Ranks tab: the straggler, each rank's busy time, and the imbalance in each frame."""

from perfzone.analysis.page.model import RankStudy
from perfzone.analysis.ranks.model import Imbalance
from perfzone.render import columns, ranks
from perfzone.render.html.blocks import Block, Tone, card, present, row, table, words
from perfzone.render.html.lines import extra_time_points
from perfzone.render.html.links import Studies
from perfzone.render.html.views import downsampling_notes, warnings


def ranks_view(study: RankStudy, studies: Studies, max_rows: int) -> list[Block]:
    return present(
        _zones_card(study.imbalance, studies, max_rows),
        warnings(study.imbalance.warnings, studies),
        _lines_card(study.imbalance, studies),
        _busy_time_card(study),
        _frames_card(study),
    )


def straggler_words(tone: Tone, imbalance: Imbalance, studies: Studies) -> Block | None:
    """Says which rank holds up the others, in which zone, and where they wait for it."""
    names = []
    if straggler := imbalance.straggler:
        zones = imbalance.zones
        names = [zone.name for zone in zones if zone.waiting or zone.name == straggler.zone]
    return studies.linked(tone, ranks.verdict(imbalance), names=names)


def _zones_card(imbalance: Imbalance, studies: Studies, max_rows: int) -> Block | None:
    tables = []
    for group in ranks.shown_groups(imbalance):
        rows = (
            row(zone.name, ranks.zone_cells(zone), study=studies.get((zone.name, False)))
            for zone in group.zones[:max_rows]
        )
        if len(imbalance.groups) > 1:
            tables.append(words("note", ranks.group_heading(imbalance, group.ranks)))
        headings = ["zone", *ranks.zone_headings(imbalance)]
        tables.append(table(headings, rows, columns.spread(imbalance.noun)))
    return card(
        "Who holds up the others",
        straggler_words("lead", imbalance, studies),
        *tables,
        studies.notes(*ranks.all_notes(imbalance)),
    )


def _lines_card(imbalance: Imbalance, studies: Studies) -> Block | None:
    straggler = imbalance.straggler
    if not straggler or not straggler.lines:
        return None
    names = [straggler.lines_in] if straggler.lines_in else []
    heading = studies.linked("plain", f"{ranks.lines_heading(imbalance)}:", names=names)
    return card("The straggler's lines", heading, *extra_time_points(straggler.lines))


def _busy_time_card(study: RankStudy) -> Block | None:
    imbalance, slices = study.imbalance, study.slices
    bars = {
        "kind": "rankBars",
        "ranks": [rank.rank for rank in imbalance.ranks],
        "busy": [rank.busy_ns for rank in imbalance.ranks],
        "calls": study.calls,
        "straggler": imbalance.straggler.rank if imbalance.straggler else None,
        "slices": slices._asdict() if slices else None,
    }
    return card("Time in zones, less waiting", bars, half=True)


def _frames_card(study: RankStudy) -> Block | None:
    frames = study.frames
    if not frames:
        return None
    chart = {
        "kind": "rankFrames",
        "indices": [frame.index for frame in frames],
        "starts": study.frame_starts_ns,
        "means": [round(frame.mean_busy_ns) for frame in frames],
        "maxima": [frame.max_busy_ns for frame in frames],
        "stragglers": [frame.straggler for frame in frames],
    }
    notes = downsampling_notes(len(frames), len(study.imbalance.frames))
    return card("In each frame", chart, words("note", *notes), half=True)
