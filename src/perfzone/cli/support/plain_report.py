"""`perfzone report` with no flags, which loads no parser: that would be half of its time."""

from collections.abc import Sequence
from pathlib import Path

from perfzone._api.reading import Report
from perfzone.analysis.choice import EVERY_CALL
from perfzone.analysis.selection import Selection
from perfzone.cli.support.team import is_leader, is_needed
from perfzone.cli.support.terminal import (
    UsageError,
    find_recording,
    progress_bar,
    refuse_zone_among,
    write_result,
)
from perfzone.queries.reports import read_report


def plain_report(recordings: Sequence[str]) -> None:
    try:
        paths = [Path(word) for word in recordings]
        refuse_zone_among(paths)
        source = find_recording(paths)
        if not is_needed(source):
            return
        with progress_bar("Reading") as progress:
            found = read_report(
                source,
                lines=False,
                by_thread=False,
                choice=EVERY_CALL,
                by=None,
                per=None,
                progress=progress,
            )
    except ValueError as error:
        raise UsageError(error) from None
    if is_leader():
        result = Report(*found, False, Selection())
        write_result(None, None, result.as_dict, lambda: result._lines(source.names))
