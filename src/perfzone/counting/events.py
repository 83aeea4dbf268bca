"""Events as users give them, made into the one list that native/events resolves."""

from __future__ import annotations

import contextlib
import os
import re
from collections.abc import Iterable, Iterator, Mapping
from typing import TYPE_CHECKING, TypeAlias
from urllib.parse import quote

from perfzone import _meters

if TYPE_CHECKING:
    from perfzone._meters import RawEvent

Events: TypeAlias = "str | Mapping[str, str] | Iterable[Events]"

THREAD_PERF = ("cpuCycle", "instructions", "cacheRefs", "cacheMiss", "cpuClock", "taskClock")


def as_text(events: Events) -> str:
    if isinstance(events, str):
        return events
    if isinstance(events, Mapping):
        return ",".join(labelled(label, event) for label, event in events.items())
    if isinstance(events, bytes) or not isinstance(events, Iterable):
        raise TypeError(f"events are strings, or a mapping of labels to them, not {events!r}")
    return ",".join(filter(None, map(as_text, events)))


def labelled(label: str, event: str) -> str:
    if not isinstance(label, str) or not isinstance(event, str):
        raise TypeError(f"a label and its event are strings, not {label!r} and {event!r}")
    if re.search(r"[,\s]", re.sub(r"/[^/]*/", "", event.strip())):
        raise ValueError(f"the label {label!r} takes one event, not {event!r}")
    return f"{quote(label, safe='', errors='surrogateescape')}={event.strip()}"


def or_default(events: Events) -> str:
    return as_text(events) or ",".join(THREAD_PERF)


@contextlib.contextmanager
def suggesting() -> Iterator[None]:
    """Turns the resolver's LookupError into a ValueError that offers near matches."""
    try:
        yield
    except LookupError as error:
        from perfzone.counting.catalogue import advice_for

        (name,) = error.args
        raise ValueError(f"there is no event {name!r}; {advice_for(name, THREAD_PERF)}") from None


def resolve(text: str) -> list[RawEvent]:
    with suggesting():
        return _meters.resolve(os.fsencode(text))["events"]
