from collections.abc import Callable
from typing import TypeAlias, TypedDict

LEVELS: int
SLOWEST_CALLS: int
CALL_ID_BITS: int
HISTOGRAM_BITS: int

class RawThread(TypedDict):
    index: int
    tid: int
    name: bytes
    sources: bytes
    exited: bool
    open_zones: list[int]  # innermost first

class RawProcess(TypedDict):
    pid: int
    start_ns: int
    start_wall_ns: int
    end_ns: int
    dropped: int
    failure: int
    events: int
    closed: bool
    live: bool
    buffered: bool
    damaged: bool
    fold: tuple[int, int, int, int] | None  # until_ns, calls, rows kept, threads forgotten
    waiting_zones: list[int]
    definitions: list[tuple[int, int, tuple[int, int, int, int], bytes]]  # kind, id, fields, text
    threads: list[RawThread]

class RawNode(TypedDict):
    parent: int  # -1 in a root, which has a thread instead of a zone
    thread: int
    zone: int
    repeats: bool
    calls: int
    errors: int
    cancelled: int
    unfinished: int
    unseen: int
    broken: int
    total_ns: int
    self_ns: int
    active_ns: int
    yielded_ns: int
    stall_ns: int
    min_ns: int
    max_ns: int
    histogram: dict[int, int]  # calls, by the middle of their bucket
    events: list[tuple[int, int, int]]  # by slot: sum, calls left out of it, calls that added to it

class RawTable(TypedDict):
    # These five are read-only buffers.
    tasks: bytes
    rows: bytes
    cells: bytes
    text: bytes
    text_ends: bytes
    attribute_sets: int

RawItems: TypeAlias = tuple[float, int, int]  # items, the calls that had them, and their total
_Window: TypeAlias = tuple[int, int]
_Progress: TypeAlias = Callable[[float], object]

# These raise NotImplementedError for a newer format, and ValueError or OSError for other trouble.
def check(path: bytes, /) -> None: ...
def summarize(
    path: bytes, window: _Window, progress: _Progress, by_thread: bool, /
) -> tuple[RawProcess, list[RawNode]]: ...
def focus(
    path: bytes, window: _Window, progress: _Progress, choices: memoryview, watches: memoryview, /
) -> tuple[RawProcess, tuple[list[RawNode], list[RawItems | None], bytes]]: ...
def tabulate(
    path: bytes, window: _Window, progress: _Progress, wanted: Callable[[bytes], bool] | None, /
) -> tuple[RawProcess, RawTable]: ...
