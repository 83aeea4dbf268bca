"""The data of the HTML report: the other analyses' results, and enough single calls to draw."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Literal, NamedTuple

from perfzone.analysis.explain.model import Bin, Explained
from perfzone.analysis.frames.findings import Findings
from perfzone.analysis.lines.profile import LineProfile
from perfzone.analysis.model import Node, Profile
from perfzone.analysis.page.calls import DrawnCall, Head, Meanwhile
from perfzone.analysis.page.frames import Breakdowns, Ladder
from perfzone.analysis.ranks.model import FrameSpread, Imbalance
from perfzone.analysis.show.model import SampledLine
from perfzone.recording.labels import ProcessId
from perfzone.recording.stacks import Frame


@dataclass(frozen=True)
class Axis:
    """A value for each drawn call. If there are `levels`, each value is an index into them."""

    name: str  # an event, or tag.KEY
    values: list[float | None]
    levels: list[str] | None = None


@dataclass(frozen=True)
class Points:
    """The calls of a zone that are drawn as dots."""

    # The page numbers the drawn calls of all its zones, one zone after another. An address has
    # that number, and the dot at index `i` is call `first_call + i`.
    first_call: int
    heads: list[Head]
    starts_ns: list[int]  # from the start of the recording
    durations_ns: list[int]
    weights: list[float] | None  # how many calls each stands for, or None if all are drawn
    ranks: list[int | None]
    axes: list[Axis]


class Band(NamedTuple):
    """The least and the greatest of the values in one row or column of a heat map."""

    low: float
    high: float


@dataclass(frozen=True)
class Heat:
    """A zone's calls, counted by their duration and by their value of one series."""

    name: str  # as an Axis has it
    rows: list[Band]  # of the duration
    columns: list[Band]
    counts: list[list[int]]  # by column, and then by row


@dataclass(frozen=True)
class Wait:
    """The leaf of a stack that was waiting."""

    waiting: str
    on: str | None


@dataclass(frozen=True)
class Omitted:
    """Stands for the middle of a very deep stack."""


@dataclass(frozen=True)
class Box:
    """One box of a flame graph of stack samples. Its times include those of the boxes under it."""

    level: int
    step: Frame | Wait | Omitted
    ns: float  # the mean in a slow call or, in a line profile, the total
    typical_ns: float


@dataclass(frozen=True)
class ListedLine:
    """A line of source. Its times are as a box's, but are None if no sample fell there."""

    number: int
    text: str
    is_marked: bool  # The other lines are only its surroundings.
    ns: float | None
    typical_ns: float | None


@dataclass(frozen=True)
class Listing:
    file: str
    lines: list[ListedLine]  # empty if the file is gone or has changed


@dataclass(frozen=True)
class Study:
    """All that the page shows about one zone."""

    node: Node
    explained: Explained
    histogram: tuple[Bin, ...]  # finer than the explanation's
    points: Points
    heat_maps: list[Heat]
    boxes: list[Box]
    listings: list[Listing]


@dataclass(frozen=True)
class LineStudy:
    """All that the page shows about the lines of a program that has no zones."""

    lines: LineProfile
    command: tuple[str, ...]  # of the first process that was sampled
    boxes: list[Box]
    listings: list[Listing]


@dataclass(frozen=True)
class ListedFrames:
    """The frames that can be opened, slowest first: the very slowest, and any that is drawn."""

    indices: list[int]
    starts_ns: list[int]  # from the start of the recording
    durations_ns: list[int]
    threads: list[str]  # that marked them
    slowest: int  # Among so many of the first, no frame is missing.
    breakdowns: Breakdowns
    lines: list[list[SampledLine]]  # for only the first few, as in Overview.in_frames


@dataclass(frozen=True)
class FrameStudy:
    """All that the page shows about frames."""

    findings: Findings
    process: ProcessId
    indices: list[int]  # of the frames to draw
    starts_ns: list[int]  # from the start of the recording
    durations_ns: list[int]
    listed: ListedFrames
    typical_ns: float | None  # None if there are too few frames
    ladder: Ladder


class RankSlices(NamedTuple):
    """Each rank's busy time in runs of frames. The first two lists also have the last run's end."""

    indices: list[int]  # of each run's first frame
    edges_ns: list[int]  # when that began, from the start of the recording
    busy_ns: list[list[int] | None]  # for each rank, unless its frames are not compared


@dataclass(frozen=True)
class RankStudy:
    """All that the page shows about ranks."""

    imbalance: Imbalance
    calls: list[int | None]  # for each rank, the number of the call that its bar opens
    frames: list[FrameSpread]  # the frames to draw, each of which can be opened by its index
    frame_starts_ns: list[int]
    slices: RankSlices | None


LaneUnit = Literal["share", "cpus", "size", "rate"]  # of the time; CPUs; bytes; bytes a second


class Lane(NamedTuple):
    """One thing that the machine did, over time."""

    name: str
    unit: LaneUnit
    values: list[float | None]  # one for each step, or None where there is no note of it
    limit: float | None = None
    is_own: bool = False  # It is what the run itself used.


@dataclass(frozen=True)
class Lanes:
    """The lanes of one host that have something to show."""

    host: str
    edges_ns: list[int]  # of the steps, from the start of the recording
    lanes: list[Lane]
    has_peaks: bool  # Some step stands for several periods, and has the highest of their values.
    missing: Mapping[str, str]  # for each source that was not offered, the reason


@dataclass(frozen=True)
class MachineStudy:
    """All that the page shows of the notes of the machine."""

    shown: list[Lanes]
    hosts: int  # that have notes


@dataclass(frozen=True)
class Overview:
    name: str
    recording: tuple[Path, ...]  # as the user named it, for commands
    origin_ns: int  # the start of the recording, by the wall clock
    profile: Profile
    studies: list[Study]
    calls: list[DrawnCall]  # for each dot of each study, by its number
    frames: FrameStudy | None
    in_frames: list[Meanwhile]  # what ran in each of the first few listed frames
    ranks: RankStudy | None
    lines: LineStudy | None
    machine: MachineStudy
