"""What an explanation says, as frozen dataclasses. None stands for a figure that is undefined."""

import enum
from dataclasses import dataclass
from typing import Literal, NamedTuple

from perfzone._base.event_units import Unit
from perfzone._base.wall_times import Span
from perfzone.analysis.lines.allocations import ExtraAllocation
from perfzone.analysis.lines.model import Line, SourceLine, StateTime
from perfzone.analysis.withheld.model import Culprit
from perfzone.recording.labels import Identity

Kind = Literal[
    "child",
    "blocked",
    "queued",
    "preempted",
    "gc",
    "task",
    "thread",
    "loop",
    "straggler",
    "tag",
    "process",
    "cpu",
    "counter",
]
PartKind = Kind | Literal["own", "unknown", "stall", "rest"]
TagValue = int | float | str | bool

LEAST_EFFECT = 0.15  # A smaller `Cause.effect` is not worth reporting by itself.
LEAST_SHARE_OF_GAP = 0.3  # So much of the extra time counts, even if it is in too few calls.
NAME_WIDTH = 60  # A name in a sentence is shortened to this.


class Rank(enum.IntEnum):
    """How much a statement matters. A short layout leaves out the higher ranks first."""

    MAIN = 0  # the cause, and the evidence for it
    SECONDARY = 1  # a lesser cause, or a pattern
    MINOR = 2  # a remark


@dataclass(frozen=True)
class Statement:
    """One point of a verdict, in whole sentences."""

    text: str
    rank: Rank = Rank.MAIN
    source: tuple[SourceLine, ...] = ()  # of the lines that it names, to go under it
    zones: tuple[str, ...] = ()  # the other zones that it names


@dataclass(frozen=True)
class NextStep:
    """The one command to try next."""

    purpose: str  # such as "To see the slowest call close up"
    command: str  # for a shell
    zone: str | None = None  # It is given if the command explains another zone.


class Finding(NamedTuple):
    """What a verdict says, in a form in which two verdicts can be compared."""

    kind: str  # that of a cause or a pattern, or "line"
    name: str
    detail: str | None = None


@dataclass(frozen=True)
class Verdict:
    opening: Statement  # the cause, or that there is none
    evidence: tuple[Statement, ...] = ()  # in the order in which it is to be read
    next_step: NextStep | None = None
    finding: Finding | None = None
    deeper_zone: str | None = None  # whose own slow calls hold most of the extra time
    lesser_findings: frozenset[Finding] = frozenset()  # all those of its main evidence

    @property
    def statements(self) -> tuple[Statement, ...]:
        return self.opening, *self.evidence

    @property
    def sentences(self) -> tuple[str, ...]:
        return tuple(statement.text for statement in self.statements)


@dataclass(frozen=True)
class Worker:
    """A thread on which a straggler ran."""

    host: str
    pid: int
    rank: int | None
    tid: int | None
    thread: str


@dataclass(frozen=True)
class Straggler:
    """A zone of another thread or process, which the slow calls waited for.

    The figures are medians. They are of one call of it, or else of all that a thread made during a
    slow call and a typical one.
    """

    workers: tuple[Worker, ...]  # the commonest first
    slow_ns: float
    typical_ns: float
    slow_calls: float
    typical_calls: float
    # These say where its own extra time went, and what marks its slow calls.
    child: str | None = None
    line: Line | None = None
    tag: str | None = None


@dataclass(frozen=True)
class Cause:
    """Either a part of the slow calls' time, or something that is associated with them."""

    kind: Kind
    name: str
    summary: str  # one plain sentence, with which a verdict can open
    proof: tuple[Statement, ...]  # These go on from the summary.
    effect: float  # the mean share of a slow call's extra time that it accounts for, or predicts
    extra_ns: float | None  # None for an association
    detail: str | None = None  # a child's statement, upstream or the like; a category of a tag
    # For a child: how many calls of it are in a slow call that it slowed, and in a typical one.
    # For a resource, such as allocated-bytes: its median count in each.
    slow_count: float | None = None
    typical_count: float | None = None
    event: str | None = None  # a counter's full name
    symptoms: tuple[Kind, ...] = ()  # for a resource: the parts in which its cost can appear
    culprit: Culprit | None = None  # what was behind it, by the notes of the machine
    straggler: Straggler | None = None
    side: str | None = None  # for a number: whether the slow calls are "over" or "under" a bound
    share_of_calls: float | None = None  # for a tag or a process: of all, those that have it
    zones: tuple[str, ...] = ()  # that the summary names
    line: Line | None = None  # one of the findings' lines, if the proof tells it

    @property
    def evidence(self) -> str:
        return " ".join([self.summary, *(statement.text for statement in self.proof)])


@dataclass(frozen=True)
class Part:
    """One way of spending time, in the mean slow call and in the mean typical one."""

    kind: PartKind
    name: str
    slow_ns: float
    typical_ns: float
    extra_ns: float
    detail: str | None = None


@dataclass(frozen=True)
class Coincidence:
    """Something else that happened during a burst. It is not said to be the cause."""

    kind: Literal["worker", "rate", "in-flight", "tag", "zone", "gc", "errors", "machine"]
    name: str
    evidence: str  # a phrase


