"""Judges whether the kernel killed a process of the run for lack of memory, and says so.

The notes have only the evidence: a kill was counted in the process's control group, and it ended
in the same period. So did any process that somebody else killed at that moment. But the kernel
chooses the largest process, and a victim has used up what memory was left.
"""

from collections.abc import Iterator
from typing import NamedTuple

from perfzone._base.text import byte_size, counted, list_some
from perfzone._base.units import SECOND_NS
from perfzone._base.wall_times import wall_time
from perfzone.analysis.model import OutOfMemory
from perfzone.recording.clocks import shifts_to_wall_clock
from perfzone.recording.labels import process_label
from perfzone.recording.machine import (
    NO_LIMIT,
    EndedProcess,
    Machine,
    OomKill,
    is_memory_running_out,
    machine_of,
)
from perfzone.recording.process import Process
from perfzone.recording.summary import Summary

_MOST_KILLS = 3
# These are shares of all the memory that the run could have.
_LEAST_VICTIM_SHARE = 0.02
_SURELY_LARGEST_SHARE = 1 / 3
_NEARLY_FULL_SHARE = 0.9
_LONGEST_SILENCE_NS = 5 * SECOND_NS  # between a launcher's last note and its death


class _Suspect(NamedTuple):
    ended: EndedProcess
    recorded: Process | None
    is_large: bool  # enough to have used up the memory that was left


def find_oom_kills(summary: Summary) -> list[OutOfMemory]:
    """The last few, in order."""
    found: list[OutOfMemory] = []
    for machine in summary.machines:
        run = _Run(summary, machine)
        found += filter(None, [*map(run.judge, machine.oom_kills), run.judge_sudden_end()])
    if len(found) <= _MOST_KILLS:
        return found
    count = f"memory ran out {len(found):,} times, of which the last {_MOST_KILLS} follow"
    return [OutOfMemory(count), *found[-_MOST_KILLS:]]


