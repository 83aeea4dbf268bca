"""Tells a service's directory, which `run --max-total` or `--keep` makes, from any other."""

from perfzone.recording.folders import Folder
from perfzone.recording.roster import SEGMENT_SUFFIX, read_manifest
from perfzone.recording.service_names import SERVICE


def service_view(folder: Folder) -> Folder | None:
    """The folder frozen as it now stands, or None if it is not a service's.

    Raises OSError, or NotImplementedError for a newer format.
    """
    if SERVICE not in (read_manifest(folder) or {}) and not folder.with_suffix(SEGMENT_SUFFIX):
        return None
    # This is imported late because it loads Zstandard, which other recordings do not need.
    from perfzone.recording.service_view import ServiceView

    return ServiceView(folder)
