"""Reads the calls of the zone that a user named."""

from dataclasses import replace

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from perfzone import _replay
from perfzone.analysis.choice import EVERY_CALL, Choice
from perfzone.analysis.naming import UnknownZoneError, find_zone
from perfzone.analysis.profile import build_profile
from perfzone.queries.narrowing import narrow
from perfzone.recording import call_sets
from perfzone.recording.calls import CallStream, stream_calls
from perfzone.recording.directory import Progress, Source, ignore_progress
from perfzone.recording.summary import read_summary
from perfzone.recording.tables import integers


def stream_chosen_calls(
    source: Source, name: str | None, progress: Progress = ignore_progress, gpu: bool | None = None
) -> CallStream:
    """As `stream_calls`, but --where leaves the table all its columns, even if it leaves no row.

    That takes a row for every call, as --where has already.
    """
    chosen = source.chosen
    if not chosen or not chosen.where or source.excerpts is not None:
        return stream_calls(source, name, progress, gpu)
    calls = stream_calls(replace(source, chosen=None), name, progress, gpu)

    def is_chosen(table: pa.Table) -> NDArray[np.bool_]:
        numbers, ids = np.divmod(integers(table["call_id"]), 1 << _replay.CALL_ID_BITS)
        found = np.zeros(len(ids), bool)
        for number in np.unique(numbers[(numbers >= 0) & (numbers < len(calls.processes))]):
            at = np.flatnonzero(numbers == number)
            chosen_ids = chosen.ids.get(calls.processes[number].file, b"")
            found[at] = call_sets.contains(chosen_ids, ids[at])
        return found

    return calls.only(is_chosen)


def stream_named_calls(
    source: Source, name: str | None, choice: Choice = EVERY_CALL
) -> tuple[CallStream, str | None]:
    """The calls, and if the name is not that of a recorded zone, words that say so.

    A full name that a CPU zone and a GPU zone share gives the calls of both. A short name that fits
    several zones raises ValueError.
    """

    def read(zone: str | None, gpu: bool | None = None) -> CallStream:
        narrowed = narrow(source, choice, zone=zone, is_for_listing=True)
        calls = stream_chosen_calls(narrowed, zone, gpu=gpu)
        if narrowed.chosen and narrowed.chosen.span and narrowed.chosen.dropped:
            return replace(calls, warnings=[*calls.warnings, narrowed.chosen.dropped])
        return calls

    calls = read(name)
    if name is None or calls.is_zone_found:
        return calls, None
    # Only a name that is not a full one needs the list of zones, which takes another reading.
    try:
        zone = find_zone(name, build_profile(read_summary(source, by_thread=False)).flat)
    except UnknownZoneError as error:
        return calls, str(error)
    return read(zone.name, zone.gpu), None
