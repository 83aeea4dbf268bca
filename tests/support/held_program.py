"""Runs a program that stops at chosen places, so that a test can read its stacks at leisure.

The program calls hold(), which reports the stack as Python itself sees it and then waits.
"""

import contextlib
import functools
import json
import os
import subprocess
import sys
import textwrap
from pathlib import Path

import pytest
import stack_reader
from helpers import session_directory, wait_for

from perfzone import _marks

needs_layout = pytest.mark.skipif(_marks.PUBLIC_API_ONLY, reason="this build reads no stacks")

HOLDING = """
import json, os, sys, threading, _perfzone_stacks

def stack_of(frame):
    frames = []
    while frame:
        frames.append((frame.f_code.co_qualname, frame.f_lineno, frame.f_code.co_filename))
        frame = frame.f_back
    return frames[::-1]

def report(frame, facts):
    facts.update(pid=os.getpid(), tid=threading.get_native_id(), stack=stack_of(frame))
    facts.update(layout=_perfzone_stacks.enrol())
    print(json.dumps(facts), flush=True)

def hold(**facts):
    report(sys._getframe(), facts); os.read(0, 1) or os._exit(0)
"""


@functools.cache
def library():
    flags = ["-fsanitize=address"] if "libasan" in os.environ.get("LD_PRELOAD", "") else []
    return stack_reader.build(session_directory(), *flags)


class Program:
    def __init__(self, process):
        self.process = process
        self.reader = None

    def next_hold(self):
        """Lets the program go on to its next hold(), and gives what it reports there."""
        if self.reader:
            os.write(self.process.stdin.fileno(), b".")
        facts = json.loads(self.process.stdout.readline())
        facts["stack"] = tuple(stack_reader.Frame(*frame) for frame in facts["stack"])
        if not self.reader or self.reader.pid != facts["pid"]:
            self.reader = stack_reader.Reader(library(), facts["pid"], facts["layout"])
        return facts

    def held_stack(self, tid):
        """The first stack that is read of the thread once it has come back from reporting."""
        found = []

        def is_held():
            self.reader.tick()
            stack = self.reader.read(tid)
            found[:] = stack.frames if stack and not stack.is_cut_short else ()
            return found and found[-1].function == "hold"

        wait_for(is_held)
        return tuple(found)


@contextlib.contextmanager
def running(source, name="program.py"):
    Path("holding.py").write_text(HOLDING)
    Path(name).write_text("from holding import hold\n" + textwrap.dedent(source))
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, name], **pipes) as process:
        program = Program(process)
        try:
            yield program
        finally:
            process.kill()
            if program.reader:
                program.reader.close()
