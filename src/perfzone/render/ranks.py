"""The comparison of ranks as text."""

import collections
import statistics
from collections.abc import Iterator, Sequence

from rich.text import Text

from perfzone._base.text import MISSING, about, counted, percent, printable, ranks_in_words, shorten
from perfzone.analysis.ranks.model import FrameSpread, Imbalance, ZoneSpread
from perfzone.render.table import WIDTH, lay_out
from perfzone.render.text import paragraph

HEADINGS = "ranks", "calls", "min", "mean", "max", "imbalance", "straggler", ""
_NAMED, _WARNINGS = 5, 12


def ranks_lines(found: Imbalance) -> Iterator[Text]:
    hosts = len({rank.host for rank in found.ranks})
    yield Text(f"{counted(len(found.ranks), 'rank')} on {counted(hosts, 'host')}", "bold")
    yield from paragraph(verdict(found))
    if found.zones:
        yield Text()
        labels = ["zone", *(shorten(printable(zone.name), WIDTH) for zone in found.zones)]
        yield from lay_out(labels, list(zip(HEADINGS, *map(cells, found.zones), strict=True)))
    if found.frames:
        yield Text()
        yield from _frames(found.frames)
    notes = [*absences(found.zones), *found.notes]
    warnings = [*found.warnings[:_WARNINGS]]
    if len(found.warnings) > _WARNINGS:
        warnings.append(f"{len(found.warnings) - _WARNINGS:,} more are in the JSON")
    if notes or warnings:
        yield Text()
    for note in notes:
        yield from paragraph(note, "dim")
    for warning in warnings:
        yield from paragraph(f"Warning: {warning}", "yellow")


def verdict(found: Imbalance) -> str:
    if len(found.ranks) < 2:
        return (
            "There is nothing to compare. Record a job, as in `perfzone run -- mpiexec -n 4 ...`."
        )
    if not (late := found.straggler):
        return "No rank holds up the others."
    where = f"mostly in {shorten(late.zone, WIDTH // 2)}" if late.zone else "in no one zone"
    waits = [shorten(zone.name, WIDTH // 2) for zone in found.zones if zone.waiting][:_NAMED]
    return (
        f"Rank {late.rank} (on {late.host}) is the straggler: it is busy for {about(late.late_ns)} "
        f"longer than the others, {where}."
        + f" They wait for it in {', '.join(waits)}."
        * bool(waits)
    )


def cells(zone: ZoneSpread) -> list[str]:
    return [
        f"{zone.ranks:,}",
        f"{zone.calls:,}",
        *map(about, (zone.min_ns, zone.mean_ns, zone.max_ns)),
        percent(zone.imbalance),
        MISSING if zone.straggler is None else str(zone.straggler),
        "a wait" * zone.waiting,
    ]


def _frames(frames: Sequence[FrameSpread]) -> Iterator[Text]:
    known = [frame for frame in frames if frame.imbalance is not None]
    if not known:
        return
    rank, times = collections.Counter(frame.straggler for frame in known).most_common(1)[0]
    median = statistics.median(frame.imbalance or 0 for frame in known)
    yield from paragraph(
        f"The median imbalance of {counted(len(known), 'frame')} is {percent(median)}. "
        f"Rank {rank} is the last in {times:,} of them. The costliest:"
    )
    worst = sorted(known, key=lambda frame: frame.mean_busy_ns - frame.max_busy_ns)[:_NAMED]
    rows = (
        (
            about(frame.mean_busy_ns),
            about(frame.max_busy_ns),
            percent(frame.imbalance),
            str(frame.straggler),
        )
        for frame in worst
    )
    columns = list(zip(("mean busy", "max busy", "imbalance", "straggler"), *rows, strict=True))
    yield from lay_out(["frame", *(str(frame.index) for frame in worst)], columns)


def absences(zones: Sequence[ZoneSpread]) -> Iterator[str]:
    for zone in [zone for zone in zones if zone.absent][:_NAMED]:
        absent = ranks_in_words(list(zone.absent))
        yield f"{shorten(zone.name, WIDTH // 2)} is absent from {absent}, and is not 0 there."
