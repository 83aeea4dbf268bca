"""Chooses calls by the labels that they inherit, and adds them up by label, in bounded memory.

This is the Python side of native/slices/labels.h.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, NamedTuple

from perfzone import _replay
from perfzone.recording.directory import Progress, Source, ignore_progress
from perfzone.recording.process import Process, describe_again
from perfzone.recording.subjects import (
    EVERYWHERE,
    NO_LABEL,
    TAKEN,
    Classifier,
    Ids,
    Scope,
    Subject,
    recent_from_ns,
    replay_each,
    union,
)

if TYPE_CHECKING:
    from perfzone._replay import RawItems, RawLabelled, RawNode, RawProcess, Reading


class Labelling(NamedTuple):
    """How calls get their labels. A call is *taken* if it has that of a group."""

    subject: Subject
    classifier: Classifier
    label_of_unset: int = NO_LABEL  # of a call without a value, which otherwise inherits one
    takes_only_outermost: bool = False  # the finished calls that have a label, and are inside none


TAKE_ALL = Labelling(Subject(), Classifier.constant(TAKEN), label_of_unset=TAKEN)


class Taken(NamedTuple):
    recent: Ids
    old: Ids  # the calls that a size limit kept, and those that were open beside them

    def all_ids(self) -> Ids:
        if not self.old:
            return self.recent
        files = {*self.recent, *self.old}
        return {file: union(self.recent.get(file, b""), self.old.get(file, b"")) for file in files}


class Trees(NamedTuple):
    """The totals of one process's taken calls."""

    process: Process
    nodes: list[RawNode]  # A root's "thread" is a label.
    items: Sequence[RawItems | None] = ()  # for each node
    ids: bytes = b""  # if they were asked for


def find_taken(
    source: Source,
    processes: Sequence[Process],
    labelling: Labelling,
    scope: Scope = EVERYWHERE,
    progress: Progress = ignore_progress,
) -> Taken:
    """A file that has none is left out."""
    recent, old = {}, {}
    for process, _, found in _label(source, processes, labelling, scope, progress, lists_ids=True):
        _, recent_ids, old_ids, _, _ = found
        if recent_ids:
            recent[process.file] = recent_ids
        if old_ids:
            old[process.file] = old_ids
    return Taken(recent, old)


def read_trees(
    source: Source,
    processes: Sequence[Process],
    labelling: Labelling,
    ids: Ids | None,
    items: Subject | None,
    progress: Progress,
    *,
    lists_ids: bool,
) -> Iterator[Trees]:
    """Only recent calls are added up. `items` is how many items of work each handled."""
    scope = Scope(ids, is_recent=True)
    each = _label(
        source, processes, labelling, scope, progress, items, lists_ids=lists_ids, grows_trees=True
    )
    for process, raw, (_, taken, _, nodes, nodes_items) in each:
        yield Trees(describe_again(process, raw), nodes, nodes_items, taken)


def own_labels(
    source: Source, processes: Sequence[Process], subject: Subject, classifier: Classifier
) -> set[int]:
    """The labels of the values that calls have set."""
    each = _label(source, processes, Labelling(subject, classifier), EVERYWHERE, ignore_progress)
    return {label for _, _, (is_own, *_) in each for label, flag in enumerate(is_own) if flag}


def _label(
    source: Source,
    processes: Sequence[Process],
    labelling: Labelling,
    scope: Scope,
    progress: Progress,
    items: Subject | None = None,
    *,
    lists_ids: bool = False,
    grows_trees: bool = False,
) -> Iterator[tuple[Process, RawProcess, RawLabelled]]:
    classifier = labelling.classifier.raw()

    def replay(process: Process, reading: Reading) -> tuple[RawProcess, RawLabelled]:
        return _replay.label(
            reading,
            labelling.subject.raw(process),
            scope.raw(process),
            classifier,
            labelling.label_of_unset,
            (items or Subject()).raw(process),
            (labelling.takes_only_outermost, lists_ids, grows_trees),
            recent_from_ns(process),
        )

    return replay_each(source, scope.among(processes), replay, progress)
