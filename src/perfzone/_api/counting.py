"""The public classes and functions that count without a recording.

`import perfzone` loads this module, so each of them imports what it needs when it is called.
"""

TYPE_CHECKING = False  # Importing it from `typing` would slow `import perfzone` down.
if TYPE_CHECKING:
    from collections.abc import Callable, Iterable, Iterator, Mapping
    from typing import Literal, Self

    from perfzone.counting.events import Events
    from perfzone.counting.meter import Count, Reading


class _Counts:
    """What Counters and Bench share: values by label or position, or None if not measured."""

    def _reading(self) -> "Reading":
        raise NotImplementedError

    def _count(self, key: "str | int") -> "Count":
        return self._reading().count(key)

    def __getitem__(self, key: "str | int") -> "int | float | None":
        return self._count(key).amount

    def __iter__(self) -> "Iterator[str]":
        return iter(self._reading().counts)

    def __len__(self) -> int:
        return len(self._reading().counts)

    def as_dict(self) -> "dict[str, int | float | None]":
        """Each label's value, in the order that the events were named."""
        return {label: count.amount for label, count in self._reading().counts.items()}

    def status(self, key: "str | int") -> "Literal['exact', 'estimated', 'missing', 'dummy']":
        """How far that value can be trusted."""
        return self._count(key).status

    def reason(self, key: "str | int") -> "str | None":
        """Why it is not exact, or None. For a ratio's name, why that is missing."""
        reading = self._reading()
        if isinstance(key, str) and key not in reading.counts and key in reading.ratios():
            return reading.ratio_reasons().get(key)
        return reading.count(key).reason

    def ratios(self) -> "dict[str, float | None]":
        """Instructions per cycle, miss rates and top-down shares, of events counted together."""
        return self._reading().ratios()

    @property
    def elapsed_ns(self) -> "int | None":
        """The time on the clock, CLOCK_MONOTONIC."""
        return self._reading().elapsed_ns

    def __repr__(self) -> str:
        from perfzone.render.counts import reading_lines

        return "\n".join(reading_lines(self._reading()))


class Counters(_Counts):
    """Counts events between `start()` and `stop()`, or for a `with` block. Needs no recording.

    Events are names, or mappings from a label to a name. `validate` adds events that are to show
    whether the others can be believed. What is counted is the thread that calls `start()`; with
    `scope="process"`, all of the process; with `pid`, another process, or for -1 all of them.
    `cpu` counts only what happens on that CPU.

    An unknown name raises ValueError. An event that this machine cannot count gives one warning and
    None, or with `strict` an OSError.
    """

    __module__ = "perfzone"

    def __init__(
        self,
        *events: "Events",
        validate: "Events" = (),
        pid: "int | None" = None,
        cpu: "int | None" = None,
        scope: "Literal['thread', 'process'] | None" = None,
        strict: bool = False,
    ) -> None:
        from perfzone.counting.events import as_text, or_default
        from perfzone.counting.meter import Meter, Target, warn_or_raise

        self._meter = Meter(as_text([or_default(events), validate]), Target.of(pid, cpu, scope))
        self._raw = self._meter.raw
        warn_or_raise(self._meter.warnings, strict=strict)

    def start(self) -> None:
        """Count from zero."""
        self._raw.start()

    def stop(self) -> None:
        """Keep the counts as they are. Before this, reading gives the counts so far."""
        self._raw.stop()

    def close(self) -> None:
        """Stop, and release the descriptors without waiting for the object to go."""
        self._raw.close()

    def __enter__(self) -> "Self":
        self._raw.start()
        return self

    def __exit__(self, *exception: object) -> None:
        self._raw.close()

    def _reading(self) -> "Reading":
        return self._meter.read()


class Bench(_Counts):
    """What `bench` found: each event's value for one call, and which runs it is made from."""

    __module__ = "perfzone"

    def __init__(self, reading: "Reading", runs: int, kept: int, set_aside: "Mapping[str, int]"):
        self._result = reading
        self.runs = runs
        self.kept = kept
        self.set_aside = dict(set_aside)  # how many runs, for each reason

    def _reading(self) -> "Reading":
        return self._result

    def __repr__(self) -> str:
        from perfzone.render.counts import runs_lines

        return "\n".join([super().__repr__(), *runs_lines(self.runs, self.kept, self.set_aside)])


def bench(
    function: "Callable[[], object]",
    /,
    events: "Events" = (),
    *,
    expect: "str | Iterable[str]" = (),
    repeat: int = 30,
    aggregate: "Literal['min', 'max', 'mean', 'median']" = "min",
    warmup: int = 1,
    strict: bool = False,
) -> Bench:
    """Call `function` `repeat` times, and count the events of one call, less the cost of counting.

    A run that breaks a rule in `expect`, such as "context-switches == 0", is set aside. Events that
    do not fit the PMU at once are each given `repeat` runs of their own, and so stay exact.
    """
    from perfzone.counting.bench import Benchmark

    outcome = Benchmark(function, events, expect, repeat, aggregate, warmup).run(strict=strict)
    return Bench(outcome.reading, outcome.runs, outcome.kept, outcome.set_aside)
