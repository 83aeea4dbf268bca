"""Reads what /proc says of one process. The kernel describes the fields in proc_pid_stat(5)."""

import os
import re
import signal
import time
from typing import NamedTuple

from perfzone.noting.kernel_files import KernelFiles
from perfzone.noting.system import PAGE_BYTES, TICK_NS
from perfzone.recording.machine import IDLE_NICE

# These flags are those of the kernel's include/linux/sched.h.
_PF_EXITING = 0x4
_PF_SIGNALED = 0x400
_PF_KTHREAD = 0x200000
_SCHED_IDLE = 5
_STAT_FIELDS = 50  # after the name

_MOST_NAME_CHARACTERS = 60
_MOST_WORDS_SEARCHED = 12
_PLAIN_WORD = re.compile(r"[\w.+-]+")
_INTERPRETER = re.compile(
    r"(python|pypy|node|ruby|perl|php|java|julia|Rscript|(ba|da|z)?sh)[\d.]*t?"
)
_SCRIPT = re.compile(r"[\w.+-]+\.(py|[cm]?js|ts|rb|pl|php|jar|jl|R|sh)")
_CODE_FOLLOWS = re.compile(r"-[A-Za-z]*[ce]|--eval")


class Stat(NamedTuple):
    """/proc/PID/stat, or the same file of one thread."""

    command: str  # the first 15 bytes of the program's name
    parent: int
    flags: int
    cpu_ns: int
    children_ns: int  # of those that it has reaped
    nice: int
    threads: int
    resident_bytes: int
    cpu: int  # where its main thread last ran
    has_pending_kill: bool
    exit_signal: int  # 0 too if we may not know

    @property
    def is_kernel_thread(self) -> bool:
        return bool(self.flags & _PF_KTHREAD)

    @property
    def is_ending(self) -> bool:
        return self.has_pending_kill or bool(self.flags & (_PF_EXITING | _PF_SIGNALED))

    @property
    def was_killed(self) -> bool | None:
        """Whether SIGKILL is what ends it, if that can be told."""
        if self.exit_signal:
            return self.exit_signal == signal.SIGKILL
        if self.flags & _PF_EXITING and not self.flags & _PF_SIGNALED:
            return False
        return None


def read_stat(files: KernelFiles, directory: str) -> Stat | None:
    """None if the process has gone, or is hidden."""
    head, _, tail = (files.read(f"{directory}/stat") or b"").rpartition(b") ")
    fields = tail.split()
    if len(fields) < _STAT_FIELDS:
        return None
    # The manual numbers the fields from 1, and so each is 3 more there.
    return Stat(
        command=head.partition(b"(")[2].decode(errors="replace"),
        parent=int(fields[1]),
        flags=int(fields[6]),
        cpu_ns=(int(fields[11]) + int(fields[12])) * TICK_NS,
        children_ns=(int(fields[13]) + int(fields[14])) * TICK_NS,
        nice=IDLE_NICE if int(fields[38]) == _SCHED_IDLE else int(fields[16]),
        threads=int(fields[17]),
        resident_bytes=int(fields[21]) * PAGE_BYTES,
        cpu=int(fields[36]),
        has_pending_kill=bool(int(fields[28]) >> (signal.SIGKILL - 1) & 1),
        exit_signal=int(fields[49]) & 0x7F,
    )


def cpu_clock_ns(pid: int) -> int | None:
    """The CPU time of any process. None if there is no such process, as for a thread's id.

    It takes a twentieth of the time of reading /proc, and is exact. The clock's number is the one
    that clock_getcpuclockid(3) gives.
    """
    try:
        return time.clock_gettime_ns(~pid << 3 | 2)
    except OSError:
        return None


def recognisable_name(command: str, command_line: bytes) -> str:
    """The program's name, and an interpreter's script or module, as in "python train.py".

    Any other argument may be a secret, as may the title that a server gives itself.
    """
    first, *arguments = command_line.decode(errors="replace").split("\0")[:_MOST_WORDS_SEARCHED]
    program = os.path.basename(first)
    if _INTERPRETER.fullmatch(program):
        return f"{program} {_script_in(arguments, command)}".strip()[:_MOST_NAME_CHARACTERS]
    if " " not in first and _PLAIN_WORD.fullmatch(program) and program.startswith(command):
        return program[:_MOST_NAME_CHARACTERS]
    return command


def _script_in(arguments: list[str], command: str) -> str:
    for at, argument in enumerate(arguments):
        name = os.path.basename(argument)
        if at and arguments[at - 1] == "-m" and _PLAIN_WORD.fullmatch(argument):
            return f"-m {argument}"
        if _CODE_FOLLOWS.fullmatch(argument):
            break
        # A script that was run by its #! line has given the process its name.
        is_command = name[:15] == command and _PLAIN_WORD.fullmatch(name)
        if not argument.startswith("-") and (_SCRIPT.fullmatch(name) or is_command):
            return name
    return ""
