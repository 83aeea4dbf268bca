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
from perfzone.analysis.ranks.model import FrameSpread, GroupSpread, Imbalance, Rank, ZoneSpread
from perfzone.recording.labels import ProcessId, process_label
from perfzone.render.columns import RANK_FRAMES, THREADS, spread
from perfzone.render.lines import extra_time_rows
from perfzone.render.table import WIDTH, Legend, columns_of, table_width
from perfzone.render.text import paragraph

_FRAME_HEADINGS = "mean busy", "max busy", "imbalance", "straggler"
_MAX_LISTED = 5  # groups, zones or frames, in any one list
_MAX_ZONES = 25
_MAX_THREADS = 16  # in one group's table
_MAX_WARNINGS = 12
_ONE_RANK = (
    "There is nothing to compare. Record a job, as in `perfzone run -- mpiexec -n 4 ...`, or use "
    "--threads."
)
_ONE_THREAD = "There is nothing to compare. Put a zone in the code that the other threads run."


def ranks_lines(imbalance: Imbalance) -> Iterator[Text]:
    legend = Legend()
    yield Text(_title(imbalance), "bold")
    yield from paragraph(verdict(imbalance))
    if imbalance.straggler and imbalance.straggler.lines:
        yield Text()
        yield from paragraph(lines_heading(imbalance), "bold")
        yield from extra_time_rows(imbalance.straggler.lines)
    for group in shown_groups(imbalance):
        yield Text()
        if len(imbalance.groups) > 1:
            yield from paragraph(group_heading(imbalance, group.ranks), "bold")
        zones = group.zones[:_MAX_ZONES]
        labels = ["zone", *(shorten(printable(zone.name), table_width()) for zone in zones)]
        columns = columns_of(zone_headings(imbalance), map(zone_cells, zones))
        yield from legend.table(labels, columns, spread(imbalance.noun))
        if unlisted := len(group.zones) - len(zones):
            yield Text(f"--format json also has {counted(unlisted, 'cheaper zone')}.", "dim")
        if imbalance.of_threads and len(group.ranks) > 1:
            yield Text()
            yield from _thread_lines(group.ranks, legend)
    if imbalance.frames:
        yield Text()
        yield from _frame_lines(imbalance.frames, legend)

    notes = all_notes(imbalance)
    warnings = list(imbalance.warnings[:_MAX_WARNINGS])
    if len(imbalance.warnings) > _MAX_WARNINGS:
        warnings.append(f"{len(imbalance.warnings) - _MAX_WARNINGS:,} more are in the JSON")
    if notes or warnings:
        yield Text()
    for note in notes:
        yield from paragraph(note, "dim")
    for warning in warnings:
        yield from paragraph(f"Warning: {warning}", "yellow")


def _title(imbalance: Imbalance) -> str:
    members = counted(len(imbalance.ranks), imbalance.noun)
    if imbalance.of_threads:
        processes = len({(rank.host, rank.pid) for rank in imbalance.ranks})
        return f"{members} in {counted(processes, 'process')}"
    return f"{members} on {counted(len({rank.host for rank in imbalance.ranks}), 'host')}"


