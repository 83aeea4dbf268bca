"""Takes running processes into a recording, and out of it again."""

import contextlib
import shlex
import time
from collections.abc import Callable, Sequence
from pathlib import Path

from perfzone import _marks
from perfzone._base.text import duration
from perfzone.attaching.remote import Answer, Request
from perfzone.attaching.targets import (
    RESTART_INSTEAD,
    Refusal,
    Target,
    describe_failure,
    examine,
    use_its_own,
)
from perfzone.queries.status import read_status
from perfzone.session.options import Options

Tell = Callable[[str], None]

_POLL_SECONDS = 0.01
_QUIET_SECONDS = 2  # A wait that is over sooner is not mentioned.
_DETACHING_SECONDS = 1  # for a main thread to reach a safe point; it can also detach by itself
_RUNNABLE_SECONDS = 10
_WORKING_SECONDS = 60  # for one that has begun, as it may have many functions to go through


def attach(
    targets: Sequence[Target],
    options: Options,
    variables: dict[str, str],
    timeout_ns: int,
    tell: Tell,
) -> None:
    """Return once all of them are recording, with those variables set. Raises Refusal."""
    arguments = _marks.VERSION, options.texts, variables
    with contextlib.ExitStack() as closing:
        requests = []
        for target in targets:
            try:
                requests.append(Request(target, "attach", *arguments))
            except (OSError, RuntimeError) as error:
                raise Refusal(describe_failure(target, error)) from None
            closing.callback(requests[-1].close)
        seconds = timeout_ns / 1e9
        late = _wait(requests, min(seconds, _QUIET_SECONDS))
        if late and seconds > _QUIET_SECONDS:
            tell(f"waiting for the main thread of process {late[0].target.pid} to run Python code")
            _wait(late, seconds - _QUIET_SECONDS)
        for request in requests:
            if problem := _problem(request.target, request.answer(), options, timeout_ns):
                raise Refusal(problem)


def detach(options: Options, tell: Tell) -> None:
    """Ask every process of the recording to leave it, forks too. The hold must be let go next."""
    try:
        pids = [each.process.pid for each in read_status(Path(options.output)).processes]
    except OSError:
        return
    with contextlib.ExitStack() as closing:
        requests = []
        for pid in pids:
            with contextlib.suppress(Refusal, OSError, RuntimeError):
                requests.append(Request(examine(pid), "detach", options.run_id))
                closing.callback(requests[-1].close)
        late = _wait(requests, _DETACHING_SECONDS)
        # One that is runnable may only be short of a CPU.
        if any(each.target.main_thread_state() == "R" for each in late):
            late = _wait(late, _RUNNABLE_SECONDS)
        for request in late:
            tell(
                f"process {request.target.pid} records no more, and will take perfzone's hooks out "
                "when its main thread next runs Python code"
            )


def _wait(requests: Sequence[Request], seconds: float) -> list[Request]:
    """Returns those that have not been answered in time, though their processes still run."""
    started = time.monotonic()
    while late := [each for each in requests if not each.answer() and each.target.is_running()]:
        has_any_begun = any(each.has_begun() for each in late)
        if time.monotonic() - started > seconds + (_WORKING_SECONDS if has_any_begun else 0):
            break
        time.sleep(_POLL_SECONDS)
    return late


def _problem(
    target: Target, answer: Answer | None, options: Options, timeout_ns: int
) -> str | None:
    process = f"process {target.pid}"
    if answer is None and not target.is_running():
        return f"{process} has ended"
    if answer is None:
        return (
            f"{process} has not answered in {duration(timeout_ns)}: only its main thread can, "
            f"between two steps of Python code, and that {target.describe_main_thread()}. Give it "
            f"some work or a longer --timeout, or {RESTART_INSTEAD}"
        )
    outcome, detail = answer
    if outcome == "recording" and detail == _marks.IN_MEMORY:
        return f"{process} is already recording, in memory, and can make only one recording"
    if outcome == "recording":
        place = shlex.quote(detail)
        return (
            f"{process} is already recording; `perfzone report {place}` reads that, and "
            f"`perfzone ctl {place} start` resumes it if it is paused"
        )
    if outcome == "not installed":
        return (
            f"{process} cannot import perfzone; run `{detail} -m pip install "
            f"perfzone=={_marks.VERSION}` and try again, which needs no restart"
        )
    if outcome == "other version":
        return (
            f"{process} has perfzone {detail}, and this is {_marks.VERSION}; {use_its_own(target)}"
        )
    if outcome == "out of reach":
        return (
            f"{process} cannot reach {options.output}, as it has another user or its own view of "
            "the files; with -o, name a directory that it can see under the same path"
        )
    if outcome == "cannot record":
        return f"{process} cannot record: {detail}"
    return None if outcome == "done" else f"{process} could not start recording: {detail}"
