from typing import TypeAlias, TypedDict, final

MAX_EVENTS: int

class RawEvent(TypedDict):
    label: str
    name: str
    problem: str  # empty if there is none
    encodings: list[tuple[int, int, int, int, int]]  # type, config, config1, config2, bp_type
    user: bool
    kernel: bool
    event_set: int  # -1 if it is in every set
    group: int  # 0 for none

class RawPlan(TypedDict):
    events: list[RawEvent]
    warnings: list[str]
    event_sets: int
    by_register: bool

# The count, the time its group ran and lost, its source, and why it is missing, if it is.
RawCount: TypeAlias = tuple[int, int, int, int, str]

# All that take events raise LookupError(name) for an unknown one, and ValueError for other faults.
@final
class Meter:
    def __new__(
        cls, events: bytes, pid: int, cpu: int, threads: bool, on_exec: bool, /
    ) -> Meter: ...
    def plan(self) -> RawPlan: ...
    def start(self) -> None: ...
    def stop(self) -> None: ...
    def read(self) -> tuple[int, list[RawCount]] | None: ...  # with the time; None before a start
    def close(self) -> None: ...

def resolve(events: bytes, /) -> RawPlan: ...
def probe(events: bytes, /) -> RawPlan: ...  # also finds which do not open
def plan_recording(events: bytes, whole_process: bool, group_size: int, /) -> RawPlan: ...
def generic_names() -> list[str]: ...
def sets() -> dict[str, str]: ...
def core_pmus() -> list[str]: ...
def spin(rounds: int, /) -> None: ...  # two instructions a round
