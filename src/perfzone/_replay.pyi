"""The types of the C extension that replays one process's file, from native/python/replay."""

from array import array
from collections.abc import Callable, Iterable, Mapping
from typing import TypeAlias, TypedDict, TypeVar

_Row = TypeVar("_Row", bound=tuple[object, ...])

LEVELS: int  # deeper than this, a path grows only by names that are new to it
SLOWEST_CALLS: int  # how many of each zone's calls the size limit keeps
SLOWEST_FRAMES: int  # how many frames a report singles out
FRAME_THREADS: int  # later threads share one tree in a report on frames
CALL_ID_BITS: int
COLLECTOR_ALIAS_ID: int  # in a report on frames, stands for the id of the collector's other name
MOST_BUCKETS: int  # into which the statistics can divide a series
HISTOGRAM_BITS: int  # each doubling of the duration has 2**HISTOGRAM_BITS buckets

class RawThread(TypedDict):
    index: int
    error_ns: int  # the largest in the starts of a queue's zones; -1 if one is unknown
    tid: int
    name: bytes
    sources: bytes  # a pz_source for each event
    exited: bool
    open_calls: list[tuple[int, int, int, int]]  # zone, start, sampled task and id; innermost first

class RawProcess(TypedDict):
    pid: int
    start_ns: int
    start_wall_ns: int
    end_ns: int
    dropped: int
    frames: int  # how many began
    skipped_threads: int  # those that are only in blocks which were skipped
    failure: int  # the errno that ended writing, or 0
    events: int
    closed: bool
    live: bool
    buffered: bool
    damaged: bool
    snapshot: tuple[int, int, int, int, bool] | None  # Snapshot in recording/process.py
    waiting_calls: list[tuple[int, int, int, int]]  # the same of those that never left an await
    definitions: list[tuple[int, int, tuple[int, int, int, int], bytes]]  # kind, id, fields, text
    threads: list[RawThread]

class RawNode(TypedDict):
    parent: int  # -1 in a root, which has a thread instead of a zone
    thread: int
    zone: int
    spawned: bool  # its calls are the outermost of tasks that its parent's calls spawned
    repeats: bool
    calls: int
    errors: int
    cancelled: int
    unfinished: int
    unseen: int  # calls of which nobody knows when they were running
    broken: int  # calls with lost records
    total_ns: int
    self_ns: int
    active_ns: int
    yielded_ns: int
    stall_ns: int
    min_ns: int
    max_ns: int
    histogram: dict[int, int]  # calls, by the middle of their bucket
    events: list[tuple[int, int, int]]  # by slot: sum, calls left out of it, calls that added to it

# The total, the least and the most, and a histogram as in a RawNode.
RawDurations: TypeAlias = tuple[int, int, int, dict[int, int]]

class RawRoute(TypedDict):
    # native/replay/route_table.h describes these.
    name: bytes
    method: bytes
    is_overflow: bool
    errors: int
    cancelled: int
    client_errors: int
    with_status: int
    queries: int
    queried_calls: int
    durations: RawDurations
    waits: RawDurations

class RawFold(TypedDict):
    snapshot: bytes
    until_ns: int
    open_minutes: list[int]  # of the calls and tasks that go on past all the blocks
    clocks: list[tuple[int, int]]  # each thread's number, and the time that it has reached
    paths: list[tuple[int, int, int, bool, bool]]  # the first five fields of each RawNode
    # native/replay/lineage.h and fold.h describe the rest.
    labels: list[bytes | bool | int | float]
    groups: list[int]
    routes: list[int]
    minutes: list[tuple[int, bytes]]

class RawTable(TypedDict):
    # These seven are read-only buffers.
    launches: bytes
    tasks: bytes
    rows: bytes
    cells: bytes
    spawner_cells: bytes
    text: bytes
    text_ends: bytes
    attribute_sets: int

RawItems: TypeAlias = tuple[float, int, int]  # items, the calls that had them, and their total

# Rows, details and spans, as in native/replay/frames.h; how many frames have GPU zones; and whether
# some zone was left out.
RawFrames: TypeAlias = tuple[bytes, bytes, bytes, int, bool]

# Parent, zone (or a root's thread), calls, total, self, and some calls as their ordinals, starts
# and durations.
RawPacedNode: TypeAlias = tuple[int, int, int, int, int, bytes]

# A span of time, or (0, 0); the first and last frame, or -1; and the ids of some calls.
RawExcerpt: TypeAlias = tuple[int, int, int, int, bytes]

# These are Block and Contents in recording/contents.py.
RawBlock: TypeAlias = tuple[int, int, int, int, bool, Callable[[], tuple[bytes, bool]]]
RawContents: TypeAlias = tuple[bytes, bool, bool, bool, bytes, bytes, tuple[RawBlock, ...]]

