"""pz.bench: the counts of one call, from the runs that nothing disturbed."""

from __future__ import annotations

import collections
import statistics
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace

from perfzone.analysis.rules import Condition, parse_condition
from perfzone.counting.events import Events, labelled, or_default, resolve
from perfzone.counting.meter import Count, Meter, Reading, Target, object_to

_AGGREGATES: dict[str, Callable[[Sequence[int]], float]] = {
    "min": min,
    "max": max,
    "mean": statistics.mean,
    "median": statistics.median,
}
_DURATION = "duration"
_CALIBRATIONS = 40
_TURN_APART = 1000  # keeps the groups of different turns from being taken for one


def _nothing() -> None:
    """What the cost of counting is measured on."""


def _measure(meter: Meter, function: Callable[[], object]) -> Reading:
    start, stop = meter.raw.start, meter.raw.stop
    start()
    function()
    stop()
    return meter.read()


def _values(reading: Reading) -> dict[str, int]:
    exact = {
        label: count.value for label, count in reading.counts.items() if count.status == "exact"
    }
    values = {_DURATION: reading.elapsed_ns, **exact}
    return {label: value for label, value in values.items() if value is not None}


class Trial:
    def __init__(
        self,
        function: Callable[[], object],
        events: Events,
        expect: str | Iterable[str],
        repeat: int,
        aggregate: str,
        warmup: int,
    ) -> None:
        if not callable(function):
            raise TypeError(f"bench takes a function of no arguments, not {function!r}")
        if aggregate not in _AGGREGATES:
            raise ValueError(f"aggregate is one of {', '.join(_AGGREGATES)}, not {aggregate!r}")
        if repeat < 1 or warmup < 0:
            raise ValueError(
                f"repeat is 1 or more, and warmup 0 or more; got {repeat} and {warmup}"
            )
        self._function, self._repeat, self._warmup = function, repeat, warmup
        self._aggregate = aggregate
        self._rules = [
            parse_condition(rule) for rule in ([expect] if isinstance(expect, str) else expect)
        ]

        self._names = {event["label"]: event["name"] for event in resolve(or_default(events))}
        for rule in self._rules:
            if rule.quantity != _DURATION and rule.quantity not in self._names:
                self._names[rule.quantity] = resolve(labelled("x", rule.quantity))[0]["name"]
            rule.check_unit(self._names.get(rule.quantity, _DURATION))

        self._set_aside: collections.Counter[str] = collections.Counter()
        self._runs = self._kept = 0
        self._counts: dict[str, Count] = {}
        self._durations: list[int] = []

    def run(self, *, strict: bool) -> tuple[Reading, int, int, Mapping[str, int]]:
        whole = self._meter(self._names)
        object_to(whole.warnings, strict=strict)
        for _ in range(self._warmup):
            self._function()
        while len(self._counts) < len(self._names):
            self._run_turn(whole if whole.event_sets == 1 else self._next_turn())
        counts = {label: self._counts[label] for label in self._names}
        return (
            Reading(counts, self._combine(self._durations)),
            self._runs,
            self._kept,
            self._set_aside,
        )

    def _meter(self, labels: Iterable[str]) -> Meter:
        return Meter(",".join(labelled(label, self._names[label]) for label in labels), Target())

    def _next_turn(self) -> Meter:
        """The validation counters, and as many of the other events as fit beside them."""
        checked = [rule.quantity for rule in self._rules if rule.quantity != _DURATION]
        waiting = [label for label in self._names if label not in self._counts]
        events = self._meter([*checked, *waiting]).events
        fitting = [event["label"] for event in events if event["event_set"] < 1]
        return self._meter([*checked, *fitting, *([] if {*fitting} & {*waiting} else waiting[:1])])

    def _run_turn(self, meter: Meter) -> None:
        try:
            costs = self._costs([_values(_measure(meter, _nothing)) for _ in range(_CALIBRATIONS)])
            readings = [_measure(meter, self._function) for _ in range(self._repeat)]
        finally:
            meter.raw.close()
        runs = [
            {
                label: max(value - costs[label], 0)
                for label, value in _values(reading).items()
                if label in costs
            }
            for reading in readings
        ]
        kept = [run for run in runs if self._is_valid(run)]
        self._durations += (run[_DURATION] for run in kept)
        for label, count in readings[-1].counts.items():
            self._counts.setdefault(label, self._result(count, label, kept))
        self._runs += len(runs)
        self._kept += len(kept)

    def _costs(self, runs: list[dict[str, int]]) -> dict[str, int]:
        """The least cost goes with the least run, and the usual one with any other."""
        pick = min if self._aggregate == "min" else statistics.median_low
        labels = {label for run in runs for label in run}
        return {label: pick([run[label] for run in runs if label in run]) for label in labels}

    def _is_valid(self, run: dict[str, int]) -> bool:
        reasons = [reason for rule in self._rules if (reason := _fault(rule, run))]
        self._set_aside.update(reasons)
        return not reasons

    def _combine(self, values: list[int]) -> int | None:
        return round(_AGGREGATES[self._aggregate](values)) if values else None

    def _result(self, last: Count, label: str, kept: list[dict[str, int]]) -> Count:
        value = self._combine([run[label] for run in kept if label in run])
        if value is not None:
            group = last.group and last.group + self._runs * _TURN_APART
            return replace(
                last, value=value, status="exact", reason=None, coverage=1.0, group=group
            )
        if last.status in ("missing", "dummy"):
            return last
        reason = "it shared the PMU in every run" if kept else "every run was set aside"
        return Count(last.event, None, "missing", reason)


def _fault(rule: Condition, run: dict[str, int]) -> str | None:
    if rule.quantity not in run:
        return f"could not check {rule.text}"
    return None if rule.holds(run[rule.quantity]) else f"broke {rule.text}"
