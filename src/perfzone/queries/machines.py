"""Reads the notes of the machine, for the questions that set them against calls."""

from collections.abc import Sequence
from dataclasses import replace

from perfzone.analysis.model import ProcessFacts
from perfzone.recording.directory import Source
from perfzone.recording.machine import Machine, Period
from perfzone.recording.machine_files import read_machines
from perfzone.recording.process import Process


def read_notes(source: Source, processes: Sequence[Process | ProcessFacts]) -> list[Machine]:
    """Every recorded process counts as the run's own, even if it is no child of the launcher."""

    def with_own(period: Period, pids: set[int]) -> Period:
        listed = period.processes or ()
        if not any(each.pid in pids and not each.is_own for each in listed):
            return period
        marked = (each._replace(is_own=each.is_own or each.pid in pids) for each in listed)
        return period._replace(processes=tuple(marked))

    machines = []
    for machine in read_machines(source):
        pids = {process.pid for process in processes if process.boot == machine.boot}
        periods = tuple(with_own(period, pids) for period in machine.periods)
        machines.append(replace(machine, periods=periods))
    return machines
