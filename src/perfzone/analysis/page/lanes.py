"""Turns the notes of the machine into the lanes that the page draws under the calls."""

from __future__ import annotations

import collections
import itertools
from collections.abc import Callable, Iterator, Sequence

from perfzone._base.text import byte_size
from perfzone._base.units import MILLISECOND_NS, SECOND_NS
from perfzone.analysis.machine_notes import cpus_in_words
from perfzone.analysis.page.model import Lane, Lanes, LaneUnit
from perfzone.analysis.withheld.cpu import throttled_wall_ns
from perfzone.recording.machine import NO_LIMIT, BusyProcess, Machine, Period

_MOST_STEPS = 1000
_MOST_NAMES = 4
# A step of the kernel's CPU times would be a large share of a shorter period, such as the last.
_SHORTEST_NS = 100 * MILLISECOND_NS

# A lane is drawn only if it reaches these.
_LEAST_SHARE = 0.05
_LEAST_CPUS = 0.15
_LEAST_SHARE_OF_LIMIT = 0.5
_LEAST_SHARE_OF_MACHINE = 0.9

Reading = Callable[[Period], float | None]


def lanes_of(machine: Machine, periods: Sequence[Period], shift_ns: int) -> Lanes:
    """There must be some periods. `shift_ns` puts their times on the recording's clock."""
    steps = list(_steps(periods))
    edges_ns = [*(start_ns for start_ns, _ in steps), periods[-1].end_ns]

    def lane(name: str, unit: LaneUnit, read: Reading, least: float) -> Iterator[Lane]:
        values = [_peak(map(read, group)) for _, group in steps]
        if unit == "share":  # The kernel's figure and the clock are not read at the same moment.
            values = [value and min(value, 1) for value in values]
        peak = _peak(iter(values))
        if peak and peak >= least:
            yield Lane(name, unit, values)

    withheld = [
        *lane(_throttling_name(periods), "share", _throttled, 0),
        *lane("Stolen by the hypervisor, from any one CPU", "share", _stolen, _LEAST_SHARE),
    ]
    names = _busiest_names(periods)
    for name in names:
        withheld += lane(name, "cpus", _cpus_of(_is_stranger_named(name)), _LEAST_CPUS)
    rest = _cpus_of(lambda each: not each.is_own and each.name not in names)
    withheld += lane("Other processes", "cpus", rest, _LEAST_CPUS)
    withheld += lane("Unseen processes", "cpus", _rate_of("unseen_ns"), _LEAST_CPUS)

    whose = "container" if machine.pressure_scope == "group" else "machine"
    for field, what in (("cpu", "a CPU"), ("io", "I/O"), ("memory", "memory")):
        name = f"Pressure: some task of the {whose} waited for {what}"
        withheld += lane(name, "share", _rate_of(f"{field}_stall_ns"), _LEAST_SHARE)
    withheld += lane("Swapped in and out", "rate", _swapped, 0)

    limit_bytes = periods[-1].memory_limit_bytes or NO_LIMIT
    name, least_share = "The container's memory, with a limit of", _LEAST_SHARE_OF_LIMIT
    if limit_bytes == NO_LIMIT:
        limit_bytes = machine.memory_bytes or NO_LIMIT
        name, least_share = "The machine's memory in use, of", _LEAST_SHARE_OF_MACHINE
    if limit_bytes != NO_LIMIT:
        name = f"{name} {byte_size(limit_bytes)}"
        memory = lane(name, "size", lambda period: period.memory_bytes, least_share * limit_bytes)
        withheld += (each._replace(limit=limit_bytes) for each in memory)

    def own_cpus(period: Period) -> float | None:
        """The last note comes after the program's end, when its clock can no longer be read."""
        cpus = _cpus_of(lambda each: each.is_own)(period)
        return None if period is machine.periods[-1] and not cpus else cpus

    own = lane("This run", "cpus", own_cpus, 0) if withheld else ()
    return Lanes(
        machine.host,
        [edge_ns + shift_ns for edge_ns in edges_ns],
        [*(each._replace(is_own=True) for each in own), *withheld],
        has_peaks=any(len(group) > 1 for _, group in steps),
        missing=machine.missing,
    )


def _steps(periods: Sequence[Period]) -> Iterator[tuple[int, list[Period]]]:
    """The start of each step and its periods, of which a gap in the notes has none."""
    first_ns, span_ns = periods[0].start_ns, periods[-1].end_ns - periods[0].start_ns

    def step_of(period: Period) -> int:
        if len(periods) <= _MOST_STEPS:
            return period.start_ns
        return (period.start_ns - first_ns) * _MOST_STEPS // max(span_ns, 1)

    end_ns = first_ns
    for _, members in itertools.groupby(periods, step_of):
        group = list(members)
        if group[0].start_ns > end_ns:
            yield end_ns, []
        yield group[0].start_ns, group
        end_ns = group[-1].end_ns


def _peak(values: Iterator[float | None]) -> float | None:
    peak = max((value for value in values if value is not None), default=None)
    return None if peak is None else round(peak, 3 if peak < 1000 else None)


def _rate(amount: float | None, period: Period) -> float | None:
    return None if amount is None else amount / max(period.length_ns, _SHORTEST_NS)


def _rate_of(field: str) -> Reading:
    return lambda period: _rate(getattr(period, field), period)


def _throttling_name(periods: Sequence[Period]) -> str:
    limits = {period.cpu_limit for period in periods if period.throttled_ns}
    limit = limits.pop() if len(limits) == 1 else None
    if limit is None or limit == NO_LIMIT:
        return "Throttled"
    return f"Throttled, at a limit of {cpus_in_words(limit)}"


def _throttled(period: Period) -> float | None:
    return None if period.throttled_ns is None else _rate(throttled_wall_ns(period), period)


def _stolen(period: Period) -> float | None:
    if period.stolen_ns is None:
        return None
    return _rate(max(period.stolen_ns.values(), default=0), period)


def _swapped(period: Period) -> float | None:
    if period.swapped_in_bytes is None or period.swapped_out_bytes is None:
        return None
    return _rate((period.swapped_in_bytes + period.swapped_out_bytes) * SECOND_NS, period)


def _is_stranger_named(name: str) -> Callable[[BusyProcess], bool]:
    return lambda each: not each.is_own and each.name == name


def _cpus_of(is_wanted: Callable[[BusyProcess], bool]) -> Reading:
    def read(period: Period) -> float | None:
        if period.processes is None:
            return None
        return _rate(sum(each.cpu_ns for each in period.processes if is_wanted(each)), period)

    return read


def _busiest_names(periods: Sequence[Period]) -> list[str]:
    """Of the processes outside the run, by their time in the periods in which they were busy."""
    totals_ns: collections.Counter[str] = collections.Counter()
    for period in periods:
        least_ns = _LEAST_CPUS * max(period.length_ns, _SHORTEST_NS)
        in_period_ns: collections.Counter[str] = collections.Counter()
        for each in period.processes or ():
            if not each.is_own:
                in_period_ns[each.name] += each.cpu_ns
        totals_ns.update({name: ns for name, ns in in_period_ns.items() if ns >= least_ns})
    return [name for name, _ in totals_ns.most_common(_MOST_NAMES)]
