"""`perfzone report` shows where the time went in a recording, as text, JSON or an HTML page."""

import sys
from pathlib import Path
from typing import Annotated, Literal

from cyclopts import Parameter

from perfzone._api.reading import Report
from perfzone.analysis.choice import Choice
from perfzone.analysis.model import Profile
from perfzone.analysis.selection import Selection
from perfzone.cli.support.choice_flags import NO_FLAGS, ChoiceFlags
from perfzone.cli.support.team import is_leader, is_needed
from perfzone.cli.support.terminal import (
    UsageError,
    check_writable,
    find_recording,
    names_recording,
    output_file,
    progress_bar,
    refuse_zone_among,
    write_result,
)
from perfzone.queries.reports import read_profile, read_report
from perfzone.recording.directory import Source

_HTML_SUFFIXES = (".html", ".htm")

FLAG_GROUPS = {
    "What to show": "--lines --by --by-thread --per --budget",
    "The table's rows": "--flat --depth --min-ms --sort",
}


def report(
    *recordings: Path,
    format: Literal["text", "json", "html"] | None = None,
    output: Annotated[Path | None, Parameter(alias="-o", allow_leading_hyphen=True)] = None,
    flat: bool = False,
    depth: int | None = None,
    min_ms: str | None = None,
    sort: str = "total",
    by_thread: bool = False,
    choosing: ChoiceFlags = NO_FLAGS,
    by: str | None = None,
    per: str | None = None,
    lines: Annotated[list[str] | None, Parameter(consume_multiple=True)] = None,
    budget: str | None = None,
) -> None:
    """Show where the time went.

    Parameters
    ----------
    recordings
        A recording's directory or .pzz file. Several are read as one, and so is a directory of
        them. Default: the newest one here.
    format
        html is one page that needs no server. Default: by the output file's ending, or else text.
    output
        Write to this file.
    flat
        One row for each zone, in place of a tree. Recursion is counted once.
    depth
        Show this many levels of the tree.
    min_ms
        Hide zones whose total is less: milliseconds, or a time such as 50us. With neither this nor
        --depth, a table of text has 40 rows.
    sort
        By total, self, calls, p50, p99, max, name, or an event such as page-faults.
    by_thread
        One table for each thread.
    by
        One table for each value of this tag.
    per
        Add the cost and throughput for each item of this tag or event, such as read-bytes.
    lines
        The costliest lines, from stack samples: of the whole program, or with --lines ZONE,
        inside that zone's calls.
    budget
        For html: the time that a frame may take, such as 16.6ms or 60fps.

    Examples
    --------
    A table of the zones:
        perfzone report app.pz
    The lines of code that cost most:
        perfzone report app.pz --lines
    One page, with charts, to open in a browser:
        perfzone report app.pz -o report.html
    """
    is_html = _wants_html(format, output)
    if budget is not None and not is_html:
        raise UsageError("--budget is for --format html; as text, `perfzone frames` takes it")
    if is_html and not output and sys.stdout.isatty():
        raise UsageError("the page needs a file; add -o report.html")
    zone = None
    if lines is not None:
        if is_html or flat or depth is not None or sort != "total":
            raise UsageError(
                "--lines is a list by time, as text or JSON; "
                "it takes no --flat, --depth, --sort or --format html"
            )
        recordings, zone = _recordings_and_zone(recordings, lines)
    choice = choosing.choice()
    check_writable(output)
    try:
        selection = Selection(depth, min_ms, sort)
        refuse_zone_among(recordings)
        source = find_recording(recordings)
        # Under an MPI launcher, the ranks can share the reading only if it is of totals alone.
        reads_single_calls = is_html or bool(choice) or by is not None or per is not None
        if not is_needed(source, can_share=not reads_single_calls and lines is None):
            return
        if is_html:
            with progress_bar("Reading") as progress:
                profile = read_profile(
                    source, by_thread, choice, by, per, progress, is_for_page=True
                )
            _write_page(source, selection.apply(profile), output, choice, budget, flat)
            return
        with progress_bar("Reading") as progress:
            found = read_report(
                source,
                lines=lines is not None if zone is None else zone,
                by_thread=by_thread,
                choice=choice,
                by=by,
                per=per,
                progress=progress,
            )
        result = Report(*found, flat, selection)
    except ValueError as error:
        raise UsageError(error) from None

    if not is_leader():
        return
    write_result(format, output, result.as_dict, lambda: result._lines(source.names))


def _recordings_and_zone(
    recordings: tuple[Path, ...], words: list[str]
) -> tuple[tuple[Path, ...], str | None]:
    """Sorts out the words after --lines, which may be a zone, recordings, or both."""
    if not recordings:
        paths = [word for word in words if names_recording(word)]
        if not paths and len(words) > 1:
            paths = words[-1:]
        recordings = tuple(map(Path, paths))
        words = [word for word in words if word not in paths]
    if len(words) > 1:
        raise UsageError("--lines takes one zone at most; `perfzone report` lists the zones")
    return recordings, words[0] if words else None


def _wants_html(format: str | None, output: Path | None) -> bool:
    if format:
        return format == "html"
    return output is not None and output.suffix.lower() in _HTML_SUFFIXES


def _write_page(
    source: Source,
    profile: Profile,
    output: Path | None,
    choice: Choice,
    budget: str | None,
    flat: bool,
) -> None:
    # These load NumPy and PyArrow, which a plain report does not need.
    from perfzone.queries.overview import read_overview
    from perfzone.render.html.page import page

    with progress_bar("Explaining") as progress:
        overview = read_overview(source, profile, choice, budget, progress)
    with output_file(output) as file:
        file.write(page(overview, flat=flat).encode())
