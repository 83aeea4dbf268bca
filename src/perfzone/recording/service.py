"""Tells a service's directory, which `run --max-total` or `--keep` makes, from any other."""

from __future__ import annotations

from perfzone.recording.folders import Folder
from perfzone.recording.roster import SEGMENT_SUFFIX, read_manifest
from perfzone.recording.service_names import SERVICE


def is_service(folder: Folder) -> bool:
    """Raises OSError."""
    return SERVICE in (read_manifest(folder) or {}) or bool(folder.with_suffix(SEGMENT_SUFFIX))


def service_view(folder: Folder) -> Folder:
    """A service's directory, frozen as it now stands. Raises RecordingError."""
    # This is imported late because it loads Zstandard, which other recordings do not need.
    from perfzone.recording.service_view import ServiceView

    return ServiceView(folder)


class UnreadService(Folder):
    """Stands for a service's directory that may never be read."""

    def as_it_stands(self) -> Folder:
        return service_view(Folder(self.path))
