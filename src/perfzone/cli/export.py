"""`perfzone export` writes a recording, or a part of it, in a format that other tools read.

The formats are declared in cli/support/export_formats.py.
"""

import os
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from cyclopts import Parameter

from perfzone.analysis.warnings import recording_warnings
from perfzone.cli.support.choice_flags import NO_FLAGS, ChoiceFlags
from perfzone.cli.support.counts import Count
from perfzone.cli.support.dataset_directory import check_dataset_directory
from perfzone.cli.support.export_formats import (
    FORMATS,
    ExportFormat,
    ExportRequest,
    FormatName,
    format_for_output,
    send_otlp,
    write_partitioned,
)
from perfzone.cli.support.lean_arrow import use_system_allocator
from perfzone.cli.support.otlp_export import is_url, require_exporter, usual_zone
from perfzone.cli.support.terminal import UsageError, complain, find_recording, output_file
from perfzone.queries import excerpts
from perfzone.queries.narrowing import narrow
from perfzone.queries.old_calls import describe_old_rows, with_old_calls_for
from perfzone.recording.directory import Source
from perfzone.recording.process import Process, read_processes
from perfzone.recording.stack_files import has_stacks

if TYPE_CHECKING:
    from perfzone.queries.thread_samples import ThreadSamples

_DEFAULT_SLOWEST = 10
_DEFAULT_PARTITIONS = "date,host"

FLAG_GROUPS = {
    "What to write": "--output --format --partition-by --pretty",
    "Only a part of the run": "--time --frames --zone --slowest",
}
PLACEHOLDERS = {"--slowest": "N", "--zone": "ZONE", "--output": "PATH", "--format": "FORMAT"}


def export(
    *recordings: Path,
    format: FormatName | None = None,
    output: Annotated[str | None, Parameter(alias="-o", allow_leading_hyphen=True)] = None,
    choosing: ChoiceFlags = NO_FLAGS,
    time: str | None = None,
    frames: str | None = None,
    slowest: Count | None = None,
    zone: str | None = None,
    partition_by: str | None = None,
    pretty: bool = False,
) -> None:
    """Write the calls and stack samples for other tools: as a table, a timeline or a tree.

    Parameters
    ----------
    recordings
        A recording's directory or .pzz file. Several are read as one, and so is a directory of
        them. Default: the newest one here.
    format
        csv, parquet, trace (Chrome's JSON), perfetto, speedscope, hatchet, regions (DynoGraph's
        lines), pprof, folded or otlp. Default: by the output file's ending:
        .csv, .parquet, .json, .pftrace, .speedscope.json, .hatchet.json, .jsonl, .pprof,
        .folded or .otlp. pprof and folded have only the samples; perfetto and speedscope have both.
        otlp has the slowest calls, as OpenTelemetry's traces.
    output
        Write to this file. A directory, such as calls/, gets a Parquet dataset, and an address,
        such as http://localhost:4318, gets otlp. Default: standard output.
    time
        Only the calls that overlap FROM:TO, counted from the start, such as 1.5s:2s.
    frames
        Only the frames FIRST:LAST, with the calls that overlap them and the GPU work they launched.
    slowest
        Only so many of the slowest calls of --zone, with all that is inside them.
    zone
        The zone whose slowest calls to write: 10, unless --slowest gives a number.
    partition_by
        The dataset's directories, such as date,zone. Each is date, hour, host, rank, zone or a
        tag. Default: date,host.
    pretty
        Indent the regions.

    Examples
    --------
    A row for each call, for pandas or DuckDB:
        perfzone export app.pz -o calls.parquet
    A timeline of the ten slowest calls of parse, for Perfetto:
        perfzone export app.pz --zone parse --slowest 10 -o slow.pftrace
    """
    use_system_allocator()
    path = Path(output) if output else None
    url = output if is_url(output) else None
    if url and (format not in (None, "otlp") or partition_by is not None):
        raise UsageError("only otlp can be sent to an address; give -o FILE for the others")
    dataset = None if url else _dataset_directory(output, format, partition_by)
    format_name: FormatName
    if dataset:
        format_name = "parquet"
    elif url:
        format_name = "otlp"
    else:
        format_name = format or format_for_output(path)
    chosen = FORMATS[format_name]
    if chosen.is_binary and not output and sys.stdout.isatty():
        raise UsageError(f"{format_name.title()} is not text; add -o FILE")
    if format_name == "otlp":
        require_exporter()
        if time is not None or frames is not None:
            raise UsageError("otlp has the slowest calls; choose when with --since and --until")
    elif slowest is not None and zone is None:
        raise UsageError("--slowest needs the name of a zone; add --zone NAME")
    if sum(option is not None for option in (time, frames, zone)) > 1:
        raise UsageError("give just one of --time, --frames and --zone")

    choice = choosing.choice()
    source = find_recording(recordings)
    if format_name == "otlp" and zone is None:
        zone = usual_zone(source)
    # Totals have the history's own, and samples alone would not show the old calls' weights.
    if (chosen.has_calls or zone is not None or choice.is_by_id) and not chosen.writes_totals:
        try:
            source = with_old_calls_for(source, choice)
        except ValueError as error:
            raise UsageError(error) from None
    is_sampled = has_stacks(source)
    if not chosen.has_calls and not is_sampled:
        problem = f"{format_name} is made of stack samples, and this recording has none"
        raise UsageError(f"{problem}; {_how_to_get_samples(source)}")
    processes, warnings = read_processes(source)
    try:
        source = narrow(source, choice, is_for_listing=not chosen.writes_totals)
        extract = excerpts.Extract(source)
        if time is not None:
            extract = excerpts.by_time(source, processes, time)
        elif frames is not None:
            extract = excerpts.by_frames(source, processes, frames)
        elif zone is not None:
            count = _DEFAULT_SLOWEST if slowest is None else slowest
            extract = excerpts.by_slowest(source, processes, zone, count)
    except ValueError as error:
        raise UsageError(error) from None
    source = extract.source

    threads: list[ThreadSamples] = []
    if chosen.has_samples and is_sampled:
        from perfzone.queries.thread_samples import read_thread_samples  # This loads NumPy.

        threads, sample_warnings = read_thread_samples(extract, processes)
        warnings += sample_warnings
    request = ExportRequest(source, processes, threads, pretty, extract.zone)
    if url:
        written = send_otlp(request, url)
    elif dataset:
        keys = _DEFAULT_PARTITIONS if partition_by is None else partition_by
        written = write_partitioned(source, dataset, [key.strip() for key in keys.split(",")])
    else:
        with output_file(path) as file:
            written = chosen.write(request, file)

    _warn_of_aggregated_calls(chosen, source, written.processes)
    if not chosen.has_calls and not threads:
        complain("no stack sample is in that part of the recording")
    elif chosen.has_calls and (source.excerpts or source.chosen) and not written.calls:
        complain("no call is in that part of the recording")
    own = recording_warnings(written.processes, source.window, has_history=source.has_history())
    for warning in dict.fromkeys([*warnings, *own]):
        complain(warning)


