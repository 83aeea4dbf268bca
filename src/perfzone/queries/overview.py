"""Reads all that the HTML page shows: the costliest zones in depth, the frames and the ranks."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

import numpy as np

from perfzone.analysis.explain.calls import ZoneCalls
from perfzone.analysis.frames.findings import build_findings
from perfzone.analysis.model import Node, Profile
from perfzone.analysis.page.downsample import downsample, points_of
from perfzone.analysis.page.model import FrameStudy, Overview, RankStudy, Study
from perfzone.analysis.profile import build_profile, costliest_node, regroup
from perfzone.analysis.slicing import Slicing
from perfzone.queries.explain import Request, explain_zone
from perfzone.queries.frames import find_frames, parse_budget
from perfzone.queries.ranks import read_imbalance
from perfzone.recording.directory import Progress, Source, ignore_progress
from perfzone.recording.focus import read_focus
from perfzone.recording.summary import read_summary

# Each zone that is studied takes three more readings of the whole recording. So the number of zones
# is a budget of calls divided by the recording's calls, within these bounds.
_CALL_BUDGET = 200_000_000
_MIN_STUDIES = 8
_MAX_STUDIES = 40

_MAX_PLOTTED_VALUES = 200_000  # in the scatter plots of all zones together
_MAX_PLOTTED_FRAMES = 6000
_HISTOGRAM_BINS = 48


def read_overview(
    source: Source,
    shown: Profile,
    where: Sequence[str] | None = None,
    budget: str | None = None,
    progress: Progress = ignore_progress,
    name: str | None = None,
) -> Overview:
    """`shown` is the report to display, which `where` and other options may have narrowed."""
    budget_ns = parse_budget(budget)
    whole = build_profile(read_summary(source, False))
    nodes = _zones_to_study(shown, whole.calls)
    studies = list(_studies(source, whole, nodes, Slicing.of(where, None, None), progress))
    ranks = {process.rank for process in whole.processes if process.rank is not None}
    return Overview(
        name=name or source.path.name,
        profile=shown,
        studies=studies,
        frames=_frame_study(source, budget_ns) if whole.frames else None,
        ranks=_rank_study(source) if len(ranks) > 1 else None,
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
    source: Source, whole: Profile, nodes: Sequence[Node], slicing: Slicing, progress: Progress
) -> Iterator[Study]:
    for done, node in enumerate(nodes):
        progress(done / len(nodes))
        try:
            yield _study(source, whole, node, slicing, _MAX_PLOTTED_VALUES // len(nodes))
        except ValueError:
            # If the size limit has left a zone few rows, it may have none with the wanted tag.
            if not slicing.where:
                raise


def _study(source: Source, whole: Profile, node: Node, slicing: Slicing, max_values: int) -> Study:
    """Explains one zone. Its calls are freed on return, before the next zone's are read."""
    request = Request(node.name, slicing=slicing)
    explained, calls = explain_zone(source, whole, node, request, ignore_progress)
    points = points_of(calls, max_values)
    trees = _inside_slowest(source, whole, calls)
    return Study(node, explained, calls.histogram(_HISTOGRAM_BINS), points, trees)


def _inside_slowest(source: Source, whole: Profile, calls: ZoneCalls) -> list[tuple[Node, ...]]:
    """The tree of zones for each of the slowest calls."""
    positions = calls.positions(calls.slowest_indices())
    # Each call is read as a group of its own, which is named by its number.
    focuses = list(read_focus(source, calls.rows, positions, np.arange(len(positions))))
    names = [str(number) for number in range(len(positions))]
    groups = regroup(whole, focuses, names, None).groups or ()
    trees = {group.value: group.zones for group in groups}
    return [trees.get(name, ()) for name in names]


def _frame_study(source: Source, budget_ns: int | None) -> FrameStudy | None:
    totals = find_frames(source)
    spans = totals.spans()
    if not spans:
        return None
    durations_ns = np.array([span.duration_ns for span in spans])
    plotted = [spans[at] for at in downsample(durations_ns, _MAX_PLOTTED_FRAMES)]
    return FrameStudy(
        build_findings(totals, budget_ns),
        [span.number for span in plotted],
        [span.duration_ns for span in plotted],
    )


def _rank_study(source: Source) -> RankStudy:
    imbalance = read_imbalance(source, None, ignore_progress)
    max_busy_ns = np.array([frame.max_busy_ns for frame in imbalance.frames])
    plotted = [imbalance.frames[at] for at in downsample(max_busy_ns, _MAX_PLOTTED_FRAMES)]
    return RankStudy(imbalance, plotted)