@dataclass(frozen=True)
class Pattern:
    """A shape in the durations.

    `value` is the length in calls of a warm-up, a burst or a period, the factor of a drift, or the
    slower mode's share of the calls.
    """

    kind: Literal["warm-up", "burst", "drift", "period", "modes"]
    value: float
    summary: str  # one plain sentence
    proof: str = ""  # the sentences that go on from it
    effect: float | None = None  # the share of the slow calls' extra time that a warm-up has
    processes: tuple[Identity, ...] = ()  # that were cold, or had the worst burst's slow calls
    span: Span | None = None  # of the worst burst, by the wall clock
    meanwhile: tuple[Coincidence, ...] = ()
    is_spell: bool = False  # The burst is some minutes of a service's history.

    @property
    def evidence(self) -> str:
        return f"{self.summary} {self.proof}".rstrip()


@dataclass(frozen=True)
class Sampling:
    """Says that some figures are estimates, because only a sample of the calls was read."""

    calls: int  # in the sample
    # If so, the number of calls and their histogram are exact, and so is the throughput. The
    # percentiles and the tail's times are then right to within a cell of that histogram.
    has_totals: bool


@dataclass(frozen=True)
class Tail:
    """The slow calls, set against a typical one."""

    calls: int
    share: float  # of all calls
    from_ns: float  # the duration of the quickest slow call
    mean_ns: float
    typical_ns: float  # the interquartile mean of all calls
    extra_ns: float  # the gap between those two means
    seen_calls: int  # all the slow calls, or as many as a sample of them is worth
    noun: str  # the word for one of the calls, such as "request"


@dataclass(frozen=True)
class Series:
    """A summary of the durations, of a counter or of a numeric tag."""

    name: str
    calls: int  # that have an exact value
    mean: float | None
    bucket_means: tuple[float | None, ...]
    unit: Unit = Unit.COUNT  # of a counter
    is_estimate: bool = False  # This is about `calls` and `mean`.


@dataclass(frozen=True)
class Correlation:
    """How the series named `a` and `b` go together, over the calls that have both."""

    a: str
    b: str
    calls: int
    pearson: float | None
    spearman: float | None
    table: tuple[tuple[float, ...], ...] | None  # P(bucket of a, by row | bucket of b, by column)


@dataclass(frozen=True)
class Statistics:
    """What IREE's call hook prints for a set of calls."""

    calls: int
    cpus: dict[str, int]  # the number of calls on each
    series: tuple[Series, ...]
    correlations: tuple[Correlation, ...]
    sampling: Sampling | None


@dataclass(frozen=True)
class ThreadStatistics(Statistics):
    name: str
    host: str
    pid: int
    tid: int | None  # None for a GPU queue


@dataclass(frozen=True)
class Bin:
    """One bar of the histogram of durations."""

    from_ns: float
    to_ns: float
    calls: int


@dataclass(frozen=True)
class SlowCall:
    duration_ns: int
    at_ns: int  # from the start of the recording
    timestamp_ns: int  # the same by the wall clock
    process: str  # a label
    host: str
    pid: int
    rank: int | None
    thread: str
    cpu: int | None
    counters: dict[str, int | None]
    tags: dict[str, TagValue]


@dataclass(frozen=True)
class Findings:
    """Why the slow calls of one set were slow. With --per, its times are for each item."""

    calls: int
    p50_ns: float | None
    p99_ns: float | None
    sampling: Sampling | None
    verdict: Verdict
    tail: Tail | None = None  # None with too few calls
    causes: tuple[Cause, ...] = ()  # the strongest first
    lines: tuple[Line, ...] = ()  # the strongest first
    stacks: tuple[StateTime, ...] = ()  # all that the samples saw, for a flame graph
    allocations: tuple[ExtraAllocation, ...] = ()  # the lines behind extra bytes and collections
    parts: tuple[Part, ...] = ()
    patterns: tuple[Pattern, ...] = ()
    suggestions: tuple[str, ...] = ()  # advice in words, the most useful first
    # Where preemption is a cause, a busy machine may be hiding the zone's own tail. These are then
    # the findings for the same calls with that time taken out.
    without_preemption: "Findings | None" = None


@dataclass(frozen=True)
class Throughput:
    """The cost of each item that the tag of --per counts."""

    tag: str
    items: float
    ns_per_item: float | None
    items_per_second: float | None


@dataclass(frozen=True, kw_only=True)
class Group(Findings):
    """The findings for the calls that have one value of the tag of --by."""

    value: str
    slow_calls: int  # how many of the whole zone's slow calls are in this group
    per: Throughput | None
    repeats: str | None = None  # a sentence to show instead, if its finding has been told already


@dataclass(frozen=True, kw_only=True)
class Explained(Findings, Statistics):
    """The whole result of `perfzone explain`."""

    zone: str
    gpu: bool
    zones_inside: frozenset[str]
    per: Throughput | None
    by: str | None
    groups: tuple[Group, ...]
    threads: tuple[ThreadStatistics, ...]
    histogram: tuple[Bin, ...]
    slowest: tuple[SlowCall, ...]
    notes: tuple[str, ...]
    warnings: tuple[str, ...]
