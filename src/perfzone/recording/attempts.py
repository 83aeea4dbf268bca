"""Finds the later attempts of a job, each of which is a recording inside the first one's."""

from pathlib import Path

from perfzone.recording.folders import Folder

SEATS = ".ranks"  # the subdirectory in which the ranks of one attempt find each other


def attempt_directory(recording: Path, number: int) -> Path:
    """Where an attempt is recorded. Attempts are numbered from 1."""
    return recording if number == 1 else recording / f"attempt-{number}"


def later_attempts(recording: Path) -> list[Path]:
    return [folder.path for folder in Folder(recording).numbered("attempt")]


def describe_attempts(recording: Folder) -> list[str]:
    """The warning that a recording has only the first of its job's attempts, if that is so."""
    later = recording.numbered("attempt")
    if not later:
        return []
    last = Path(recording.path.name, later[-1].path.name)
    return [
        f"the job was started {len(later) + 1} times, and this is the first attempt alone; "
        f"the last is in {last}"
    ]
