"""Examines a process from outside, and says why it cannot be attached to."""

import contextlib
import os
import re
import sys
from pathlib import Path
from typing import NamedTuple

FIRST_PYTHON = (3, 14)  # that has sys.remote_exec

RESTART_INSTEAD = (
    "restart it under `perfzone run --paused`, and `perfzone ctl` can then start and stop the "
    "recording at any time"
)

# The first is the interpreter or its library. The second is any extension, for a renamed program.
_PYTHON_FILES = (r"/(?:lib)?python(\d)\.(\d+)[a-z]*(?:\.so[\d.]*)?$", r"\.cpython-(\d)(\d+)[a-z]*-")


class Refusal(Exception):
    """Its message names the cause and the fix."""


class Target(NamedTuple):
    pid: int
    uid: int  # with which it opens files
    command: tuple[str, ...]

    @property
    def python(self) -> str | None:
        """The first word of its command, unless it has changed its title or embeds Python."""
        return self.command[0] if os.path.basename(self.command[0]).startswith("python") else None

    @property
    def program(self) -> tuple[str, ...]:
        """Its command, as `perfzone run` would have been given it."""
        return (sys.executable, *self.command[1:]) if self.python else self.command

    def is_running(self) -> bool:
        try:
            status = _status(self.pid)
        except OSError:
            return False
        return not status["State"].startswith("Z") or status["Threads"] != "1"

    def shares_namespace(self, kind: str) -> bool:
        try:
            return os.path.samefile(f"/proc/{self.pid}/ns/{kind}", f"/proc/self/ns/{kind}")
        except FileNotFoundError:
            return True  # The kernel has none of that kind, or the process has ended.

    def children(self) -> list[int]:
        """Those that run the same program, as a server's workers do."""
        found = []
        with contextlib.suppress(OSError):
            program = os.readlink(f"/proc/{self.pid}/exe")
            for listing in Path(f"/proc/{self.pid}/task").glob("*/children"):
                for child in listing.read_text().split():
                    with contextlib.suppress(OSError):
                        if os.readlink(f"/proc/{child}/exe") == program:
                            found.append(int(child))
        return found

    def main_thread_state(self) -> str:
        """The kernel's letter for it, which is empty if the process has gone."""
        try:
            return _status(self.pid)["State"][0]
        except OSError:
            return ""

    def describe_main_thread(self) -> str:
        """Why it has run no Python code, as far as that shows."""
        state = self.main_thread_state()
        if state in ("T", "t"):
            return "is stopped, by a signal or a debugger"
        if state == "R":
            return "is busy in C code"
        return "is waiting, as for input, a lock, another thread or the end of a sleep"


def _status(pid: int) -> dict[str, str]:
    lines = Path(f"/proc/{pid}/status").read_text(errors="replace").splitlines()
    return {key: text.strip() for key, _, text in (line.partition(":") for line in lines)}


def examine(pid: int) -> Target:
    """Raises Refusal for all that can be known without the process's help."""
    try:
        status = _status(pid)
        if int(status["Tgid"]) != pid:
            raise Refusal(f"{pid} is a thread; give its process, {status['Tgid']}")
        command = os.fsdecode(Path(f"/proc/{pid}/cmdline").read_bytes()).rstrip("\0").split("\0")
        target = Target(pid, int(status["Uid"].split()[-1]), tuple(command))
        if pid == os.getpid() or not target.is_running():
            raise ProcessLookupError
        mappings = Path(f"/proc/{pid}/maps").read_text(errors="replace")
        is_in_container = not target.shares_namespace("pid")
    except (FileNotFoundError, ProcessLookupError):
        raise Refusal(f"there is no process {pid}; `pgrep -a python` lists the Pythons") from None
    except PermissionError:
        raise Refusal(describe_denial(pid)) from None
    _check_python(target, _python_version(mappings), status["Name"])
    if is_in_container:
        inner_pid = status.get("NSpid", "PID").split()[-1]
        raise Refusal(
            f"process {pid} is in another container; run `perfzone attach {inner_pid}` inside "
            "that, as with `docker exec` or `kubectl exec`"
        )
    return target


