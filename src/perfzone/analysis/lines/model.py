"""What the samples say of the gap between slow and typical calls, as frozen dataclasses."""

from dataclasses import dataclass
from typing import NamedTuple

from perfzone.recording.stacks import Frame, Holder, State


def is_imposed(waiting: str | None, holder: Holder | None) -> bool:
    """Whether it is a wait for the GIL or the event loop, which can fall on any line."""
    return waiting == "gil" or (waiting == "await" and holder is not None)


class SourceLine(NamedTuple):
    frame: Frame
    text: str


@dataclass(frozen=True)
class Line:
    """A place at which the slow calls spent much of their extra time. Its figures are estimates."""

    file: str
    line: int | None
    function: str
    waiting: str | None  # one of recording.stacks.WAITS
    on: str | None
    extra_ns: float
    effect: float  # the mean share of a slow call's extra time that was spent here
    samples: int  # of slow calls
    stack: tuple[Frame, ...]  # outermost first; it ends at this line, or in native code under it
    holder: Holder | None  # of the GIL, the lock or the event loop
    is_spread: bool = False  # Other lines share the time, and this is only the busiest of them.
    only_in_calls: int | None = None  # how many slow calls were here, if that is few of them
    source: tuple[SourceLine, ...] = ()  # of the frames that `evidence` names, where it is known
    evidence: str = ""  # its sentence in the verdict


class StateTime(NamedTuple):
    """The estimated time that the mean slow call and the mean typical one spent in one state."""

    state: State
    slow_ns: float
    typical_ns: float


@dataclass(frozen=True)
class Lines:
    lines: tuple[Line, ...] = ()  # the strongest first
    shortage: str | None = None  # a sentence, if there is no line for want of samples
    stacks: tuple[StateTime, ...] = ()
