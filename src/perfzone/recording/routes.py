"""Reads a service's requests as totals for each route, or a worker's tasks for each name.

A plain report has this table, so it must load neither NumPy nor PyArrow.
"""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING

from perfzone import _replay
from perfzone._base.service_names import TASK
from perfzone.recording.directory import Progress, Source, read_each, read_with_retries

if TYPE_CHECKING:
    from perfzone._replay import RawRoute


def read_routes(source: Source, zone: str, progress: Progress) -> list[RawRoute]:
    """The routes of every process."""

    def read(file: Path, file_progress: Progress) -> list[RawRoute]:
        reading = source.reading(file, file_progress)
        _, routes = read_with_retries(lambda: _replay.routes(reading, zone == TASK))
        return routes

    by_file, _ = read_each(source, read, progress)  # The report has the warnings already.
    return [route for routes in by_file for route in routes]
