"""Compares the zones of two sets of recordings."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from perfzone._base.service_names import DETAIL_TAGS, REQUEST, TASK
from perfzone._base.text import list_some
from perfzone.analysis.choice import Choice, with_period
from perfzone.analysis.compare.by_tag.model import Pair
from perfzone.analysis.compare.changes import Sides
from perfzone.analysis.compare.gate import Gate, compare
from perfzone.analysis.compare.model import Compared
from perfzone.analysis.compare.runs import Run
from perfzone.analysis.stats.intervals import FEWEST_RUNS
from perfzone.queries.chosen_totals import read_chosen_totals
from perfzone.recording.directory import Progress, Source, ignore_progress
from perfzone.recording.opening import open_source
from perfzone.recording.routes import read_routes


class Opened(NamedTuple):
    """One of the recordings that are compared."""

    name: str  # as the user gave it
    source: Source
    choice: Choice  # with the times found in this recording


def compare_zones(
    paths: Pair[Sequence[Path]], choice: Choice, gate: Gate, progress: Progress
) -> Compared:
    """Raises ValueError for a choice, a metric or a pattern that the recordings lack."""
    recordings, notes = open_recordings([*paths.base, *paths.head], choice)
    runs = []
    for each in recordings:
        chosen = read_chosen_totals(each.source, each.choice)
        runs.append(Run.of(each.name, chosen.summary))
        if chosen.lacking:
            notes.append(f"In {each.name}, {chosen.lacking}.")
        progress(len(runs) / len(recordings))
    sides = Sides(runs[: len(paths.base)], runs[len(paths.base) :], paired=False)
    if min(map(len, paths)) < FEWEST_RUNS and (key := _key_of_routes(recordings, runs)):
        notes.append(f"Add --by {key} to compare each {key}, which one recording a side can do.")
    return replace(compare(sides, gate), notes=tuple(notes))


def open_recordings(paths: Sequence[Path], choice: Choice) -> tuple[list[Opened], list[str]]:
    """Finds --since and --until in each recording by itself. Also returns notes.

    The recordings are of different times, so one that those would leave empty is taken whole.
    Raises ValueError if they would leave all empty.
    """
    recordings, errors = [], {}
    for path in paths:
        source = open_source(path)
        try:
            own_choice = with_period(choice, source, with_kept_rows=False)
        except ValueError as error:
            own_choice = Choice(choice.where)
            errors[str(path)] = error
        recordings.append(Opened(str(path), source, own_choice))
    if len(errors) == len(paths):
        raise errors[str(paths[-1])]
    note = f"The times given are not in {list_some(list(errors))}, so all of that is taken."
    return recordings, [note] if errors else []


def _key_of_routes(recordings: Sequence[Opened], runs: Sequence[Run]) -> str | None:
    """The tag of a service's routes or tasks, if the first recording and the last have any."""
    for zone in (REQUEST, TASK):
        if all(any(node.name == zone for node in run.profile.flat) for run in runs):
            ends = recordings[0].source, recordings[-1].source
            routes = (read_routes(source, zone, ignore_progress) for source in ends)
            if all(any(route["name"] for route in found) for found in routes):
                return DETAIL_TAGS[zone]
    return None
