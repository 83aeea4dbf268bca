"""The service mode of `perfzone run`: its settings, and keeping a compactor beside the program."""

from __future__ import annotations

import contextlib
import json
import os
import re
import secrets
import signal
import subprocess
import sys
import threading
import time
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path

from perfzone._base.text import byte_size
from perfzone._base.units import Dimension, parse_amount
from perfzone.cli.support.terminal import UsageError, complain
from perfzone.compacting.limits import (
    DEFAULT_TOTAL_BYTES,
    FAILED_AND_SAID_WHY,
    LEAST_TOTAL_BYTES,
    Limits,
)
from perfzone.recording.folders import Folder
from perfzone.recording.roster import MANIFEST, read_manifest
from perfzone.recording.service_names import HISTORY_TAG, KEEP, MAX_TOTAL, SERVICE
from perfzone.session.options import Options

_SIZE = Dimension.SIZE | Dimension.NONE
_FIRST_WAIT_SECONDS = 0.05  # before a compactor is started again. It doubles while they die young.
_LONGEST_WAIT_SECONDS = 30
_SECONDS_OF_A_GOOD_START = 1
_SECONDS_TO_FINISH = 2  # After that, the compactor finishes by itself.
_SECONDS_BETWEEN_REPEATS = 3600  # of one warning
_MOST_WARNINGS_REMEMBERED = 100


def chosen_limits(options: Options, manifest: Mapping[str, str]) -> Limits | None:
    """None if the recording is not to be a service's. `manifest` is that of one that is joined.

    A restart that gives neither limit has those of the last one that did.
    """
    total, keep = options.max_total, options.keep
    if not (total or keep):
        total, keep = manifest.get(MAX_TOTAL, ""), manifest.get(KEEP, "")
    tag = options.history_by or manifest.get(HISTORY_TAG)
    if not (total or keep):
        if tag:
            raise UsageError("--history-by needs --max-total or --keep, which make the history")
        return None
    if tag and not tag.isprintable():
        raise UsageError(f"{tag!r} cannot be the name of a tag; give one such as tenant")
    ring = parse_amount(options.max_size, _SIZE)  # The recorder refuses a bad one.
    limits = Limits(
        _parse_total(total), _parse_age(keep), tag or None, int(ring.value) if ring else None
    )
    if limits.process_bytes > limits.total_bytes:
        raise UsageError(
            f"--max-size is for each process, and so must be less than the --max-total of "
            f"{byte_size(limits.total_bytes)}; lower it, or leave it out"
        )
    if options.local_dir:
        raise UsageError(
            "--local-dir would hide the running processes' files from --max-total and --keep; "
            "leave it out, and give each host an -o on its own disk"
        )
    return limits


def with_limits(options: Options, limits: Limits | None) -> Options:
    """The options that the program gets, if it is to be restarted or bounded."""
    if not (limits or options.append):
        return options
    if options.passes:
        raise UsageError(
            "--passes runs a program to its end several times, so it cannot go with --append, "
            "--max-total or --keep; leave it out"
        )
    if limits and not options.max_size:
        options = options.replace(max_size=limits.process_bytes)
    return options.replace(one_attempt=True)


def _parse_total(text: str) -> int:
    if not text:
        return DEFAULT_TOTAL_BYTES
    amount = parse_amount(text, _SIZE)
    if amount is None or not LEAST_TOTAL_BYTES <= amount.value < 2**62:
        raise UsageError(f"{text!r} is not a size for --max-total; give 1M or more, such as 256M")
    return int(amount.value)


def _parse_age(text: str) -> int | None:
    if not text:
        return None
    amount = parse_amount(text, Dimension.TIME)
    if amount is None or not 10**9 <= amount.value < 2**62:
        raise UsageError(f"{text!r} is not an age for --keep; give 1s or more, such as 12h or 7d")
    return int(amount.value)


