"""Records two commands in turn, so that both meet the same noise."""

import os
import random
import secrets
import subprocess
import sys
from dataclasses import dataclass, field
from pathlib import Path

from perfzone import _marks
from perfzone.analysis.compare.changes import Sides
from perfzone.analysis.compare.runs import Run
from perfzone.cli.support import simulators
from perfzone.cli.support.terminal import UsageError
from perfzone.recording.directory import Source
from perfzone.recording.summary import read_summary
from perfzone.session.options import OUTPUT, RUN_ID, Settings, for_children, for_recorder

_SHOWN_BYTES = 4000  # of what a command said before it failed


@dataclass
class Rounds:
    commands: dict[str, str]  # for "base" and "head"
    directory: Path
    settings: Settings
    simulator: simulators.Simulator | None
    _runs: dict[str, list[Run]] = field(default_factory=lambda: {"base": [], "head": []})

    @property
    def sides(self) -> Sides:
        return Sides(self._runs["base"], self._runs["head"], paired=True)

    def warm_up(self, scratch: Path) -> bool:
        """Fills caches, such as Python's of bytecode. False if a side has no zone of its own."""
        runs = [self._record(side, scratch / f"warm-up-{side}") for side in self.commands]
        return all(any(not node.automatic for node in run.zones.values()) for run in runs)

    def add(self) -> None:
        """The order is random, which the rank test counts on."""
        for side in random.sample(list(self.commands), 2):
            number = len(self._runs[side]) + 1
            self._runs[side].append(self._record(side, self.directory / side / f"{number:03}.pz"))

    def _record(self, side: str, recording: Path) -> Run:
        settings = {**self.settings, OUTPUT: str(recording), RUN_ID: secrets.token_hex(8)}
        try:
            _marks.claim(*for_recorder(settings))
        except OSError as error:
            raise UsageError(error.strerror) from None
        shell = "/bin/sh", "-c", self.commands[side]
        with simulators.launching(self.simulator, shell) as (command, more):
            variables = {**os.environ, **for_children(settings), **more, "_PERFZONE_REPORTED": "1"}
            ended = subprocess.run(
                command,
                env=variables,
                stdin=subprocess.DEVNULL,
                stdout=subprocess.DEVNULL,
                stderr=subprocess.PIPE,
            )
        if ended.returncode:
            sys.stderr.buffer.write(ended.stderr[-_SHOWN_BYTES:])
            sys.stderr.flush()
            raise UsageError(f"the {side} command failed, with status {ended.returncode}")
        name = f"{side}/{recording.name}"
        return Run.of(name, read_summary(Source(recording), False))
