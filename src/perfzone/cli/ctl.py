"""`perfzone ctl` pauses and resumes all the processes of a run, and says how they stand."""

import time
from pathlib import Path
from typing import Literal

from perfzone.cli.support.terminal import FAILED, UsageError, write_result
from perfzone.queries.status import Status, read_status
from perfzone.recording.attempts import later_attempts
from perfzone.recording.roster import CONTROL, MANIFEST
from perfzone.render.json.status import status_as_dict
from perfzone.render.status import status_lines
from perfzone.session import control

_SECONDS_TO_OBEY = 0.05  # Without this wait, even a busy process would be shown as idle.

PLACEHOLDERS = {"recording": "REC"}


def ctl(
    recording: Path,
    action: Literal["start", "stop", "status"],
    /,
    *,
    format: Literal["text", "json"] = "text",
) -> int:
    """Start or stop the recording of a running program, or show its state.

    Parameters
    ----------
    recording
        The recording's directory.
    action
        start and stop return once the switch has taken effect, and then show the state too.
    format
        json is for scripts.

    Examples
    --------
    Stop recording, while the program goes on running:
        perfzone ctl app.pz stop
    Start again:
        perfzone ctl app.pz start
    """
    if not (recording / MANIFEST).is_file():
        raise UsageError(
            f"{recording} is not the directory of a recording; give the one that `perfzone run` "
            "records into"
        )
    # A job that has been started again records into its last attempt, but is sampled by its first.
    directories = [recording, *later_attempts(recording)]
    status = read_status(directories[-1])
    if action != "status":
        for directory in dict.fromkeys([directories[-1], recording]):
            _switch(directory, status, pauses=action == "stop")
        time.sleep(_SECONDS_TO_OBEY)
        status = read_status(directories[-1])
    write_result(
        format, None, lambda: status_as_dict(status), lambda: status_lines(str(recording), status)
    )
    has_missed_some = any(each.state == "unreachable" for each in status.processes)
    return FAILED if has_missed_some and action != "status" else 0


def _switch(directory: Path, status: Status, *, pauses: bool) -> None:
    if status.unseen and not status.has_control_file:
        raise UsageError(
            "with --local-dir, processes stay away from the shared disk unless the run is to be "
            "controlled; begin it with `perfzone run --paused`, and then start it"
        )
    interval_ns = control.SHARED_INTERVAL_NS if status.is_on_shared_disk else control.INTERVAL_NS
    try:
        control.switch(directory, pauses=pauses, interval_ns=interval_ns)
    except OSError as error:
        advice = "run this as the user who owns it" if isinstance(error, PermissionError) else ""
        raise UsageError(
            f"cannot write {directory / CONTROL}: {error.strerror}; nothing has been switched"
            + (f", so {advice}" if advice else "")
        ) from None
