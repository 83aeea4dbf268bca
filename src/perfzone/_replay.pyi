from collections.abc import Callable
from typing import TypeAlias, TypedDict

LEVELS: int
SLOWEST_CALLS: int
SLOWEST_FRAMES: int
FRAME_THREADS: int
CALL_ID_BITS: int
HISTOGRAM_BITS: int

class RawThread(TypedDict):
    index: int
    error_ns: int  # the largest in the starts of a queue's zones; -1 if one is unknown
    tid: int
    name: bytes
    sources: bytes
    exited: bool
    open_calls: list[tuple[int, int]]  # zone and start, the innermost first

class RawProcess(TypedDict):
    pid: int
    start_ns: int
    start_wall_ns: int
    end_ns: int
    dropped: int
    frames: int  # that began
    failure: int
    events: int
    closed: bool
    live: bool
    buffered: bool
    damaged: bool
    snapshot: tuple[int, int, int, int] | None  # until_ns, calls, rows kept, threads forgotten
    waiting_calls: list[tuple[int, int]]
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
    # These six are read-only buffers.
    launches: bytes
    tasks: bytes
    rows: bytes
    cells: bytes
    text: bytes
    text_ends: bytes
    attribute_sets: int

RawItems: TypeAlias = tuple[float, int, int]  # items, the calls that had them, and their total

# Rows, details and spans, as in native/replay/frames.h; how many frames have GPU zones; and whether
# some zone was left out.
RawFrames: TypeAlias = tuple[bytes, bytes, bytes, int, bool]

# Parent, zone, calls, total, self, and some calls as their ordinals, starts and durations.
RawPacedNode: TypeAlias = tuple[int, int, int, int, int, bytes]

# A span of time, or (0, 0); the first and last frame, or -1; and the ids of some calls.
RawExcerpt: TypeAlias = tuple[int, int, int, int, bytes]

# The file, the span in which a call must begin, an excerpt, and a function to tell of progress.
Reading: TypeAlias = tuple[bytes, tuple[int, int], RawExcerpt | None, Callable[[float], object]]

_Wanted: TypeAlias = Callable[[bytes, bool], bool]  # by a zone's name, and whether it is a GPU's

# These raise NotImplementedError for a newer format, and ValueError or OSError for other trouble.
# The first two read no calls, and so find no threads.
def describe(reading: Reading, /) -> tuple[RawProcess, None]: ...
def frame_starts(reading: Reading, /) -> tuple[RawProcess, bytes]: ...  # index, start and thread
def summarize(reading: Reading, by_thread: bool, /) -> tuple[RawProcess, list[RawNode]]: ...
def focus(
    reading: Reading, choices: memoryview, watches: memoryview, /
) -> tuple[RawProcess, tuple[list[RawNode], list[RawItems | None], bytes]]: ...
def tabulate(reading: Reading, wanted: _Wanted | None, /) -> tuple[RawProcess, RawTable]: ...
def rank(
    reading: Reading, wanted: _Wanted, count: int, /
) -> tuple[RawProcess, bytes]: ...  # duration and id, of the slowest and some others
def pace(
    reading: Reading, by_frame: _Wanted | None, /
) -> tuple[RawProcess, tuple[list[RawPacedNode], bytes, bytes]]: ...  # nodes, frames, their times
def frames(reading: Reading, last: int, now_ns: int, /) -> tuple[RawProcess, RawFrames]: ...
def trace(
    reading: Reading,
    format: str,
    process: tuple[str, int, int, int],  # name, pid, shift of its clock, first free number
    events: tuple[tuple[str, int, int], ...],  # label, slot, slot of the time lost
    write: Callable[[int, bytes], None],
    list_name: Callable[[int, bytes], int],
    /,
) -> tuple[RawProcess, tuple[int, int]]: ...  # the next free number, and how many calls it wrote
