"""A *segment* of kept calls is an archive whose one entry is a bundle."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from perfzone.recording import archive
from perfzone.recording.folders import File
from perfzone.recording.kept import encoding
from perfzone.recording.kept.bundles import Bundle


class Outline(NamedTuple):
    """What a segment says without being decompressed. The times are the wall clock's."""

    from_ns: int
    to_ns: int
    thinned: int  # by how many levels its units have been lowered, on average


def encode_segment(bundle: Bundle) -> tuple[bytes, Outline]:
    """The bundle must have a unit."""
    starts_ns, ends_ns = bundle.wall_spans_ns()
    thinned = round(np.average(bundle["units"]["thinned"], weights=bundle.cells()))
    outline = Outline(int(starts_ns.min()), int(ends_ns.max()), thinned)
    fields, frames = encoding.encode(bundle)
    return archive.encode([(fields | {"kept": outline}, frames)]), outline


def _entry_of(file: File) -> archive.Entry | None:
    entries, _ = archive.read_entries(file)
    return next((entry for entry in entries if "kept" in entry.fields), None)


def read_outline(file: File) -> Outline | None:
    """Like `read_segment`, this gives None if the file is damaged."""
    entry = _entry_of(file)
    return Outline(*entry.fields["kept"][: len(Outline._fields)]) if entry else None


def read_segment(file: File) -> Bundle | None:
    entry = _entry_of(file)
    return encoding.decode(entry) if entry else None
