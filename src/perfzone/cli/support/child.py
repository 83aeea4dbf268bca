"""Runs the measured program as it would run alone: same streams, process group and signals."""

import contextlib
import os
import re
import resource
import select
import signal
import time
from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path

_PASSED_ON = {
    signal.SIGHUP,
    signal.SIGINT,
    signal.SIGQUIT,
    signal.SIGTERM,
    signal.SIGUSR1,
    signal.SIGUSR2,
}
_IGNORED_BY_PYTHON = (signal.SIGPIPE, signal.SIGXFSZ)

# This tells the recorded processes to leave their warnings to the report that will be printed.
REPORT_FOLLOWS = {"_PERFZONE_REPORTED": "1"}

_Mask = Iterable[int]


class _GroupSignalDetector:
    """Tells who a signal was sent to, by keeping an idle process in our group that blocks them.

    Ctrl-C reaches the whole group, the program included, while `kill PID` reaches us alone and
    must be passed on. Only a signal for the group is left pending in the idle process.
    """

    def __init__(self) -> None:
        reading, self._writing = os.pipe()
        self._pid = None
        with contextlib.suppress(OSError):
            actions = [(os.POSIX_SPAWN_DUP2, reading, 0), (os.POSIX_SPAWN_DUP2, reading, 1)]
            self._pid = os.posix_spawnp("cat", ["cat"], {}, file_actions=actions)
        os.close(reading)

    def group_received(self, number: int) -> bool:
        time.sleep(0.02)  # The kernel signals a group's members one by one.
        try:
            status = Path(f"/proc/{self._pid}/status").read_text()
        except OSError:
            return number in (signal.SIGINT, signal.SIGQUIT)
        pending = re.search(r"^ShdPnd:\s*(\w+)", status, re.MULTILINE)
        if not pending:  # gVisor does not say.
            return number in (signal.SIGINT, signal.SIGQUIT)
        return bool(int(pending[1], 16) & (1 << (number - 1)))

    def close(self) -> None:
        os.close(self._writing)
        if self._pid:
            os.waitpid(self._pid, 0)


def _is_released(pipe: int) -> bool:
    """Wait for a byte, or for the writer to go. Reading it would count among the program's I/O."""
    poll = select.poll()
    poll.register(pipe, select.POLLIN)
    ((_, events),) = poll.poll()
    return bool(events & select.POLLIN)


def _spawn_after(
    prepare: Callable[[int], None],
    command: Sequence[str],
    environment: Mapping[str, str],
    mask: _Mask,
) -> int:
    """The new process waits to become the program until `prepare` has had its id."""
    waiting, release = os.pipe()
    failure, complain = os.pipe()  # This one carries errno if the exec fails.
    pid = os.fork()
    if pid == 0:
        try:
            os.close(release)
            if _is_released(waiting):
                for number in _IGNORED_BY_PYTHON:
                    signal.signal(number, signal.SIG_DFL)
                signal.pthread_sigmask(signal.SIG_SETMASK, mask)
                os.execvpe(command[0], list(command), environment)
        except OSError as error:
            os.write(complain, bytes([error.errno or 0]))
        finally:
            os._exit(127)
    os.close(waiting)
    os.close(complain)
    with open(release, "wb", 0) as releasing, open(failure, "rb") as failing:
        prepare(pid)
        releasing.write(b"!")
        if cause := failing.read():
            raise OSError(cause[0], os.strerror(cause[0]))
    return pid


def run_to_end(
    command: Sequence[str],
    environment: Mapping[str, str],
    prepare: Callable[[int], None] | None = None,
    finish: Callable[[], None] | None = None,
    started: Callable[[int], None] | None = None,
) -> tuple[int, resource.struct_rusage]:
    """Returns the exit status, or minus the fatal signal, and the resources that it used.

    `prepare` is called with the new process's id before the program starts, and `started` just
    after. `finish` is called once it has ended but is still in /proc. Raises OSError if it cannot
    start.
    """
    awaited = {*_PASSED_ON, signal.SIGCHLD}
    signal.signal(signal.SIGCHLD, signal.SIG_DFL)
    mask = signal.pthread_sigmask(signal.SIG_BLOCK, awaited)
    detector = _GroupSignalDetector()
    try:
        if prepare:
            pid = _spawn_after(prepare, command, environment, mask)
        else:
            pid = os.posix_spawnp(
                command[0],
                list(command),
                environment,
                setsigmask=mask,
                setsigdef=_IGNORED_BY_PYTHON,
            )
        if started:
            started(pid)
        while True:
            if os.waitid(os.P_PID, pid, os.WEXITED | os.WNOHANG | os.WNOWAIT):
                if finish:
                    finish()
                _, wait_status, usage = os.wait4(pid, 0)
                return os.waitstatus_to_exitcode(wait_status), usage
            number = signal.sigwait(awaited)
            if number == signal.SIGCHLD:
                continue
            if detector.group_received(number):
                # The program has the signal already. A new detector starts with none pending.
                detector.close()
                detector = _GroupSignalDetector()
            else:
                os.kill(pid, number)
    finally:
        detector.close()
        while signal.sigtimedwait(awaited, 0):
            pass
        signal.pthread_sigmask(signal.SIG_SETMASK, mask)
