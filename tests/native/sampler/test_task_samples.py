"""Stack samples of real tasks and greenlets, and the calls that they belong to.

Each program stands still until the test has seen its samples, however slow the machine is.
"""

import collections
import contextlib
import os
import subprocess
import sys
import textwrap
from pathlib import Path

import numpy as np
import pytest
from helpers import MS, PERFZONE, STACKS, TIMEOUT_SECONDS, script, wait_for

import _perfzone_stacks
import perfzone as pz
from perfzone._marks import PUBLIC_API_ONLY
from perfzone.recording.directory import ignore_progress
from perfzone.recording.legs import IN_TASK, read_legs
from perfzone.recording.opening import open_source
from perfzone.recording.rows import Rows
from perfzone.recording.sampled_spans import samples_of_calls, samples_of_threads
from perfzone.recording.stacks import Stacks, read_stacks
from perfzone.recording.task_samples import is_external_wait, is_in_coroutine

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
    async def woken():
        with pz.zone("woken"):
            started.add("woken")
            await early.wait()
    async def sleeper():
        with pz.zone("sleeper"):
            started.add("sleeper")
            await library.sleep(1000)
    def hold():
        while not os.path.exists("seen"):
            time.sleep(0.05)
    async def hog():
        while len(started) < 9:
            await library.sleep(0)
        for _ in range(10):
            await library.sleep(0)
        with pz.zone("hog"):
            early.set()
            hold()
        time.sleep(0.01)  # No sample of `hold` is of the same moment as what follows.
        done.set()
        far.send(b"x")

    async def run_all(*functions):
        if library is asyncio:
            return await asyncio.gather(*(function() for function in functions))
        async with trio.open_nursery() as nursery:
            for function in functions:
                nursery.start_soon(function)
    async def main():
        global early, done
        early, done = library.Event(), library.Event()
        others = block, decorated, named, consumer, parent, reader, napper, woken, hog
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
        time.sleep(0.01)  # No sample of `hold` is of the same moment as what follows.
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


@pytest.fixture(autouse=True)
def every_call_is_watched(monkeypatch):
    """On a starved machine the sampler may start late or leave gaps, which are tested elsewhere."""
    monkeypatch.setattr(Stacks, "is_watched", lambda _, tids, *times: np.ones(len(tids), bool))


def own_functions(stack):
    own = [frame.function for frame in stack if frame.file.endswith("program.py")]
    return tuple(function for function in own if function != "run_all")


def sampled_so_far():
    """The time in each state, in every process."""
    times_ns = collections.Counter()
    # Unless it is asked, the sampler writes a long wait only once a second.
    with contextlib.suppress(FileNotFoundError):
        _perfzone_stacks.ask(os.readlink("sampler"), _perfzone_stacks.FLUSH, 1000)
    with contextlib.suppress(pz.RecordingError):
        for stacks in read_stacks(open_source("rec"))[0]:
            states, indices = stacks.states(stacks.samples)
            weights_ns = np.bincount(indices, stacks.samples["weight_ns"])
            times_ns.update(dict(zip(states, weights_ns, strict=True)))
    return times_ns


def run_until(is_enough, source, *arguments, flags=()):
    """Runs a program that ends once the file `seen` exists. `is_enough` is given its samples."""
    command = [*PERFZONE, "run", "-o", "rec", "--stacks", STACKS["PERFZONE_STACKS"], *flags]
    prologue = 'os.symlink(os.environ["_PERFZONE_SAMPLER"], "sampler")\n'
    command += ["--", sys.executable, script(prologue + textwrap.dedent(source)), *arguments]
    with subprocess.Popen(command, stdout=subprocess.DEVNULL) as program:
        try:
            if not PUBLIC_API_ONLY:
                wait_for(lambda: is_enough(sampled_so_far()), TIMEOUT_SECONDS)
        finally:
            Path("seen").touch()
        assert program.wait(TIMEOUT_SECONDS) == 0


def states_by_zone(*, with_task_calls=False):
    """The states of the samples of each zone's calls. A call that was not watched has none."""
    source = open_source("rec").with_task_calls() if with_task_calls else open_source("rec")
    rows = Rows(source, None, ignore_progress)
    sampled = samples_of_calls(read_stacks(source)[0], source, rows, np.arange(len(rows)))
    at = np.arange(len(rows))
    zones = zip(rows.process_numbers(at), rows.column("zone").tolist(), strict=True)
    names = [rows.processes[process].zone(zone).name for process, zone in zones]
    found = {name: set() for name in names}
    for call, state in zip(sampled.span, sampled.state, strict=True):
        found[names[call]].add(sampled.states[state])
    return found


def cannot_be_sampled(found):
    """The sampler cannot read a Python that perfzone does not know."""
    assert any(found.values()) != PUBLIC_API_ONLY
    return PUBLIC_API_ONLY


def is_suspended(state):
    """This leaves out the moments at which the loop itself was waiting for a CPU."""
    return state.waiting == "await" and not state.on


def suspended_in(states):
    return {own_functions(state.stack) for state in filter(is_suspended, states)}


def is_held(state):
    return is_suspended(state) and state.holder and "hold" in own_functions(state.holder.stack)


