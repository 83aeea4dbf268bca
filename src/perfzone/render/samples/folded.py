"""Writes stack samples as folded stacks, which flamegraph.pl and most flame graph tools read.

Each line is a stack, outermost frame first, and its microseconds. A count of samples would mislead,
because the rate of sampling varies during a run.
"""

import collections
import functools
from collections.abc import Iterable
from typing import BinaryIO

from perfzone.queries.thread_samples import ThreadSamples
from perfzone.recording.stacks import Frame
from perfzone.render.samples.names import frames_with_wait, full_name


def write_folded(threads: Iterable[ThreadSamples], file: BinaryIO) -> None:
    name_of = functools.cache(_escaped_name)
    totals_ns: collections.Counter[str] = collections.Counter()
    for thread in threads:
        for state, _, weight_ns in thread.totals():
            totals_ns[";".join(map(name_of, frames_with_wait(thread.states[state])))] += weight_ns
    for stack, total_ns in sorted(totals_ns.items()):
        file.write(f"{stack} {round(total_ns / 1000)}\n".encode())


def _escaped_name(frame: Frame) -> str:
    """The format cannot quote its separator, so that is escaped as a control character is."""
    return full_name(frame).replace(";", r"\x3b")
