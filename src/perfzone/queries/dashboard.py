"""Keeps a dashboard's totals up to date with a recording."""

from __future__ import annotations

import threading
import time

from perfzone.analysis.metrics import Health, Metrics
from perfzone.analysis.warnings import describe_missing_ranks, recording_warnings, why_incomplete
from perfzone.recording.directory import WHOLE_RECORDING, Source
from perfzone.recording.following import Follower


class Dashboard:
    """One thread calls `read`. Others look at the attributes while they hold the lock."""

    def __init__(self, source: Source, metrics: Metrics, *, from_zero: bool = False) -> None:
        self.lock = threading.Lock()
        self.metrics = metrics
        self.health: Health | None = None
        self.is_current = False  # The latest reading succeeded.
        self._follower = Follower(source)
        self._from_zero = from_zero

    def read(self) -> None:
        """Raises what `Follower.read` does, and then keeps the totals that it had."""
        wall_ns = time.time_ns()
        try:
            update = self._follower.read()
        except Exception:
            self.is_current = False
            raise
        processes = update.processes
        has_history = self._follower.source.has_history()
        warnings = {
            *update.warnings,
            *describe_missing_ranks(processes),
            *recording_warnings(processes, WHOLE_RECORDING, has_history=has_history),
        }
        health = Health(
            read_wall_ns=wall_ns,
            running_processes=sum(process.state == "running" for process in processes),
            is_paused=update.pauses.since_ns is not None,
            warnings=len(warnings),
            is_incomplete=why_incomplete(processes, update.warnings) is not None,
        )
        with self.lock:
            if self.health or not self._from_zero:
                self.metrics.add(update.calls)
            self.health, self.is_current = health, True