def _dataset_directory(
    output: str | None, format: FormatName | None, partition_by: str | None
) -> Path | None:
    """Where to write a dataset, or None if the output is one file."""
    if not output or output == "-":
        if partition_by is not None:
            raise UsageError("--partition-by needs a directory to write to; add -o DIR")
        return None
    if not (output.endswith(os.sep) or os.path.isdir(output) or partition_by is not None):
        return None
    if format not in (None, "parquet"):
        raise UsageError(f"cannot write {output}: only Parquet goes to a directory; name a file")
    check_dataset_directory(Path(output))
    return Path(output)


def _how_to_get_samples(source: Source) -> str:
    headers = source.survey_samples().headers
    if not headers:
        return "record with `perfzone run` and no --no-stacks, or with pz.record(stacks=True)"
    refusals = filter(None, (header.note("refusal") for header in headers))
    return next(refusals, "run for longer, or raise --stacks HZ")


def _warn_of_aggregated_calls(
    format: ExportFormat, source: Source, processes: Sequence[Process]
) -> None:
    """Says how many calls the export lacks because the size limit reduced them to totals."""
    span = source.chosen.span if source.chosen else None
    if not format.writes_totals and (note := describe_old_rows(source, span, format.has_calls)):
        complain(note)
        return
    if source.chosen:
        if source.chosen.dropped:
            complain(f"calls may be missing: {source.chosen.dropped}")
        return
    snapshots = [process.snapshot for process in processes if process.snapshot]
    if not snapshots:
        return
    if not format.writes_totals:
        missing = sum(snapshot.calls - snapshot.kept_calls for snapshot in snapshots)
    elif source.excerpts:
        missing = sum(snapshot.calls for snapshot in snapshots)
    else:
        return  # The totals of the whole recording include those calls.
    complain(f"{missing:,} older calls have no row: the size limit left them only in the totals")
