"""What one file says about the events that it counted, and about the cost of a zone.

Each call in a file has an array of values. An index into that array is called a slot. Most slots
hold an event's count. Others hold times, such as how long a group of hardware events was running.
"""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING

from perfzone._base.resource_names import PEAK_RSS_GROWTH
from perfzone.recording.names import FIXED_COLUMNS, SAMPLE_WEIGHT, decode

if TYPE_CHECKING:
    from perfzone._replay import RawProcess

# These numbers are those of native/format/format.h.
_DEFINE_EVENT = 130
_DEFINE_REASON = 133
EVENT_DEFINITIONS = _DEFINE_EVENT, _DEFINE_REASON
_ROLE_COUNT = 0
_ROLE_OFF_CPU = 1
_ROLE_PREEMPTED = 4
_FLAG_SAMPLED = 1
_FLAG_IN_ONE_SET = 2
_FLAG_ON_SOME_CORES = 4
SOURCES = {
    1: "thread clock",
    2: "perf ring",
    3: "getrusage",
    4: "perf read",
    5: "register",
    6: "simulated",
    7: "dummy",
    8: "allocators",
    9: "/proc",
}

DEFAULT_EVENTS = ("task-clock", "page-faults", "context-switches")  # in the first slots
_PAGE_FAULTS_SLOT = DEFAULT_EVENTS.index("page-faults")
DUMMY_VALUE = 42  # what the dummy event reads for every call
OTHERS = "others."  # begins the name of a column that holds other threads' counts


@dataclass(frozen=True)
class Event:
    name: str  # of its column
    full_name: str
    slot: int
    # The slot of the time for which its hardware group was running, or 0 if it has no such group.
    # The next slot holds the time for which the group was waiting for the PMU.
    group: int
    of_others: bool  # whether it counts the process's other threads, and not the calling one
    sampled: bool  # whether it is read only for the calls that --counter-sample picks
    in_one_set: bool  # whether it is counted only while its event set is the active one
    on_some_cores: bool  # whether some kinds of core cannot count it, so that time there is lost
    sources: frozenset[str]  # the ways in which threads read it, out of SOURCES
    fallback_reason: str | None  # why some thread could not use the best source
    is_polled: bool  # whether short calls can share its readings, as some thread had no perf rings

    @property
    def is_dummy(self) -> bool:
        return self.full_name == "not-really-an-event"

    @property
    def lost_slot(self) -> int:
        """The slot of the time that its group waited for the PMU, or 0 if it is never scaled."""
        return self.group + 1 if self.group and not self.of_others else 0


@dataclass(frozen=True)
class Cost:
    """The measured cost of one empty zone, in nanoseconds or in counts of an event."""

    whole: int  # what it adds to its parent
    inside: int  # the part of that which falls inside the zone itself


def describe_events(raw: RawProcess) -> Iterator[Event]:
    """The events that a report shows, which leaves out the slots that only hold helper times."""
    reasons = _reasons(raw)
    slot_count = raw["events"]
    polls = slot_count > _PAGE_FAULTS_SLOT and "getrusage" in _source_names(raw, _PAGE_FAULTS_SLOT)
    for kind, slot, (role, group, of_others, flags), text in raw["definitions"]:
        if kind != _DEFINE_EVENT or role not in (_ROLE_COUNT, _ROLE_OFF_CPU) or slot >= slot_count:
            continue
        label, _, full_name = decode(text).partition("\0")
        # The peak is read with the faults, if it is read for every call and nothing is wrong.
        is_plain = not (of_others or flags or slot in reasons)
        follows_faults = is_plain and (full_name or label) == PEAK_RSS_GROWTH
        yield Event(
            name=OTHERS + label if of_others else _column_name(label),
            full_name=full_name or label,
            slot=slot,
            group=group if group + 1 < slot_count else 0,
            of_others=bool(of_others),
            sampled=bool(flags & _FLAG_SAMPLED),
            in_one_set=bool(flags & _FLAG_IN_ONE_SET),
            on_some_cores=bool(flags & _FLAG_ON_SOME_CORES),
            sources=_source_names(raw, slot),
            fallback_reason=reasons.get(slot),
            is_polled=polls and (slot < len(DEFAULT_EVENTS) or follows_faults),
        )


def _reasons(raw: RawProcess) -> dict[int | None, str]:
    """Why some thread could not use the best source, by slot."""
    return {
        slot: decode(text) for kind, slot, _, text in raw["definitions"] if kind == _DEFINE_REASON
    }


def _source_names(raw: RawProcess, slot: int) -> frozenset[str]:
    sources = (thread["sources"][slot] for thread in raw["threads"])
    return frozenset(SOURCES.get(source, "unknown") for source in sources if source)


def preempted_slot(raw: RawProcess) -> int | None:
    """The slot of the time that a call spent waiting for a CPU, if that was recorded."""
    for kind, slot, (role, _, _, _), _ in raw["definitions"]:
        if kind == _DEFINE_EVENT and role == _ROLE_PREEMPTED and slot < raw["events"]:
            return slot
    return None


def why_wake_ups_unseen(raw: RawProcess) -> str | None:
    """Why that slot lacks some thread's waits for a CPU after its wake-ups, if it does."""
    return _reasons(raw).get(preempted_slot(raw))


def _column_name(label: str) -> str:
    """An event's label, with a prefix if it could be mistaken for another kind of column."""
    is_taken = label in (*FIXED_COLUMNS, SAMPLE_WEIGHT) or label.startswith(
        ("tag.", "coverage.", OTHERS)
    )
    return f"event.{label}" if is_taken else label


def describe_costs(notes: tuple[tuple[str, str], ...]) -> Mapping[str, dict[int | None, Cost]]:
    """The cost of a zone in "c" and in "python": by slot, and under the key None in time."""
    costs = {}
    for key, text in notes:
        if key == "cost":
            language, *figures = text.split(" ")
            costs[language] = _parse_costs(figures)
    return costs


def _parse_costs(figures: list[str]) -> dict[int | None, Cost]:
    """Each figure is WHOLE/INSIDE. The first is the time, and the rest are the named events."""
    first_named_slot = len(DEFAULT_EVENTS)
    slots = [None, *range(first_named_slot, first_named_slot + len(figures))]
    costs = {}
    for slot, figure in zip(slots, figures, strict=False):
        whole, _, inside = figure.partition("/")
        if whole.isdecimal() and inside.isdecimal():
            costs[slot] = Cost(int(whole), int(inside))
    return costs
