"""Records two commands in turn, so that both meet the same noise."""

import os
import random
import secrets
import subprocess
import sys
from dataclasses import dataclass, field, replace
from pathlib import Path

from perfzone import _marks
from perfzone.analysis.compare.changes import Sides
from perfzone.analysis.compare.runs import Run
from perfzone.cli.support import simulators
from perfzone.cli.support.child import REPORT_FOLLOWS
from perfzone.cli.support.terminal import UsageError
from perfzone.recording.directory import Source, pass_directory
from perfzone.recording.summary import read_summary
from perfzone.session.options import Options

_SHOWN_BYTES = 4000  # of what a command said before it failed


def _has_own_zone(run: Run) -> bool:
    return any(not node.automatic for node in run.zones.values())


@dataclass
class Rounds:
    """The runs of `perfzone compare --base --head`. A round is one run of each command."""

    commands: dict[str, str]  # for "base" and "head"
    directory: Path
    options: Options
    variables: dict[str, str]  # more for the commands' environment
    simulator: simulators.Simulator | None
    passes: int  # how often a command runs for one recording
    _runs: dict[str, list[Run]] = field(default_factory=lambda: {"base": [], "head": []})

    @property
    def sides(self) -> Sides:
        return Sides(self._runs["base"], self._runs["head"], paired=True)

    def warm_up(self, scratch: Path) -> bool:
        """Run both once to fill caches, such as bytecode's. Returns whether both have zones."""
        runs = [self._record(side, scratch / f"warm-up-{side}") for side in self.commands]
        return all(_has_own_zone(run) for run in runs)

    def add(self) -> None:
        """Record each command once more. The sign test needs their order to be random."""
        for side in random.sample(list(self.commands), 2):
            number = len(self._runs[side]) + 1
            self._runs[side].append(self._record(side, self.directory / side / f"{number:03}.pz"))

    def _record(self, side: str, recording: Path) -> Run:
        options = self.options.replace(output=recording, run_id=secrets.token_hex(8))
        for number in range(1, self.passes + 1):
            options = options.replace(output=pass_directory(recording, number))
            if self.passes > 1:
                options = options.replace(pass_number=number)
            self._run_command(side, options)
        run = Run.of(f"{side}/{recording.name}", read_summary(Source(recording), False))
        return replace(run, profile=simulators.with_unmatched_roi(run.profile, self.variables))

    def _run_command(self, side: str, options: Options) -> None:
        try:
            _marks.claim(*options.for_recorder())
        except OSError as error:
            raise UsageError(error.strerror) from None
        shell = "/bin/sh", "-c", self.commands[side]
        with simulators.launching(self.simulator, shell) as (command, simulator_variables):
            environment = {
                **os.environ,
                **options.for_children(),
                **self.variables,
                **simulator_variables,
                **_marks.ticket(),
                **REPORT_FOLLOWS,
            }
            ended = subprocess.run(
                command,
                env=environment,
                stdin=subprocess.DEVNULL,
                stdout=subprocess.DEVNULL,
                stderr=subprocess.PIPE,
            )
        try:
            _marks.gather(*options.for_recorder())
        except OSError as error:
            raise UsageError(error.strerror) from None
        if ended.returncode:
            sys.stderr.buffer.write(ended.stderr[-_SHOWN_BYTES:])
            sys.stderr.flush()
            raise UsageError(f"the {side} command failed, with status {ended.returncode}")
