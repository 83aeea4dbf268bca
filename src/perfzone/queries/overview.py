"""Reads all that the HTML page shows: the costliest zones in depth, the frames and the ranks."""

from __future__ import annotations

import functools
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from perfzone.analysis.choice import EVERY_CALL, Choice, with_period
from perfzone.analysis.explain.reading import ZoneReading
from perfzone.analysis.grouping import Slicing
from perfzone.analysis.lines.wording import named_frames
from perfzone.analysis.model import Node, Profile
from perfzone.analysis.page.calls import dots_of_each
from perfzone.analysis.page.downsample import downsample, histogram_of, points_of
from perfzone.analysis.page.heat import heat_maps
from perfzone.analysis.page.lanes import lanes_of
from perfzone.analysis.page.model import (
    FrameStudy,
    LineStudy,
    MachineStudy,
    Overview,
    RankStudy,
    Study,
)
from perfzone.analysis.page.rank_slices import slices_of
from perfzone.analysis.page.stacks import TimedState, flame_boxes, listings
from perfzone.analysis.profile import build_profile, costliest_node
from perfzone.analysis.ranks.model import Imbalance
from perfzone.queries.drawn_calls import Window, read_drawn_calls
from perfzone.queries.drawn_frames import MOST_DRAWN_FRAMES, read_frame_study
from perfzone.queries.explain import Request, describe_unkept, explain_zone
from perfzone.queries.frames import find_frames, parse_budget
from perfzone.queries.insides import Background
from perfzone.queries.machines import read_notes
from perfzone.queries.narrowing import narrow
from perfzone.queries.old_calls import with_old_calls_for
from perfzone.queries.ranks import read_imbalance
from perfzone.queries.reports import lines_in_place_of_zones
from perfzone.queries.zone_calls import ZoneReader
from perfzone.recording.clocks import wall_origin_ns
from perfzone.recording.directory import Progress, Source, ignore_progress
from perfzone.recording.frames import FrameTotals
from perfzone.recording.machine import Machine
from perfzone.recording.summary import Summary, read_summary

# Each zone that is studied takes several more readings of the recording. So the number of zones
# is a budget of calls divided by the recording's calls, within these bounds.
_CALL_BUDGET = 80_000_000
_MIN_STUDIES = 8
_MAX_STUDIES = 40

# The drawn calls have about so many calls in them. A large recording has fewer, as most of the time
# that its page may take goes to reading it.
_MEMBERS, _MEMBERS_IF_LARGE = 30_000, 5000
# The slow calls, which are all drawn, may be far larger than the average.
_ALLOWANCE_FOR_LARGE_CALLS = 2

_MAX_PLOTTED_VALUES = 200_000  # in the scatter plots of all zones together
_MAX_BOXES = 4000  # in the flame graphs of stack samples of all zones together
_MAX_BOXES_IN_A_GRAPH = 500
_MAX_HOSTS_DRAWN = 3
_MIN_LISTED_SHARE = 0.02  # of a line profile, for a line to have its source shown


def read_overview(
    source: Source,
    shown: Profile,
    choice: Choice = EVERY_CALL,
    budget: str | None = None,
    progress: Progress = ignore_progress,
    name: str | None = None,
) -> Overview:
    """`shown` is the report to display, which `choice` and other options may have narrowed."""
    budget_ns = parse_budget(budget)
    # Old calls are a sample, which only the studies of zones can weigh.
    recent, source = source, with_old_calls_for(source, choice)
    summary = read_summary(source, False)
    whole = build_profile(summary)
    background = Background(source, whole)
    nodes = _zones_to_study(shown, whole.calls)
    timed = with_period(choice, source)
    machines = read_notes(source, whole.processes)
    origin_ns = wall_origin_ns([process for process, _ in summary.processes], source.from_ns)
    # These come first, as a million frames take much memory for a while, and little is in use yet.
    ranks, frames, windows = _ranks_and_frames(background, recent, choice, budget_ns, origin_ns)

    members = _MEMBERS_IF_LARGE if background.is_large else _MEMBERS
    dots = dots_of_each(nodes, whole, members)
    studies = list(_studies(background, summary, machines, nodes, dots, Slicing(timed), progress))
    heads = [head for study in studies for head in study.points.heads]
    most_members = _ALLOWANCE_FOR_LARGE_CALLS * members
    calls, in_frames = read_drawn_calls(background, summary, machines, heads, windows, most_members)
    return Overview(
        name=name or source.path.name,
        recording=source.names or (Path(source.path.name),),
        origin_ns=origin_ns,
        profile=shown,
        studies=studies,
        calls=calls,
        frames=frames,
        in_frames=in_frames,
        ranks=ranks and replace(ranks, calls=_slowest_of_each_rank(ranks.imbalance, studies)),
        lines=_line_study(background, shown, choice),
        machine=_machine_study(source, whole, machines, timed),
    )


def _zones_to_study(shown: Profile, recorded_calls: int) -> list[Node]:
    """The zone with the costliest tail, and then those with the most time."""
    costliest = costliest_node(shown)

    def priority(node: Node) -> tuple[bool, int]:
        return node is not costliest, -(node.total_ns or 0)

    affordable = _CALL_BUDGET // (recorded_calls + 1)
    count = min(max(affordable, _MIN_STUDIES), _MAX_STUDIES)
    return sorted((node for node in shown.flat if node.calls), key=priority)[:count]


