"""Adds up allocation samples by the program's line, and puts such a line into words."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterator
from dataclasses import dataclass
from typing import Literal

import numpy as np

from perfzone._base.text import byte_size
from perfzone.analysis.lines.frames import Stack, common_stack, nearest_own, without_inline_frames
from perfzone.analysis.lines.program import Program
from perfzone.analysis.lines.wording import describe_frame, describe_place
from perfzone.analysis.stats.regression import Floats
from perfzone.recording.allocation_samples import (
    ALLOCATION_KINDS,
    ARRAY,
    MALLOC,
    OBJECT,
    AllocationSamples,
    Records,
)
from perfzone.recording.stacks import Frame

SourceOf = Callable[[Frame], str | None]

_MOST_LINES = 15
_LEAST_SHARE = 0.01
_NEARLY_ALL = 0.9
_SMALL_BYTES = 4096
_FEWEST_SAMPLES = 9

_ALLOCATORS = {OBJECT: "python", ARRAY: "numpy", MALLOC: "malloc"}
_NOUNS = {
    "python": ("Python object", "Python objects"),
    "numpy": ("NumPy array", "NumPy arrays"),
    "malloc": ("block from malloc", "blocks from malloc"),
    None: ("block", "blocks"),
}


@dataclass(frozen=True)
class Blocks:
    """The largest blocks that a line allocated, down to those that make up half of its bytes."""

    allocator: str | None  # a key of _NOUNS; None if there are several
    least_bytes: int
    most_bytes: int
    count: float  # in each call that had any
    share: float  # of the line's bytes


@dataclass(frozen=True)
class AllocatingLine:
    frame: Frame  # the program's line, or a library's if there is none
    stack: Stack  # down to the deepest place that has more than half of the amount
    amount: float  # bytes, or nanoseconds of collections
    is_exact: bool  # If not, the amount is an estimate.
    samples: int
    blocks: Blocks | None  # None for collections
    source: str | None  # the text of `frame`

    @property
    def is_well_known(self) -> bool:
        """Whether the amount is more than a guess from a few samples of small blocks."""
        is_large = self.blocks is not None and self.blocks.least_bytes >= self.amount / self.samples
        return self.is_exact or is_large or self.samples >= _FEWEST_SAMPLES


@dataclass(frozen=True)
class AllocationProfile:
    """The lines that allocate most, in a program or in some calls."""

    lines: tuple[AllocatingLine, ...]  # the largest first
    total_bytes: float
    unplaced_bytes: float  # the part of that whose samples have no stack
    samples: int


@dataclass(frozen=True)
class ExtraAllocation:
    """A line whose amount is what slow calls have there beyond typical ones."""

    kind: Literal["allocation", "collection", "explicit-collection"]
    line: AllocatingLine
    calls: int  # the slow calls over which the amount is a mean
    evidence: str  # its sentence in the verdict
    follows: Hashable  # the cause or the line that it adds to


class ByLine:
    """Some samples, grouped by the program's line. A *line* is an index into `frames`."""

    def __init__(self, found: AllocationSamples, source_of: SourceOf) -> None:
        self.samples = found.samples
        self._source_of = source_of
        used = np.unique(self.samples["stack"]).tolist()
        self._stacks = {number: without_inline_frames(found.stacks[number]) for number in used}
        program = Program(self._stacks.values())
        lines: dict[Frame, int] = {}
        line_of_stack = np.full(len(found.stacks), -1)
        for number, stack in self._stacks.items():
            if stack:
                frame = program.nearest(stack) or stack[-1]
                line_of_stack[number] = lines.setdefault(frame, len(lines))
        self.frames = list(lines)
        self.line = line_of_stack[self.samples["stack"]]  # of each sample, or -1 if it has none

    def totals(self, values: Floats) -> Floats:
        """Adds up a value of each sample for each line."""
        return np.bincount(self.line + 1, values, len(self.frames) + 1)[1:].astype(float)

    def describe(self, line: int, weights: Floats, amount: float) -> AllocatingLine:
        """`weights` has what each sample adds to the amount, which may be negative."""
        is_here = self.line == line
        by_stack = np.bincount(self.samples["stack"][is_here], weights[is_here])
        stacks: dict[Stack, float] = {}
        for number in np.flatnonzero(by_stack > 0).tolist():
            stack = self._stacks[number]
            stacks[stack] = stacks.get(stack, 0) + by_stack[number]
        added = self.samples[is_here & (weights > 0)]
        frame = self.frames[line]
        return AllocatingLine(
            frame=frame,
            stack=common_stack(stacks) or (frame,),
            amount=amount,
            is_exact=bool(self.samples["is_exact"][is_here & (weights != 0)].all()),
            samples=int(added["samples"].sum()),
            blocks=_blocks_of(added) if added["kind"][0] in ALLOCATION_KINDS else None,
            source=self._source_of(frame),
        )


