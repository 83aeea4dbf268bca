"""The names of the files in a service's directory, and the keys that it adds to its manifest."""

import re
from collections.abc import Sequence
from pathlib import Path

from perfzone.recording.roster import SEGMENT_SUFFIX

SERVICE = "service"  # the directory's id
MAX_TOTAL, KEEP, HISTORY_TAG = "max-total", "keep", "history-by"

INDEX_NAMES = f"perfzone.index{SEGMENT_SUFFIX}", f"perfzone.index-copy{SEGMENT_SUFFIX}"
RECENT, HISTORY, KEPT = "recent", "history", "kept"  # the kinds of segment

_SEGMENT = re.compile(rf"perfzone\.({RECENT}|{HISTORY}|{KEPT})-(\d{{6,18}})\{SEGMENT_SUFFIX}")


def segment_name(kind: str, number: int) -> str:
    return f"perfzone.{kind}-{number:06}{SEGMENT_SUFFIX}"


def segment_numbers(files: Sequence[Path], kind: str) -> list[int]:
    """Those of the segments of one kind, in order."""
    matches = (_SEGMENT.fullmatch(file.name) for file in files)
    return sorted(int(match[2]) for match in matches if match and match[1] == kind)