def save_limits(directory: Path, limits: Limits) -> None:
    """Readers and later restarts find them in the manifest. The compactor does not need that."""
    with contextlib.suppress(OSError), (directory / MANIFEST).open("ab") as file:
        manifest = read_manifest(Folder(directory)) or {}
        settings = {
            SERVICE: manifest.get(SERVICE) or secrets.token_hex(8),
            MAX_TOTAL: str(limits.total_bytes),
            KEEP: f"{limits.keep_ns}ns" if limits.keep_ns else "",
            HISTORY_TAG: limits.tag or "",
        }
        changed = {key: text for key, text in settings.items() if manifest.get(key, "") != text}
        file.write("".join(f"{key}={text}\n" for key, text in changed.items()).encode())


@contextlib.contextmanager
def compacting(directory: Path, limits: Limits | None) -> Iterator[Callable[[int], None]]:
    """Gives the function to call with the program's pid, which starts a compactor if one is due."""
    if not limits:
        yield lambda _: None
        return
    supervisor = _Supervisor(directory, limits)
    try:
        yield supervisor.program_started
    finally:
        supervisor.finish()


class _Supervisor:
    """A thread that starts a compactor, passes its warnings on, and starts another if it dies.

    Nothing that happens here can hold up the program, or keep a signal from it.
    """

    def __init__(self, directory: Path, limits: Limits) -> None:
        self._arguments = [str(directory.absolute()), json.dumps(limits)]
        self._thread = threading.Thread(target=self._run, name="supervisor", daemon=True)
        self._is_over = threading.Event()
        self._said: dict[str, float] = {}
        self._input, self._holding = os.pipe()

    def program_started(self, pid: int) -> None:
        self._arguments.append(str(pid))
        mask = signal.pthread_sigmask(signal.SIG_BLOCK, signal.valid_signals())
        try:
            self._thread.start()
        except RuntimeError as error:
            self._say(_describe_no_start(error))
        finally:
            signal.pthread_sigmask(signal.SIG_SETMASK, mask)

    def finish(self) -> None:
        self._is_over.set()
        os.close(self._holding)
        if self._thread.is_alive():
            self._thread.join(_SECONDS_TO_FINISH)

    def _run(self) -> None:
        wait = _FIRST_WAIT_SECONDS
        while True:
            is_last = self._is_over.is_set()
            began = time.monotonic()
            try:
                status = self._run_one()
            except OSError as error:
                self._say(_describe_no_start(error.strerror))
                status = FAILED_AND_SAID_WHY
            if is_last or (self._is_over.is_set() and not status):
                return
            # A service manager sends SIGTERM to every process, as it stops the service.
            if status < 0 and status != -signal.SIGTERM:
                self._say(f"the compactor was killed by signal {-status}, and is started again")
            elif status > 0 and status != FAILED_AND_SAID_WHY:
                self._say(_describe_no_start(f"it exits with status {status}"))
            is_sudden = status < 0 and time.monotonic() - began > _SECONDS_OF_A_GOOD_START
            if is_sudden or time.monotonic() - began > _LONGEST_WAIT_SECONDS:
                wait = _FIRST_WAIT_SECONDS
            self._is_over.wait(wait)
            wait = min(2 * wait, _LONGEST_WAIT_SECONDS)

    def _run_one(self) -> int:
        # Without these variables, it neither records itself nor is sampled.
        environment = {
            name: text for name, text in os.environ.items() if not re.match("_?PERFZONE_", name)
        }
        compactor = subprocess.Popen(
            [sys.executable, "-P", "-m", "perfzone.compacting", *self._arguments],
            env=environment | {"OPENBLAS_NUM_THREADS": "1"},
            stdin=self._input,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            start_new_session=True,
        )
        for line in compactor.stdout or ():
            if line == b"\n":  # It stays for processes that have outlived the program.
                return 0
            self._say(line.decode(errors="replace").rstrip("\n"))
        return compactor.wait()

    def _say(self, warning: str) -> None:
        now = time.monotonic()
        if len(self._said) > _MOST_WARNINGS_REMEMBERED:
            self._said.clear()
        if now >= self._said.get(warning, now):
            self._said[warning] = now + _SECONDS_BETWEEN_REPEATS
            with contextlib.suppress(OSError, ValueError):
                complain(warning)


def _describe_no_start(cause: object) -> str:
    return f"cannot start the compactor: {cause}; the recording may outgrow --max-total"
