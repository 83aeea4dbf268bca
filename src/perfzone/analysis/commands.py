"""Words the commands that one command's hints tell the user to type next."""

import shlex
from collections.abc import Sequence
from pathlib import Path

from perfzone._base.text import printable
from perfzone._base.wall_times import Span, iso_time


def explain_command(
    recording: Sequence[Path] | None, zone: str, where: Sequence[str], span: Span | None
) -> str:
    """For the calls so chosen. With no path, it is for a user who has the recording in Python."""
    if recording is None:
        keywords = {"where": list(where), **_times(span)}
        arguments = "".join(f", {key}={value!r}" for key, value in keywords.items() if value)
        return printable(f"rec.explain({zone!r}{arguments})")
    end_of_flags = ["--"] if zone.startswith("-") else []
    words = ["perfzone", "explain", *_flags(where, span), *end_of_flags, *map(str, recording), zone]
    return printable(shlex.join(words))


def show_command(
    recording: Sequence[Path], zone: str, *conditions: str, span: Span | None = None
) -> str:
    """The command for the slowest of a zone's calls that meet the conditions."""
    words = ["perfzone", "show", *map(str, recording), "--slowest", zone, *_flags(conditions, span)]
    return printable(shlex.join(words))


def reading_command(
    name: str, recording: Sequence[Path], where: Sequence[str], span: Span | None
) -> str:
    """A command that takes only the recording, for the calls so chosen."""
    return printable(shlex.join(["perfzone", name, *map(str, recording), *_flags(where, span)]))


def _times(span: Span | None) -> dict[str, str]:
    return {"since": iso_time(span.from_ns), "until": iso_time(span.to_ns)} if span else {}


def _flags(where: Sequence[str], span: Span | None) -> list[str]:
    options = [*(("where", condition) for condition in where), *_times(span).items()]
    return [word for name, value in options for word in (f"--{name}", value)]
