"""Drives the sampler's reader of Python stacks one read at a time, for tests and benchmarks."""

import ctypes
import os
import subprocess
from ctypes import POINTER, byref, c_bool, c_char_p, c_int, c_size_t, c_uint32, c_uint64, c_void_p
from pathlib import Path
from typing import NamedTuple

NATIVE = Path(__file__).parents[1] / "native"
WAITS = (None, "gil", "lock", "sleep", "socket", "pipe", "file", "child", "poll")


class Frame(NamedTuple):
    function: str
    line: int
    file: str


class Stack(NamedTuple):
    frames: tuple[Frame, ...]  # outermost first
    is_cut_short: bool
    is_unmoved: bool


class RefusalError(Exception):
    pass


class _Record(ctypes.Structure):
    _fields_ = [(name, c_uint32) for name in ("caller", "function", "file", "line")]


class _Stack(ctypes.Structure):
    _fields_ = (
        ("stack", c_uint32),
        ("at_ns", c_uint64),
        ("context", c_uint64),
        ("context_version", c_uint64),
        ("frames", c_void_p),
        ("depth", c_size_t),
        ("is_unmoved", c_bool),
        ("is_cut_short", c_bool),
        ("c_stack", c_uint64),
        ("running", c_uint64 * 4),
    )


class _Wait(ctypes.Structure):
    _fields_ = (("waiting", c_int), ("holder", c_int))


def build(directory: Path, *flags: str) -> ctypes.CDLL:
    others = ["sampler/holders.c", "sampler/memory.c"]
    others += [
        f"support/{name}.c" for name in ("map", "own_io", "own_io_ledgers", "system", "text")
    ]
    sources = [*NATIVE.glob("sampler/python_*.c"), *(NATIVE / name for name in others)]
    output = directory / "stack_reader.so"
    command = ["cc", "-shared", "-fPIC", "-D_GNU_SOURCE", f"-I{NATIVE}", *flags, "-o", str(output)]
    command.append("-Wl,--wrap=process_vm_readv")
    subprocess.run(
        [*command, Path(__file__).with_suffix(".c"), *sources],
        check=True,
        env={**os.environ, "LD_PRELOAD": ""},
    )
    library = ctypes.CDLL(str(output))
    library.pz_python_open.restype = c_void_p
    library.pz_python_read_stack.restype = library.pz_python_has_thread.restype = c_bool
    library.pz_examine_futex.restype = _Wait
    library.frame_of.restype = POINTER(_Record)
    library.text_of.restype = c_char_p
    return library


class Reader:
    def __init__(self, library: ctypes.CDLL, pid: int, layout: int) -> None:
        self.library, self.pid = library, pid
        reason = c_char_p()
        self.python = c_void_p(library.pz_python_open(pid, c_uint64(layout), None, byref(reason)))
        if reason.value:
            raise RefusalError(reason.value.decode())

    def close(self) -> None:
        self.library.pz_python_close(self.python)

    def tick(self) -> None:
        self.library.pz_python_refresh_threads(self.python)

    def has_thread(self, tid: int) -> bool:
        return bool(self.library.pz_python_has_thread(self.python, tid))

    def read(self, tid: int) -> Stack | None:
        """None stands for a torn stack."""
        out = _Stack()
        if not self.library.pz_python_read_stack(self.python, tid, byref(out)):
            return None
        return Stack(self._frames(out.stack), out.is_cut_short, out.is_unmoved)

    def awaits(self, frame: int) -> tuple[Frame, ...]:
        return self._frames(self.library.pz_python_add_awaits(self.python, 0, c_uint64(frame)))

    def parked(self, frame: int) -> tuple[Frame, ...]:
        return self._frames(self.library.pz_python_add_frame(self.python, 0, c_uint64(frame)))

    def examine(self, tid: int, futex: int) -> tuple[str | None, int]:
        """What the wait is for, and the holder's tid or 0."""
        wait = self.library.pz_examine_futex(self.pid, self.python, tid, c_uint64(futex))
        return WAITS[wait.waiting], wait.holder

    def refine(self, tid: int, waiting: str) -> str | None:
        return WAITS[int(self.library.pz_refine_wait(self.python, tid, WAITS.index(waiting)))]

    def _frames(self, stack: int) -> tuple[Frame, ...]:
        frames = []
        while stack:
            record = self.library.frame_of(stack).contents
            function, file = map(self.library.text_of, (record.function, record.file))
            frames.append(Frame(os.fsdecode(function), record.line, os.fsdecode(file)))
            stack = record.caller
        self.library.forget_frames()
        return tuple(reversed(frames))
