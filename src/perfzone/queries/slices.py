"""Builds a report whose calls are filtered, grouped or weighed by tags: --where, --by and --per.

A survey of the tag decides what the groups are. The recording is then replayed again, adding up the
calls of each group in a tree of its own.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from perfzone._base.service_names import REQUEST, TASK
from perfzone.analysis.choice import with_period
from perfzone.analysis.criteria import Chooser
from perfzone.analysis.grouping import Slicing, describe_no_number, group_values
from perfzone.analysis.model import Profile
from perfzone.analysis.notes import describe_choice, describe_coverage
from perfzone.analysis.profile import build_profile, regroup, with_choice
from perfzone.queries.narrowing import for_statistics, narrow_to
from perfzone.recording.directory import Progress, Source, ignore_progress
from perfzone.recording.event_subjects import subject_of_event
from perfzone.recording.labelled import TAKE_ALL, Labelling, Taken, Trees, read_trees
from perfzone.recording.subjects import Scope, Subject, part_of
from perfzone.recording.summary import read_summary


def sliced_profile(
    source: Source, slicing: Slicing, progress: Progress = ignore_progress
) -> tuple[Profile, Source]:
    """Also returns the source from which the rest of the report is to be read.

    A call has the tags of the calls around it, unless it sets its own.
    """
    chooser = Chooser(source, read_summary(source, False, part_of(progress, 0, 0.1)))
    whole = build_profile(chooser.summary)
    choice = with_period(slicing.choice, source)
    by = slicing.by
    survey = None
    if by is not None and not choice.where:
        # This one survey also says whether there is such a tag, which saves a replay.
        scope = Scope(choice.period.ids if choice.period else None, is_recent=True)
        survey = chooser.tags.survey(by, scope, is_of_own_values=False)
    to_resolve = replace(slicing, by=None) if survey else slicing
    per = to_resolve.resolve(chooser.tags, chooser.event_names).per

    ids = choice.period.ids if choice.period else None
    if choice.where:
        taken = for_statistics(chooser.choose(choice, part_of(progress, 0.1, 0.5)), choice)
        # Only a summary can add up the old calls that a size limit kept, and it has no groups.
        if taken.old and by is None and per is None:
            narrowed = narrow_to(source, choice, taken, chooser.processes)
            return build_profile(read_summary(narrowed, by_thread=False)), narrowed
        ids = taken.recent
        if by is not None:
            survey = chooser.tags.survey(by, Scope(ids, is_recent=True), is_of_own_values=False)

    labelling, names = TAKE_ALL, None
    if survey:
        names, classifier = group_values([survey])
        labelling = Labelling(survey.tag, classifier)
    items = None if per is None else _items(chooser, per)
    lists_ids = bool(choice) or _is_read_again(whole)
    shown_ids: dict[Path, bytes] = {}

    def each_process() -> Iterator[Trees]:
        shown = part_of(progress, 0.5, 1)
        for trees in read_trees(
            source, chooser.processes, labelling, ids, items, shown, lists_ids=lists_ids
        ):
            if trees.ids:
                shown_ids[trees.process.file] = trees.ids
            yield trees

    profile = regroup(whole, each_process(), names, per)
    narrowed = narrow_to(source, choice, Taken(shown_ids, {}), chooser.processes)
    notes = [*describe_coverage(chooser.processes), *describe_choice(narrowed.chosen)]
    if survey:
        notes.append(f"Calls with no {by}, and inside none that has it, are not shown.")
        if survey.has_forgotten:
            notes.append(
                f"There are too many values of {by} to follow each, so one that is rare and yet "
                "costly in all may lack a table. The figures in the tables are exact."
            )
    profile = with_choice(replace(profile, by=by, notes=tuple(notes)), narrowed.chosen)
    return profile, narrowed if lists_ids else source


def _items(chooser: Chooser, per: str) -> Subject:
    """Raises ValueError for a tag that is not numeric."""
    survey = chooser.tags.own_values(per)
    if not survey:
        return subject_of_event(chooser.source, chooser.summary, per)
    if not survey.is_number:
        raise ValueError(describe_no_number(per))
    return survey.tag


def _is_read_again(whole: Profile) -> bool:
    """Whether the report has more that is made of the same calls: routes, or the waits of ranks.

    If not, their ids are not listed, as those take a 64th of the recording's size.
    """
    ranks = {process.rank for process in whole.processes} - {None}
    return len(ranks) > 1 or any(node.name in (REQUEST, TASK) for node in whole.flat)
