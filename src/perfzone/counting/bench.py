"""The work of pz.bench: the counts of one call, from the runs that nothing disturbed.

Events that do not all fit the PMU at once are divided into event sets, and the function is run
afresh for each. (These are not the named sets, such as `ipc`, which only abbreviate lists.)
"""

from __future__ import annotations

import collections
import statistics
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace

from perfzone.analysis.rules import Condition, parse_condition
from perfzone.counting.events import Events, labelled, or_default, resolve
from perfzone.counting.meter import Count, Meter, Reading, Target, warn_or_raise

_AGGREGATES: dict[str, Callable[[Sequence[int]], float]] = {
    "min": min,
    "max": max,
    "mean": statistics.mean,
    "median": statistics.median,
}
_DURATION = "duration"
_ELAPSED = ""  # the key of a run's time, which no label can be taken for
_CALIBRATION_RUNS = 40
# Each event set numbers its groups afresh. Moving the numbers this far apart keeps two groups from
# being taken for one, which would give a ratio of events that were not counted together.
_GROUP_NUMBER_STRIDE = 1000

# One run's exact counts by label, and its duration.
_Run = dict[str, int]


def _nothing() -> None:
    """The cost of counting is measured on this function."""


def _measure(meter: Meter, function: Callable[[], object]) -> Reading:
    """Count one call. The methods are looked up first, so that the look-ups are not counted."""
    start, stop = meter.raw.start, meter.raw.stop
    start()
    function()
    stop()
    return meter.read()


def _exact_values(reading: Reading) -> _Run:
    exact = {
        label: count.value for label, count in reading.counts.items() if count.status == "exact"
    }
    values = {_ELAPSED: reading.elapsed_ns, **exact}
    if _DURATION not in reading.counts:  # In a rule, an event with that label comes first.
        values[_DURATION] = reading.elapsed_ns
    return {label: value for label, value in values.items() if value is not None}


def _values_of(label: str, runs: list[_Run]) -> list[int]:
    return [run[label] for run in runs if label in run]


def _subtract_costs(run: _Run, costs: _Run) -> _Run:
    """A value whose cost is unknown is left out."""
    return {label: max(value - costs[label], 0) for label, value in run.items() if label in costs}


def _reason_to_set_aside(rule: Condition, run: _Run) -> str | None:
    if rule.quantity not in run:
        return f"could not check {rule.text}"
    return None if rule.holds(run[rule.quantity]) else f"broke {rule.text}"


@dataclass(frozen=True)
class Outcome:
    reading: Reading
    runs: int
    kept: int
    set_aside: Mapping[str, int]  # how many runs, for each reason


class Benchmark:
    """One call of pz.bench. Making it checks the arguments, and `run` does the measuring."""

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
        self._function = function
        self._repeat = repeat
        self._warmup = warmup
        self._aggregate = aggregate
        rule_texts = [expect] if isinstance(expect, str) else expect
        self._rules = [parse_condition(text) for text in rule_texts]

        # This maps each label to its event. A rule may name an event that `events` does not.
        self._names = {event["label"]: event["name"] for event in resolve(or_default(events))}
        for rule in self._rules:
            if rule.quantity != _DURATION and rule.quantity not in self._names:
                # The label is only there to insist on a single event.
                self._names[rule.quantity] = resolve(labelled("x", rule.quantity))[0]["name"]
            rule.check_unit(self._names.get(rule.quantity, _DURATION))

        self._set_aside: collections.Counter[str] = collections.Counter()
        self._runs = 0
        self._kept = 0
        self._counts: dict[str, Count] = {}
        self._durations_ns: list[int] = []

    def run(self, *, strict: bool) -> Outcome:
        all_events = self._meter(self._names)
        warn_or_raise(all_events.warnings, strict=strict)
        for _ in range(self._warmup):
            self._function()
        while len(self._counts) < len(self._names):
            meter = all_events if all_events.event_sets == 1 else self._next_event_set()
            self._run_event_set(meter)
        counts = {label: self._counts[label] for label in self._names}
        reading = Reading(counts, self._combine(self._durations_ns))
        return Outcome(reading, self._runs, self._kept, self._set_aside)

    def _meter(self, labels: Iterable[str]) -> Meter:
        return Meter(",".join(labelled(label, self._names[label]) for label in labels), Target())

    def _next_event_set(self) -> Meter:
        """A meter for the rules' events, and as many of those still to count as fit beside them."""
        checked = [rule.quantity for rule in self._rules if rule.quantity in self._names]
        waiting = [label for label in self._names if label not in self._counts]
        events = self._meter([*checked, *waiting]).events
        # These are in the first event set (0), or in all of them (-1).
        fitting = [event["label"] for event in events if event["event_set"] < 1]
        if set(fitting).isdisjoint(waiting):
            # Take one even though it does not fit, or there would be no progress.
            fitting.append(waiting[0])
        return self._meter([*checked, *fitting])

    def _run_event_set(self, meter: Meter) -> None:
        """Run the function, and keep a result for each of the meter's events that has none yet."""
        try:
            empty_runs = [
                _exact_values(_measure(meter, _nothing)) for _ in range(_CALIBRATION_RUNS)
            ]
            costs = self._costs(empty_runs)
            readings = [_measure(meter, self._function) for _ in range(self._repeat)]
        finally:
            meter.raw.close()
        runs = [_subtract_costs(_exact_values(reading), costs) for reading in readings]
        kept = [run for run in runs if self._check_rules(run)]
        self._durations_ns += (run[_ELAPSED] for run in kept)
        for label, count in readings[-1].counts.items():
            self._counts.setdefault(label, self._result(count, label, kept))
        self._runs += len(runs)
        self._kept += len(kept)

    def _costs(self, empty_runs: list[_Run]) -> _Run:
        """What counting itself adds to each value: its minimum for "min", or else its median."""
        pick = min if self._aggregate == "min" else statistics.median_low
        labels = {label for run in empty_runs for label in run}
        return {label: pick(_values_of(label, empty_runs)) for label in labels}

    def _check_rules(self, run: _Run) -> bool:
        """Whether to keep a run. Each reason for setting it aside is tallied."""
        keep = True
        for rule in self._rules:
            reason = _reason_to_set_aside(rule, run)
            if reason:
                self._set_aside[reason] += 1
                keep = False
        return keep

    def _combine(self, values: list[int]) -> int | None:
        return round(_AGGREGATES[self._aggregate](values)) if values else None

    def _result(self, last: Count, label: str, kept: list[_Run]) -> Count:
        """One event's result from the kept runs. `last` is its count in the last run."""
        value = self._combine(_values_of(label, kept))
        if value is not None:
            group = last.group + self._runs * _GROUP_NUMBER_STRIDE if last.group else 0
            return replace(
                last, value=value, status="exact", reason=None, coverage=1.0, group=group
            )
        if last.status in ("missing", "dummy"):
            return last
        reason = "it shared the PMU in every run" if kept else "every run was set aside"
        return Count(last.event, None, "missing", reason)
