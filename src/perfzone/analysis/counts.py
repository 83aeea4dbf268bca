"""Adds up one event for a row of a report, and says how far the sum can be trusted."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING

from perfzone.analysis.model import Counter, Status
from perfzone.analysis.scaling import DUMMY_REASON, describe_share, scaled
from perfzone.recording.events import DUMMY_VALUE, Event

if TYPE_CHECKING:
    from perfzone._replay import RawNode


@dataclass
class EventTally:
    total: int = 0
    calls: int = 0  # that have a count
    partial_calls: int = 0  # of those, the ones during which it waited for the PMU
    running_ns: int = 0
    lost_ns: int = 0
    overhead: int = 0
    is_dummy: bool = False
    cause: str | None = None  # of the calls that have no count

    def add(self, event: Event, node: RawNode) -> None:
        total, left_out, _ = node["events"][event.slot]
        self.total += total
        self.calls += node["calls"] - left_out
        self.is_dummy |= event.is_dummy
        if event.group:
            self.running_ns += node["events"][event.group][0]
            self.lost_ns += node["events"][event.group + 1][0]
            self.partial_calls += node["events"][event.group + 1][2]
        if left_out > node["unseen"] + node["broken"]:
            self.cause = _cause(event) or self.cause

    def counter(self, calls: int, other_cause: str) -> Counter:
        """For a row of that many calls."""
        cause = self.cause or other_cause
        if not calls:
            return Counter(None, "missing", "no call finished")
        if self.is_dummy:
            return Counter(DUMMY_VALUE * calls, "dummy", DUMMY_REASON)
        if not self.calls:
            return Counter(None, "missing", cause)

        total, reasons = self.total, []
        if self.lost_ns:
            reasons.append(describe_share(self.running_ns, self.lost_ns))
            if not self.running_ns:
                return Counter(None, "missing", f"{reasons[0]}; --passes auto is exact")
            total = scaled(total, self.running_ns, self.lost_ns)
            reasons[0] += (
                f", with {self.partial_calls:,} of {self.calls:,} calls not wholly covered"
            )
        if self.calls < calls:
            reasons.append(
                f"scaled up from {self.calls:,} of {calls:,} calls; for the rest, {cause}"
            )
        elif self.calls > calls:
            reasons.append(f"scaled down from the {self.calls:,} calls of the pass that counted it")
        status: Status = "estimated" if reasons else "exact"
        return Counter(total * calls // self.calls, status, "; ".join(reasons) or None)


def _cause(event: Event) -> str | None:
    if event.trouble:
        return event.trouble
    if "simulated" in event.sources:
        return "only an outermost call of --roi is simulated"
    if event.sampled:
        return "--counter-sample did not pick them"
    if event.of_others and event.group:
        return "its group was multiplexed or out of turn, and other threads' counts must be exact"
    return "its group was not the one being counted" if event.in_one_set else None
