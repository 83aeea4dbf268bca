"""The extension that resolves event names, makes plans, and counts without a recording.

Everything here that takes `events` takes a list as native/events/event.h describes it. It raises
LookupError(name) for an unknown name, and ValueError for any other fault in the list.
"""

from typing import TypeAlias, TypedDict, final

MAX_EVENTS: int  # the most that one list may name
DEFAULT_EVENTS: str  # the list that is counted when no events are named

class RawEvent(TypedDict):
    label: str
    name: str
    problem: str  # why this machine cannot count it, or empty
    encodings: list[tuple[int, int, int, int, int]]  # type, config, config1, config2, bp_type
    only_on: list[str]  # the PMUs that count it, if a thread may run on cores that do not
    # The scale from sysfs, or 0 if there is none left to apply. Counts include a whole one already.
    fractional_scale: float
    unit: str  # of the scaled count, or empty
    user: bool
    kernel: bool
    event_set: int  # -1 if it is in every event set
    group: int  # the same for events of one hardware group, and 0 for any other event

class RawPlan(TypedDict):
    """How the events are to be counted. native/counters/plan.h explains plans and event sets."""

    events: list[RawEvent]
    warnings: list[str]
    event_sets: int
    by_register: bool

# The fields of struct pz_stopped_count: the value, its coverage, the nanoseconds that its group ran
# and lost, the number of its source, and why it is missing, if it is.
RawCount: TypeAlias = tuple[int, float, int, int, int, str]

@final
class Meter:
    """Counts between a start and a stop. See counting.meter.Target for the arguments."""

    def __new__(
        cls, events: bytes, pid: int, cpu: int, threads: bool, on_exec: bool, /
    ) -> Meter: ...
    def plan(self) -> RawPlan: ...
    def start(self) -> None: ...
    def stop(self) -> None: ...
    def read(self) -> tuple[int | None, list[RawCount]]:
        """The elapsed nanoseconds, which are None before the first start, and each count."""

    def close(self) -> None: ...

def resolve(events: bytes, /) -> RawPlan:
    """Look the names up, without opening anything."""

def try_opening(events: bytes, /) -> RawPlan:
    """Look the names up, and give a problem to each event that does not open."""

def plan_recording(events: bytes, whole_process: bool, group_size: int, /) -> RawPlan:
    """Make the plan that the recorder would make."""

def choose_target(pid: int, cpu: int, scope: int, /) -> tuple[int, int, bool]:
    """A Meter's pid, cpu and threads. Raises ValueError or ProcessLookupError for a bad choice."""

def listed_events() -> list[tuple[str, str, str]]:
    """The name, kind and description of each named set, generic event and event in sysfs."""

def zen_events() -> list[tuple[str, str]]:
    """The name and the terms of each event that the table has for this CPU, if it is a Zen."""

def why_unknown(name: bytes, /) -> str | None:
    """Why the name may be unknown, if it is spelled like this vendor's events."""

def core_pmus() -> list[str]: ...
def processor() -> str:
    """The processor's name, as a recording would have it."""

def spin(rounds: int, /) -> None:
    """Run a busy loop of exactly two instructions a round."""