@pytest.mark.parametrize("loop", ["asyncio", "uvloop", "trio", "gevent"])
def test_each_call_has_the_samples_of_its_own_task(loop):
    # Only asyncio shows that a task which waits for an event is ready.
    held_up = {"napper", "woken"} if loop in ("asyncio", "uvloop") else {"napper"}

    def is_enough(times_ns):
        held_ns = collections.Counter()
        for state in filter(is_held, times_ns):
            held_ns[own_functions(state.stack)[0]] += times_ns[state]
        main = [("<module>",)] if loop == "gevent" else []
        has_every_task = suspended_in(times_ns) >= {*SUSPENDED_IN.values(), *main}
        return has_every_task and all(held_ns[task] > 30 * MS for task in held_up)

    source = GREENLETS if loop == "gevent" else COROUTINES
    run_until(is_enough, source, loop, flags=["--zone", "program:named"])
    found = states_by_zone()
    if cannot_be_sampled(found):
        return

    for zone, functions in SUSPENDED_IN.items():
        assert functions in suspended_in(found[zone])
        assert {stack[0] for stack in suspended_in(found[zone])} == {functions[0]}
        assert not any("hold" in own_functions(state.stack) for state in found[zone])
    assert any(is_external_wait(state.stack) for state in found["reader"])
    assert {own_functions(state.stack)[0] for state in filter(is_held, sampled_so_far())} == held_up
    # Whether the others have a holder depends on how soon after its step they went on.
    held_zones = {zone for zone in found if any(map(is_held, found[zone]))}
    assert held_zones >= held_up
    assert not held_zones & {"sleeper", "parent"}

    # A running task's stack starts where a suspended one's does.
    holding = [state for state in found["hog"] if "hold" in own_functions(state.stack)]
    assert {state.stack[0].function for state in holding} == {"hog"}

    # A call around the loop has all that the thread did, unless it is one greenlet among others.
    whole = {own_functions(state.stack) for state in found["whole"]}
    if loop == "gevent":
        assert {functions[0] for functions in whole} == {"<module>"}
        assert suspended_in(found["whole"]) == {("<module>",)}
    else:
        assert ("<module>", "hog", "hold") in whole


@pytest.mark.parametrize("loop", ["asyncio", "uvloop"])
def test_a_plain_callback_can_hold_the_loop(loop):
    source = """
        import asyncio, uvloop
        def hold():
            while not os.path.exists("seen"):
                time.sleep(0.05)
        async def main():
            loop = asyncio.get_running_loop()
            with pz.zone("napper"):
                while not os.path.exists("polled"):
                    await asyncio.sleep(0.05)
                loop.call_soon(hold)
                await asyncio.sleep(0.001)
        (uvloop if sys.argv[1] == "uvloop" else asyncio).run(main())
    """

    def is_enough(times_ns):
        # The sampler knows the loop's own context by having seen it wait.
        if suspended_in(times_ns) and any(state.waiting == "poll" for state in times_ns):
            Path("polled").touch()
        return sum(times_ns[state] for state in filter(is_held, times_ns)) > 30 * MS

    if PUBLIC_API_ONLY:
        Path("polled").touch()
    run_until(is_enough, source, loop)
    found = states_by_zone()
    assert cannot_be_sampled(found) or any(map(is_held, found["napper"]))


@pytest.mark.parametrize("loop", ["asyncio", "uvloop"])
def test_a_greenlet_that_works_for_a_coroutine_is_part_of_its_task(loop):
    source = """
        import asyncio, greenlet, uvloop
        def work():
            while not os.path.exists("seen"):
                time.sleep(0.05)
        async def main():
            with pz.zone("request"):
                await asyncio.sleep(0)
                worker = greenlet.greenlet(work)
                worker.gr_context = greenlet.getcurrent().gr_context
                worker.switch()
        (uvloop if sys.argv[1] == "uvloop" else asyncio).run(main())
    """

    def is_enough(times_ns):
        if not any(own_functions(state.stack) == ("work",) for state in times_ns):
            return False
        # Where the steps are unseen, the sampler has first to come upon the task in its table.
        (stacks,), _ = read_stacks(open_source("rec"))
        states, _ = stacks.states(stacks.samples[is_in_coroutine(stacks.samples)])
        return loop == "asyncio" or any(own_functions(state.stack) == ("work",) for state in states)

    run_until(is_enough, source, loop)
    found = states_by_zone()
    assert cannot_be_sampled(found) or ("work",) in {
        own_functions(state.stack) for state in found["request"]
    }


@pytest.mark.skipif(PUBLIC_API_ONLY, reason="links need CPython's internals")
@pytest.mark.parametrize("loop", ["asyncio", "uvloop", "gevent"])
def test_a_spawned_task_with_no_zone_is_sampled_while_it_is_suspended(loop):
    source = """
        import asyncio, gevent, uvloop
        def child():
            while not os.path.exists("seen"):
                gevent.sleep(0.05)
        async def task():
            while not os.path.exists("seen"):
                await asyncio.sleep(0.05)
        with pz.zone("request"):
            if sys.argv[1] == "gevent":
                gevent.spawn(child).get()
            else:
                (uvloop if sys.argv[1] == "uvloop" else asyncio).run(task())
    """
    expected = ("child",) if loop == "gevent" else ("task",)
    run_until(lambda times_ns: expected in suspended_in(times_ns), source, loop)
    assert expected in suspended_in(states_by_zone(with_task_calls=True)["(task)"])