def profile_allocations(found: AllocationSamples, source_of: SourceOf) -> AllocationProfile:
    by_line = ByLine(found.of_kinds(*ALLOCATION_KINDS), source_of)
    by_line.samples["call"] = 0  # The blocks are then counted over all calls, as the bytes are.
    weights = by_line.samples["weight"]
    totals, total_bytes = by_line.totals(weights), float(weights.sum())
    largest = np.argsort(-totals, kind="stable")[:_MOST_LINES].tolist()
    return AllocationProfile(
        lines=tuple(
            by_line.describe(line, weights, float(totals[line]))
            for line in largest
            if totals[line] > _LEAST_SHARE * total_bytes
        ),
        total_bytes=total_bytes,
        unplaced_bytes=float(weights[by_line.line < 0].sum()),
        samples=int(by_line.samples["samples"].sum()),
    )


def _blocks_of(samples: Records) -> Blocks:
    samples = samples[np.argsort(-samples["size"], kind="stable")]
    running_bytes = np.cumsum(samples["weight"])
    least_bytes = samples["size"][np.searchsorted(running_bytes, running_bytes[-1] / 2)]
    largest = samples[samples["size"] >= least_bytes]
    by_kind = np.bincount(largest["kind"], largest["weight"])
    is_of_one_kind = by_kind.max() >= _NEARLY_ALL * by_kind.sum()
    count = (largest["weight"] / largest["size"].clip(1)).sum()
    return Blocks(
        allocator=_ALLOCATORS[int(by_kind.argmax())] if is_of_one_kind else None,
        least_bytes=int(least_bytes),
        most_bytes=int(samples["size"][0]),
        count=float(count / len(np.unique(largest["call"]))),
        share=float(by_kind.sum() / running_bytes[-1]),
    )


def describe_bytes(line: AllocatingLine) -> str:
    return byte_size(line.amount) if line.is_exact else f"about {byte_size(line.amount)}"


def describe_blocks(blocks: Blocks) -> str:
    """For example, "mostly in one NumPy array of 160MiB"."""
    one, many = _NOUNS[blocks.allocator]
    least, most = byte_size(blocks.least_bytes), byte_size(blocks.most_bytes)
    if blocks.least_bytes < _SMALL_BYTES:
        return f"{'in' if blocks.most_bytes < _SMALL_BYTES else 'mostly in'} small {many}"
    count = round(blocks.count)
    number = f"one {one}" if count == 1 else f"{count:,} {many}"
    size = least if least == most else f"{least} to {most}"
    return f"{'in' if blocks.share >= _NEARLY_ALL else 'mostly in'} {number} of {size}"


def describe_allocating_line(line: AllocatingLine) -> str:
    """For example, "at app.py:41 in load, inside io.py:7 in read, in one NumPy array of 160MiB"."""
    return ", ".join(_phrases(line))


def _phrases(line: AllocatingLine) -> Iterator[str]:
    if nearest_own(line.stack) == line.frame or line.stack[-1] == line.frame:
        yield describe_place(line.stack)
    else:  # The program is itself an installed package.
        yield f"at {describe_frame(line.frame)}, inside {describe_frame(line.stack[-1])}"
    if line.blocks:
        yield describe_blocks(line.blocks)
