"""Reads the calls of the zone that a user named."""

from perfzone.analysis.naming import UnknownZoneError, find_zone
from perfzone.analysis.profile import build_profile
from perfzone.recording.calls import Calls, read_calls
from perfzone.recording.directory import Source
from perfzone.recording.summary import read_summary


def read_named_calls(source: Source, name: str | None) -> tuple[Calls, str | None]:
    """The calls, and if the name is not that of a recorded zone, words that say so.

    A full name that a CPU zone and a GPU zone share gives the calls of both. A short name that fits
    several zones raises ValueError.
    """
    calls = read_calls(source, name)
    if name is None or len(calls.table):
        return calls, None
    # Only a name that is not a full one needs the list of zones, which takes another reading.
    try:
        zone = find_zone(name, build_profile(read_summary(source, by_thread=False)).flat)
    except UnknownZoneError as error:
        return calls, str(error)
    return read_calls(source, zone.name, gpu=zone.gpu), None
