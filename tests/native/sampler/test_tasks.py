"""Stack samples of real tasks and greenlets, and the calls that they belong to.

Each program stands still until the test has seen its samples, however slow the machine is.
"""

import contextlib
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from helpers import PERFZONE, STACKS, TIMEOUT_SECONDS, script, wait_for

import perfzone as pz
from perfzone._marks import PUBLIC_API_ONLY
from perfzone.recording.directory import ignore_progress, open_source
from perfzone.recording.rows import Rows
from perfzone.recording.sampled_spans import samples_of_calls
from perfzone.recording.stacks import read_stacks
from perfzone.recording.task_samples import is_input_wait

# The others are all suspended by the time that `hog` takes the loop, and it keeps that until told.
COROUTINES = """
    import asyncio, socket, trio, uvloop
    library = trio if sys.argv[1] == "trio" else asyncio
    started = set()
    near, far = socket.socketpair()
    near.setblocking(False)

    async def wait(name):
        started.add(name)
        await done.wait()
    async def block():
        with pz.zone("outer"):
            await library.sleep(0)
            with pz.zone("block"):
                await wait("block")
    @pz.zone("decorated")
    async def decorated():
        await wait("decorated")
    async def named():
        await wait("named")
    @pz.zone("items")
    async def items():
        await wait("items")
        yield
    async def consumer():
        async for _ in items():
            pass
    async def unmarked():
        await wait("parent")
    async def parent():
        with pz.zone("parent"):
            await run_all(unmarked)
    async def reader():
        with pz.zone("reader"):
            started.add("reader")
            if library is trio:
                await trio.lowlevel.wait_readable(near)
            else:
                stream, writer = await asyncio.open_connection(sock=near)
                await stream.read(1)
                writer.close()
    async def napper():
        with pz.zone("napper"):
            started.add("napper")
            while not done.is_set():
                await library.sleep(0.001)
    async def sleeper():
        with pz.zone("sleeper"):
            started.add("sleeper")
            await library.sleep(1000)
    def hold():
        while not os.path.exists("seen"):
            time.sleep(0.05)
    async def hog():
        while len(started) < 8:
            await library.sleep(0)
        for _ in range(10):
            await library.sleep(0)
        with pz.zone("hog"):
            hold()
        done.set()
        far.send(b"x")

    async def run_all(*functions):
        if library is asyncio:
            return await asyncio.gather(*(function() for function in functions))
        async with trio.open_nursery() as nursery:
            for function in functions:
                nursery.start_soon(function)
    async def main():
        global done
        done = library.Event()
        others = block, decorated, named, consumer, parent, reader, napper, hog
        if library is asyncio:
            cancelled_at_exit = asyncio.create_task(sleeper())
            return await run_all(*others)
        async with trio.open_nursery() as nursery:
            nursery.start_soon(sleeper)
            await run_all(*others)
            nursery.cancel_scope.cancel()

    with pz.zone("whole"):
        if library is trio:
            trio.run(main)
        else:
            (uvloop if sys.argv[1] == "uvloop" else asyncio).run(main())
"""

GREENLETS = """
    import gevent, gevent.event, gevent.socket
    done = gevent.event.Event()
    near, far = gevent.socket.socketpair()

    def wait(name):
        done.wait()
    def block():
        with pz.zone("outer"):
            gevent.sleep(0)
            with pz.zone("block"):
                list(map(wait, ["through C"]))
    @pz.zone("decorated")
    def decorated():
        wait("decorated")
    def named():
        wait("named")
    @pz.zone("items")
    def items():
        wait("items")
        yield
    def consumer():
        list(items())
    def unmarked():
        wait("parent")
    def parent():
        with pz.zone("parent"):
            gevent.spawn(unmarked).join()
    def reader():
        with pz.zone("reader"):
            near.recv(1)
    def napper():
        with pz.zone("napper"):
            while not done.is_set():
                gevent.sleep(0.001)
    def sleeper():
        with pz.zone("sleeper"):
            gevent.sleep(1000)
    def hold():
        while not os.path.exists("seen"):
            time.sleep(0.05)
    def hog():
        for _ in range(10):
            gevent.sleep(0)
        with pz.zone("hog"):
            hold()
        done.set()
        far.send(b"x")

    with pz.zone("whole"):
        killed = gevent.spawn(sleeper)
        others = block, decorated, named, consumer, parent, reader, napper, hog
        gevent.joinall([gevent.spawn(function) for function in others])
        killed.kill()
"""

