"""The data that `perfzone show` prints. Offsets count from the start of the call that is shown."""

from dataclasses import dataclass
from typing import Literal, NamedTuple

from perfzone._base.event_units import Unit
from perfzone.analysis.lines.profile import LineCost
from perfzone.analysis.withheld.model import Culprit
from perfzone.recording.labels import ProcessId
from perfzone.recording.stacks import Frame


@dataclass(frozen=True)
class Call:
    zone: str
    detail: str | None  # what sort of call it is, such as "GET /items/{id}" or a statement
    tags: dict[str, object]  # its own
    status: str
    error: str | None
    timestamp_ns: int  # its start, since the Unix epoch
    duration_ns: int | None  # None if it is unfinished
    elapsed_ns: int  # its duration, or else for how long it is known to have been open
    active_ns: int | None
    process: ProcessId
    thread: str
    tid: int | None
    task: str | None


class TimeSplit(NamedTuple):
    """What some time on the critical path went to."""

    running_ns: int = 0
    waiting_ns: int = 0  # suspended, or with its thread blocked
    preempted_ns: int = 0  # waiting for a CPU
    queued_ns: int = 0  # waiting for a thread of a pool
    unknown_ns: int = 0


class Division(NamedTuple):
    """A call's whole time, with that in the zones that need no explaining set apart."""

    in_zones_ns: dict[str, int]
    rest: TimeSplit


@dataclass(frozen=True)
class SampledLine:
    """A line that the stack samples found in a step."""

    frame: Frame  # the user's own, if the stack has one
    source: str | None
    cost: LineCost
    estimated_ns: int  # the samples' share of the step's measured time


# A step is one call or several like ones, a spawned task or several, the time of the step above in
# which nothing inside it was open, or the calls for which there was no room.
StepKind = Literal["call", "task", "gap", "others"]


@dataclass(frozen=True)
class Step:
    """One row of the waterfall."""

    kind: StepKind
    depth: int
    spans_ns: tuple[tuple[int, int], ...]  # the offsets of each start and end, in order
    longest_ns: int
    calls: int
    first: Call | None  # None for a gap or for the others
    split: TimeSplit  # of the time that it, and no step under it, was on the critical path
    lines: tuple[SampledLine, ...]

    @property
    def offset_ns(self) -> int:
        return self.spans_ns[0][0]

    @property
    def total_ns(self) -> int:
        return sum(to_ns - from_ns for from_ns, to_ns in self.spans_ns)


@dataclass(frozen=True)
class Typical:
    """The finished calls of the same zone, method and route, or whatever its detail tag is."""

    calls: int
    slower_calls: int | None  # The page does not know it for most calls of a sample.
    p50_ns: int
    p99_ns: int
    are_newest: bool  # The size limit has dropped others.
    is_estimate: bool  # The percentiles, and the events' medians, are those of a sample.


class Count(NamedTuple):
    """What one event counted in the call. None stands for no exact count."""

    label: str
    unit: Unit
    value: int | None
    p50: int | None  # of the calls that `Typical` describes


@dataclass(frozen=True)
class Listing:
    """The first few of some other calls."""

    calls: tuple[Call, ...]
    more: dict[str, int]  # how many others there are of each zone


@dataclass(frozen=True)
class CloseUp:
    call: Call
    process_labels: dict[ProcessId, str]
    nth: int  # its place among the matches, of which the slowest is 1
    matches: int
    inside: tuple[Call, ...]  # the calls around it, outermost first
    typical: Typical | None
    counts: tuple[Count, ...]  # of the events that the user named
    split: TimeSplit
    division: Division
    culprit: Culprit | None
    steps: tuple[Step, ...]  # each before those under it, and otherwise in order of time
    same_trace: Listing
    meanwhile: Listing
    notes: tuple[str, ...]
    warnings: tuple[str, ...]