class _Run:
    """The part of a run that is on one machine."""

    def __init__(self, summary: Summary, machine: Machine) -> None:
        self._machine = machine
        processes = [process for process, _ in summary.processes]
        self._processes = [
            each for each in processes if machine_of(summary.machines, each) is machine
        ]
        self._wall_shifts_ns = shifts_to_wall_clock(processes)
        from_ns, self._to_ns = summary.window_on(machine.boot)
        self._from_ns = max(from_ns, min((each.start_ns for each in self._processes), default=0))

    def judge(self, kill: OomKill) -> OutOfMemory | None:
        is_in_window = kill.end_ns >= self._from_ns and kill.start_ns <= self._to_ns
        if not is_in_window or not (suspects := self._suspects(kill)):
            return None
        names = list_some([self._name(each) for each in suspects])
        if len(suspects) > kill.kills:
            whom = f"{kill.kills:,} of these, which all ended then: {names}"
        elif all(each.is_large for each in suspects):
            whom = names
        else:
            whom = f"{counted(kill.kills, 'process')}, most likely {names}, which ended then"
        when = ""
        if self._machine.boot in self._wall_shifts_ns:
            when = f" by {wall_time(kill.end_ns + self._wall_shifts_ns[self._machine.boot])}"
        return OutOfMemory(
            f"out of memory{when}: the kernel killed {whom}. {self._describe_limit(kill)}",
            tuple(each.recorded for each in suspects if each.recorded),
            self._capacity_bytes(kill),
        )

    def judge_sudden_end(self) -> OutOfMemory | None:
        """A kill of the whole control group, as in Kubernetes, leaves no launcher to note it."""
        machine = self._machine
        if machine.state != "ended" or not machine.periods:
            return None
        *_, before, last = None, *machine.periods
        ended = tuple(each for each in self._processes if each.state == "ended")
        has_outlived = any(
            each.state == "running" or each.end_ns > last.end_ns + _LONGEST_SILENCE_NS
            for each in self._processes
        )
        if has_outlived or (self._processes and not ended) or last.end_ns > self._to_ns:
            return None
        capacity_bytes = last.capacity_bytes(machine.memory_bytes)
        if last.memory_bytes is None or capacity_bytes == NO_LIMIT:
            return None
        is_limited = capacity_bytes == last.memory_limit_bytes
        whose = "container's limit" if is_limited else "machine's memory"
        used, capacity = byte_size(last.memory_bytes), byte_size(capacity_bytes)
        in_use = f"{used} was in use, of the {whose} of {capacity}"
        if last.memory_bytes < _NEARLY_FULL_SHARE * capacity_bytes:
            if not is_memory_running_out(before, last, machine.memory_bytes):
                unknown = "the launcher was killed too, so the cause is not known"
                return OutOfMemory(f"{unknown}. At its last note, {in_use}") if is_limited else None
            in_use += ", and that was rising fast"
        warning = (
            "probably out of memory: the program and its launcher were both killed, and `dmesg` or "
            f"the container's status can confirm why. Just before, {in_use}"
        )
        return OutOfMemory(warning, ended, capacity_bytes)

    def _suspects(self, kill: OomKill) -> list[_Suspect]:
        """The processes that the evidence points to, the likeliest first."""
        capacity_bytes = self._capacity_bytes(kill)
        before = self._machine.between(kill.start_ns - 1, kill.start_ns)
        used_bytes = (before[-1].memory_bytes if before else None) or 0
        least_bytes = max((capacity_bytes - used_bytes) / 2, capacity_bytes * _LEAST_VICTIM_SHARE)
        suspects = []
        for ended in [*kill.ended, *self._never_seen(kill)]:
            recorded = self._recorded(ended.pid, kill)
            is_sure = ended.resident_bytes >= capacity_bytes * _SURELY_LARGEST_SHARE
            suspect = _Suspect(ended, recorded, is_sure or ended.resident_bytes >= least_bytes)
            if (is_sure or kill.strangers < kill.kills) and _may_be_victim(suspect):
                suspects.append(suspect)
        suspects.sort(key=lambda each: (not each.ended.was_killed, -each.ended.resident_bytes))
        # When one worker dies, its parent often ends the others at once.
        if len(suspects) > kill.kills and _is_likelier(*suspects[kill.kills - 1 : kill.kills + 1]):
            return suspects[: kill.kills]
        return suspects

    def _never_seen(self, kill: OomKill) -> Iterator[EndedProcess]:
        """The recorded processes that began and ended between two notes."""
        seen = {*kill.newborn, *(each.pid for each in kill.ended)}
        for process in self._processes:
            is_within = kill.start_ns <= process.start_ns and process.end_ns <= kill.end_ns
            if is_within and process.pid not in seen:
                yield EndedProcess(process.pid, "", 0, None)

    def _recorded(self, pid: int, kill: OomKill) -> Process | None:
        """After an exec, the last of a process's files is the one that was open."""
        found = [
            each for each in self._processes if each.pid == pid and each.start_ns <= kill.end_ns
        ]
        return max(found, key=lambda each: each.start_ns, default=None)

    def _capacity_bytes(self, kill: OomKill) -> float:
        periods = self._machine.between(kill.start_ns - 1, kill.end_ns)
        machine_bytes = self._machine.memory_bytes
        capacities = [each.capacity_bytes(machine_bytes) for each in periods]
        return kill.limit_bytes or min(capacities, default=machine_bytes or NO_LIMIT)

    def _describe_limit(self, kill: OomKill) -> str:
        if kill.limit_bytes:
            return f"The container had reached its limit of {byte_size(kill.limit_bytes)}"
        machine_bytes, capacity_bytes = self._machine.memory_bytes, self._capacity_bytes(kill)
        machine = f"The machine has {byte_size(machine_bytes)}"
        if capacity_bytes in (machine_bytes, NO_LIMIT):
            return f"{machine}, and no lower limit could be seen"
        return f"{machine}, and the container's limit is {byte_size(capacity_bytes)}"

    def _name(self, suspect: _Suspect) -> str:
        label = f"process {suspect.ended.pid}"
        if suspect.recorded:
            label = process_label(suspect.recorded, with_host=len(self._wall_shifts_ns) > 1)
        return f"{label} ({suspect.ended.name})" if suspect.ended.name else label


def _may_be_victim(suspect: _Suspect) -> bool:
    ended, recorded, is_large = suspect
    if ended.was_killed is False or (recorded and recorded.state == "running"):
        return False
    if ended.has_exact_peak:
        return is_large
    if ended.was_killed:
        return True
    if recorded:
        return recorded.state == "ended" and (
            is_large or any(each.open_calls for each in recorded.threads.values())
        )
    return is_large


def _is_likelier(one: _Suspect, other: _Suspect) -> bool:
    if one.ended.was_killed and not other.ended.was_killed:
        return True
    return one.is_large and one.ended.resident_bytes > 2 * other.ended.resident_bytes