# The file, the span in which a call must begin, an excerpt, a function to tell of progress,
# whether task calls are shown, and the only calls to read, as recording/call_sets.py packs them.
Reading: TypeAlias = tuple[
    bytes | RawContents,
    tuple[int, int],
    RawExcerpt | None,
    Callable[[float], object],
    bool,
    bytes | None,
]

# Chooses a zone by its name, whether it is a GPU's, and whether it is automatic.
_Wanted: TypeAlias = Callable[[bytes, bool, bool], bool]

# Returns the fields of a pz_quantity, or None. _base/units.py is the way to call this.
def parse_quantity(text: bytes, dimensions: int, /) -> tuple[int, int, int, int] | None: ...

# The checksum of docs/format.md, with the seed 0, of the buffer's whole words.
def checksum(words: bytes | memoryview, /) -> int: ...

# Splits rows into a column for each field. The fields have those sizes, and no padding. A field
# that is the same in every row has only that one value.
def columns(rows: bytes, sizes: bytes, /) -> tuple[bytes, ...]: ...

# The byte shuffle of native/python/replay/shuffle.h, and its inverse.
def shuffle(words: bytes, /) -> bytes: ...
def unshuffle(shuffled: bytes, /) -> bytes: ...

# Adds up the rows of native/replay/ledger.h, for recording/period_totals.py.
class Ledger:
    # The arrays renumber the rows, and -1 leaves one out. Raises ValueError for damage.
    def add(
        self, rows: bytes, groups: array[int], subjects: array[int], removes: bool, /
    ) -> None: ...
    def write(self) -> bytes: ...
    def outline(self) -> list[tuple[int, int, int]]: ...  # each row's group, subject and total
    def rows(self) -> list[tuple[int, int, list[int], RawDurations]]: ...

# A file of calls, which recording/contents.py takes apart. It raises as the functions below do.
class OpenFile:
    def __new__(cls, path: bytes, /) -> OpenFile: ...
    def parts(
        self,
    ) -> tuple[bytes, bool, bool, bool, bytes, bytes, list[tuple[int, int, int, int, bool]]]: ...
    def read(self, index: int, /) -> tuple[bytes, bool]: ...

# Gives the two tables of native/replay/batches.h for each so many blocks, and at least once. It is
# for one thread at a time, and raises as the functions below do.
class Batches:
    def __new__(cls, reading: Reading, wanted: _Wanted | None, blocks: int, /) -> Batches: ...
    def __iter__(self) -> Batches: ...
    def __next__(self) -> tuple[RawTable, RawTable]: ...
    def describe(self) -> RawProcess: ...  # as far as it has been replayed

# Each function below raises NotImplementedError for a newer format, and ValueError or OSError for
# a file that it cannot read. The first two replay no calls, and so find no threads.

# Reads only the header and the definitions.
def describe(reading: Reading, /) -> tuple[RawProcess, None]: ...

# Lists the index, start and marking thread of each frame.
def frame_starts(reading: Reading, /) -> tuple[RawProcess, bytes]: ...

# Adds the calls up by their path of zones.
def summarize(reading: Reading, by_thread: bool, /) -> tuple[RawProcess, list[RawNode]]: ...

# Adds up only the chosen calls. Returns the nodes, what overlapped the watches, the nodes' thread
# times, and the long stretches.
def focus(
    reading: Reading, choices: memoryview, watches: memoryview, /
) -> tuple[RawProcess, tuple[list[RawNode], bytes, bytes, bytes]]: ...

# Lists the runs of native/replay/runs.h. It plays at least the blocks that overlap `played`, which
# has pairs of 64-bit times.
def runs(
    reading: Reading, wanted: _Wanted, spans: memoryview, played: bytes, /
) -> tuple[RawProcess, bytes]: ...

# Gives the tallies and the calls of native/replay/close_ups.h.
def close_ups(reading: Reading, list: memoryview, /) -> tuple[RawProcess, tuple[bytes, bytes]]: ...

# Makes a row for each call of the wanted zones, or of all zones.
def tabulate(reading: Reading, wanted: _Wanted | None, /) -> tuple[RawProcess, RawTable]: ...

# Adds up the requests by their method and route, or else the tasks by their name.
def routes(reading: Reading, of_tasks: bool, /) -> tuple[RawProcess, list[RawRoute]]: ...

