"""Decodes the names in a file, tells apart the zones that share one, and lists the fixed columns.

A zone is known by its name and its kind: the user's on the CPU, the user's on the GPU, or
automatic, as the garbage collector's alone is. So a user's zone is never taken for perfzone's own.
"""

from __future__ import annotations

from collections.abc import Callable, Container, Iterable, Sequence, Set
from dataclasses import replace
from typing import TYPE_CHECKING, NamedTuple, Protocol

if TYPE_CHECKING:
    from perfzone.recording.process import Process

# native/support/zone_names.h has the same names.
GPU_PREFIX = "gpu:"
AUTOMATIC_PREFIX = "automatic:"
COLLECTOR = "gc"
COLLECTOR_ALIAS = AUTOMATIC_PREFIX + COLLECTOR  # its name where a user's zone has the plain one
# These are the collector's tags. Where the program uses one of these keys too, the collector's
# values are those of `gc.KEY`.
COLLECTOR_KEYS = ("generation", "collected")

EVENT_PREFIX = "event."  # goes before an event's label where that is the name of something else

# The columns of events and of tags go between the first columns and the last.
FIRST_COLUMNS = (
    *("name", "host", "pid", "rank", "tid", "thread", "task", "call_id", "parent_id", "depth"),
    *("start_ns", "duration_ns", "self_ns", "active_ns", "cpu", "node", "frame", "status"),
)
LAST_COLUMNS = (
    "error",
    "stall_ns",
    "preempted_ns",
    "spawned_by",
    "automatic",
    "queue",
    "start_error_ns",
    "at_ns",
    "timestamp",
)
FIXED_COLUMNS = FIRST_COLUMNS + LAST_COLUMNS
SAMPLE_WEIGHT = "sample_weight"  # comes after those, in a table that has a history's old calls


def decode(text: bytes) -> str:
    """Bytes that are not UTF-8 become escapes, so names stay distinct and valid everywhere."""
    return text.decode("utf-8", "backslashreplace")


def as_recorded(name: str) -> str:
    """The form in which a name that the program gave is read back from a file."""
    return decode(name.encode("utf-8", "surrogatepass"))


def as_typed(text: str) -> str:
    """As `as_recorded`, for a command line's text, in which bytes beyond ASCII may be escaped."""
    try:
        return decode(text.encode("utf-8", "surrogateescape"))
    except UnicodeEncodeError:
        return as_recorded(text)


class Named(Protocol):
    """A zone, or a row of totals for one."""

    @property
    def name(self) -> str: ...
    @property
    def gpu(self) -> bool: ...
    @property
    def automatic(self) -> bool: ...


class ZoneKey(NamedTuple):
    """What makes calls those of one zone, in any process and any recording."""

    name: str  # as it was recorded
    gpu: bool
    automatic: bool

    @property
    def prefix(self) -> str:
        if self.gpu:
            return GPU_PREFIX
        return AUTOMATIC_PREFIX if self.automatic else ""


def key_of(zone: Named) -> ZoneKey:
    has_alias = zone.automatic and zone.name == COLLECTOR_ALIAS
    return ZoneKey(COLLECTOR if has_alias else zone.name, zone.gpu, zone.automatic)


def label_zones(keys: Iterable[ZoneKey]) -> dict[ZoneKey, str]:
    """A different text for each zone, for an output in which zones of all kinds are mixed.

    A user's CPU zone always has its own name. A GPU zone has its prefix, and so does the collector
    if its name is not its alone. The prefix is repeated while the text is another zone's.
    """
    distinct = list(dict.fromkeys(keys))
    taken = {key.name for key in distinct if not key.automatic}
    labels = dict.fromkeys(distinct, "")
    for key in sorted(distinct):  # The labels must not depend on the order of the keys.
        label = key.name
        while key.prefix and label in taken:
            label = key.prefix + label
        labels[key] = label
        taken.add(label)
    return labels


def collector_namesakes(process: Process) -> list[int]:
    """The numbers of the user's zones that have the collector's name."""
    zones = process.zones.items()
    return [number for number, zone in zones if zone.name == COLLECTOR and not zone.automatic]


def rename_collector(readings: Sequence[tuple[Process, Container[int]]]) -> None:
    """Give the collector its alias in every process, if a user's zone of its name ran in any.

    Each process comes with the numbers of the zones that had calls. After this, the processes'
    zones can be merged by name.
    """
    if not any(
        number in called for process, called in readings for number in collector_namesakes(process)
    ):
        return
    for process, _ in readings:
        for number, zone in process.zones.items():
            if zone.automatic and zone.name == COLLECTOR:
                process.zones[number] = replace(zone, name=COLLECTOR_ALIAS)


# Replay calls a filter with each zone's name, whether it is the GPU's, and whether it is automatic.
ZoneFilter = Callable[[bytes, bool, bool], bool]


def zones_with_keys(keys: Container[ZoneKey]) -> ZoneFilter:
    def is_wanted(name: bytes, is_gpu: bool, is_automatic: bool) -> bool:
        return ZoneKey(decode(name), is_gpu, is_automatic) in keys

    return is_wanted


def zones_named(names: Set[str], gpu: bool | None) -> ZoneFilter:
    """Accepts the zones in `names`: only the GPU's if `gpu` is true, and only the CPU's if false.

    Which zone is the collector's namesake shows only once the calls are read. So either of its
    names gives both zones, and the caller picks by name after `rename_collector`.
    """
    recorded_names = {as_recorded(name) for name in names}

    def is_wanted(name: bytes, is_gpu: bool, _is_automatic: bool) -> bool:
        text = decode(name)
        if text == COLLECTOR and COLLECTOR_ALIAS in recorded_names:
            return True
        return text in recorded_names and (gpu is None or gpu == is_gpu)

    return is_wanted
