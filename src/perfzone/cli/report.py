"""`perfzone report` shows where the time went in a recording, as text, JSON or an HTML page."""

import sys
from pathlib import Path
from typing import Annotated, Literal

from cyclopts import Parameter

from perfzone.analysis.model import Profile
from perfzone.analysis.selection import Selection
from perfzone.cli.support.team import is_leader, is_needed
from perfzone.cli.support.terminal import (
    UsageError,
    check_writable,
    explain_command,
    find_recording,
    output_file,
    progress_bar,
    write_result,
)
from perfzone.queries.reports import read_profile
from perfzone.recording.directory import Source
from perfzone.render.json.report import report_as_dict
from perfzone.render.text import report_lines

_HTML_SUFFIXES = (".html", ".htm")


def report(
    recording: Path | None = None,
    /,
    *,
    format: Literal["text", "json", "html"] | None = None,
    output: Annotated[Path | None, Parameter(alias="-o", allow_leading_hyphen=True)] = None,
    flat: bool = False,
    depth: int | None = None,
    min_ms: str | None = None,
    sort: str = "total",
    by_thread: bool = False,
    where: list[str] | None = None,
    by: str | None = None,
    per: str | None = None,
    budget: str | None = None,
) -> None:
    """Show where the time went.

    Parameters
    ----------
    recording
        The recording's directory. Default: the newest one here.
    format
        html is one page that needs no server. Default: by the output file's ending, or else text.
    output
        Write to this file.
    flat
        One row for each zone, with recursion counted once.
    depth
        Show this many levels of the tree.
    min_ms
        Hide zones whose total is less: milliseconds, or a time such as 50us. With neither this nor
        --depth, a table of text has 40 rows.
    sort
        total, self, calls, p50, p99, max, name, or an event such as page-faults.
    by_thread
        One table for each thread.
    where
        Only the calls with TAG=VALUE, and those inside them. Repeatable.
    by
        One table for each value of this tag.
    per
        Add the cost and throughput for each item of this tag, such as bytes.
    budget
        For html: the time that a frame may take, such as 16.6ms or 60fps.
    """
    is_html = _wants_html(format, output)
    if budget is not None and not is_html:
        raise UsageError("--budget is for --format html; as text, `perfzone frames` takes it")
    if is_html and not output and sys.stdout.isatty():
        raise UsageError("the page needs a file; add -o report.html")
    check_writable(output)
    try:
        selection = Selection(depth, min_ms, sort)
        source = find_recording(recording)
        # Under an MPI launcher, the ranks can share the reading only if it is of totals alone.
        reads_single_calls = is_html or bool(where) or by is not None or per is not None
        if not is_needed(source, can_share=not reads_single_calls):
            return
        with progress_bar("Reading") as progress:
            profile = selection.apply(read_profile(source, by_thread, where, by, per, progress))
        if is_html:
            _write_page(source, profile, output, where, budget, flat)
            return
    except ValueError as error:
        raise UsageError(error) from None

    if not is_leader():
        return
    command = explain_command(recording or Path(source.path.name))
    write_result(
        format,
        output,
        lambda: report_as_dict(profile),
        lambda: report_lines(profile, flat=flat, most_rows=selection.most_rows, explain=command),
    )


def _wants_html(format: str | None, output: Path | None) -> bool:
    if format:
        return format == "html"
    return output is not None and output.suffix.lower() in _HTML_SUFFIXES


def _write_page(
    source: Source,
    profile: Profile,
    output: Path | None,
    where: list[str] | None,
    budget: str | None,
    flat: bool,
) -> None:
    # These load NumPy and PyArrow, which a plain report does not need.
    from perfzone.queries.overview import read_overview
    from perfzone.render.html.page import page

    with progress_bar("Explaining") as progress:
        overview = read_overview(source, profile, where, budget, progress)
    with output_file(output) as file:
        file.write(page(overview, flat=flat).encode())
