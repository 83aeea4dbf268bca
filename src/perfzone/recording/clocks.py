"""Puts the processes of a recording on one clock, which starts when the first of them did.

Every time that is shown, and every time that a user gives, counts from that one origin or is a time
of the wall clock.
"""

from collections.abc import Sequence
from typing import Protocol

from perfzone.recording.boots import Boot
from perfzone.recording.process import Process


class Started(Protocol):
    """When a process began, by both of its host's clocks. Its stack samples say so too."""

    @property
    def boot(self) -> Boot: ...
    @property
    def start_ns(self) -> int: ...
    @property
    def start_wall_ns(self) -> int: ...


def shifts_to_wall_clock(processes: Sequence[Started]) -> dict[Boot, int]:
    """By boot, what to add to a time in a file to get nanoseconds since the Unix epoch.

    A wall clock can be set during a run, so it is taken from each boot's first process.
    """
    shifts_ns: dict[Boot, int] = {}
    for process in sorted(processes, key=lambda each: (each.start_ns, each.start_wall_ns)):
        shifts_ns.setdefault(process.boot, process.start_wall_ns - process.start_ns)
    return shifts_ns


def wall_origin_ns(processes: Sequence[Started], from_ns: int) -> int:
    """When the recording began by the wall clock. `from_ns` is where its window does."""
    shifts_ns = shifts_to_wall_clock(processes)
    return min(
        (max(each.start_ns, from_ns) + shifts_ns[each.boot] for each in processes), default=0
    )


def shifts_to_one_clock(processes: Sequence[Started], from_ns: int) -> list[int]:
    """What to add to each process's times, to count from the recording's start or from `from_ns`.

    `processes` are all those of the recording, in any order. The processes of one boot share its
    monotonic clock. Different hosts and boots are aligned by their wall clocks, so their times
    agree only as well as those do.
    """
    shifts_ns = shifts_to_wall_clock(processes)
    origin_ns = wall_origin_ns(processes, from_ns)
    return [shifts_ns[process.boot] - origin_ns for process in processes]


def shifts_onto_clock_of(
    processes: Sequence[Started], others: Sequence[Started], from_ns: int
) -> list[int]:
    """As `shifts_to_one_clock`, for `others`, which do not move the origin of `processes`."""
    if not processes:
        return shifts_to_one_clock(others, from_ns)
    shifts_ns = shifts_to_one_clock(processes, from_ns)
    by_boot = {each.boot: shift_ns for each, shift_ns in zip(processes, shifts_ns, strict=True)}
    origin_wall_ns = processes[0].start_wall_ns - processes[0].start_ns - shifts_ns[0]
    for other in others:
        by_boot.setdefault(other.boot, other.start_wall_ns - other.start_ns - origin_wall_ns)
    return [by_boot[other.boot] for other in others]


def spans_on_one_clock(
    processes: Sequence[Process], window: tuple[int, int]
) -> list[tuple[int, int]]:
    """When each process's part of the window began and ended, from the recording's start.

    The end comes before the beginning if the process did not run within the window.
    """
    from_ns, to_ns = window
    return [
        (max(process.start_ns, from_ns) + shift_ns, min(process.end_ns, to_ns) + shift_ns)
        for process, shift_ns in zip(
            processes, shifts_to_one_clock(processes, from_ns), strict=True
        )
    ]
