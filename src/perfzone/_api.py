"""The public classes and functions that are written in Python.

`import perfzone` loads this module, so each of them imports what it needs when it is called.
"""

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterable
    from contextlib import AbstractContextManager
    from os import PathLike
    from pathlib import Path
    from typing import Any, Literal

    import pyarrow

    from perfzone.analysis.model import Profile
    from perfzone.counting.events import Events
    from perfzone.recording.directory import Source


class RecordingError(Exception):
    """A recording is missing, is not one of perfzone's, or is of a newer format."""

    __module__ = "perfzone"


class Report:
    """Where the time went. Print it for the text, or call `as_dict()` for the JSON form."""

    __module__ = "perfzone"

    def __init__(self, profile: "Profile", flat: bool) -> None:
        self._profile = profile
        self._flat = flat

    def as_dict(self) -> "dict[str, Any]":
        """What `perfzone report --format json` prints."""
        from perfzone.render.json import report_as_dict

        return report_as_dict(self._profile)

    def __repr__(self) -> str:
        from perfzone.render.text import report_lines

        return "\n".join(line.plain for line in report_lines(self._profile, flat=self._flat))


class Recording:
    """A recording, from `record()` or `load()`. Each method reads it as it then stands."""

    __module__ = "perfzone"

    def __init__(self, source: "Source") -> None:
        self._source = source

    @property
    def path(self) -> "Path":
        """The directory that holds it."""
        return self._source.path

    def calls(self, name: "str | None" = None) -> "pyarrow.Table":
        """One row for each call of the named zone, or of all zones, in start order."""
        from perfzone.recording.calls import read_calls

        if name is not None and not isinstance(name, str):
            raise TypeError(f"a zone's name must be a str, not {type(name).__name__}")
        return read_calls(self._source, name).table

    def report(
        self,
        *,
        flat: bool = False,
        depth: "int | None" = None,
        min_ms: float = 0,
        sort: str = "total",
        by_thread: bool = False,
    ) -> Report:
        """Where the time went. The options are those of `perfzone report`."""
        from perfzone.analysis.profile import build_profile
        from perfzone.analysis.selection import Selection
        from perfzone.recording.summary import read_summary

        selection = Selection(depth, min_ms, sort)
        summary = read_summary(self._source, by_thread)
        return Report(selection.apply(build_profile(summary)), flat)

    def __repr__(self) -> str:
        return f"<perfzone.Recording {str(self.path)!r}>"


def load(path: "str | PathLike[str]") -> Recording:
    """Open the recording in a directory. Raises RecordingError if it cannot be read."""
    from perfzone.recording.directory import open_source

    return Recording(open_source(path))


def record(
    path: "str | PathLike[str] | None" = None,
    *,
    events: "Events | None" = None,
    events_file: "str | PathLike[str] | None" = None,
    scope: "Literal['thread', 'process'] | None" = None,
    counter_sample: "int | None" = None,
    group_size: "int | None" = None,
    strict: "bool | None" = None,
    max_size: "int | str | None" = None,
    zones: "str | Iterable[str] | None" = None,
    auto: "bool | None" = None,
    gc: "bool | None" = None,
    only: "str | Iterable[str] | None" = None,
    skip_start: "float | str | None" = None,
) -> "AbstractContextManager[Recording]":
    """Record this process, and those it starts, for the length of a `with` block.

    `path` is a new or empty directory. Without one, the files last as long as the Recording that
    the block gives. The other options are those of `perfzone run`; a plain number is in bytes or
    seconds, and `strict` raises OSError. Inside a recording that is already running, the block
    gives a view of the calls that began in it, and the running one's options hold.
    """
    from perfzone._record import recording
    from perfzone._settings import choose

    settings = choose(
        events=events,
        events_file=events_file,
        scope=scope,
        counter_sample=counter_sample,
        group_size=group_size,
        strict=strict,
        max_size=max_size,
        zones=zones,
        auto=auto,
        gc=gc,
        only=only,
        skip_start=skip_start,
    )
    return recording(path, settings)
