"""Finds the calls that `compare --by` compares: those that have the tag, and are chosen."""

from __future__ import annotations

from collections.abc import Sequence, Set
from dataclasses import dataclass, replace

import numpy as np

from perfzone._base.service_names import REQUEST, ROUTE, TASK
from perfzone.analysis.choice import Choice
from perfzone.analysis.compare.runs import Run
from perfzone.analysis.conditions import AbsentValueError
from perfzone.analysis.criteria import Chooser
from perfzone.analysis.near_matches import suggest_names
from perfzone.analysis.nesting import zones_around
from perfzone.recording.directory import Source
from perfzone.recording.labelled import Labelling, find_taken
from perfzone.recording.process import Process, Zone
from perfzone.recording.streams import Batch, stream_values
from perfzone.recording.subjects import TAKEN, Classifier, Ids, Scope, Subject, Tag
from perfzone.recording.summary import Summary, read_summary
from perfzone.recording.surveys import Tags


@dataclass(frozen=True)
class TaggedRun:
    source: Source
    summary: Summary
    run: Run
    tags: Tags  # those of the zones whose calls may be compared
    tag: Tag  # that they are compared by
    related_zones: Set[str]  # those zones, and the ones whose tags they inherit
    ids: Ids

    @property
    def processes(self) -> Sequence[Process]:
        return self.tags.processes


def read_tagged_run(name: str, source: Source, by: str) -> TaggedRun:
    """Takes the requests or the tasks if they have the tag, and else the outermost that set it."""
    summary = read_summary(source, False)
    run = Run.of(name, summary)
    processes = Chooser(source, summary).processes

    def tags_of(zones: Set[str]) -> Tags:
        def is_among(zone: Zone) -> bool:
            return zone.name in zones and not zone.gpu

        return Tags(source, processes, is_among)

    for zone in (REQUEST, TASK):
        if not any(node.name == zone for node in run.profile.flat):
            continue
        tags = tags_of({zone})
        survey = tags.own_values(by)
        if survey and (ids := _outermost(tags, survey.tag, None)):
            related = {zone, *zones_around(zone, run.profile)}
            return TaggedRun(source, summary, run, tags, survey.tag, related, ids)
    names = {node.name for node in run.profile.flat if not node.automatic}
    tags = tags_of(names)
    survey = tags.own_values(by)
    if not survey:
        advice = "record it with --requests" if by == ROUTE else suggest_names(by, tags)
        raise ValueError(f"no call in {run.name} has the tag {by!r}; {advice}")
    return TaggedRun(
        source, summary, run, tags, survey.tag, names, _outermost(tags, survey.tag, None)
    )


def _outermost(tags: Tags, tag: Tag, within: Ids | None) -> Ids:
    """The finished ones that set the tag. The old calls that a size limit kept are all slow."""
    labelling = Labelling(tag, Classifier.constant(TAKEN), takes_only_outermost=True)
    return find_taken(tags.source, tags.processes, labelling, Scope(within)).recent


def choose(runs: Sequence[TaggedRun], choices: Sequence[Choice]) -> list[TaggedRun]:
    """Each run has its own choice. A value need only be in one of them, as a new route is."""
    chosen, errors = [], []
    for run, choice in zip(runs, choices, strict=True):
        try:
            chosen.append(replace(run, ids=_chosen_ids(run, choice)) if choice else run)
        except AbsentValueError as error:
            chosen.append(replace(run, ids={}))
            errors.append(error)
    if len(errors) == len(runs):
        raise errors[-1]
    return chosen


def _chosen_ids(run: TaggedRun, choice: Choice) -> Ids:
    each_process = stream_values(run.source, run.processes, Subject(), _Zones, scope=Scope(run.ids))
    zones = {name for each in each_process for name in each.names}
    zone = zones.pop() if len(zones) == 1 else None
    chooser = Chooser(run.source, run.summary, zone=zone, among=run.related_zones)
    return _outermost(run.tags, run.tag, chooser.choose(choice).recent)


class _Zones:
    """Notes the zones of the calls that it takes."""

    def __init__(self, process: Process) -> None:
        self.names: set[str] = set()
        self._process = process

    def take(self, batch: Batch) -> None:
        self.names.update(
            self._process.zone(each).name for each in np.unique(batch["zone"]).tolist()
        )
