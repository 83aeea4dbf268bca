"""Finds the entry of `explain`'s JSON with which its verdict opens, for the benchmarks to judge.

That is the sentence which users read, and it need not be of the first cause or the first line.
"""

from typing import NamedTuple

import perfzone as pz
from perfzone.analysis.explain.points import finding_of


class Opening(NamedTuple):
    """It has at most one of these, and none if the verdict says that no cause was found."""

    cause: dict | None = None
    line: dict | None = None
    pattern: dict | None = None

    @property
    def kind(self) -> str | None:
        """That of the cause or the pattern, or "line"."""
        if self.line:
            return "line"
        entry = self.cause or self.pattern
        return entry["kind"] if entry else None

    @property
    def blames_the_program(self) -> bool:
        """With nothing planted this is false blame. Any machine does preempt calls."""
        return self.kind not in (None, "preempted")


def opening_of(explanation: pz.Explanation, *, past_preemption: bool = False) -> Opening:
    """With `past_preemption`, a wait for a CPU gives way to what the verdict tells behind it."""
    findings, entries = explanation._explained, explanation.as_dict()
    finding = findings.verdict.finding
    if past_preemption and finding and finding.kind == "preempted" and findings.without_preemption:
        findings, entries = findings.without_preemption, entries["without_preemption"]
    for field in Opening._fields:
        for point, entry in zip(getattr(findings, f"{field}s"), entries[f"{field}s"], strict=True):
            if finding_of(point) == findings.verdict.finding:
                return Opening(**{field: entry})
    return Opening()
