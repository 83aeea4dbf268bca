"""perfzone export"""

import sys
from pathlib import Path
from typing import Annotated, Literal

from cyclopts import Parameter

from perfzone.analysis.trouble import describe_trouble
from perfzone.cli.terminal import UsageError, complain, find_recording, output_file, progress_bar


def export(
    recording: Path | None = None,
    /,
    *,
    format: Literal["csv", "parquet"] | None = None,
    output: Annotated[Path | None, Parameter(alias="-o", allow_leading_hyphen=True)] = None,
) -> None:
    """Write every call as a row, for other tools.

    Parameters
    ----------
    recording
        The recording's directory. Default: the newest one here.
    format
        Default: what the output file's name ends in.
    output
        Write to this file. Default: standard output.
    """
    from perfzone.recording.calls import read_calls
    from perfzone.render.export import write_csv, write_parquet

    writers = {"csv": write_csv, "parquet": write_parquet}
    chosen = format or (output.suffix.lower().lstrip(".") if output else "csv")
    if chosen not in writers:
        raise UsageError(f"{output} names no format; add --format csv or --format parquet")
    if chosen == "parquet" and not output and sys.stdout.isatty():
        raise UsageError("Parquet is not text; add -o FILE")

    source = find_recording(recording)
    with output_file(output) as file:
        with progress_bar("Reading") as progress:
            calls = read_calls(source, None, progress)
        with progress_bar("Writing") as progress:
            writers[chosen](calls.table, file, progress)
    folded = sum(
        process.fold.calls - process.fold.kept_calls for process in calls.processes if process.fold
    )
    if folded:
        complain(f"{folded:,} older calls have no row: the size limit left them only in the totals")
    for warning in (*calls.warnings, *describe_trouble(calls.processes, source.window)):
        complain(warning)
