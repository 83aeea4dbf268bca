"""The JSON of `perfzone events`."""

from collections.abc import Sequence

from perfzone.counting.catalogue import Entry
from perfzone.render.json.document import Json, document


def events_as_dict(entries: Sequence[Entry], resolved: Sequence[Json]) -> Json:
    """`resolved` holds the encodings of the events that were asked for by name."""
    return document({"events": [_entry(entry) for entry in entries], "resolved": resolved})


def _entry(entry: Entry) -> Json:
    return {
        "name": entry.name,
        "kind": entry.kind,
        "description": entry.description,
        "problem": entry.problem,
    }
