"""The JSON of `perfzone events`."""

from collections.abc import Sequence

from perfzone.counting.catalogue import Encoding, Entry, ResolvedEvent
from perfzone.render.json.document import Json, document


def events_as_dict(entries: Sequence[Entry], resolved: Sequence[ResolvedEvent]) -> Json:
    """`resolved` holds the encodings of the events that were asked for by name."""
    return document(
        {
            "events": [_entry(entry) for entry in entries],
            "resolved": [_resolved_event(event) for event in resolved],
        }
    )


def _entry(entry: Entry) -> Json:
    return {
        "name": entry.name,
        "kind": entry.kind,
        "description": entry.description,
        "problem": entry.problem,
    }


def _resolved_event(event: ResolvedEvent) -> Json:
    return {
        "label": event.label,
        "name": event.name,
        "user": event.user,
        "kernel": event.kernel,
        "encodings": [_encoding(encoding) for encoding in event.encodings],
        "problem": event.problem,
    }


def _encoding(encoding: Encoding) -> Json:
    return {
        "type": encoding.type,
        "config": encoding.config,
        "config1": encoding.config1,
        "config2": encoding.config2,
        "bp_type": encoding.bp_type,
    }
