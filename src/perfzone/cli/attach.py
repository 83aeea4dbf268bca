"""`perfzone attach` records programs that are already running, and leaves them running."""

import contextlib
import functools
import math
import secrets
import signal
import sys
import time
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from perfzone import _marks
from perfzone._base.text import list_some
from perfzone._base.units import SECOND_NS, parse_time
from perfzone.attaching import attachment
from perfzone.attaching.targets import Refusal, Target, examine
from perfzone.cli.support import run_directory, run_report
from perfzone.cli.support.child import REPORT_FOLLOWS
from perfzone.cli.support.option_flags import option_values, with_option_flags
from perfzone.cli.support.terminal import BAD_USAGE, UsageError, complain
from perfzone.queries.status import has_running_process
from perfzone.recording.roster import SUFFIX
from perfzone.session import control, sampler
from perfzone.session.event_plan import plan_events
from perfzone.session.options import Options

# The others need a say in how the program is started, or could not be undone.
_OPTIONS = (
    *("output", "events", "events_file", "scope", "counter_sample", "zones", "auto", "requests"),
    *("capture", "gc", "stacks", "only", "paused", "max_size"),
)
_POLL_SECONDS = 0.1

FLAG_GROUPS = {
    "For how long": "--seconds --timeout --paused",
    "Where the recording goes": "--output --max-size",
    "Which zones": "--auto --zone --requests --capture --only --no-gc",
    "Stack samples": "--stacks --no-stacks",
    "Counters": "--events --events-file --scope --counter-sample",
}
PLACEHOLDERS = {"--output": "DIR"}


@functools.partial(with_option_flags, names=_OPTIONS)
def attach(
    *pids: int,
    seconds: str | None = None,
    timeout: str = "30s",
    no_stacks: bool = False,
    **flags: Any,
) -> int:
    """Record a Python program that is already running, and print the report.

    It needs Python 3.14 or later, and ends at Ctrl-C, after --seconds, or when the program does.

    Parameters
    ----------
    pids
        The process, or several, such as a server's workers.
    seconds
        Stop after this long, such as 30 or 2min.
    timeout
        How long to wait for a main thread that is running no Python code.
    no_stacks
        Do not sample the stacks.

    Examples
    --------
    Record the process 4107 for ten seconds, with its own functions as zones:
        perfzone attach 4107 --auto --seconds 10
    """
    if not pids:
        raise UsageError("give the id of a process, as in `perfzone attach 4242`")
    length_ns = math.inf if seconds is None else _parse_length("--seconds", seconds)
    timeout_ns = _parse_length("--timeout", timeout)
    given = {name: value for name, value in option_values(flags).items() if name in _OPTIONS}
    if no_stacks and "stacks" in given:
        raise UsageError("--stacks and --no-stacks cannot go together; give just one")
    output = given.get("output")
    try:
        targets = [examine(pid) for pid in dict.fromkeys(pids)]
        options = Options.choose(**given).replace(
            run_id=secrets.token_hex(8),
            attached=1 + secrets.randbits(30),
            otel=False,
            stacks=False if no_stacks else None,
        )
        sampler.chosen_rate(options)
        warnings = plan_events(options)["warnings"]
        directory = run_directory.claim(output, targets[0].program, options, None)
    except (Refusal, ValueError) as error:
        raise UsageError(error) from None
    for warning in warnings:
        complain(warning)

    options = options.replace(output=directory.path.absolute())
    try:
        _record(targets, options, directory.path, length_ns, timeout_ns)
    except Refusal as error:
        for file in directory.path.glob(f"*{SUFFIX}"):  # of the other processes
            file.unlink()
        directory.release()
        raise UsageError(error) from None
    except KeyboardInterrupt:
        directory.release()
        raise
    return _report(directory.path, options, warnings)


def _parse_length(flag: str, text: str) -> int:
    length_ns = parse_time(text, SECOND_NS)
    if not length_ns or length_ns < 0:
        raise UsageError(f"{flag} takes a time above 0, such as 30 or 2min, not {text!r}")
    return length_ns


def _record(
    targets: Sequence[Target], options: Options, place: Path, length_ns: float, timeout_ns: int
) -> None:
    directory = Path(options.output)
    with contextlib.ExitStack() as undoing:
        undoing.callback(_marks.gather, *options.for_recorder())
        undoing.enter_context(control.holding(directory, int(options.attached)))
        undoing.callback(attachment.detach, options, complain)
        # The sampler stops first, so that it does not see the detaching.
        if not options.stacks.is_refused and (
            started := sampler.try_to_start(options, is_child=True)
        ):
            undoing.callback(started.stop)
            options = options.replace(sampler=started.name)
        undoing.enter_context(_ending_at_signals())
        attachment.attach(targets, options, _marks.ticket() | REPORT_FOLLOWS, timeout_ns, complain)
        deadline_ns = time.monotonic_ns() + length_ns
        with contextlib.suppress(KeyboardInterrupt):
            _announce(targets, options, place)
            while (left_ns := deadline_ns - time.monotonic_ns()) > 0 and has_running_process(
                directory
            ):
                time.sleep(min(left_ns / SECOND_NS, _POLL_SECONDS))


@contextlib.contextmanager
def _ending_at_signals() -> Iterator[None]:
    """SIGTERM ends the recording as Ctrl-C does."""
    before = signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        yield
    finally:
        signal.signal(signal.SIGTERM, before)


def _announce(targets: Sequence[Target], options: Options, place: Path) -> None:
    pids = [target.pid for target in targets]
    if others := [pid for target in targets for pid in target.children() if pid not in pids]:
        complain(
            "the child processes that are already running are not recorded; if they do the work, "
            f"give their ids: {' '.join(map(str, others))}"
        )
    for target in targets:
        if options.sampler and not target.shares_namespace("net"):
            complain(
                f"the stacks of process {target.pid} are not sampled, as it cannot reach the "
                f"sampler from its own network; run this under `nsenter -n -t {target.pid}`"
            )
    run_report.tell_of_pause(place, options)
    noun = "process" if len(pids) == 1 else "processes"
    complain(f"attached to {noun} {list_some(list(map(str, pids)))}; Ctrl-C ends the recording")


def _report(directory: Path, options: Options, already_said: list[str]) -> int:
    found = run_report.read_run(directory, options)
    if not found:
        return BAD_USAGE
    profile, warnings = found
    run_report.print_report(
        profile,
        directory,
        warnings=warnings,
        already_said=already_said,
        place=run_report.describe_place(directory, 1),
        costliest=run_report.read_lines(profile, directory),
        stream=sys.stdout,
    )
    return 0
