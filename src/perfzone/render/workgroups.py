"""What IREE's call hook prints, and the names of its files."""

import re
from collections.abc import Iterator, Sequence

from perfzone._base.text import counted, duration, printable
from perfzone.analysis.explain.model import ThreadStatistics
from perfzone.render.statistics import statistics_lines


def workgroup_lines(
    dispatches: Sequence[tuple[str, int, int]], threads: Sequence[ThreadStatistics], gamma: float
) -> Iterator[str]:
    yield "Dispatches:"
    for name, calls, total_ns in dispatches:
        yield f"  {printable(name)}: {counted(calls, 'workgroup')} in {duration(total_ns)}"
    for thread in threads:
        yield from statistics_lines(f"thread {thread.name}", thread, gamma, with_ranks=False)


def file_names(threads: Sequence[ThreadStatistics]) -> Iterator[str]:
    """Threads of one name are told apart by a number."""
    taken: set[str] = set()
    for thread in threads:
        name = stem = re.sub(r"[^A-Za-z0-9_.-]", "_", thread.name)[:200]
        copies = 1
        while name in taken:
            name = f"{stem}-{(copies := copies + 1)}"
        taken.add(name)
        yield f"iree_hook_{name}.csv"