def test_a_greenlet_has_its_own_samples_though_the_program_has_replaced_our_tracer():
    source = """
        import gevent, greenlet
        greenlet.settrace(lambda event, greenlets: None)
        def child():
            with pz.zone("child"):
                while not os.path.exists("seen"):
                    gevent.sleep(0.05)
        gevent.spawn(child).get()
    """
    run_until(lambda times_ns: ("child",) in suspended_in(times_ns), source)
    found = states_by_zone()
    assert cannot_be_sampled(found) or suspended_in(found["child"]) == {("child",)}


MANY_TASKS = """
    import gc, weakref
    TASKS = 500
    alive = weakref.WeakSet()
    if sys.argv[1] == "gevent":
        import gevent, gevent.event
        def request(done):
            with pz.zone("request"):
                done.wait()
        def serve():
            done = gevent.event.Event()
            tasks = [gevent.spawn(request, done) for _ in range(TASKS)]
            alive.update(tasks)
            while not os.path.exists("all seen"):
                gevent.sleep(0.05)
            gevent.killall(tasks[::2])
            done.set()
            gevent.joinall(tasks)
        def last():
            with pz.zone("last"):
                while not os.path.exists("seen"):
                    gevent.sleep(0.1)
        run = lambda function: function()
    else:
        import asyncio, uvloop
        async def request(done):
            with pz.zone("request"):
                await done.wait()
        async def serve():
            done = asyncio.Event()
            coroutines = [request(done) for _ in range(TASKS)]
            tasks = list(map(asyncio.create_task, coroutines))
            alive.update(coroutines + tasks)
            while not os.path.exists("all seen"):
                await asyncio.sleep(0.05)
            for task in tasks[1::2]:
                task.cancel()
            done.set()
            await asyncio.wait(tasks)
        async def last():
            with pz.zone("last"):
                while not os.path.exists("seen"):
                    await asyncio.sleep(0.1)
        library = uvloop if sys.argv[1] == "uvloop" else asyncio
        run = lambda function: library.run(function())
    run(serve)
    gc.collect()
    assert len(alive) < 5  # gevent itself keeps the last few.
    run(last)
"""


@pytest.mark.parametrize("loop", ["asyncio", "uvloop", "gevent"])
def test_many_tasks_are_sampled_in_turn_and_then_forgotten(loop):
    def is_enough(times_ns):
        if not suspended_in(times_ns):
            return False
        (stacks,), _ = read_stacks(open_source("rec"))
        states, indices = stacks.states(stacks.samples)
        is_request = np.array([suspended_in([state]) == {("request",)} for state in states])
        if len(np.unique(stacks.samples["task"][is_request[indices]])) == 500:
            Path("all seen").touch()
        return any("last" in functions for functions in suspended_in(times_ns))

    if PUBLIC_API_ONLY:
        Path("all seen").touch()
    run_until(is_enough, MANY_TASKS, loop)
    if cannot_be_sampled(states_by_zone()):
        return

    source = open_source("rec")
    rows, (stacks, _) = Rows(source, None, ignore_progress), read_stacks(source)
    requests = samples_of_calls(stacks, source, rows, np.flatnonzero(rows.is_of("request")))
    assert len(np.unique(requests.span)) == 500

    # If the table still had the others, most ticks would pass the last task over.
    last = samples_of_calls(stacks, source, rows, np.flatnonzero(rows.is_of("last")))
    span = last.from_ns.min(), last.to_ns.max() + 1
    thread = samples_of_threads(stacks, [(stacks[0], last.tid[0], *span)])
    assert 2 * last.count.sum() >= thread.count.sum()


def test_the_size_limit_keeps_the_task_of_a_slow_call_unless_it_has_yielded():
    source = """
        import asyncio
        @pz.zone("generator")
        async def generator():
            yield
        async def main():
            with pz.zone("slow"):
                async for _ in generator():
                    await asyncio.sleep(0)
            with pz.zone("open"):
                await asyncio.sleep(0)
                for _ in range(500_000):
                    with pz.zone("filler"):
                        pass
        asyncio.run(main())
    """
    run_until(lambda _: True, source, flags=["--max-size", "2M"])
    source = open_source("rec")
    rows = Rows(source, {"slow", "generator", "open"}, ignore_progress)
    assert not rows.is_after_snapshot().any()
    legs = read_legs(source, rows, np.arange(3), rows.processes[0])
    assert legs.kind.tolist() == [IN_TASK] * 3 or PUBLIC_API_ONLY
    has_task = {
        name: legs.task[rows.is_of(name)[legs.call]].all() for name in ("slow", "generator", "open")
    }
    assert has_task == {
        "slow": not PUBLIC_API_ONLY,
        "generator": False,
        "open": not PUBLIC_API_ONLY,
    }
