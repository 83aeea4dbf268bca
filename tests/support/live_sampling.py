"""Runs programs under a real sampler. A test holds its program in a state until that is seen."""

import contextlib
import os
import signal
import subprocess
import sys
from pathlib import Path

from helpers import PERFZONE, STACKS, TIMEOUT_SECONDS, script, wait_for

from perfzone._base.errors import RecordingError
from perfzone.recording.opening import open_source
from perfzone.recording.stacks import read_stacks


@contextlib.contextmanager
def started(command, env=None):
    """The program is to end when its input does. It has a process group of its own."""
    pipes = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.PIPE)
    environment = {**os.environ, **(env or {})}
    # A shell makes its background jobs ignore SIGINT.
    arguments = ["env", "--default-signal=INT", *map(str, command)]
    with subprocess.Popen(arguments, env=environment, text=True, process_group=0, **pipes) as child:
        try:
            yield child
        except BaseException:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(child.pid, signal.SIGKILL)
            raise


def under_run(*arguments, before=()):
    """Starts `perfzone run` with its own default, which is to sample."""
    return started([*before, *PERFZONE, "run", "-o", "rec", *arguments], {"PERFZONE_STACKS": ""})


def sampled(source, before=()):
    """Starts a Python that starts its own sampler, which is quicker than the command."""
    return started([*before, sys.executable, script(source)], {"PERFZONE_OUTPUT": "rec", **STACKS})


def finish(child, status=0):
    """Returns its output and its errors."""
    output, errors = child.communicate(timeout=TIMEOUT_SECONDS)
    assert child.returncode == status, errors
    return output, errors


def processes_in(directory="rec"):
    try:
        return read_stacks(open_source(directory))[0]
    except RecordingError:  # The recording has not begun.
        return []


def states_in(directory="rec"):
    return [state for each in processes_in(directory) for state in each.states(each.samples)[0]]


def functions_of(stack):
    return [frame.function for frame in stack if not frame.is_native]


def wait_until_seen(*functions, directory="rec"):
    """Returns the processes' samples, once each of those functions is in some stack."""

    def has_all():
        seen = {name for state in states_in(directory) for name in functions_of(state.stack)}
        return seen.issuperset(functions)

    wait_for(has_all)
    return processes_in(directory)


def samplers():
    """The ids of the running samplers whose recordings are in this test's directory."""
    found = []
    for file in Path("/proc").glob("[0-9]*/cmdline"):
        with contextlib.suppress(OSError):
            words = os.fsdecode(file.read_bytes()).split("\0")
            if words[0].endswith("/perfzone-sampler") and words[1].startswith(f"{os.getcwd()}/"):
                found.append(int(file.parent.name))
    return found
