"""perfzone export"""

import json
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated, BinaryIO, Literal, get_args

from cyclopts import Parameter

from perfzone.analysis.warnings import describe_trouble
from perfzone.cli.support.terminal import (
    UsageError,
    complain,
    find_recording,
    output_file,
    progress_bar,
)
from perfzone.queries import excerpts
from perfzone.recording.directory import Source
from perfzone.recording.process import Process, read_processes

Format = Literal["csv", "parquet", "trace", "perfetto", "speedscope", "hatchet", "regions"]

_ENDINGS: dict[str, Format] = {
    ".csv": "csv",
    ".parquet": "parquet",
    ".pftrace": "perfetto",
    ".perfetto-trace": "perfetto",
    ".speedscope.json": "speedscope",
    ".hatchet.json": "hatchet",
    ".json": "trace",
    ".jsonl": "regions",
}


def export(
    recording: Path | None = None,
    /,
    *,
    format: Format | None = None,
    output: Annotated[Path | None, Parameter(alias="-o", allow_leading_hyphen=True)] = None,
    time: str | None = None,
    frames: str | None = None,
    slowest: int | None = None,
    zone: str | None = None,
    pretty: bool = False,
) -> None:
    """Write the calls for other tools: as a table, a timeline or a tree.

    Parameters
    ----------
    recording
        The recording's directory. Default: the newest one here.
    format
        trace is Chrome's JSON, and regions are DynoGraph's lines. Default: by the output file's
        ending: .csv, .parquet, .json, .pftrace, .speedscope.json, .hatchet.json or .jsonl.
    output
        Write to this file. Default: standard output.
    time
        Only the calls that overlap FROM:TO, counted from the start, such as 1.5s:2s.
    frames
        Only the frames FIRST:LAST, with the calls that overlap them and the GPU work they launched.
    slowest
        Only so many of the slowest calls of --zone, with all that is inside them.
    zone
        For --slowest, which is 10 unless given.
    pretty
        Indent the regions.
    """
    chosen = format or _format_of(output)
    if chosen in ("parquet", "perfetto") and not output and sys.stdout.isatty():
        raise UsageError(f"{chosen.title()} is not text; add -o FILE")
    if slowest is not None and zone is None:
        raise UsageError("--slowest needs the name of a zone; add --zone NAME")
    if sum(part is not None for part in (time, frames, zone)) > 1:
        raise UsageError("give just one of --time, --frames and --zone")

    source = find_recording(recording)
    processes, warnings = read_processes(source)
    try:
        if time is not None:
            source = excerpts.by_time(source, processes, time)
        elif frames is not None:
            source = excerpts.by_frames(source, processes, frames)
        elif zone is not None:
            source = excerpts.by_slowest(
                source, processes, zone, 10 if slowest is None else slowest
            )
    except ValueError as error:
        raise UsageError(error) from None

    with output_file(output) as file:
        processes, calls = _write(chosen, source, processes, file, pretty)
    snapshots = [process.snapshot for process in processes if process.snapshot]
    if snapshots and (chosen != "hatchet" or source.excerpts):
        folded = sum(
            snapshot.calls - snapshot.kept_calls * (chosen != "hatchet") for snapshot in snapshots
        )
        complain(f"{folded:,} older calls have no row: the size limit left them only in the totals")
    if source.excerpts and not calls:
        complain("no call is in that part of the recording")
    for warning in (*warnings, *describe_trouble(processes, source.window)):
        complain(warning)


def _format_of(output: Path | None) -> Format:
    if output is None or str(output) == "-":
        return "csv"
    for ending, format in _ENDINGS.items():
        if output.name.lower().endswith(ending):
            return format
    raise UsageError(
        f"{output} names no format; add --format and one of {', '.join(get_args(Format))}"
    )


def _write(
    format: Format, source: Source, processes: Sequence[Process], file: BinaryIO, pretty: bool
) -> tuple[list[Process], int]:
    """Returns the processes as they were read, and the number of calls."""
    if format in ("csv", "parquet", "regions"):
        from perfzone.recording.calls import read_calls
        from perfzone.render.export import write_csv, write_parquet
        from perfzone.render.regions import write_regions

        with progress_bar("Reading") as progress:
            calls = read_calls(source, None, progress)
        with progress_bar("Writing") as progress:
            if format == "regions":
                write_regions(calls, file, pretty)
            else:
                (write_csv if format == "csv" else write_parquet)(calls.table, file, progress)
        return calls.processes, len(calls.table)

    with progress_bar("Writing") as progress:
        if format != "hatchet":
            from perfzone.render.traces import write_trace

            return write_trace(format, source, processes, file, progress)

        from perfzone.analysis.profile import build_profile
        from perfzone.recording.summary import read_summary
        from perfzone.render.hatchet import hatchet_literal

        summary = read_summary(source, False, progress)
    profile = build_profile(summary)
    file.write(json.dumps(hatchet_literal(profile), indent=1, allow_nan=False).encode() + b"\n")
    return [process for process, _ in summary.processes], profile.calls
