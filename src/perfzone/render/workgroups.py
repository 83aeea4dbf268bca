"""The text that IREE's call hook prints for its workgroups, and the names of its CSV files."""

import re
from collections.abc import Iterator, Sequence

from perfzone._base.text import counted, duration, printable
from perfzone.analysis.explain.model import ThreadStatistics
from perfzone.queries.workgroups import Dispatch
from perfzone.render.statistics import statistics_lines

_LONGEST_STEM = 200  # This leaves room for the rest, as a file's name has at most 255 bytes.


def workgroup_lines(
    dispatches: Sequence[Dispatch], threads: Sequence[ThreadStatistics], gamma: float
) -> Iterator[str]:
    yield "Dispatches:"
    for name, workgroups, total_ns in dispatches:
        yield f"  {printable(name)}: {counted(workgroups, 'workgroup')} in {duration(total_ns)}"
    for thread in threads:
        yield from statistics_lines(f"thread {thread.name}", thread, gamma, with_spearman=False)


def file_names(threads: Sequence[ThreadStatistics]) -> Iterator[str]:
    """A name for each thread's file. Threads of one name are told apart by a number."""
    taken: set[str] = set()
    for thread in threads:
        stem = re.sub(r"[^A-Za-z0-9_.-]", "_", thread.name)[:_LONGEST_STEM]
        name = stem
        copies = 1
        while name in taken:
            copies += 1
            name = f"{stem}-{copies}"
        taken.add(name)
        yield f"iree_hook_{name}.csv"
