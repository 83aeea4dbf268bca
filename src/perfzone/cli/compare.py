"""`perfzone compare` says whether one version of a program is slower than another."""

import glob
import tempfile
import time
from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Annotated, Any, Literal

from cyclopts import Parameter
from rich.text import Text

from perfzone._base.units import Dimension, parse_amount
from perfzone.analysis.choice import Choice
from perfzone.analysis.compare.by_tag.model import ComparedBy, Pair
from perfzone.analysis.compare.gate import Gate
from perfzone.analysis.compare.gate import compare as compare_sides
from perfzone.analysis.compare.model import MOST_RUNS, Compared
from perfzone.analysis.compare.runs import OWN_METRICS
from perfzone.analysis.event_names import find_event
from perfzone.cli.support import iree_hook, simulators
from perfzone.cli.support.choice_flags import NO_FLAGS, ChoiceFlags
from perfzone.cli.support.counts import Count
from perfzone.cli.support.option_flags import option_values
from perfzone.cli.support.preloading import preload_variables
from perfzone.cli.support.rounds import Rounds
from perfzone.cli.support.strict import lacks_counters
from perfzone.cli.support.terminal import (
    FAILED,
    NOT_MEASURABLE,
    UsageError,
    check_writable,
    complain,
    progress_bar,
    write_result,
)
from perfzone.counting.events import resolve
from perfzone.queries.compare_by import compare_by
from perfzone.queries.compare_zones import compare_zones
from perfzone.recording.events import DEFAULT_EVENTS
from perfzone.recording.finding import recordings_at
from perfzone.recording.names import as_typed
from perfzone.render.comparison import word_comparison
from perfzone.render.comparison_by import word_comparison_by
from perfzone.render.comparison_formats import as_markdown, as_text
from perfzone.render.json.comparison import comparison_as_dict, comparison_by_as_dict
from perfzone.session.event_plan import plan_events
from perfzone.session.options import Options

_FIRST_RUNS = 12
_REPEATABLE_RUNS = 3  # of a count that may repeat
_SIMULATED_RUNS = 2
_MOST_RUNS_BY_DEFAULT = 400
_MOST_SECONDS = 300
# Each of up to ten looks could stop on a fluke, so this is 95% with a Bonferroni correction.
_CONFIDENCE_TO_STOP = 0.995

FLAG_GROUPS = {
    "What to compare": "--metric --by",
    "Failing a build": "--fail-above --gate",
    "Running two commands, in place of recordings": "--base --head --runs --keep",
    "Recording those commands": "--events --zone --auto --simulator --roi",
}
PLACEHOLDERS = {"base head": "[BASE HEAD]", "--keep": "DIR"}


