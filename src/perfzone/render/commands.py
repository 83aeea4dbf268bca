"""Words the command that shows one call, for the hints that other commands end with."""

import shlex
from pathlib import Path

from perfzone._base.text import printable


def show_command(recording: Path, zone: str, *conditions: str) -> str:
    """The command for the slowest of a zone's calls that meet the conditions."""
    words = ["perfzone", "show", str(recording), "--slowest", zone]
    for condition in conditions:
        words += ["--where", condition]
    return printable(shlex.join(words))
