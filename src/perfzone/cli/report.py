"""perfzone report"""

import sys
from pathlib import Path
from typing import Annotated, Literal

from cyclopts import Parameter

from perfzone.analysis.profile import build_profile
from perfzone.analysis.selection import Selection
from perfzone.cli.terminal import UsageError, find_recording, output_file, progress_bar, show
from perfzone.recording.summary import read_summary
from perfzone.render.json import report_as_json
from perfzone.render.text import report_lines


def report(
    recording: Path | None = None,
    /,
    *,
    format: Literal["text", "json"] | None = None,
    output: Annotated[Path | None, Parameter(alias="-o", allow_leading_hyphen=True)] = None,
    flat: bool = False,
    depth: int | None = None,
    min_ms: float = 0,
    sort: str = "total",
    by_thread: bool = False,
) -> None:
    """Show where the time went.

    Parameters
    ----------
    recording
        The recording's directory. Default: the newest one here.
    format
        Default: json if the output file ends in .json, or else text.
    output
        Write to this file.
    flat
        One row for each zone, with recursion counted once.
    depth
        Show this many levels of the tree.
    min_ms
        Hide zones whose total is less.
    sort
        total, self, calls, p50, p99, max, name, or an event such as page-faults.
    by_thread
        One table for each thread.
    """
    try:
        selection = Selection(depth, min_ms, sort)
        source = find_recording(recording)
        with progress_bar("Reading") as progress:
            profile = selection.apply(build_profile(read_summary(source, by_thread, progress)))
    except ValueError as error:
        raise UsageError(error) from None

    with output_file(output) as file:
        if format == "json" or (not format and output and output.suffix.lower() == ".json"):
            file.write(f"{report_as_json(profile)}\n".encode())
        elif output:
            file.writelines(f"{line}\n".encode() for line in report_lines(profile, flat=flat))
        else:
            show(report_lines(profile, flat=flat), sys.stdout)
