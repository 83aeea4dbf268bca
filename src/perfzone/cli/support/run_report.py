"""Prints the report with which `perfzone run` ends, and what only the command can know of a run."""

import contextlib
import shlex
import sys
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, TextIO

from rich.text import Text

from perfzone._base.errors import RecordingError
from perfzone._base.text import printable, ranks_in_words
from perfzone.analysis.choice import EVERY_CALL
from perfzone.analysis.idle_options import NO_RANGE
from perfzone.analysis.model import Profile
from perfzone.analysis.selection import Selection
from perfzone.cli.support.terminal import complain, progress_bar, show
from perfzone.integrations import capture
from perfzone.queries.reports import lines_in_place_of_zones, read_profile
from perfzone.recording.folders import Folder
from perfzone.recording.opening import open_source
from perfzone.recording.pauses import read_switches
from perfzone.recording.process import distinct_notes, read_processes
from perfzone.recording.roster import SEGMENT_SUFFIX
from perfzone.render.text import paragraph, report_lines
from perfzone.session.injection import describe_other_tools
from perfzone.session.options import Options

if TYPE_CHECKING:
    from perfzone.analysis.lines.profile import LineProfile

# A Python process notes one of these as it takes up an option that needs no edit.
_TAKEN_UP_NOTES = ("pattern", "auto", "requests", "otel", "torch")

# These are in bytes of calls that take as long to read.
_QUICK_BYTES = 128 << 20
_BYTES_FOR_A_FILE = 256 << 10
_COMPRESSION = 100  # for a byte of a segment, which may stand for many small files


def tell_of_pause(directory: Path, options: Options) -> None:
    """A restart keeps the state that `perfzone ctl` has set, whatever its own flags say."""
    switches = read_switches(Folder(directory))
    place = shlex.quote(str(directory))
    if switches and switches[-1].pauses:
        complain(f"paused; `perfzone ctl {place} start` starts recording")
    elif options.paused:
        complain(f"recording in spite of --paused, as `perfzone ctl {place} start` has been given")


def is_quick_to_read(directory: Path) -> bool:
    """Whether its report would take about a second at most. Raises OSError."""
    folder = Folder(directory)
    cost = 0
    for file in folder.files():
        with contextlib.suppress(FileNotFoundError):
            weight = _COMPRESSION if file.suffix == SEGMENT_SUFFIX else 1
            cost += _BYTES_FOR_A_FILE + folder.size(file) * weight
    return cost <= _QUICK_BYTES


def read_run(directory: Path, options: Options) -> tuple[Profile, list[str]] | None:
    """The profile, and the warnings about options that need no edit. None if unreadable."""
    try:
        with progress_bar("Reading") as progress:
            source = open_source(directory)
            profile = read_profile(source, False, EVERY_CALL, None, None, progress)
        if not (options.needs_early_import or options.capture):
            return profile, []
        processes, _ = read_processes(source)
    except RecordingError as error:
        complain(str(error))
        return None
    noted = {key for key, _ in distinct_notes(processes)}
    warnings = list(_describe_capture(options, has_requests="requests" in noted))
    if options.annotations and "annotations" not in noted:  # The program is not Python's.
        warnings.append(f"--annotations recorded nothing: {NO_RANGE}")
    if options.annotations:
        warnings += [text for text in describe_other_tools() if text not in profile.warnings]
    if options.replace(annotations=False).needs_early_import:
        warnings += _describe_marking(profile, options, not noted.isdisjoint(_TAKEN_UP_NOTES))
    return profile, warnings


def read_lines(profile: Profile, directory: Path) -> "LineProfile | None":
    """The costliest lines, if the program has no zones and ran for long enough."""
    try:
        return lines_in_place_of_zones(open_source(directory), profile)
    except RecordingError as error:
        complain(str(error))
        return None


def _describe_capture(options: Options, has_requests: bool) -> Iterator[str]:
    for item in capture.parse(options.capture):
        if item == "shapes":
            if not options.torch:
                yield "--capture shapes does nothing without --torch"
        elif item == "sql" and not options.otel:
            yield "--capture sql does nothing without --otel"
        elif not (has_requests or options.requests or options.otel):
            yield f"--capture {item} does nothing without --requests or the middleware"


def _describe_marking(profile: Profile, options: Options, was_taken_up: bool) -> Iterator[str]:
    if not was_taken_up:
        if profile.warnings and not profile.processes:
            return  # A process could not record, and the warnings say why.
        flags = [f"--zone '{options.zones}'"] if options.zones else []
        switches = ("auto", "requests", "otel", "torch")
        flags += [f"--{name}" for name in switches if getattr(options, name)]
        loss = "no function was marked" if options.marks_functions else "nothing was hooked"
        yield (
            f"no Python process took up {' and '.join(flags)}, so {loss}. Likely "
            "causes: the program's Python is in another environment, which lacks perfzone; it was "
            "started with -S; or a wrapper cleared the environment, or replaced the PYTHONPATH on "
            "which perfzone is installed"
        )
    elif not profile.has_own_zones and not profile.pauses.spans:
        if options.zones:
            yield "no function that --zone chose was called"
        if options.auto:
            yield (
                "--auto found no function of the program's own, and leaves installed packages "
                "out; name one, as in --zone 'package:Class.method' or --zone 'package.*:*'"
            )


def with_absent_ranks(profile: Profile, absent: list[int]) -> Profile:
    """The profile, with a warning that those ranks never came in place of a guess at the cause."""
    if not absent:
        return profile
    ranks = ranks_in_words(absent)
    guess = f"there is no file from {ranks}:"
    others = [warning for warning in profile.warnings if not warning.startswith(guess)]
    cause = (
        f"`perfzone run` has not been started for {ranks}, so this covers the ranks that came. "
        "That happens in the shell of `srun --pty`, if RANK and WORLD_SIZE are left from an "
        "earlier job, or if the hosts do not share the directory"
    )
    return replace(profile, warnings=(*others, cause))


def print_report(
    profile: Profile,
    directory: Path,
    *,
    warnings: Sequence[str],
    already_said: Sequence[str],
    place: str | None,
    costliest: "LineProfile | None" = None,
    stream: TextIO | None = None,
) -> None:
    closing = [line for each in warnings for line in paragraph(f"Warning: {each}", "yellow")]
    if place:
        closing.append(Text(printable(place), "dim"))
    lines = [Text()]
    if costliest:
        from perfzone.render.lines import line_report

        lines += line_report(profile, costliest, said=already_said, closing=closing)
    else:
        usual = Selection()
        lines += report_lines(
            usual.apply(profile),
            most_rows=usual.most_rows,
            said=already_said,
            recording=[directory],
            closing=closing,
        )
    show(lines, stream or sys.stderr)


def describe_place(directory: Path, attempt: int) -> str:
    place = shlex.quote(str(directory))
    return f"Recorded in {place}" if attempt == 1 else f"Attempt {attempt} is recorded in {place}"
