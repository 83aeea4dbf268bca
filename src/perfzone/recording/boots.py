"""Says whose monotonic clock a file's times are on."""

from __future__ import annotations

from pathlib import Path
from typing import NamedTuple


class Boot(NamedTuple):
    """A host from its start until it is shut down. Its clock and its pids begin anew with each."""

    host: str
    id: str

    @staticmethod
    def of_file(file: Path, host: str, boot_id: str | None) -> Boot:
        """The files that do not state theirs are taken to share one, if they lie together."""
        return Boot(host, boot_id or str(file.parent))
