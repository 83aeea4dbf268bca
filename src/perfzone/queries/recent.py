"""Reads the chosen calls of a running recording as they are now, and as they were a while ago."""

from dataclasses import replace

import numpy as np

from perfzone.analysis.choice import Choice
from perfzone.analysis.choosing import chosen_rows, without_old_calls
from perfzone.queries.narrowing import narrow_to_rows
from perfzone.recording.directory import Source, ignore_progress
from perfzone.recording.rows import Rows
from perfzone.recording.summary import Summary, read_summary


def read_now_and_before(
    source: Source, choice: Choice, before_wall_ns: int
) -> tuple[Summary, Summary]:
    """The totals of all the chosen calls, and of those that had ended by that time.

    An earlier reading would not do for the second, as the size limit takes calls out of a choice.
    """
    rows = Rows(source, None, ignore_progress)
    is_chosen = without_old_calls(rows, choice, chosen_rows(rows, choice))
    durations_ns = rows.column("duration_ns")
    ends_ns = rows.timestamps_ns(np.arange(len(rows))) + durations_ns
    had_ended = is_chosen & (durations_ns >= 0) & (ends_ns < before_wall_ns)
    now, before = (narrow_to_rows(source, choice, rows, each) for each in (is_chosen, had_ended))
    summary = read_summary(now, by_thread=False)
    # A request gets its route and its status as it ends, so every open call may yet be chosen.
    with_open_calls = {process.file: process for process in rows.processes}
    processes = [(with_open_calls.get(each.file, each), nodes) for each, nodes in summary.processes]
    return replace(summary, processes=processes), read_summary(before, by_thread=False)
