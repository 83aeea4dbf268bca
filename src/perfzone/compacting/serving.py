"""The compactor's process. It takes at once, and forks a child for each fold, which may be long.

Its launcher holds the other ends of its standard input and output. It prints its warnings a line at
a time, and an empty line once the launcher need not wait for it. The end of its input says that the
launcher is done or dead.
"""

from __future__ import annotations

import contextlib
import json
import math
import os
import resource
import select
import signal
import sys
import time
from pathlib import Path
from typing import NamedTuple, NoReturn

from perfzone._base.units import SECOND_NS
from perfzone.compacting import disk
from perfzone.compacting.compactor import Compactor
from perfzone.compacting.limits import FAILED_AND_SAID_WHY, Limits, Plan

_BUSY_SECONDS = 0.02  # between steps, while there is work
_IDLE_SECONDS = 0.1  # between looks, while there is none. It is twice that once all is quiet.
_CLOSE_LOOK_SECONDS = 1
# A step is also taken after this long, for what only time makes due. It doubles while all is quiet.
_QUIET_SECONDS, _LONGEST_QUIET_SECONDS = 1, 32
_SECONDS_AFTER_FAILURE = 1
_LONGEST_WAIT_SECONDS = 60
_SECONDS_BETWEEN_CROWDINGS = 3600


def _say(line: str) -> None:
    with contextlib.suppress(OSError):
        os.write(1, f"{line[:1000]}\n".encode(errors="backslashreplace"))


def describe_failure(directory: Path, error: object) -> str:
    cause = getattr(error, "strerror", None) or str(error) or type(error).__name__
    return f"cannot compact {directory}: {cause}; it may outgrow --max-total until that is mended"


class _Child(NamedTuple):
    pid: int
    plan: Plan
    output: int  # the pipe on which it says why it has failed


class _Launch:
    """The launcher that started this compactor, and its program."""

    def __init__(self, pid: int) -> None:
        self._pid = pid
        self._started = self._start_time()
        self._has_launcher = True

    def _start_time(self) -> bytes | None:
        """None once the program has ended. With the pid, it tells the program from any other."""
        try:
            state, *fields = (
                Path(f"/proc/{self._pid}/stat").read_bytes().rpartition(b")")[2].split()
            )
        except (OSError, ValueError):
            return None
        return None if state == b"Z" else fields[18]

    def sleep(self, seconds: float) -> None:
        """Wakes as soon as the launcher goes."""
        if select.select([0] if self._has_launcher else [], [], [], seconds)[0]:
            self._has_launcher = False

    def is_over(self) -> bool:
        return not self._has_launcher and (not self._started or self._start_time() != self._started)