def _python_version(mappings: str) -> tuple[int, int] | None:
    paths = [line.removesuffix(" (deleted)") for line in mappings.splitlines()]
    for pattern in _PYTHON_FILES:
        for path in paths:
            if match := re.search(pattern, path):
                return int(match[1]), int(match[2])
    return None


def _check_python(target: Target, version: tuple[int, int] | None, name: str) -> None:
    pid, ours = target.pid, sys.version_info[:2]
    if version is None and not name.startswith("python"):
        workers = "; if it has started one, give that process" if _has_children(pid) else ""
        raise Refusal(
            f"process {pid} ({name}) is not CPython, and only that can be attached to{workers}. "
            f"`perfzone stat --pid {pid}` counts any process. For a C program's zones, "
            f"{RESTART_INSTEAD}"
        )
    if version and version < FIRST_PYTHON:
        raise Refusal(
            f"process {pid} runs Python {_dotted(version)}, and attaching needs "
            f"{_dotted(FIRST_PYTHON)} or later; {RESTART_INSTEAD}"
        )
    if version and version != ours:
        raise Refusal(
            f"process {pid} runs Python {_dotted(version)} and this perfzone {_dotted(ours)}, but "
            f"they must be the same; {use_its_own(target)}"
        )
    if ours < FIRST_PYTHON:
        raise Refusal(
            f"this perfzone runs on Python {_dotted(ours)}, and attaching needs "
            f"{_dotted(FIRST_PYTHON)} or later on both sides; {use_its_own(target)}"
        )


def _has_children(pid: int) -> bool:
    try:
        return bool(Path(f"/proc/{pid}/task/{pid}/children").read_text())
    except OSError:
        return False


def _dotted(version: tuple[int, int]) -> str:
    return f"{version[0]}.{version[1]}"


def use_its_own(target: Target) -> str:
    python = target.python or "ITS_PYTHON"
    return f"install perfzone for that Python, and run `{python} -m perfzone attach {target.pid}`"


def describe_denial(pid: int) -> str:
    try:
        scope = Path("/proc/sys/kernel/yama/ptrace_scope").read_text().strip()
    except OSError:
        scope = "0"
    if scope == "3":
        advice = f"kernel.yama.ptrace_scope is 3, which forbids it to all; {RESTART_INSTEAD}"
    elif os.geteuid() == 0:
        advice = "in a container, add the capability SYS_PTRACE, as with `--cap-add SYS_PTRACE`"
    elif scope != "0":
        advice = f"use sudo, as kernel.yama.ptrace_scope is {scope}"
    else:
        advice = "use sudo, or run this as the user who started it"
    return f"there is no permission to attach to process {pid}; {advice}"


def describe_failure(target: Target, error: BaseException) -> str:
    """Words what `sys.remote_exec` has raised. Its true cause may be far down the chain."""
    causes: list[BaseException] = []
    link: BaseException | None = error
    while link:
        causes.append(link)
        link = link.__cause__ or link.__context__
    said = " ".join(map(str, causes))
    pid = target.pid
    if not target.is_running():
        return f"process {pid} has ended"
    if any(isinstance(cause, PermissionError) for cause in causes):
        return describe_denial(pid)
    if "not enabled in the remote" in said:
        return (
            f"process {pid} has remote debugging off, by PYTHON_DISABLE_REMOTE_DEBUG, "
            f"-X disable-remote-debug or its build; restart it without that, or {RESTART_INSTEAD}"
        )
    if "not enabled" in said:
        return (
            "this command's own Python has remote debugging off; unset "
            "PYTHON_DISABLE_REMOTE_DEBUG, or use a Python that was built with it"
        )
    if "Can't debug" in said or "Cannot debug" in said:
        return (
            f"process {pid} runs another Python than this perfzone ({error}); {use_its_own(target)}"
        )
    return f"cannot attach to process {pid}: {str(causes[-1]).rstrip('.')}; {RESTART_INSTEAD}"
