"""Puts the processes of a recording on one clock."""

from collections.abc import Sequence

from perfzone.recording.process import Process


def shifts_to_one_clock(processes: Sequence[Process], from_ns: int) -> list[int]:
    """What to add to each process's times, to count from the recording's start or from `from_ns`.

    A host's processes share a clock. Hosts are matched by their wall clocks, and only as well.
    """
    to_wall: dict[str, int] = {}
    for process in processes:
        to_wall.setdefault(process.host, process.start_wall_ns - process.start_ns)
    starts = (max(process.start_ns, from_ns) + to_wall[process.host] for process in processes)
    origin_ns = min(starts, default=0)
    return [to_wall[process.host] - origin_ns for process in processes]