def compare(
    *recordings: Annotated[str, Parameter(name="BASE HEAD")],
    base: str | None = None,
    head: str | None = None,
    runs: Count | None = None,
    by: str | None = None,
    choosing: ChoiceFlags = NO_FLAGS,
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
        The old version and the new. Each is a recording, a directory of them, or a pattern in
        quotes such as 'old-*.pz'.
    base
        The shell command of the old version. It is recorded in turn with that of --head.
    head
        The shell command of the new version, which may have got slower.
    runs
        How often to run each command. Default: 12, and then more for up to 5 minutes while
        --fail-above is undecided; for a count that repeats, 3; under Callgrind, 2.
    by
        A tag, such as route. Compares each value's p50 and p99, even with one recording a side.
    fail_above
        The most that a zone may rise by, such as 5%.
    metric
        time, mean, p50, p99, calls or an event, such as allocated-bytes, which
        the commands then count. Default: simulated-instructions, or else time; with --by, p50.
    gate
        The zones that --fail-above tests, or with --by the values: a name or wildcards. Repeatable.
        Default: those with 1% of the time, or of a count that repeats.
    format
        Default: by the output file's ending, .json or .md; or else text.
    output
        Write to this file.
    keep
        A directory in which to leave the commands' recordings.
    events
        Events to count, as for `perfzone run`. Its other options come from their variables.
    zone
        Make zones of the functions that match MODULE:FUNCTION, with wildcards. Repeatable.
    auto
        Make zones of the program's own functions.
    simulator
        Run the commands under Valgrind, and compare their simulated instructions.
    roi
        The zones that the simulator counts: a name, a short name or wildcards. Repeatable.

    Examples
    --------
    Run two commands in turn, and say what changed:
        perfzone compare --base 'python old.py' --head 'python new.py'
    Compare each route of a service, before and after a deploy:
        perfzone compare old.pz new.pz --by route
    Fail if a zone is over 5% slower, given several recordings of each version:
        perfzone compare 'old-*.pz' 'new-*.pz' --fail-above 5%
    """
    has_recordings = len(recordings) == 2 and base is None and head is None
    has_commands = not recordings and base is not None and head is not None
    if not (has_recordings or has_commands):
        raise UsageError(
            "compare takes two sets of recordings, each a directory or a pattern in quotes; or "
            "else --base COMMAND and --head COMMAND"
        )
    if recordings and (runs is not None or any((keep, events, zone, auto, simulator, roi))):
        raise UsageError("those options are for running --base and --head, not for recordings")
    if runs is not None and not 1 <= runs <= MOST_RUNS:
        raise UsageError(f"--runs is a number from 1 to {MOST_RUNS:,}, not {runs}")
    choice = choosing.choice()
    if not recordings and (by is not None or choice):
        raise UsageError(
            "--by, --where, --since and --until are for recordings; add --keep DIR instead, and "
            "then compare DIR/base with DIR/head"
        )
    check_writable(output)
    try:
        limits = Gate(metric, _parse_limit(fail_above), gate or ())
        compared: Compared | ComparedBy
        if base is None or head is None:
            compared = _compare_recordings(_find_sides(*recordings), by, choice, limits)
            is_measured = True
        else:
            given = option_values({"events": events, "zones": zone, "auto": auto})
            commands = {"base": base, "head": head}
            with tempfile.TemporaryDirectory(prefix="perfzone-") as scratch:
                directory = Path(keep or scratch).absolute()
                rounds = _plan_rounds(commands, directory, given, metric, simulator, roi)
                if not rounds:
                    return NOT_MEASURABLE
                has_zones = rounds.warm_up(Path(scratch))
                compared = _run(rounds, limits, runs if has_zones else 1)
            profiles = (run.profile for run in rounds.sides.runs)
            is_measured = not (rounds.options.strict and any(map(lacks_counters, profiles)))
    except ValueError as error:
        raise UsageError(error) from None

    _write(compared, format, output)
    status = _exit_status(compared)
    return NOT_MEASURABLE if status == 0 and not is_measured else status


def _plan_rounds(
    commands: dict[str, str],
    directory: Path,
    given: dict[str, Any],
    metric: str | None,
    simulator: simulators.Simulator | None,
    roi: list[str] | None,
) -> Rounds | None:
    """Take the options as `perfzone run` does. Returns None if --strict cannot be met."""
    simulator = simulators.chosen(simulator)
    iree = iree_hook.is_wanted(flag=False)
    if iree:
        given = given | {"events": iree_hook.with_iree_events(given.get("events"))}
    options = Options.choose(**given, stacks=False, sampler="")
    if metric and simulator != "callgrind":
        options = _also_counting(metric, options)
    variables = simulators.variables(simulator, roi, options)
    plan = plan_events(options)  # This refuses an unknown event before anything runs.
    variables |= preload_variables(plan, iree=iree)
    if plan["warnings"] and options.strict:
        for warning in plan["warnings"]:
            complain(warning)
        return None
    passes = plan["event_sets"] if options.passes else 1
    return Rounds(commands, directory, options, variables, simulator, passes)


def _also_counting(metric: str, options: Options) -> Options:
    """The options with the metric among their events, if it is an event that they lack."""
    counted = {event["label"]: event["name"] for event in resolve(options.named_events)}
    if metric in (*OWN_METRICS, *DEFAULT_EVENTS) or find_event(metric, counted):
        return options
    try:
        resolve(metric)
    except ValueError:
        return options  # The first runs will show which metrics there are.
    return options.replace(events=",".join(filter(None, [options.named_events, metric])))


def _write(compared: Compared | ComparedBy, format: str | None, output: Path | None) -> None:
    if isinstance(compared, ComparedBy):
        wording, as_dict = (
            partial(word_comparison_by, compared),
            partial(comparison_by_as_dict, compared),
        )
    else:
        wording, as_dict = partial(word_comparison, compared), partial(comparison_as_dict, compared)

    def lines() -> Iterable[Text]:
        is_named_markdown = output is not None and output.suffix.lower() == ".md"
        if format == "markdown" or (not format and is_named_markdown):
            return map(Text, as_markdown(wording))
        return as_text(wording)

    write_result(format, output, as_dict, lines)


def _exit_status(compared: Compared | ComparedBy) -> int:
    if compared.outcome:
        return {"pass": 0, "fail": FAILED, "unknown": NOT_MEASURABLE}[compared.outcome]
    # With no gate, the command fails only if it could compare nothing at all.
    return 0 if compared.has_intervals else NOT_MEASURABLE


def _parse_limit(text: str | None) -> float | None:
    if text is None:
        return None
    share = parse_amount(text, Dimension.SHARE)
    if share is None:
        raise ValueError(f"--fail-above takes a percentage, such as 5%, not {text!r}")
    return float(share.value)


def _run(rounds: Rounds, gate: Gate, runs: int | None) -> Compared:
    """Add rounds until there are as many as were asked for or, by default, the gate can decide.

    This is a group sequential test: it looks at the result each time that the runs have grown by
    half, and stops early only at a higher confidence than it reports.
    """
    deadline = time.monotonic() + _MOST_SECONDS
    most = runs or _MOST_RUNS_BY_DEFAULT
    with progress_bar("Running") as progress:
        rounds.add()
        first = compare_sides(rounds.sides, gate)  # This raises early for a mistyped name.
        next_look = least = runs or _least_runs(first, rounds)
        for done in range(2, most + 1):
            rounds.add()
            progress(done / next_look)
            if done >= least and time.monotonic() > deadline:
                break
            if done == next_look:
                found = compare_sides(replace(rounds.sides, confidence=_CONFIDENCE_TO_STOP), gate)
                if not _would_gain_from_more(found):
                    break
                next_look = min(max(done * 3 // 2, _FIRST_RUNS), most)
    return compare_sides(rounds.sides, gate)


def _would_gain_from_more(found: Compared) -> bool:
    """A small zone is let off only when the runs have ended, as more may yet decide it."""
    if found.repeats is False and found.base_runs < _FIRST_RUNS:
        return True
    has_let_off = found.outcome == "pass" and any(zone.is_negligible for zone in found.zones)
    return has_let_off or found.runs_needed is not None


def _least_runs(first: Compared, rounds: Rounds) -> int:
    if rounds.simulator == "callgrind":
        return _SIMULATED_RUNS
    return _REPEATABLE_RUNS if first.metric in first.repeatable else _FIRST_RUNS


def _find_sides(base: str, head: str) -> Pair[Sequence[Path]]:
    base_paths = _recordings_in(base)
    head_paths = _recordings_in(head)
    if both := {path.resolve() for path in base_paths} & {path.resolve() for path in head_paths}:
        raise UsageError(f"{min(both)} is on both sides; a run can be on only one")
    return Pair(base_paths, head_paths)


def _compare_recordings(
    paths: Pair[Sequence[Path]], by: str | None, choice: Choice, gate: Gate
) -> Compared | ComparedBy:
    with progress_bar("Reading") as progress:
        if by is None:
            return compare_zones(paths, choice, gate, progress)
        return compare_by(paths, as_typed(by), choice, gate, progress)


def _recordings_in(text: str) -> list[Path]:
    """The recordings that a path or a pattern names, or else the text as a path, for the error."""
    matches = [text] if Path(text).exists() else sorted(glob.glob(text))
    found = [recording for path in matches for recording in recordings_at(Path(path))]
    return found or [Path(text)]
