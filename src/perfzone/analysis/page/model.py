"""The data of the HTML report: the other analyses' results, and enough single calls to draw."""

from dataclasses import dataclass

from perfzone.analysis.explain.model import Bin, Explained
from perfzone.analysis.frames.findings import Findings
from perfzone.analysis.model import Node, Profile
from perfzone.analysis.ranks.model import FrameSpread, Imbalance


@dataclass(frozen=True)
class Axis:
    """A value for each drawn call. If there are `levels`, each value is an index into them."""

    name: str  # an event, or tag.KEY
    values: list[float | None]
    levels: list[str] | None = None


@dataclass(frozen=True)
class Points:
    """The calls that are drawn in a zone's scatter plot."""

    starts_ns: list[int]  # from the start of the recording
    durations_ns: list[int]
    axes: list[Axis]


@dataclass(frozen=True)
class Study:
    """All that the page shows about one zone."""

    node: Node
    explained: Explained
    histogram: tuple[Bin, ...]  # finer than the explanation's
    points: Points
    inside_slowest: list[tuple[Node, ...]]  # the tree of each of the explanation's slowest calls


@dataclass(frozen=True)
class FrameStudy:
    """All that the page shows about frames."""

    findings: Findings
    indices: list[int]  # of the frames to draw
    durations_ns: list[int]


@dataclass(frozen=True)
class RankStudy:
    """All that the page shows about ranks."""

    imbalance: Imbalance
    frames: list[FrameSpread]  # the frames to draw


@dataclass(frozen=True)
class Overview:
    name: str
    profile: Profile
    studies: list[Study]
    frames: FrameStudy | None
    ranks: RankStudy | None
