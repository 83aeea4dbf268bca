"""Words the commands that one command's hints tell the user to type next."""

import shlex
from pathlib import Path

from perfzone._base.text import printable


def explain_command(recording: Path | None, zone: str) -> str:
    """With no path, it is for a user who has the recording in Python."""
    if recording is None:
        return printable(f"rec.explain({zone!r})")
    end_of_flags = ["--"] if zone.startswith("-") else []
    return printable(shlex.join(["perfzone", "explain", *end_of_flags, str(recording), zone]))


def show_command(recording: Path, zone: str, *conditions: str) -> str:
    """The command for the slowest of a zone's calls that meet the conditions."""
    words = ["perfzone", "show", str(recording), "--slowest", zone]
    for condition in conditions:
        words += ["--where", condition]
    return printable(shlex.join(words))
