"""The formats of `perfzone export`: their names, their file endings, and what writes each.

To add a format:

1. Write its encoder as a module in render/.
2. Add a `_write_...` function here, which reads what the encoder needs and calls it.
3. Add its name to `FormatName` and a row to `FORMATS`.
4. Give its ending in the command's help (cli/export.py), and list it in tests/surface.toml.

Each writer imports its own modules, so that an export loads only the libraries that it uses.
"""

from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, BinaryIO, Literal, NamedTuple

from perfzone._base.text import counted
from perfzone.cli.support.dataset_directory import dataset_directory
from perfzone.cli.support.otlp_export import export_spans
from perfzone.cli.support.terminal import UsageError, complain, progress_bar
from perfzone.recording.directory import Progress, Source
from perfzone.recording.process import Process

if TYPE_CHECKING:
    from perfzone.queries.thread_samples import ThreadSamples
    from perfzone.recording.calls import CallStream
    from perfzone.render.otlp import Spans

# The command's parser takes the choices for --format from this type.
FormatName = Literal[
    "csv",
    "parquet",
    "trace",
    "perfetto",
    "speedscope",
    "hatchet",
    "regions",
    "pprof",
    "folded",
    "otlp",
]


class ExportRequest(NamedTuple):
    """What to export, and the options that a writer may use."""

    source: Source  # already narrowed by --time, --frames or --zone
    processes: Sequence[Process]
    threads: Sequence["ThreadSamples"]  # the stack samples in that part, if the format has any
    pretty: bool
    zone: str | None  # whose slowest calls those are, if they are


class Written(NamedTuple):
    """What a writer found, from which the command words its warnings."""

    processes: list[Process]  # as they were when their calls were read
    calls: int


class ExportFormat(NamedTuple):
    write: Callable[[ExportRequest, BinaryIO], Written]
    endings: tuple[str, ...]  # of the output files that get this format by default
    is_binary: bool = False  # If so, it is not written to a terminal.
    writes_totals: bool = False  # rather than single calls
    has_calls: bool = True
    has_samples: bool = False


def _write_calls(source: Source, write: Callable[["CallStream", Progress], int]) -> Written:
    from perfzone.queries.calls import stream_chosen_calls

    with progress_bar("Reading") as progress:
        calls = stream_chosen_calls(source, None, progress)
    with progress_bar("Writing") as progress:
        return Written(calls.processes, write(calls, progress))


def _write_csv(request: ExportRequest, file: BinaryIO) -> Written:
    from perfzone.render.csv import write_csv

    return _write_calls(
        request.source, lambda calls, shown: write_csv(calls.schema, calls.tables(shown), file)
    )


def _write_parquet(request: ExportRequest, file: BinaryIO) -> Written:
    from perfzone.render.parquet import write_parquet

    return _write_calls(
        request.source, lambda calls, shown: write_parquet(calls.schema, calls.tables(shown), file)
    )


def write_partitioned(source: Source, path: Path, keys: Sequence[str]) -> Written:
    """Parquet, as a dataset in that directory."""
    from perfzone.render.dataset import Partitioning, write_dataset

    def write(calls: "CallStream", shown: Progress) -> int:
        try:
            partitioning = Partitioning(keys, calls.schema)
        except ValueError as error:
            raise UsageError(error) from None
        return write_dataset(calls.schema, calls.tables(shown), partitioning, directory.new_file)

    with dataset_directory(path) as directory:
        return _write_calls(source, write)


def _write_regions(request: ExportRequest, file: BinaryIO) -> Written:
    from perfzone.render.regions import write_regions

    return _write_calls(
        request.source, lambda calls, shown: write_regions(calls, file, request.pretty, shown)
    )


def _write_timeline(name: FormatName, request: ExportRequest, file: BinaryIO) -> Written:
    from perfzone.render.traces import write_trace

    with progress_bar("Writing") as progress:
        source, processes, threads = request.source, request.processes, request.threads
        return Written(*write_trace(name, source, processes, threads, file, progress))


def _write_pprof(request: ExportRequest, file: BinaryIO) -> Written:
    from perfzone.render.samples.pprof import write_pprof

    write_pprof(request.threads, file)
    return Written([], 0)


def _write_folded(request: ExportRequest, file: BinaryIO) -> Written:
    from perfzone.render.samples.folded import write_folded

    write_folded(request.threads, file)
    return Written([], 0)


def _write_otlp(request: ExportRequest, file: BinaryIO) -> Written:
    from perfzone.render.otlp import write_spans

    return _export_spans(request, lambda spans: write_spans(spans, file))


def send_otlp(request: ExportRequest, url: str) -> Written:
    from perfzone.render.otlp import send_spans

    written = _export_spans(request, lambda spans: send_spans(spans, url))
    complain(f"sent {counted(written.calls, 'span')}")
    return written


def _export_spans(request: ExportRequest, deliver: Callable[["Spans"], None]) -> Written:
    source, zone = request.source, request.zone
    assert zone is not None
    return _write_calls(source, lambda calls, _: export_spans(source, calls, zone, deliver))


def _write_hatchet(request: ExportRequest, file: BinaryIO) -> Written:
    from perfzone.analysis.profile import build_profile
    from perfzone.recording.summary import read_summary
    from perfzone.render.hatchet import write_hatchet

    with progress_bar("Writing") as progress:
        summary = read_summary(request.source, False, progress)
    profile = build_profile(summary)
    write_hatchet(profile, file)
    return Written([process for process, _ in summary.processes], profile.calls)


FORMATS: dict[FormatName, ExportFormat] = {
    "csv": ExportFormat(_write_csv, (".csv",)),
    "parquet": ExportFormat(_write_parquet, (".parquet",), is_binary=True),
    "trace": ExportFormat(partial(_write_timeline, "trace"), (".json",)),
    "perfetto": ExportFormat(
        partial(_write_timeline, "perfetto"),
        (".pftrace", ".perfetto-trace"),
        is_binary=True,
        has_samples=True,
    ),
    "speedscope": ExportFormat(
        partial(_write_timeline, "speedscope"), (".speedscope.json",), has_samples=True
    ),
    "hatchet": ExportFormat(_write_hatchet, (".hatchet.json",), writes_totals=True),
    "regions": ExportFormat(_write_regions, (".jsonl",)),
    "pprof": ExportFormat(
        _write_pprof, (".pprof", ".pb.gz"), is_binary=True, has_calls=False, has_samples=True
    ),
    "folded": ExportFormat(
        _write_folded, (".folded", ".collapsed"), has_calls=False, has_samples=True
    ),
    "otlp": ExportFormat(_write_otlp, (".otlp",), is_binary=True),
}


def format_for_output(output: Path | None) -> FormatName:
    """Chooses a format by the output file's ending. Standard output gets CSV."""
    if output is None or str(output) == "-":
        return "csv"
    names = {ending: name for name, format in FORMATS.items() for ending in format.endings}
    matches = [ending for ending in names if output.name.lower().endswith(ending)]
    if not matches:
        raise UsageError(f"{output} names no format; add --format and one of {', '.join(FORMATS)}")
    # The longest ending wins, so that x.speedscope.json is not taken for a plain .json.
    return names[max(matches, key=len)]