def verdict(imbalance: Imbalance) -> str:
    """Says which rank holds up the others, if any does."""
    noun, straggler = imbalance.noun, imbalance.straggler
    if len(imbalance.ranks) < 2:
        return _ONE_THREAD if imbalance.of_threads else _ONE_RANK
    if all(len(group.ranks) == 1 for group in imbalance.groups):
        when = " at the same time" if imbalance.of_threads else ""
        return (
            f"No two {noun}s do the same work{when}, so there is nothing to compare. "
            "`perfzone explain` says what a slow call waited for."
        )
    if not straggler:
        return f"No {noun} holds up the others."
    if straggler.zone:
        where = f"mostly in {shorten(straggler.zone, WIDTH // 2)}"
    else:
        where = "and no single zone holds most of that"
    group = imbalance.groups[0]
    (late,) = (rank for rank in group.ranks if rank.rank == straggler.rank)
    who = f"on {late.host}"
    if late.thread:
        who = f"{shorten(late.thread.name, WIDTH // 2)}, in {_process_of(late)}"
    opening = f"{noun.capitalize()} {late.rank} ({who}) is the straggler:"
    lateness = approx_duration(straggler.late_ns)
    waits = [shorten(zone.name, WIDTH // 2) for zone in group.zones if zone.waiting]
    listed = ", ".join(waits[:_MAX_LISTED])
    if late.waiting_ns is None:
        text = f"{opening} it is busy for {lateness} longer than the others, {where}."
        return f"{text} They wait for it in {listed}." if waits else text
    # This lateness comes from the waits, and so it also covers work that is outside all zones.
    text = f"{opening} the others each wait {lateness} longer than it does, in {listed}."
    if straggler.zone:
        return f"{text} It spends that time {where}."
    return f"{text} It spends that time outside the zones, or in many of them."


def _process_of(rank: Rank) -> str:
    process = ProcessId(rank.host, rank.pid, rank.thread.process_rank if rank.thread else None)
    return process_label(process, with_host=False)


def lines_heading(imbalance: Imbalance) -> str:
    straggler = imbalance.straggler
    assert straggler
    when = "from one wait to the next"
    if straggler.lines_in is not None:
        when = f"in each call of {shorten(straggler.lines_in, WIDTH // 2)}"
    return f"Where {imbalance.noun} {straggler.rank} spends more than the others, {when}"


def shown_groups(imbalance: Imbalance) -> list[GroupSpread]:
    return [group for group in imbalance.groups if group.zones][:_MAX_LISTED]


def group_heading(imbalance: Imbalance, ranks: Sequence[Rank]) -> str:
    first = ranks[0]
    who = ranks_in_words([rank.rank for rank in ranks], imbalance.noun).capitalize()
    if first.thread and len(ranks) == 1:
        who += f" ({shorten(first.thread.name, WIDTH // 2)})"
    if first.thread:
        who += f" of {_process_of(first)}"
    return f"{who} do the same work" if len(ranks) > 1 else f"{who} does work that no other does"


def _thread_lines(threads: Sequence[Rank], legend: Legend) -> Iterator[Text]:
    """A table of the busiest and the idlest."""
    has_waits = any(rank.waiting_ns is not None for rank in threads)
    by_time = sorted(threads, key=_busiest_first)
    if len(by_time) > _MAX_THREADS:
        del by_time[_MAX_THREADS // 2 : -_MAX_THREADS // 2]
    labels, rows = ["thread"], []
    for rank in by_time:
        assert rank.thread
        labels.append(f"{rank.rank} ({shorten(printable(rank.thread.name), WIDTH // 2)})")
        times = map(approx_duration, (rank.busy_ns, rank.waiting_ns))
        rows.append([str(rank.thread.tid or MISSING), *times])
    columns = columns_of(("tid", "busy", "waiting"), rows)
    yield from legend.table(labels, columns if has_waits else columns[:-1], THREADS)
    if unlisted := len(threads) - len(by_time):
        yield Text(f"Between those are {counted(unlisted, 'more thread')}.", "dim")


def _busiest_first(rank: Rank) -> tuple[bool, int]:
    """Where there are waits, the busiest is the one that waits least, as the straggler is."""
    if rank.waiting_ns is None:
        return True, -(rank.busy_ns or 0)
    return False, rank.waiting_ns


def zone_headings(imbalance: Imbalance) -> tuple[str, ...]:
    return f"{imbalance.noun}s", "calls", "min", "mean", "max", "imbalance", "straggler", ""


def zone_cells(zone: ZoneSpread) -> list[str]:
    """A zone's row of the table, in the order of `zone_headings`."""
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


def all_notes(imbalance: Imbalance) -> list[str]:
    """They include one for each of the first few zones that some rank lacks."""
    groups = shown_groups(imbalance)
    incomplete = [zone for group in groups for zone in group.zones if zone.absent]
    notes = []
    for zone in incomplete[:_MAX_LISTED]:
        absent = ranks_in_words(list(zone.absent), imbalance.noun)
        notes.append(
            f"{shorten(zone.name, WIDTH // 2)} did not run on {absent}, which its row leaves out."
        )
    if unlisted := sum(bool(group.zones) for group in imbalance.groups) - len(groups):
        notes.append(f"`perfzone ranks --format json` has {counted(unlisted, 'more group')}.")
    return [*notes, *imbalance.notes]


def _frame_lines(frames: Sequence[FrameSpread], legend: Legend) -> Iterator[Text]:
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
    columns = columns_of(_FRAME_HEADINGS, map(_frame_cells, costliest))
    yield from legend.table(labels, columns, RANK_FRAMES)


def _frame_cells(frame: FrameSpread) -> list[str]:
    return [
        approx_duration(frame.mean_busy_ns),
        approx_duration(frame.max_busy_ns),
        percent(frame.imbalance),
        MISSING if frame.straggler is None else str(frame.straggler),
    ]
