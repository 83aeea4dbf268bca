"""Turns events as users give them in Python into the list of names that native/events resolves."""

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


def as_text(events: Events) -> str:
    """Flatten strings, mappings and iterables of those into one list, separated by commas."""
    if isinstance(events, str):
        return events
    if isinstance(events, Mapping):
        return ",".join(labelled(label, event) for label, event in events.items())
    if isinstance(events, bytes) or not isinstance(events, Iterable):
        raise TypeError(f"events are strings, or a mapping of labels to them, not {events!r}")
    texts = [as_text(item) for item in events]
    return ",".join(text for text in texts if text)


def labelled(label: str, event: str) -> str:
    """Write LABEL=EVENT. The label is percent-encoded, so it may contain any character."""
    if not isinstance(label, str) or not isinstance(event, str):
        raise TypeError(f"a label and its event are strings, not {label!r} and {event!r}")
    # Between a PMU's slashes, a comma is part of the event.
    without_terms = re.sub(r"/[^/]*/", "", event.strip())
    if re.search(r"[,\s]", without_terms):
        raise ValueError(f"the label {label!r} takes one event, not {event!r}")
    return f"{quote(label, safe='', errors='surrogateescape')}={event.strip()}"


def or_default(events: Events) -> str:
    """The events as one list, or the default events if there are none."""
    return as_text(events) or _meters.DEFAULT_EVENTS


@contextlib.contextmanager
def suggest_for_unknown_event() -> Iterator[None]:
    """Turn the resolver's LookupError into a ValueError that offers near matches."""
    try:
        yield
    except LookupError as error:
        from perfzone.counting.catalogue import advice_for

        (name,) = error.args
        advice = advice_for(name, _meters.DEFAULT_EVENTS.split(","))
        raise ValueError(f"there is no event {name!r}; {advice}") from None


def resolve(text: str) -> list[RawEvent]:
    """Look up a list of events without opening them. Raises ValueError for a bad one."""
    with suggest_for_unknown_event():
        return _meters.resolve(os.fsencode(text))["events"]
