"""What one file says about its events."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING

from perfzone.recording.names import FIRST_COLUMNS, LAST_COLUMNS, decode

if TYPE_CHECKING:
    from perfzone._replay import RawProcess

# As native/format/format.h numbers them.
_EVENT, _REASON = 130, 133
_COUNTING_ROLES, _PREEMPTED = (0, 1), 4
_SAMPLED, _IN_ONE_SET = 1, 2
SOURCES = {
    1: "thread clock",
    2: "perf ring",
    3: "getrusage",
    4: "perf read",
    5: "register",
    6: "simulated",
    7: "dummy",
}

DEFAULT_EVENTS = ("task-clock", "page-faults", "context-switches")
DUMMY_VALUE = 42
OTHERS = "others."


@dataclass(frozen=True)
class Event:
    name: str  # of its column
    full_name: str
    slot: int
    group: int  # the slot of the time that its group ran, before that of the time lost; or 0
    of_others: bool
    sampled: bool
    in_one_set: bool
    sources: frozenset[str]
    trouble: str | None  # why some thread could not use the best source

    @property
    def is_dummy(self) -> bool:
        return self.full_name == "not-really-an-event"

    @property
    def lost_slot(self) -> int:
        """Of the time in which its group waited for the PMU, or 0."""
        return self.group + 1 if self.group and not self.of_others else 0


@dataclass(frozen=True)
class Cost:
    """Of one empty zone: what it adds to its parent, and the part that it reads itself."""

    whole: int
    inside: int


def describe_events(raw: RawProcess) -> Iterator[Event]:
    reasons = {slot: decode(text) for kind, slot, _, text in raw["definitions"] if kind == _REASON}
    for kind, slot, (role, group, of_others, flags), text in raw["definitions"]:
        if kind != _EVENT or role not in _COUNTING_ROLES or slot >= raw["events"]:
            continue
        label, _, full_name = decode(text).partition("\0")
        yield Event(
            name=OTHERS + label if of_others else _column(label),
            full_name=full_name or label,
            slot=slot,
            group=group if group + 1 < raw["events"] else 0,
            of_others=bool(of_others),
            sampled=bool(flags & _SAMPLED),
            in_one_set=bool(flags & _IN_ONE_SET),
            sources=frozenset(
                SOURCES.get(source, "unknown")
                for thread in raw["threads"]
                if (source := thread["sources"][slot])
            ),
            trouble=reasons.get(slot),
        )


def preempted_slot(raw: RawProcess) -> int | None:
    slots = (
        slot
        for kind, slot, fields, _ in raw["definitions"]
        if kind == _EVENT and fields[0] == _PREEMPTED
    )
    return next((slot for slot in slots if slot < raw["events"]), None)


def _column(label: str) -> str:
    taken = label in FIRST_COLUMNS + LAST_COLUMNS or label.startswith(("tag.", "coverage.", OTHERS))
    return f"event.{label}" if taken else label


def describe_costs(notes: tuple[tuple[str, str], ...]) -> Mapping[str, dict[int | None, Cost]]:
    """For "c" and "python": each slot's cost, and under None the time."""
    costs = {}
    for language, *words in (text.split(" ") for key, text in notes if key == "cost"):
        parts = [word.partition("/")[::2] for word in words]
        slots = [None, *range(len(DEFAULT_EVENTS), len(DEFAULT_EVENTS) + len(words))]
        costs[language] = {
            slot: Cost(int(whole), int(inside))
            for slot, (whole, inside) in zip(slots, parts, strict=False)
            if whole.isdecimal() and inside.isdecimal()
        }
    return costs
