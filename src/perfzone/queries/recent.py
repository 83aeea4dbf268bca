"""Reads the chosen calls of a running recording as they are now, and as they were a while ago."""

from dataclasses import replace

from perfzone.analysis.choice import Choice, with_period
from perfzone.analysis.criteria import Chooser
from perfzone.queries.narrowing import for_statistics, narrow_to
from perfzone.recording import call_sets
from perfzone.recording.clocks import shifts_to_wall_clock
from perfzone.recording.directory import Source
from perfzone.recording.labelled import Taken
from perfzone.recording.process import Process
from perfzone.recording.streams import Batch, stream_values
from perfzone.recording.subjects import Ids, Scope, Subject, union
from perfzone.recording.summary import Summary, read_summary


def read_now_and_before(
    source: Source, choice: Choice, before_wall_ns: int
) -> tuple[Summary, Summary]:
    """The totals of all the chosen calls, and of those that had ended by that time.

    An earlier reading would not do for the second, as the size limit takes calls out of a choice.
    """
    chooser = Chooser(source)
    choice = with_period(choice, source)
    taken = for_statistics(chooser.choose(choice), choice)
    had_ended = Taken(*(_ended_before(chooser, ids, before_wall_ns) for ids in taken))
    now, before = (
        narrow_to(source, choice, each, chooser.processes) for each in (taken, had_ended)
    )
    summary = read_summary(now, by_thread=False)
    # A request gets its route and its status as it ends, so every open call may yet be chosen.
    with_open_calls = {process.file: process for process in chooser.processes}
    processes = [(with_open_calls.get(each.file, each), nodes) for each, nodes in summary.processes]
    return replace(summary, processes=processes), read_summary(before, by_thread=False)


class _Ended:
    """Collects the calls of one process that ended before some time on its clock."""

    def __init__(self, process: Process, before_ns: int) -> None:
        self.process = process
        self.sets: list[bytes] = []
        self._before_ns = before_ns

    def take(self, batch: Batch) -> None:
        had_ended = batch["start_ns"] + batch["duration_ns"] < self._before_ns
        self.sets.append(call_sets.pack(batch["call_id"][had_ended]))


def _ended_before(chooser: Chooser, ids: Ids, wall_ns: int) -> Ids:
    shifts_ns = shifts_to_wall_clock(chooser.processes)
    each_process = stream_values(
        chooser.source,
        chooser.processes,
        Subject(),
        lambda process: _Ended(process, wall_ns - shifts_ns[process.boot]),
        scope=Scope(ids),
    )
    return {each.process.file: union(*each.sets) for each in each_process if any(each.sets)}