class _Server:
    def __init__(self, directory: Path, limits: Limits, launch: _Launch) -> None:
        self._directory = directory
        self._limits = limits
        self._launch = launch
        self._locks = disk.Locks(directory)
        self._fold: _Child | None = None
        self._failures = 0  # of folds, in a row
        self._quiet_seconds: float = _QUIET_SECONDS
        self._has_more = True
        self._is_over = False  # The launcher and its program have both gone.
        # These are times of the monotonic clock.
        self._stepped = self._looked = self._may_fold_from = self._may_warn_from = 0.0

    def serve(self) -> None:
        self._locks.take(disk.PRESENT, is_shared=True)
        while True:
            is_over = self._launch.is_over()
            if self._locks.try_to_take(disk.TAKING):
                break
            if is_over or not self._locks.are_current():
                return
            self._launch.sleep(_IDLE_SECONDS)
        with Compactor(self._directory, self._limits) as compactor:
            while self._turn(compactor):
                pass

    def _turn(self, compactor: Compactor) -> bool:
        """Returns whether to go on."""
        if not self._is_over and self._launch.is_over():
            self._is_over = self._has_more = True
        try:
            if not self._is_due(compactor):
                if self._is_over and not self._fold and self._may_leave(compactor):
                    return False
                idle = _IDLE_SECONDS * min(self._quiet_seconds / _QUIET_SECONDS, 2)
                self._launch.sleep(_BUSY_SECONDS if self._fold else idle)
            elif not self._locks.are_current():
                return False
            else:
                self._step(compactor)
                self._launch.sleep(0 if self._has_more else _BUSY_SECONDS)
        except OSError as error:
            if not self._locks.are_current():
                return False
            _say(describe_failure(self._directory, error))
            if self._is_over and self._may_leave(compactor):
                return False
            self._has_more = True
            self._launch.sleep(_SECONDS_AFTER_FAILURE)
        return True

    def _is_due(self, compactor: Compactor) -> bool:
        now = time.monotonic()
        if now - self._stepped > self._quiet_seconds:
            keep_seconds = (self._limits.keep_ns or math.inf) / SECOND_NS
            longest = max(min(_LONGEST_QUIET_SECONDS, keep_seconds / 32), _QUIET_SECONDS)
            self._quiet_seconds = min(2 * self._quiet_seconds, longest)
            self._has_fold_ended(compactor)
            return True
        looks_closely = now - self._looked > _CLOSE_LOOK_SECONDS
        if looks_closely:
            self._looked = now
        is_due = self._has_fold_ended(compactor) or self._has_more
        if is_due or compactor.is_due(looks_closely=looks_closely):
            self._quiet_seconds = _QUIET_SECONDS
            return True
        return False

    def _step(self, compactor: Compactor) -> None:
        self._stepped = time.monotonic()
        now_ns = time.time_ns()
        try:
            self._has_more = compactor.take(now_ns)
        finally:  # On a full disk, a fold may be what makes room.
            may_fold = not self._fold and self._stepped >= self._may_fold_from
            if may_fold and (plan := compactor.begin_fold(now_ns)):
                self._start_fold(plan, now_ns)
        if self._stepped >= self._may_warn_from and (warning := compactor.describe_crowding()):
            self._may_warn_from = self._stepped + _SECONDS_BETWEEN_CROWDINGS
            _say(warning)

    def _start_fold(self, plan: Plan, now_ns: int) -> None:
        """A child gives all its memory back, and may outlive us without holding up a successor."""
        reading, writing = os.pipe()
        try:
            pid = os.fork()
        except OSError:
            os.close(reading)
            os.close(writing)
            raise
        if pid:
            os.close(writing)
            self._fold = _Child(pid, plan, reading)
            return
        status = 1
        try:
            # If it held these, neither a successor nor the launcher would notice our death.
            self._locks.close()
            os.dup2(writing, 1)
            from perfzone.compacting.folds import fold

            fold(self._directory, self._limits, plan, now_ns)
            status = 0
        except Exception as error:
            _say(describe_failure(self._directory, error))
        finally:
            os._exit(status)

    def _has_fold_ended(self, compactor: Compactor) -> bool:
        if not self._fold:
            return False
        pid, plan, output = self._fold
        ended, status = os.waitpid(pid, os.WNOHANG)
        if not ended:
            return False
        self._fold = None
        with open(output, errors="replace") as said:
            failure = said.read().strip()
        if not status:
            compactor.has_folded(plan, time.time_ns())
            self._failures = 0
            return True
        self._failures += 1
        if self._failures > 1 or failure:  # One kill is no reason to wait, or to speak.
            cause = f"a fold has died of signal {-os.waitstatus_to_exitcode(status)}"
            _say(failure or describe_failure(self._directory, cause))
            wait = min(_SECONDS_AFTER_FAILURE * self._failures, _LONGEST_WAIT_SECONDS)
            self._may_fold_from = time.monotonic() + wait
        return True

    def _may_leave(self, compactor: Compactor) -> bool:
        """Processes that outlive the program are served until another compactor has come."""
        if not compactor.has_live_files:
            return True
        _say("")
        # Of two that ask at once, one at least finds that the other has gone, and stays.
        self._locks.release(disk.PRESENT)
        if self._locks.is_held_by_another(disk.PRESENT):
            return True
        self._locks.take(disk.PRESENT, is_shared=True)
        return False


def main() -> NoReturn:
    """The arguments are the directory, the limits as JSON, and the pid of the program."""
    directory, limits, pid = Path(sys.argv[1]), Limits(*json.loads(sys.argv[2])), int(sys.argv[3])
    signal.pthread_sigmask(signal.SIG_SETMASK, ())
    with contextlib.suppress(OSError, ValueError):  # It holds each running process's files open.
        _, most = resource.getrlimit(resource.RLIMIT_NOFILE)
        resource.setrlimit(resource.RLIMIT_NOFILE, (most, most))
    try:
        _Server(directory, limits, _Launch(pid)).serve()
    except Exception as error:
        _say(describe_failure(directory, error))
        os._exit(FAILED_AND_SAID_WHY)
    os._exit(0)
