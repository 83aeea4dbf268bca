"""Records two commands in turn, so that both meet the same noise."""

import os
import random
import resource
import secrets
import subprocess
import sys
from dataclasses import dataclass, field, replace
from pathlib import Path

from perfzone import _marks
from perfzone._base.units import SECOND_NS
from perfzone.analysis.compare.changes import Sides
from perfzone.analysis.compare.runs import Run
from perfzone.analysis.warnings import cpu_times
from perfzone.cli.support import simulators
from perfzone.cli.support.child import REPORT_FOLLOWS
from perfzone.cli.support.terminal import UsageError
from perfzone.noting.kernel_files import KernelFiles
from perfzone.noting.process_files import read_stat
from perfzone.recording.directory import Source, pass_directory
from perfzone.recording.summary import read_summary
from perfzone.session.options import Options

_SHOWN_BYTES = 4000  # of what a command said before it failed


def _has_own_zone(run: Run) -> bool:
    return any(not node.automatic for node in run.zones.values())


def _cpu_ns_of_children() -> int:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return round((usage.ru_utime + usage.ru_stime) * SECOND_NS)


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
    _is_one_process: bool = False  # in the warm-up of both commands

    @property
    def sides(self) -> Sides:
        return Sides(self._runs["base"], self._runs["head"], paired=True)

    def warm_up(self, scratch: Path) -> bool:
        """Run both once to fill caches, such as bytecode's. Returns whether both have zones."""
        runs = []
        for side in self.commands:
            recording = scratch / f"warm-up-{side}"
            runs.append(self._read(side, recording, self._record(side, recording, {})))
        self._is_one_process = all(len(run.profile.processes) == 1 for run in runs)
        return all(_has_own_zone(run) for run in runs)

    def add(self) -> None:
        """Record each command once more. The sign test needs their order to be random.

        Neither recording is read until both are made, which keeps the two runs close in time.
        """
        number = len(self._runs["base"]) + 1
        shared = self._shared_variables(number)
        order = random.sample(list(self.commands), 2)
        recordings = {side: self.directory / side / f"{number:03}.pz" for side in order}
        cpu_ns = {side: self._record(side, recordings[side], shared) for side in order}
        for side in order:
            self._runs[side].append(self._read(side, recordings[side], cpu_ns[side]))

    def _shared_variables(self, number: int) -> dict[str, str]:
        """What gives the two runs of a round the same luck.

        The hash seed differs between rounds, so that no one seed decides the result. Several
        processes are left where the kernel puts them, as they would crowd one CPU.
        """
        shared = {"PYTHONHASHSEED": os.environ.get("PYTHONHASHSEED") or str(number)}
        own_stat = read_stat(KernelFiles(), "/proc/self")
        if self._is_one_process and not self.simulator and own_stat:
            shared["_PERFZONE_FIRST_CPU"] = str(own_stat.cpu)  # We are about to leave it idle.
        return shared

    def _record(self, side: str, recording: Path, shared: dict[str, str]) -> int:
        """Returns the CPU time, in nanoseconds, that the command used in its first pass."""
        options = self.options.replace(output=recording, run_id=secrets.token_hex(8))
        used_ns = []
        for number in range(1, self.passes + 1):
            options = options.replace(output=pass_directory(recording, number))
            if self.passes > 1:
                options = options.replace(pass_number=number)
            before_ns = _cpu_ns_of_children()
            self._run_command(side, options, shared)
            used_ns.append(_cpu_ns_of_children() - before_ns)
        return used_ns[0]

    def _read(self, side: str, recording: Path, cpu_ns: int) -> Run:
        summary = read_summary(Source(recording), False)
        run = Run.of(f"{side}/{recording.name}", summary)
        own_ns, _ = cpu_times([process for process, _ in summary.processes])
        return replace(
            run,
            profile=simulators.with_unmatched_roi(run.profile, self.variables),
            other_cpu_ns=cpu_ns - own_ns if own_ns else None,
        )

    def _run_command(self, side: str, options: Options, shared: dict[str, str]) -> None:
        try:
            _marks.claim(*options.for_recorder())
        except OSError as error:
            raise UsageError(error.strerror) from None
        shell = "/bin/sh", "-c", self.commands[side]
        with simulators.launching(self.simulator, shell) as (command, simulator_variables):
            environment = {
                **os.environ,
                **options.for_children(),
                **shared,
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
