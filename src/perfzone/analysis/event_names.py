"""How a user names a recorded event, whose label may also be a word of perfzone's own.

Wherever such a word has its own meaning, as `calls` has for --sort, `event.calls` is the event.
"""

from collections.abc import Container, Iterable, Mapping

from perfzone._base.resource_names import SET_OF
from perfzone.analysis.near_matches import similar_names, suggest_names
from perfzone.recording.names import EVENT_PREFIX, as_typed


def spell_event(label: str, reserved: Container[str]) -> str:
    """What to call an event among figures that have those names."""
    return EVENT_PREFIX + label if label in reserved else label


def find_event(text: str, event_names: Mapping[str, str]) -> str | None:
    """The label of the event with that label or full name, in any case. Of several, the first.

    `event_names` gives the full name of each label.
    """
    text = as_typed(text)
    spellings = (text, EVENT_PREFIX + text, text.removeprefix(EVENT_PREFIX))
    for spelling in spellings:
        if spelling in event_names:
            return spelling
    lowered = {spelling.lower() for spelling in spellings}
    for label, full_name in event_names.items():
        if label.lower() in lowered or full_name.lower() in lowered:
            return label
    return None


def suggest_event(name: str, known: Iterable[str]) -> str:
    """The end of a message about a name that a recording lacks: how to record it, or near names."""
    if event_set := SET_OF.get(name.lower()):
        return f"record it with -e {event_set}, or in Python with events={event_set!r}"
    names = list(known)
    similar = similar_names(name, {each: [each] for each in (*names, *SET_OF)})
    return suggest_names(name, names, similar)
