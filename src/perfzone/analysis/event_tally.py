"""Adds up one event for a row of a report, and says how far the sum can be trusted."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING

from perfzone.analysis.model import Counter, Status
from perfzone.analysis.scaling import DUMMY_REASON, SOME_CORES_ADVICE, describe_share, scaled
from perfzone.recording.events import DUMMY_VALUE, Event

if TYPE_CHECKING:
    from perfzone._replay import RawNode


@dataclass
class EventTally:
    """The running sums of one event in one row."""

    total: int = 0
    calls: int = 0  # that have a count
    partial_calls: int = 0  # of those, the ones during which the event waited for the PMU
    running_ns: int = 0  # the time for which its group was on the PMU
    lost_ns: int = 0  # the time for which its group was waiting
    overhead: int = 0  # the estimated part of the total that came from measuring zones
    is_dummy: bool = False
    on_some_cores: bool = False
    lacks_the_busiest: bool = False  # The calls with no count are those near where it moved.
    cause: str | None = None  # why some calls have no count, if that is down to the event

    def add(self, event: Event, node: RawNode) -> None:
        total, missing_calls, _ = node["events"][event.slot]
        self.total += total
        self.calls += node["calls"] - missing_calls
        if event.is_dummy:
            self.is_dummy = True
        if event.on_some_cores:
            self.on_some_cores = True
        if event.group:
            running_ns, _, _ = node["events"][event.group]
            lost_ns, _, calls_that_waited = node["events"][event.group + 1]
            self.running_ns += running_ns
            self.lost_ns += lost_ns
            self.partial_calls += calls_that_waited
        # Unseen and broken calls lack every event, so only further ones are down to this event.
        if missing_calls > node["unseen"] + node["broken"]:
            self.cause = _why_calls_lack(event) or self.cause
            if event.is_polled:
                self.lacks_the_busiest = True

    def counter(self, calls: int, default_cause: str) -> Counter:
        """The event's value for a row of that many calls.

        The sum is scaled for the time lost to multiplexing, and then for the calls that have no
        count. `default_cause` says why they have none, if the event itself does not explain it.
        """
        cause = self.cause or default_cause
        if not calls:
            return Counter(None, "missing", "no call finished")
        if self.is_dummy:
            return Counter(DUMMY_VALUE * calls, "dummy", DUMMY_REASON)
        if not self.calls or (self.lacks_the_busiest and not self.total):
            return Counter(None, "missing", cause)

        total = self.total
        reasons = []
        if self.lost_ns:
            share = describe_share(self.running_ns, self.lost_ns, on_some_cores=self.on_some_cores)
            if not self.running_ns:
                advice = SOME_CORES_ADVICE if self.on_some_cores else "--passes auto is exact"
                return Counter(None, "missing", f"{share}; {advice}")
            total = scaled(total, self.running_ns, self.lost_ns)
            reasons.append(
                f"{share}, with {self.partial_calls:,} of {self.calls:,} calls not wholly covered"
            )
        if self.calls < calls:
            reasons.append(
                f"scaled up from {self.calls:,} of {calls:,} calls; for the rest, {cause}"
            )
        elif self.calls > calls:
            reasons.append(f"scaled down from the {self.calls:,} calls of the pass that counted it")
        status: Status = "estimated" if reasons else "exact"
        return Counter(total * calls // self.calls, status, "; ".join(reasons) or None)


def _why_calls_lack(event: Event) -> str | None:
    if event.is_polled:
        return (
            "without perf, short calls share a reading, and lose their counts if it finds "
            "something; -e page-faults counts every call"
        )
    if event.fallback_reason:
        return event.fallback_reason
    if "simulated" in event.sources:
        return "only an outermost call of --roi is simulated"
    if event.sampled:
        return "--counter-sample did not pick them"
    if event.of_others and event.on_some_cores:
        return "only some kinds of core count it, and other threads' counts must be exact"
    if event.of_others and event.group:
        return "its group was multiplexed or out of turn, and other threads' counts must be exact"
    if event.in_one_set:
        return "its group was not the one being counted"
    return None
