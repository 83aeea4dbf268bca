"""perfzone compare"""

import glob
import math
import tempfile
import time
from dataclasses import replace
from pathlib import Path
from typing import Annotated, Literal

from cyclopts import Parameter
from rich.text import Text

from perfzone.analysis.compare.changes import Sides
from perfzone.analysis.compare.gate import Gate
from perfzone.analysis.compare.gate import compare as compare_sides
from perfzone.analysis.compare.model import Compared
from perfzone.analysis.compare.runs import Run
from perfzone.cli.support import simulators
from perfzone.cli.support.rounds import Rounds
from perfzone.cli.support.terminal import (
    FAILED,
    NOT_MEASURABLE,
    UsageError,
    check_writable,
    progress_bar,
    write_result,
)
from perfzone.recording.directory import MANIFEST, SUFFIX, open_source
from perfzone.recording.summary import read_summary
from perfzone.render.comparison import comparison_lines, markdown_lines
from perfzone.render.json.comparison import comparison_as_dict
from perfzone.session.options import LOCAL_DIR, choose, plan_events

_FIRST_RUNS, _SIMULATED_RUNS, _MOST_RUNS, _MOST_SECONDS = 12, 2, 400, 300
_CONFIDENCE_TO_STOP = 0.995  # as each of ten looks is a chance to stop on a fluke


def compare(
    *recordings: Annotated[str, Parameter(name="BASE HEAD")],
    base: str | None = None,
    head: str | None = None,
    runs: int | None = None,
    fail_above: str | None = None,
    metric: str | None = None,
    gate: list[str] | None = None,
    format: Literal["text", "json", "markdown"] | None = None,
    output: Annotated[Path | None, Parameter(alias="-o", allow_leading_hyphen=True)] = None,
    keep: Path | None = None,
    events: Annotated[list[str] | None, Parameter(alias="-e")] = None,
    zone: list[str] | None = None,
    auto: bool | None = None,
    simulator: Literal["callgrind"] | None = None,
    roi: list[str] | None = None,
) -> int:
    """Compare two versions of a program. Exit 1 for a regression, or 3 if it is inconclusive.

    Parameters
    ----------
    recordings
        Each is a recording, a directory of them, or a pattern in quotes such as 'old-*.pz'.
    base
        Instead, a shell command to record, in turn with that of --head.
    head
        The command that may have got slower.
    runs
        Of each command. Default: 12, and then more for up to 5 minutes while --fail-above is
        undecided; under Callgrind, 2.
    fail_above
        The most that a zone may rise by, such as 5%.
    metric
        time, mean, p50, p99, calls or an event. Default: simulated-instructions, or else time.
    gate
        The zones that count, with wildcards. Repeatable. Default: those with 1% of the time.
    format
        Default: by the output file's ending, .json or .md; or else text.
    output
        Write to this file.
    keep
        A directory in which to leave the commands' recordings.
    events
        As for `perfzone run`, and so are the rest. Its other options come from their variables.
    """
    if (len(recordings), base is None, head is None) not in ((2, True, True), (0, False, False)):
        raise UsageError(
            "compare takes two sets of recordings, each a directory or a pattern in quotes; or "
            "else --base COMMAND and --head COMMAND"
        )
    if recordings and (runs is not None or any((keep, events, zone, auto, simulator, roi))):
        raise UsageError("those options are for running --base and --head, not for recordings")
    if runs is not None and not 1 <= runs <= 2000:
        raise UsageError(f"--runs is a number from 1 to 2,000, not {runs}")
    check_writable(output)
    try:
        limits = Gate(metric, _parse_limit(fail_above), gate or ())
        if base is None or head is None:
            compared = compare_sides(_read_sides(*recordings), limits)
        else:
            settings = {**choose(events=events, zones=zone, auto=auto), LOCAL_DIR: ""}
            settings |= simulators.variables(simulator, roi, settings)
            plan_events(settings)
            with tempfile.TemporaryDirectory(prefix="perfzone-") as scratch:
                commands, directory = {"base": base, "head": head}, Path(keep or scratch).absolute()
                rounds = Rounds(commands, directory, settings, simulator)
                has_zones = rounds.warm_up(Path(scratch))
                compared = _run(rounds, limits, runs if has_zones else 1)
    except ValueError as error:
        raise UsageError(error) from None

    is_markdown = format == "markdown" or (not format and output and output.suffix.lower() == ".md")
    write_result(
        format,
        output,
        lambda: comparison_as_dict(compared),
        lambda: map(Text, markdown_lines(compared)) if is_markdown else comparison_lines(compared),
    )
    if compared.outcome:
        return {"pass": 0, "fail": FAILED, "unknown": NOT_MEASURABLE}[compared.outcome]
    return NOT_MEASURABLE * all(each.changes[compared.metric].reason for each in compared.zones)


def _parse_limit(text: str | None) -> float | None:
    if text is None:
        return None
    try:
        if text.strip().endswith("%") and 0 <= (percent := float(text.strip()[:-1])) < math.inf:
            return percent / 100
    except ValueError:
        pass
    raise ValueError(f"--fail-above takes a percentage, such as 5%, not {text!r}")


def _run(rounds: Rounds, gate: Gate, runs: int | None) -> Compared:
    least = runs or (_SIMULATED_RUNS if rounds.simulator else _FIRST_RUNS)
    most = least if runs or rounds.simulator else _MOST_RUNS
    deadline, next_look = time.monotonic() + _MOST_SECONDS, least
    with progress_bar("Running") as progress:
        for done in range(1, most + 1):
            rounds.add()
            progress(done / next_look)
            if done == 1:
                compare_sides(rounds.sides, gate)  # so that a mistyped name is told early
            if done >= least and time.monotonic() > deadline:
                break
            if done == next_look:
                doubting = replace(rounds.sides, confidence=_CONFIDENCE_TO_STOP)
                if not compare_sides(doubting, gate).needs_more_runs:
                    break
                next_look = min(done * 3 // 2, most)
    return compare_sides(rounds.sides, gate)


def _read_sides(base: str, head: str) -> Sides:
    paths = _recordings_in(base), _recordings_in(head)
    if both := {path.resolve() for path in paths[0]} & {path.resolve() for path in paths[1]}:
        raise UsageError(f"{min(both)} is on both sides; a run can be on only one")
    runs = []
    with progress_bar("Reading") as progress:
        for path in paths[0] + paths[1]:
            runs.append(Run.of(str(path), read_summary(open_source(path), False)))
            progress(len(runs) / sum(map(len, paths)))
    return Sides(runs[: len(paths[0])], runs[len(paths[0]) :], paired=False)


def _recordings_in(text: str) -> list[Path]:
    found = []
    for path in [Path(text)] if Path(text).exists() else map(Path, sorted(glob.glob(text))):
        is_one = (path / MANIFEST).exists() or any(path.glob(f"*{SUFFIX}"))
        inside = sorted(manifest.parent for manifest in path.glob(f"*/{MANIFEST}"))
        found += [path] if is_one or not inside else inside
    return found or [Path(text)]