# These three are for recording/folding.py. The first only makes the next snapshot. The second
# makes a checkpoint and rows of the blocks up to an ordinal. The third makes them of the snapshot.
def advance(contents: RawContents, copies: int, /) -> tuple[RawProcess, RawFold]: ...
def fold(
    contents: RawContents, through: int, is_last: bool, keys: tuple[bytes, bytes], /
) -> tuple[RawProcess, RawFold]: ...
def cumulative(contents: RawContents, /) -> tuple[RawProcess, RawFold]: ...

# The next three are native/slices. recording/subjects.py describes what they are given.
_Recorded: TypeAlias = bool | int | float | bytes
RawSubject: TypeAlias = tuple[int, bytes, int, bool, bool, int, int, bytes]  # a pz_subject
RawScope: TypeAlias = tuple[bytes | None, int]
RawClassifier: TypeAlias = tuple[
    Callable[[_Recorded], int], tuple[tuple[_Recorded, int], ...], bytes, bytes, int
]

# A pz_tally. Only one thread at a time may use it.
class Tally:
    def absorb(self, later: Tally, /) -> None: ...
    # Each value with its pz_weight; whether numbers share entries; and whether any was forgotten.
    def contents(self) -> tuple[list[tuple[_Recorded, float, int, int, int]], bool, bool]: ...

RawSurvey: TypeAlias = tuple[bytes, int, Tally]  # who set each key, and the values' traits

def survey(
    reading: Reading,
    tag: RawSubject,
    scope: RawScope,
    is_of_own_values: bool,
    keeps_numbers_apart: bool,
    /,
) -> tuple[RawProcess, RawSurvey]: ...

# Whether each label is some call's own; the recent and the old calls taken; and their trees.
RawLabelled: TypeAlias = tuple[bytes, bytes, bytes, list[RawNode], list[RawItems | None]]

def label(
    reading: Reading,
    labelled: RawSubject,
    scope: RawScope,
    classifier: RawClassifier,
    label_of_unset: int,
    items: RawSubject,
    options: tuple[bool, bool, bool],  # takes_only_outermost, lists_ids and grows_trees
    old_before_ns: int,
    /,
) -> tuple[RawProcess, RawLabelled]: ...

# Gives `take` each batch of pz_streamed, and how many events their rows have.
def stream(
    reading: Reading,
    subject: RawSubject,
    scope: RawScope,
    classifier: RawClassifier | None,
    take: Callable[[bytes, int], object],
    /,
) -> tuple[RawProcess, None]: ...

# Makes a row for each call with one of those 64-bit ids, and for each that a snapshot has of the
# `old` zones.
def pick(
    reading: Reading, ids: bytes, with_ancestors: bool, old: _Wanted | None, /
) -> tuple[RawProcess, RawTable]: ...

# These are for native/replay/census.h. A plan has a byte for each zone, which says if it is that of
# requests; the numbers of criteria, events, sampled calls, slowest calls and first calls; whether
# it is by group, by thread and per tag; and the event that it is per, or -1.
RawPlan: TypeAlias = tuple[bytes, int, int, int, int, int, bool, bool, bool, int]
# The zones and their subjects, the events' slots, the criteria, the keys, and `recent_from_ns`.
CensusFile: TypeAlias = tuple[Reading, bytes, bytes, tuple[bytes, ...], tuple[int, int, int], int]
# The calls, total_ns, items, least and most; and arrays of the cells, events, CPUs and picks.
RawStratum: TypeAlias = tuple[int, float, float, float, float, bytes, bytes, bytes, bytes]

class RawCensus(TypedDict):
    omitted: bytes
    unmet: bytes
    has_sure_items: bool
    chosen: RawStratum
    unsifted: RawStratum | None
    old: RawStratum
    groups: list[RawStratum] | None
    threads: list[RawStratum] | None

# Counts and samples the calls of some zones, in all the files together.
def census(plan: RawPlan, files: Iterable[CensusFile], /) -> list[RawCensus]: ...

# Lists the duration and id of the `count` slowest calls, mixed with some others.
def rank(reading: Reading, wanted: _Wanted, count: int, /) -> tuple[RawProcess, bytes]: ...

# Finds the calls of a span of time, as native/replay/period.h describes, and packs them.
def period(
    reading: Reading, span: tuple[int, int], is_whole: _Wanted, with_kept_rows: bool, /
) -> tuple[RawProcess, tuple[bytes, bool]]: ...

# Adds up at least the blocks that overlap those spans, given as pairs of 64-bit times, and each
# thread's first and last. It also says whether any were skipped.
def glance(reading: Reading, spans: bytes, /) -> tuple[RawProcess, tuple[list[RawNode], bool]]: ...

# These are for tests. native/replay/player.h describes the settings and the counts.
def tune(cores: int, part_blocks: int, least_blocks_to_skip_in: int, /) -> None: ...
def counts() -> tuple[int, int, int]: ...

