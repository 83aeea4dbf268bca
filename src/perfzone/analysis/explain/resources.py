"""Words an allocation, a read or a write that can account for the slow calls' extra time."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from perfzone._base import resource_names as names
from perfzone._base.event_units import unit_of
from perfzone._base.text import byte_size
from perfzone.analysis.explain.fit import Fit, Sample
from perfzone.analysis.explain.gap import SLOWS_A_CALL
from perfzone.analysis.explain.model import Cause, Kind, Statement
from perfzone.analysis.explain.phrases import number, share_of_extra, slow_ones
from perfzone.analysis.explain.usage import OF_DISK, PAGE_FAULTS, Usage, median

_FEWEST_FAULTS_TOLD = 100
_FEWEST_OBJECTS_TO_COLLECT = 2000  # the threshold of CPython's youngest generation

_DEEDS = {
    names.ALLOCATED_BYTES: "allocate more memory",
    names.DISK_READ_BYTES: "wait to read from the disk",
    names.DISK_WRITTEN_BYTES: "wait to write to the disk",
    names.READ_BYTES: "read more data",
    names.WRITTEN_BYTES: "write more data",
    names.READ_SYSCALLS: "make more system calls to read",
    names.WRITE_SYSCALLS: "make more system calls to write",
}


class Contrast:
    """Sets the slow calls that a resource slowed against the calls that are not slow."""

    def __init__(self, fit: Fit, usage: Usage, sample: Sample) -> None:
        self._fit = fit
        self._event = fit.feature.event or ""
        self._usage = usage
        self._slow = sample.slow
        self._noun = sample.noun
        self._slowed = np.flatnonzero(sample.slow)[fit.credit >= SLOWS_A_CALL]

    def as_cause(self) -> Cause:
        effect = self._fit.effect()
        subject = "The extra reading" if "read" in self._event else "The extra writing"
        if self._event == names.ALLOCATED_BYTES:
            effects = "" if self._usage.is_per_item else " and ".join(self._effects_of_memory())
            subject = f"The extra memory {effects}, which" if effects else "The extra memory"
        proof = f"{subject} can explain {share_of_extra(effect)}."
        if unmeasured := np.count_nonzero(self._slow & ~self._fit.candidate.known):
            proof += f" It was not measured for {unmeasured:,} of the slow {self._noun}s."
        slow, typical = self._medians(self._event)
        return Cause(
            "counter",
            self._fit.feature.name,
            self.summary(),
            (Statement(proof),),
            effect,
            extra_ns=None,
            slow_count=slow,
            typical_count=typical,
            event=self._event,
            symptoms=tuple(self._symptoms()),
        )

    def summary(self) -> str:
        """For example, "Slow calls allocate more memory: 45.8MiB, where 11.7KiB is typical."."""
        slow, typical = self._medians(self._event)
        unit = unit_of(self._event)
        subject = slow_ones(len(self._slowed) / np.count_nonzero(self._slow), self._noun)
        amount = unit.text(slow) + (" for each item" if self._usage.is_per_item else "")
        usually = f"{unit.text(typical)} is typical" if typical else self._without_any()
        return f"{subject} {_DEEDS[self._event]}: {amount}, where {usually}."

    def _medians(self, event: str) -> tuple[float, float]:
        counts = self._usage.counts(event)
        return median(counts[self._slowed]), median(counts[~self._slow])

    def _without_any(self) -> str:
        if self._event != names.DISK_READ_BYTES:
            return "none is typical"
        slow, typical = self._medians(names.READ_BYTES)
        if typical >= slow / 2 > 0:
            return "typical ones find it in the page cache"
        return "typical ones read nothing from it"

    def _effects_of_memory(self) -> Iterator[str]:
        """What else the allocation moved, which is then no finding of its own."""
        faults = median(self._usage.extra(PAGE_FAULTS)[self._slowed])
        if faults >= _FEWEST_FAULTS_TOLD:
            yield f"costs {number(faults)} more page faults"
        size = median(self._usage.extra(names.ALLOCATED_BYTES)[self._slowed])
        growth = median(self._usage.extra(names.PEAK_RSS_GROWTH)[self._slowed])
        if growth >= size / 10:
            yield f"raises the peak memory use by {byte_size(growth)}"

    def _symptoms(self) -> Iterator[Kind]:
        yield "child"
        if self._event in OF_DISK:
            yield "blocked"
        objects = median(self._usage.surviving_objects()[self._slowed])
        if self._event == names.ALLOCATED_BYTES and objects >= _FEWEST_OBJECTS_TO_COLLECT:
            yield "gc"
