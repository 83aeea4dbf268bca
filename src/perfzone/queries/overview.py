"""Reads all that a page shows: the costliest zones in depth, the frames and the ranks."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator, Sequence

import numpy as np

from perfzone.analysis.downsample import points_of, thin
from perfzone.analysis.explain.calls import ZoneCalls
from perfzone.analysis.frames.findings import find
from perfzone.analysis.model import Node, Profile
from perfzone.analysis.naming import spelling
from perfzone.analysis.overview import FrameStudy, Overview, RankStudy, Study
from perfzone.analysis.profile import build_profile, regroup
from perfzone.analysis.slicing import Slicing
from perfzone.queries.explain import Request, explain_zone
from perfzone.queries.frames import find_frames, parse_budget
from perfzone.queries.ranks import read_imbalance
from perfzone.recording.directory import Progress, Source, ignore_progress
from perfzone.recording.focus import read_focus
from perfzone.recording.summary import read_summary

# Each zone that is studied takes three more readings of the whole recording.
_MOST_STUDIES, _FEWEST_STUDIES, _MOST_CALLS_READ = 40, 8, 200_000_000
_MOST_VALUES, _MOST_FRAMES, _BINS = 200_000, 6000, 48


def read_overview(
    source: Source,
    shown: Profile,
    where: Sequence[str] | None = None,
    budget: str | None = None,
    progress: Progress = ignore_progress,
    name: str | None = None,
) -> Overview:
    budget_ns, whole = parse_budget(budget), build_profile(read_summary(source, False))
    most = min(max(_MOST_CALLS_READ // (whole.calls + 1), _FEWEST_STUDIES), _MOST_STUDIES)
    nodes = sorted(
        (node for node in shown.flat if node.calls),
        key=lambda node: (
            spelling(node, shown.flat) != shown.costliest_tail,
            -(node.total_ns or 0),
        ),
    )[:most]
    studies = list(_studies(source, whole, nodes, Slicing.of(where, None, None), progress))
    has_ranks = len({process.rank for process in whole.processes} - {None}) > 1
    return Overview(
        name=name or source.path.name,
        profile=shown,
        studies=studies,
        frames=_frames(source, budget_ns) if whole.frames else None,
        ranks=_ranks(source) if has_ranks else None,
    )


def _studies(
    source: Source, whole: Profile, nodes: Sequence[Node], slicing: Slicing, progress: Progress
) -> Iterator[Study]:
    for number, node in enumerate(nodes):
        progress(number / len(nodes))
        request = Request(node.name, slicing=slicing)
        # A zone that the size limit has left few rows may have none with the tag.
        with contextlib.suppress(*[ValueError] * bool(slicing.where)):
            explained, calls = explain_zone(source, whole, node, request, ignore_progress)
            points = points_of(calls, source.from_ns, _MOST_VALUES // len(nodes))
            trees = _inside_slowest(source, whole, calls)
            yield Study(node, explained, calls.histogram(_BINS), points, trees)
            del calls  # before the next zone's are read


def _inside_slowest(source: Source, whole: Profile, calls: ZoneCalls) -> list[tuple[Node, ...]]:
    at = calls.positions(calls.slowest_indices())
    focuses = list(read_focus(source, calls.rows, at, np.arange(len(at))))
    names = list(map(str, range(len(at))))
    trees = {
        group.value: group.zones for group in regroup(whole, focuses, names, None).groups or ()
    }
    return [trees.get(name, ()) for name in names]


def _frames(source: Source, budget_ns: int | None) -> FrameStudy | None:
    totals = find_frames(source)
    spans = totals.spans()
    kept = [spans[at] for at in thin(np.array([span.duration_ns for span in spans]), _MOST_FRAMES)]
    indices, durations = [span.number for span in kept], [span.duration_ns for span in kept]
    return FrameStudy(find(totals, budget_ns), indices, durations) if spans else None


def _ranks(source: Source) -> RankStudy:
    found = read_imbalance(source, None, ignore_progress)
    kept = thin(np.array([frame.max_busy_ns for frame in found.frames]), _MOST_FRAMES)
    return RankStudy(found, [found.frames[at] for at in kept])