# Lists the legs of the calls with those ids, and their clocks, as in native/replay/legs.h.
# Without `with_turns`, blocks are skipped, and only the differences between a call's clocks hold.
def legs(
    reading: Reading, ids: bytes, with_clocks: bool, with_turns: bool, /
) -> tuple[RawProcess, tuple[bytes, bytes]]: ...

# Returns the vectors `samples`, `owners`, `frames` and `unknown` of struct pz_allocation_samples.
def allocation_samples(
    reading: Reading, ids: bytes, kinds_anywhere: int, /
) -> tuple[RawProcess, tuple[bytes, bytes, bytes, bytes]]: ...

# Returns nodes with samples of their calls, the frames, and the `by_frame` zones' time in each.
def pace(
    reading: Reading, by_frame: _Wanted | None, max_thread_roots: int, /
) -> tuple[RawProcess, tuple[list[RawPacedNode], bytes, bytes]]: ...

# Adds up the newest `last` frames. In a live file, only those that had ended by `now_ns` count.
# `indices` has the only frames to choose from.
def frames(
    reading: Reading, last: int, now_ns: int, indices: bytes | None, /
) -> tuple[RawProcess, RawFrames]: ...

# The same, and also each of those frames' own figures, as a pz_frame_item for each of its rows.
def frame_items(
    reading: Reading, last: int, now_ns: int, indices: bytes, /
) -> tuple[RawProcess, tuple[RawFrames, bytes]]: ...

# One side's number of frames, its mean time or NaN, and its rows. `order` is a pz_row_order.
def frame_rows(
    raw: RawFrames,
    names: Mapping[int, str],
    thread_name: Callable[[int], str],
    gpu: bool,
    depth: int,
    min_ms: float,
    order: int,
    row_type: type[_Row],
    /,
) -> tuple[int, float, list[_Row]]: ...

# These three give ernie's JSON, and the parts of its text. A missing percentage is NaN.
def frames_json(
    raw: RawFrames, names: Mapping[int, str], thread_name: Callable[[int], str], /
) -> str: ...
def frame_heading(device: str, ms: float, frames: int, /) -> str: ...
def frame_line(label: str, cells: int, ms: float, percent: float, /) -> str: ...

# Writes the process's part of a trace. Returns the next free number, and how many calls it wrote.
def trace(
    reading: Reading,
    format: str,
    process: tuple[str, int, int, int],  # name, pid, shift of its clock, first free number
    events: tuple[tuple[str, int, int], ...],  # label, slot, slot of the time lost
    collector_has_alias: bool,
    write: Callable[[int, bytes], None],
    list_name: Callable[[int, bytes], int],
    /,
) -> tuple[RawProcess, tuple[int, int]]: ...

# These are the statistics of native/statistics/ranked.h, in which NaN is what cannot be computed.
# A series is the arrays `distinct` and `first_ranks` of struct pz_ranked, and then its `codes`.
_Sorted: TypeAlias = tuple[memoryview, memoryview]
_Coded: TypeAlias = tuple[memoryview, memoryview, memoryview]

def mean_between(series: _Sorted, start: int, end: int, /) -> float: ...
def bucket_means(series: _Sorted, buckets: int, /) -> list[float]: ...

# Returns Pearson's r, Spearman's rho, and the table's cells by row. 0 buckets asks for no table.
def correlate(
    a: _Coded, b: _Coded, weights: memoryview | None, buckets: int, /
) -> tuple[float, float, list[float]]: ...

# These give whole lines, as in native/statistics/layout.h. The bytes are arrays of doubles.
def lay_out_heading(subject: str, calls: int, sampled_calls: int, is_estimate: bool, /) -> str: ...
def lay_out_cpu(cpu: int, calls: int, is_estimate: bool, /) -> str: ...
def lay_out_series(
    name: str,
    calls: int,
    all_calls: int,
    mean: float,
    bucket_means: bytes,
    is_size: bool,
    is_estimate: bool,
    /,
) -> str: ...
def lay_out_correlation(
    a: str, b: str, pearson: float, spearman: float, cells: bytes, buckets: int, /
) -> str: ...

# Where an event goes among the columns of IREE's workgroups. It is negative if it is left out.
def workgroup_event_place(label: str, /) -> int: ...

# Does what IREE's hook does at exit. Returns the text, lines of notes, and why the CSV files could
# not be written, which is empty if nothing went wrong.
def report_workgroups(
    events: Iterable[tuple[str, str]],  # label, full name
    dispatches: Iterable[tuple[str, int, int]],  # name, workgroups, total time
    threads: Iterable[tuple[str, memoryview]],  # name, rows
    reached_size_limit: bool,
    /,
) -> tuple[str, str, bytes]: ...
