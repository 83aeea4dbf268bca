"""Words the commands that one command's hints tell the user to type next."""

import shlex
from collections.abc import Iterable, Sequence
from pathlib import Path

from perfzone._base.text import printable
from perfzone._base.wall_times import Span, iso_time


def reading_command(
    name: str,
    recording: Sequence[Path],
    where: Sequence[str] = (),
    span: Span | None = None,
    flags: Sequence[str] = (),
) -> str:
    """A command that reads the calls so chosen."""
    return _joined(name, *map(_path, recording), *flags, *_choosing(where, span))


def explain_command(
    recording: Sequence[Path] | None,
    zone: str,
    where: Sequence[str],
    span: Span | None,
    **options: str,
) -> str:
    """For the calls so chosen. With no path, it is for a user who has the recording in Python."""
    if recording is None:
        keywords = {"where": list(where), **_times(span), **options}
        arguments = "".join(f", {key}={value!r}" for key, value in keywords.items() if value)
        return printable(f"rec.explain({zone!r}{arguments})")
    flags = [*_choosing(where, span), *_flags(options.items())]
    if zone.startswith("-"):
        return _joined("explain", *flags, "--", *map(_path, recording), zone)
    return _joined("explain", *map(_path, recording), zone, *flags)


def show_command(
    recording: Sequence[Path], zone: str, *conditions: str, span: Span | None = None
) -> str:
    """The command for the slowest of a zone's calls that meet the conditions."""
    return reading_command("show", recording, conditions, span, _flags([("slowest", zone)]))


def from_here(path: Path) -> Path:
    """The path from the working directory, if it is under that."""
    try:
        return path.relative_to(Path.cwd())
    except (ValueError, FileNotFoundError):  # The second says that the directory has been removed.
        return path


def _joined(*words: str) -> str:
    return printable(shlex.join(["perfzone", *words]))


def _path(path: Path) -> str:
    return f"./{path}" if str(path).startswith("-") else str(path)


def _times(span: Span | None) -> dict[str, str]:
    return {"since": iso_time(span.from_ns), "until": iso_time(span.to_ns)} if span else {}


def _choosing(where: Sequence[str], span: Span | None) -> list[str]:
    return _flags([*(("where", condition) for condition in where), *_times(span).items()])


def _flags(options: Iterable[tuple[str, str]]) -> list[str]:
    """A value that looks like a flag is joined to its own."""
    words = []
    for name, value in options:
        words += [f"--{name}={value}"] if value.startswith("-") else [f"--{name}", value]
    return words
