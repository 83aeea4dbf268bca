"""Defines which calls count as errors."""

import math
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from perfzone._base.service_names import STATUS
from perfzone.analysis.slicing import as_numbers, is_number
from perfzone.recording.labelled import Labelling, find_taken
from perfzone.recording.rows import Positions, Rows
from perfzone.recording.subjects import REJECTED, TAKEN, Classifier, Ids
from perfzone.recording.surveys import Tags

RAISED = 1  # a row's status
_LEAST_SERVER_ERROR = 500


def has_failed(rows: Rows, at: Positions) -> NDArray[np.bool_]:
    """Whether each call raised an exception, or was answered with a server's error."""
    failed: NDArray[np.bool_] = rows.column("status", at) == RAISED
    status = rows.own_tags.get(STATUS)
    if status is not None and is_number(status):
        failed |= as_numbers(status.take(at)) >= _LEAST_SERVER_ERROR
    return failed


def server_errors(tags: Tags) -> Ids:
    """The recent calls that were themselves answered with a server's error."""
    status = tags.own_values(STATUS)
    if not status or not status.is_number:
        return {}
    classifier = Classifier.constant(REJECTED)._replace(
        bounds=[_LEAST_SERVER_ERROR, math.inf], number_labels=[REJECTED, TAKEN, REJECTED]
    )
    labelling = Labelling(replace(status.tag, passes_on=lambda _: False), classifier)
    return find_taken(tags.source, tags.processes, labelling).recent