def _studies(
    background: Background,
    summary: Summary,
    machines: Sequence[Machine],
    nodes: Sequence[Node],
    dots: Sequence[int],
    slicing: Slicing,
    progress: Progress,
) -> Iterator[Study]:
    reader = ZoneReader(background.source, summary, background.profile, nodes, slicing)
    unkept = describe_unkept(background.source, slicing.choice)
    first_call = 0
    for done, node in enumerate(nodes):
        progress(done / len(nodes))
        try:
            reading = reader.read(node)
            study = _study(
                background, machines, node, reading, len(nodes), unkept, first_call, dots[done]
            )
            first_call += len(study.points.heads)
            yield study
        except ValueError:
            # If the size limit has left a zone few rows, it may have none with the wanted tag.
            if not slicing.choice.where:
                raise


def _study(
    background: Background,
    machines: Sequence[Machine],
    node: Node,
    reading: ZoneReading,
    zones: int,
    notes: Sequence[str],
    first_call: int,
    dots: int,
) -> Study:
    """Explains one of so many zones."""
    calls = reading.calls
    explained = explain_zone(background, machines, node, reading, Request(node.name), zones)
    states = [TimedState(*each) for each in explained.stacks]
    places = [frame for line in explained.lines for frame in named_frames(line.stack)]
    histogram = histogram_of(calls)
    return Study(
        node=node,
        explained=replace(explained, notes=(*explained.notes, *notes)),
        histogram=histogram,
        points=points_of(calls, histogram, first_call, dots, _MAX_PLOTTED_VALUES // zones),
        heat_maps=list(heat_maps(calls)),
        boxes=flame_boxes(states, min(_MAX_BOXES // zones, _MAX_BOXES_IN_A_GRAPH)),
        listings=listings(states, places, functools.partial(_source_lines, background)),
    )


def _source_lines(background: Background, file: str) -> list[str] | None:
    return next(filter(None, (each.source_lines(file) for each in background.stacks)), None)


def _line_study(background: Background, profile: Profile, choice: Choice) -> LineStudy | None:
    lines = lines_in_place_of_zones(background.source, profile, choice)
    if not lines:
        return None
    states = [TimedState(state, sampled.ns) for state, sampled in lines.states.items()]
    places = [
        group.frame
        for group in lines.groups
        if group.total_ns >= _MIN_LISTED_SHARE * lines.total_ns
    ]
    boxes = flame_boxes(states, _MAX_BOXES_IN_A_GRAPH)
    command = background.stacks[0].command if background.stacks else ()
    source_lines = functools.partial(_source_lines, background)
    return LineStudy(lines, command, boxes, listings(states, places, source_lines))


def _machine_study(
    source: Source, whole: Profile, machines: Sequence[Machine], choice: Choice
) -> MachineStudy:
    """Of many hosts, those with most lanes are drawn."""
    shifts_ns = {process.boot: process.at_ns - process.start_ns for process in whole.processes}
    windows = choice.period.windows if choice.period else {}
    hosts = []
    for machine in machines:
        periods = machine.between(*windows.get(machine.boot, source.window))
        # A program that has no zones has no clock of the recording to keep to.
        if periods and (machine.boot in shifts_ns or not shifts_ns):
            shift_ns = shifts_ns.get(machine.boot, -periods[0].start_ns)
            hosts.append(lanes_of(machine, periods, shift_ns))
    hosts.sort(key=lambda host: -len(host.lanes))
    return MachineStudy(hosts[:_MAX_HOSTS_DRAWN], len(hosts))


def _ranks_and_frames(
    background: Background, recent: Source, choice: Choice, budget_ns: int | None, origin_ns: int
) -> tuple[RankStudy | None, FrameStudy | None, list[Window]]:
    """`recent` has no old calls. The windows are those of the frames that get a timeline."""
    living = background.profile
    if recent is not background.source:
        living = build_profile(read_summary(recent, False))
    totals = find_frames(recent, choice=choice) if living.frames else FrameTotals.empty()
    ranks = None
    if len({process.rank for process in living.processes} - {None}) > 1:
        imbalance = read_imbalance(narrow(recent, choice), None, ignore_progress)
        ranks = _rank_study(imbalance, totals, origin_ns)
    of_ranks = [frame.index for frame in ranks.frames] if ranks else []
    return ranks, *read_frame_study(background, recent, totals, budget_ns, origin_ns, of_ranks)


def _rank_study(imbalance: Imbalance, totals: FrameTotals, origin_ns: int) -> RankStudy:
    """Its calls are not yet known."""
    spans = list(totals.spans())
    shift_ns = totals.wall_shift_ns - origin_ns
    starts_ns = {span.number: span.start_ns + shift_ns for span in spans}
    frames = [frame for frame in imbalance.frames if frame.index in starts_ns]
    max_busy_ns = np.array([frame.max_busy_ns for frame in frames])
    plotted = [frames[at] for at in downsample(max_busy_ns, MOST_DRAWN_FRAMES)]
    return RankStudy(
        imbalance,
        [],
        plotted,
        [starts_ns[frame.index] for frame in plotted],
        slices_of(imbalance, starts_ns, spans[-1].duration_ns) if spans else None,
    )


def _slowest_of_each_rank(imbalance: Imbalance, studies: Sequence[Study]) -> list[int | None]:
    """Each rank's slowest drawn call: of the straggler's zone, or else of one that is no wait."""
    waits = {zone.name for zone in imbalance.zones if zone.waiting}
    cause = imbalance.straggler.zone if imbalance.straggler else None
    best: dict[int | None, tuple[bool, bool, int, int]] = {}
    for study in studies:
        name, points = study.node.name, study.points
        for at, (rank, ns) in enumerate(zip(points.ranks, points.durations_ns, strict=True)):
            candidate = name == cause, name not in waits, ns, points.first_call + at
            best[rank] = max(candidate, best.get(rank, candidate))
    return [best[each.rank][-1] if each.rank in best else None for each in imbalance.ranks]
