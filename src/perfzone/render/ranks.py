"""Shows the comparison of a job's ranks as text. The HTML page uses the same words and cells."""

import collections
import statistics
from collections.abc import Iterator, Sequence

from rich.text import Text

from perfzone._base.text import (
    MISSING,
    approx_duration,
    counted,
    percent,
    printable,
    ranks_in_words,
    shorten,
)
from perfzone.analysis.ranks.model import FrameSpread, Imbalance, Straggler, ZoneSpread
from perfzone.render.lines import extra_time_rows
from perfzone.render.table import WIDTH, columns_of, lay_out
from perfzone.render.text import paragraph

ZONE_HEADINGS = "ranks", "calls", "min", "mean", "max", "imbalance", "straggler", ""
_FRAME_HEADINGS = "mean busy", "max busy", "imbalance", "straggler"
_MAX_LISTED = 5  # zones or frames, in any one list
_MAX_WARNINGS = 12


def ranks_lines(imbalance: Imbalance) -> Iterator[Text]:
    hosts = len({rank.host for rank in imbalance.ranks})
    yield Text(f"{counted(len(imbalance.ranks), 'rank')} on {counted(hosts, 'host')}", "bold")
    yield from paragraph(verdict(imbalance))
    if imbalance.straggler and imbalance.straggler.lines:
        yield Text()
        yield from paragraph(lines_heading(imbalance.straggler), "bold")
        yield from extra_time_rows(imbalance.straggler.lines)
    if imbalance.zones:
        yield Text()
        labels = ["zone", *(shorten(printable(zone.name), WIDTH) for zone in imbalance.zones)]
        yield from lay_out(labels, columns_of(ZONE_HEADINGS, map(zone_cells, imbalance.zones)))
    if imbalance.frames:
        yield Text()
        yield from _frame_lines(imbalance.frames)

    notes = [*absence_notes(imbalance.zones), *imbalance.notes]
    warnings = list(imbalance.warnings[:_MAX_WARNINGS])
    if len(imbalance.warnings) > _MAX_WARNINGS:
        warnings.append(f"{len(imbalance.warnings) - _MAX_WARNINGS:,} more are in the JSON")
    if notes or warnings:
        yield Text()
    for note in notes:
        yield from paragraph(note, "dim")
    for warning in warnings:
        yield from paragraph(f"Warning: {warning}", "yellow")


def verdict(imbalance: Imbalance) -> str:
    """Says which rank holds up the others, if any does."""
    if len(imbalance.ranks) < 2:
        return (
            "There is nothing to compare. Record a job, as in `perfzone run -- mpiexec -n 4 ...`."
        )
    straggler = imbalance.straggler
    if not straggler:
        return "No rank holds up the others."
    if straggler.zone:
        where = f"mostly in {shorten(straggler.zone, WIDTH // 2)}"
    else:
        where = "in no one zone"
    text = (
        f"Rank {straggler.rank} (on {straggler.host}) is the straggler: it is busy for "
        f"{approx_duration(straggler.late_ns)} longer than the others, {where}."
    )
    waits = [shorten(zone.name, WIDTH // 2) for zone in imbalance.zones if zone.waiting]
    if waits:
        text += f" They wait for it in {', '.join(waits[:_MAX_LISTED])}."
    return text


def lines_heading(straggler: Straggler) -> str:
    when = "from one wait to the next"
    if straggler.lines_in is not None:
        when = f"in each call of {shorten(straggler.lines_in, WIDTH // 2)}"
    return f"Where rank {straggler.rank} spends more than the others, {when}"


def zone_cells(zone: ZoneSpread) -> list[str]:
    """A zone's row of the table, in the order of `ZONE_HEADINGS`."""
    return [
        f"{zone.ranks:,}",
        f"{zone.calls:,}",
        approx_duration(zone.min_ns),
        approx_duration(zone.mean_ns),
        approx_duration(zone.max_ns),
        percent(zone.imbalance),
        MISSING if zone.straggler is None else str(zone.straggler),
        "a wait" if zone.waiting else "",
    ]


def absence_notes(zones: Sequence[ZoneSpread]) -> Iterator[str]:
    """A note for each of the first few zones that some rank lacks."""
    incomplete = [zone for zone in zones if zone.absent]
    for zone in incomplete[:_MAX_LISTED]:
        absent = ranks_in_words(list(zone.absent))
        yield f"{shorten(zone.name, WIDTH // 2)} is absent from {absent}, and is not 0 there."


def _frame_lines(frames: Sequence[FrameSpread]) -> Iterator[Text]:
    """The median imbalance, and a table of the frames that lost most time to imbalance."""
    known = [frame for frame in frames if frame.imbalance is not None]
    if not known:
        return
    median = statistics.median(frame.imbalance or 0 for frame in known)
    text = f"The median imbalance of {counted(len(known), 'frame')} is {percent(median)}."
    stragglers = [frame.straggler for frame in known if frame.straggler is not None]
    if not stragglers:
        yield from paragraph(text)
        return
    rank, times = collections.Counter(stragglers).most_common(1)[0]
    yield from paragraph(f"{text} Rank {rank} is the last in {times:,} of them. The costliest:")
    by_cost = sorted(known, key=lambda frame: frame.max_busy_ns - frame.mean_busy_ns, reverse=True)
    costliest = by_cost[:_MAX_LISTED]
    labels = ["frame", *(str(frame.index) for frame in costliest)]
    yield from lay_out(labels, columns_of(_FRAME_HEADINGS, map(_frame_cells, costliest)))


def _frame_cells(frame: FrameSpread) -> list[str]:
    return [
        approx_duration(frame.mean_busy_ns),
        approx_duration(frame.max_busy_ns),
        percent(frame.imbalance),
        MISSING if frame.straggler is None else str(frame.straggler),
    ]
