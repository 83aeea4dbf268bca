"""Stands in for `Counters` and `bench`, as on a machine that can count none of the events.

Only the extension knows the names of events and what a set such as `ipc` stands for. So no name is
refused, and a count that is asked for by any label is missing.
"""

from __future__ import annotations

import errno
import re
import time
import warnings
from collections.abc import Callable, Iterable, Iterator, Mapping

from perfzone._base.installation import why_no_recorder

_DEFAULT_LABELS = ["cpuCycle", "instructions", "cacheRefs", "cacheMiss", "cpuClock", "taskClock"]


def _split(events: str) -> list[str]:
    """Between a PMU's slashes, a comma is part of the event."""
    return re.findall(r"(?:/[^/]*/|[^,\s])+", events)


def _label_of(event: str) -> str:
    label = event.partition("=")[0]
    return event if "/" in label else label


def _labels(events: object) -> list[str]:
    if isinstance(events, str):
        return [_label_of(event) for event in _split(events)]
    if isinstance(events, Mapping):
        for label, event in events.items():
            if not isinstance(label, str) or not isinstance(event, str):
                raise TypeError(f"a label and its event are strings, not {label!r} and {event!r}")
            if len(_split(event)) > 1:
                raise ValueError(f"the label {label!r} takes one event, not {event!r}")
        return list(events)
    if isinstance(events, bytes) or not isinstance(events, Iterable):
        raise TypeError(f"events are strings, or a mapping of labels to them, not {events!r}")
    return [label for item in events for label in _labels(item)]


def _reason() -> str:
    return f"no event can be counted: {why_no_recorder()}"


def _warn_or_raise(strict: bool) -> None:
    if strict:
        raise OSError(errno.ENOTSUP, _reason())
    warnings.warn(_reason(), RuntimeWarning, stacklevel=3)


class _AllMissing(dict[str, None]):
    def __missing__(self, key: str) -> None:
        return None


class _Counts:
    _labels: list[str]

    def __getitem__(self, key: str | int) -> None:
        return None

    def __iter__(self) -> Iterator[str]:
        return iter(self.as_dict())

    def __len__(self) -> int:
        return len(self.as_dict())

    def as_dict(self) -> dict[str, None]:
        return _AllMissing(dict.fromkeys(self._labels))

    def status(self, key: str | int) -> str:
        return "missing"

    def reason(self, key: str | int) -> str:
        return _reason()

    def ratios(self) -> dict[str, None]:
        return _AllMissing()

    def __repr__(self) -> str:
        return f"{', '.join(self)}: {_reason()}."


class Counters(_Counts):
    """Measures the time between `start()` and `stop()`. Every count is None."""

    __module__ = "perfzone"

    def __init__(
        self,
        *events: object,
        validate: object = (),
        pid: int | None = None,
        cpu: int | None = None,
        scope: str | None = None,
        strict: bool = False,
    ) -> None:
        self._labels = (_labels(events) or _DEFAULT_LABELS) + _labels(validate)
        if not all(number is None or isinstance(number, int) for number in (pid, cpu)):
            raise TypeError(f"pid and cpu are integers, not {pid!r} and {cpu!r}")
        if scope not in (None, "thread", "process"):
            raise ValueError(f"the scope is 'thread' or 'process', not {scope!r}")
        if pid == -1 and cpu in (None, -1):
            raise ValueError("all processes can be counted only on one CPU; name it")
        _warn_or_raise(strict)
        self._start_ns: int | None = None
        self._stop_ns: int | None = None

    @property
    def elapsed_ns(self) -> int | None:
        if self._start_ns is None:
            return None
        return (self._stop_ns or time.perf_counter_ns()) - self._start_ns

    def start(self) -> None:
        self._stop_ns = None
        self._start_ns = time.perf_counter_ns()

    def stop(self) -> None:
        self._stop_ns = self._stop_ns or time.perf_counter_ns()

    close = stop

    def __enter__(self) -> Counters:
        self.start()
        return self

    def __exit__(self, *exception: object) -> None:
        self.stop()


class Bench(_Counts):
    """What `bench` found: the time of one call. Every count is None."""

    __module__ = "perfzone"

    def __init__(self, labels: list[str], runs: int, elapsed_ns: int | None) -> None:
        self._labels = labels
        self.elapsed_ns = elapsed_ns
        self.runs = runs
        self.kept = 0 if elapsed_ns is None else runs
        self.set_aside = {} if self.kept else {"could not check the rules": runs}


def bench(
    function: Callable[[], object],
    /,
    events: object = (),
    *,
    expect: object = (),
    repeat: int = 30,
    aggregate: str = "min",
    warmup: int = 1,
    strict: bool = False,
) -> Bench:
    """Call `function` `repeat` times, and time it. With a rule, every run is set aside."""
    import statistics  # It is too slow to load in `import perfzone`.

    aggregates: dict[str, Callable[[list[int]], float]] = {
        "min": min,
        "max": max,
        "mean": statistics.mean,
        "median": statistics.median,
    }
    if not callable(function):
        raise TypeError(f"bench takes a function of no arguments, not {function!r}")
    if aggregate not in aggregates:
        raise ValueError(f"aggregate is one of {', '.join(aggregates)}, not {aggregate!r}")
    if repeat < 1 or warmup < 0:
        raise ValueError(f"repeat is 1 or more, and warmup 0 or more; got {repeat} and {warmup}")
    labels = _labels(events) or _DEFAULT_LABELS
    _warn_or_raise(strict)
    for _ in range(warmup):
        function()
    durations_ns = []
    for _ in range(repeat):
        start_ns = time.perf_counter_ns()
        function()
        durations_ns.append(time.perf_counter_ns() - start_ns)
    elapsed_ns = None if expect else round(aggregates[aggregate](durations_ns))
    return Bench(labels, repeat, elapsed_ns)