# The program's own functions in the stack at which each zone is suspended.
SUSPENDED_IN = {
    "outer": ("block", "wait"),
    "block": ("block", "wait"),
    "decorated": ("decorated", "wait"),
    "program:named": ("named", "wait"),
    "items": ("consumer", "items", "wait"),
    "parent": ("parent",),
    "reader": ("reader",),
    "napper": ("napper",),
    "sleeper": ("sleeper",),
}


def own_functions(stack):
    own = [frame.function for frame in stack if frame.file.endswith("program.py")]
    return tuple(function for function in own if function != "run_all")


def states_so_far():
    with contextlib.suppress(pz.RecordingError):
        for stacks in read_stacks(open_source("rec"))[0]:
            yield from stacks.states(stacks.samples)[0]


@contextlib.contextmanager
def running(source, *arguments, flags=()):
    """The program ends once the file `seen` exists, which it does after the block."""
    command = [*PERFZONE, "run", "-o", "rec", "--stacks", STACKS["PERFZONE_STACKS"], *flags]
    command += ["--", sys.executable, script(source), *arguments]
    with subprocess.Popen(command, stdout=subprocess.DEVNULL) as program:
        try:
            yield
        finally:
            Path("seen").touch()
        assert program.wait(TIMEOUT_SECONDS) == 0


def states_by_zone():
    """For each zone with one call, the states of its samples, or None if it was not watched."""
    source = open_source("rec")
    rows = Rows(source, None, ignore_progress)
    sampled = samples_of_calls(read_stacks(source)[0], source, rows, np.arange(len(rows)))
    (process,) = rows.processes
    found = {}
    for call, zone in enumerate(rows.column("zone").tolist()):
        states = {sampled.states[state] for state in sampled.state[sampled.span == call]}
        found[process.zone(zone).name] = states if sampled.is_watched[call] else None
    return found


def has_seen_every_task():
    states = list(states_so_far())
    suspended = {own_functions(state.stack) for state in states if state.waiting == "await"}
    holders = [state.holder.stack for state in states if state.waiting == "await" and state.holder]
    is_held = any("hold" in own_functions(stack) for stack in holders)
    return is_held and suspended >= set(SUSPENDED_IN.values())


@pytest.mark.parametrize("loop", ["asyncio", "uvloop", "trio", "gevent"])
def test_each_call_has_the_samples_of_its_own_task(loop):
    with running(GREENLETS if loop == "gevent" else COROUTINES, loop, flags=["--zone", "*:named"]):
        if not PUBLIC_API_ONLY:
            wait_for(has_seen_every_task)
    found = states_by_zone()
    if PUBLIC_API_ONLY:  # The sampler cannot read such a Python.
        assert not any(found.values())
        return

    for zone, functions in SUSPENDED_IN.items():
        stacks = {own_functions(state.stack) for state in found[zone] if state.waiting == "await"}
        assert functions in stacks
        assert {stack[0] for stack in stacks} == {functions[0]}
        assert not any("hold" in own_functions(state.stack) for state in found[zone])
    assert any(is_input_wait(state.stack) for state in found["reader"])

    # A running task's stack starts where a suspended one's does.
    held = [state for state in found["hog"] if "hold" in own_functions(state.stack)]
    assert {state.stack[0].function for state in held} == {"hog"}

    # A call around the loop has all that the thread did, unless it is one greenlet among others.
    whole = {own_functions(state.stack) for state in found["whole"]}
    assert {stack[0] for stack in whole} == {"<module>"}
    assert any("hold" in stack for stack in whole) == (loop != "gevent")

    def holders(zone):
        states = [state for state in found[zone] if state.waiting == "await" and state.holder]
        return {own_functions(state.holder.stack)[-2:] for state in states}

    assert ("hog", "hold") in holders("napper")
    assert not any(holders(zone) for zone in SUSPENDED_IN if zone not in ("napper", "reader"))
