"""Calls that are suspended while others run."""

import asyncio
import contextlib
import sys
import time

import greenlet
import pytest
import trio
import uvloop
from helpers import EVENTS, MS, flat, outline, recorded, row, rows, spin, warnings_of

import perfzone as pz
from perfzone._marks import PUBLIC_API_ONLY

# Without CPython's internals, the standard event loop is as any other.
HAS_HOOKS = not PUBLIC_API_ONLY

TWO_TASKS = """
    import asyncio, mmap, uvloop
    def spin(ms):
        start = time.thread_time_ns()
        while (spun_ns := time.thread_time_ns() - start) < ms * 1e6:
            pass
        pz.tag(spun_ns=spun_ns)
    async def body_of_a():
        spin(10)
        await asyncio.sleep(0.05)
    async def body_of_b():
        spin(40)
        with mmap.mmap(-1, 2000 * mmap.PAGESIZE) as pages:
            pages[:: mmap.PAGESIZE] = bytes(2000)
    def marked(name, body):
        async def with_block():
            with pz.zone(name):
                await body()
        return pz.zone(name)(body) if {decorated} else with_block
    async def main():
        a = asyncio.create_task(marked("a", body_of_a)(), name="first")
        b = asyncio.create_task(marked("b", body_of_b)(), name="second")
        c = asyncio.create_task(marked("c", asyncio.Event().wait)())
        await asyncio.gather(a, b)
        c.cancel()
    {loop}.run(main())
"""


def assert_unseen(call):
    assert [call[key] for key in ("active_ns", *EVENTS)] == [None] * 4


@pytest.mark.parametrize("loop", ["asyncio", "uvloop"])
@pytest.mark.parametrize("decorated", [1, 0] if HAS_HOOKS else [1])
def test_a_task_has_only_its_own_time_and_counts(loop, decorated):
    rec = recorded(TWO_TASKS.format(loop=loop, decorated=decorated))
    assert outline(rec) == ["a", "b", "c"]
    a, b, c = rows(rec)
    assert a["duration_ns"] >= 59 * MS
    assert 9 * MS <= a["task-clock"] <= min(a["tag.spun_ns"] + 30 * MS, a["active_ns"])
    assert a["active_ns"] <= a["duration_ns"] - b["duration_ns"]
    assert a["page-faults"] < 500 < 2000 <= b["page-faults"]
    assert (a["task"], b["task"], c["status"]) == ("first", "second", "cancelled")
    assert not warnings_of(rec)


# The hooks are on a subclass of uvloop's own loop.
UNHOOKED_LOOP = "asyncio.Runner(loop_factory=type('Loop', uvloop.Loop.__bases__, {}))"


@pytest.mark.parametrize("loop", [UNHOOKED_LOOP] if HAS_HOOKS else ["uvloop", "asyncio"])
def test_where_steps_cannot_be_seen_durations_stay_right_and_the_rest_is_null(loop):
    rec = recorded(TWO_TASKS.format(loop=loop, decorated=0))
    assert outline(rec) == ["a", "b", "c"]
    a, b, c = rows(rec)
    assert a["duration_ns"] >= 59 * MS
    assert b["duration_ns"] >= 40 * MS
    assert (a["task"], c["status"]) == ("first", "cancelled")
    assert_unseen(a)
    assert flat(rec)["a"]["counters"]["task-clock"]["status"] == "missing"
    assert not warnings_of(rec)


@contextlib.contextmanager
def span(name):
    with pz.zone(name):
        yield


@contextlib.contextmanager
def stacked(name):
    with contextlib.ExitStack() as stack:
        stack.enter_context(pz.zone(name))
        yield


async def request(number, mark, pause):
    with mark("request"):
        pz.tag(number=number)
        for _ in range(3):
            await pause(0)
            with pz.zone("parse", number=number):
                pass
            with pz.zone("query", number=number):
                await pause(0)


async def on_asyncio(mark, count):
    await asyncio.gather(*(request(number, mark, asyncio.sleep) for number in range(count)))


async def on_trio(mark, count):
    async with trio.open_nursery() as nursery:
        for number in range(count):
            nursery.start_soon(request, number, mark, trio.sleep)


def by_hand(mark, count):
    waiting = [request(number, mark, asyncio.sleep) for number in range(count)]
    while waiting:
        coroutine = waiting.pop(0)
        with contextlib.suppress(StopIteration):
            coroutine.send(None)
            waiting.append(coroutine)


RUNNERS = {
    "asyncio": lambda *work: asyncio.run(on_asyncio(*work)),
    "uvloop": lambda *work: uvloop.run(on_asyncio(*work)),
    "trio": lambda *work: trio.run(on_trio, *work),
    "by hand": by_hand,
}


@pytest.mark.parametrize(
    ("runner", "mark", "count"),
    [
        *((runner, pz.zone, 50) for runner in RUNNERS),
        *((runner, mark, 5) for runner in ("asyncio", "uvloop") for mark in (span, stacked)),
        *((runner, pz.zone, 6000) for runner in ("asyncio", "uvloop")),
    ],
)
def test_nesting_belongs_to_the_task(runner, mark, count):
    with pz.record() as rec:
        RUNNERS[runner](mark, count)
    calls = {call["call_id"]: call for call in rows(rec)}
    assert len(calls) == 7 * count
    for call in calls.values():
        assert call["status"] == "ok"
        if call["name"] == "request":
            assert call["parent_id"] is None
        else:
            parent = calls[call["parent_id"]]
            assert (parent["name"], parent["tag.number"]) == ("request", call["tag.number"])
        if HAS_HOOKS:
            is_seen = runner in ("asyncio", "uvloop") or call["name"] == "parse"
        else:
            is_seen = runner in ("asyncio", "uvloop") and call["name"] == "parse"
        assert (call["active_ns"] is not None) == is_seen
    assert not warnings_of(rec)


@pytest.mark.parametrize("loop", [asyncio, uvloop])
def test_a_task_is_linked_to_the_call_that_spawned_it(loop):
    async def leaf():
        with pz.zone("leaf"):
            pz.tag(task="mine")

    async def unmarked():
        pz.tag(task="not the loop's caller's")
        await asyncio.create_task(leaf())

    async def main():
        with pz.zone("spawner"):
            await asyncio.gather(leaf(), unmarked())

    with pz.record() as rec, pz.zone("program"):
        loop.run(main())
    program, spawner, *leaves = rows(rec)
    assert outline(rec) == ["program", "spawner", "leaf", "leaf"]
    assert (program["task"], program["spawned_by"], program["tag.task"]) == (None, None, None)
    links = [call["spawned_by"] for call in (spawner, *leaves)]
    if HAS_HOOKS:
        assert program["self_ns"] == program["duration_ns"] == program["active_ns"]
        assert links == [program["call_id"], spawner["call_id"], spawner["call_id"]]
    else:
        assert links == [None] * 3


@pytest.mark.parametrize("loop", [asyncio, uvloop])
def test_a_recording_can_start_and_stop_inside_a_task(loop):
    hooked = asyncio.Handle._run, asyncio.BaseEventLoop.create_task

    async def main():
        with pz.record() as rec, pz.zone("x"):
            asyncio.get_running_loop().call_soon(time.sleep, 0.02)
            await asyncio.sleep(0)
        return rec

    for _ in range(2):
        call = row(loop.run(main()), "x")
        if HAS_HOOKS:
            assert call["duration_ns"] - call["active_ns"] >= 19 * MS
        else:
            assert_unseen(call)
    assert (asyncio.Handle._run, asyncio.BaseEventLoop.create_task) == hooked
    assert "call_soon" not in vars(uvloop.Loop)


def test_steps_that_uvloop_had_scheduled_before_the_recording_are_null_but_nest_rightly():
    async def record(tasks):
        with pz.record() as rec, pz.zone("x"):
            await tasks[1]
        return rec

    async def main():
        tasks = []
        tasks += map(asyncio.create_task, [record(tasks), request(1, pz.zone, asyncio.sleep)])
        return await tasks[0]

    rec = uvloop.run(main())
    assert outline(rec) == ["x", "request"] + ["request/parse", "request/query"] * 3
    assert_unseen(row(rec, "x"))
    assert_unseen(row(rec, "request"))
    assert all((call["active_ns"] is not None) == HAS_HOOKS for call in rows(rec, "query"))
    assert {(call["status"], call["spawned_by"]) for call in rows(rec)} == {("ok", None)}


@pytest.mark.parametrize("runner", [asyncio, uvloop])
def test_tasks_made_by_a_factory_are_followed_even_if_they_start_eagerly(runner):
    async def main():
        loop = asyncio.get_running_loop()
        if sys.version_info >= (3, 12):
            # uvloop passes a keyword that this factory does not take in Python 3.13.
            eager = asyncio.eager_task_factory
            loop.set_task_factory(lambda *args, eager_start=None, **rest: eager(*args, **rest))
        else:
            loop.set_task_factory(lambda loop, coro, **_: asyncio.tasks._PyTask(coro, loop=loop))
        with pz.zone("spawner"):
            task = asyncio.create_task(request(1, pz.zone, asyncio.sleep))
            with pz.zone("next"):
                spin(20)
        await task

    with pz.record() as rec:
        runner.run(main())
    assert set(outline(rec)) == {
        "spawner",
        "spawner/next",
        "request",
        "request/parse",
        "request/query",
    }
    if HAS_HOOKS:
        assert row(rec, "request")["task-clock"] < 10 * MS
        assert row(rec, "request")["spawned_by"] == row(rec, "spawner")["call_id"]
    else:
        assert_unseen(row(rec, "request"))
    assert not warnings_of(rec)


def test_a_block_that_one_task_opens_and_another_closes():
    async def source():
        with pz.zone("held"):
            yield

    async def main():
        generator = source()
        await anext(generator)
        await asyncio.create_task(generator.aclose())
        with pz.zone("after"):
            pass

    with pz.record() as rec:
        asyncio.run(main())
    assert outline(rec) == ["held", "after"]
    assert row(rec, "held")["status"] == "cancelled"
    assert not warnings_of(rec)


def test_a_block_around_a_yield_is_null_unless_it_is_a_context_manager():
    def items():
        with pz.zone("spans"):
            yield
        with pz.zone("between"):
            pass
        yield

    with pz.record() as rec:
        for _ in items():
            spin(2)
        with span("managed"):
            spin(2)
    assert_unseen(row(rec, "spans"))
    assert row(rec, "spans")["duration_ns"] >= 2 * MS
    assert (row(rec, "between")["active_ns"] is None) == PUBLIC_API_ONLY
    assert row(rec, "managed")["task-clock"] >= MS


@contextlib.asynccontextmanager
async def async_span(name):
    with span(name):
        yield


def test_a_context_managers_block_is_null_if_its_user_yields_inside_it():
    def items():
        with span("spans"):
            yield
        with span("between"):
            pass
        yield

    async def stream():
        async with async_span("spans"):
            yield
        async with async_span("between"):
            pass
        yield

    async def main():
        async with async_span("managed"):
            return [item async for item in stream()]

    with pz.record() as rec:
        list(items())
        with contextlib.suppress(StopIteration):
            main().send(None)
    seen = [(call["name"], call["active_ns"] is not None) for call in rows(rec)]
    in_generator = [("spans", False), ("between", not PUBLIC_API_ONLY)]
    assert seen == [*in_generator, ("managed", True), *in_generator]


def test_greenlets_keep_their_own_nesting():
    hub = greenlet.getcurrent()

    @pz.zone("worker")
    def worker():
        with pz.zone("waits"):
            hub.switch()
        with pz.zone("runs"):
            pass

    with pz.record() as rec:
        workers = [greenlet.greenlet(worker) for _ in range(3)]
        for each in workers * 2:
            each.switch()
        with pz.zone("hub"):
            greenlet.greenlet(pz.zone("child")(lambda: spin(5))).switch()
    assert outline(rec) == ["worker", "worker/waits"] * 3 + ["worker/runs"] * 3 + ["hub", "child"]
    for call in rows(rec):
        assert call["status"] == "ok"
        assert (call["active_ns"] is not None) == (HAS_HOOKS or call["name"] in ("runs", "child"))
    if HAS_HOOKS:
        starter, child = row(rec, "hub"), row(rec, "child")
        assert starter["active_ns"] <= starter["duration_ns"] - child["duration_ns"]
        assert child["task-clock"] >= 4 * MS
        assert child["spawned_by"] == starter["call_id"]
    assert not warnings_of(rec)


def test_a_greenlet_is_noticed_whenever_it_is_imported_and_whoever_traces_it():
    rec = recorded("""
        with pz.zone("imports"):
            import greenlet
            greenlet.greenlet(int).switch()
        heard = []
        with pz.zone("traces"):
            greenlet.settrace(lambda event, greenlets: heard.append(event))
            greenlet.greenlet(int).switch()
        with pz.zone("switches"):
            greenlet.greenlet(int).switch()
        with pz.zone("stays"):
            pass
        assert heard == ["switch"] * 4, heard
    """)
    seen = {call["name"]: call["active_ns"] is not None for call in rows(rec)}
    assert seen == {"imports": HAS_HOOKS, "traces": False, "switches": False, "stays": True}


def test_the_programs_own_tracer_of_greenlets_hears_every_switch_and_keeps_its_place():
    heard = []

    def tracer(event, greenlets):
        heard.append(event)

    previous = greenlet.settrace(tracer)
    try:
        with pz.record() as rec, pz.zone("switches"):
            greenlet.greenlet(int).switch()
        assert (heard, greenlet.gettrace()) == (["switch"] * 2, tracer)
    finally:
        greenlet.settrace(previous)
    assert (row(rec, "switches")["active_ns"] is not None) == HAS_HOOKS


@pytest.mark.unsanitized  # greenlet copies the C stack, red zones and all
@pytest.mark.parametrize("tracing", ["", "greenlet.settrace(lambda *event: None)"])
def test_an_event_loop_can_run_in_a_greenlet_that_is_left_in_the_middle_of_a_step(tracing):
    rec = recorded(f"""
        import asyncio, greenlet
        {tracing}
        main = greenlet.getcurrent()
        async def serve():
            for _ in range(3):
                asyncio.get_running_loop().call_soon(main.switch)
                with pz.zone("serve"):
                    await asyncio.sleep(0.001)
            with pz.zone("last"):
                main.switch()
        loop = greenlet.greenlet(lambda: asyncio.run(serve()))
        while not loop.dead:
            loop.switch()
            with pz.zone("user"):
                repr([[[[[]]]]])
    """)
    assert (flat(rec)["serve"]["calls"], flat(rec)["user"]["calls"]) == (3, 5)
    assert set(outline(rec)) == {"serve", "user", "last"}
    assert (row(rec, "last")["active_ns"] is not None) == (HAS_HOOKS and not tracing)


def test_a_crash_names_the_calls_that_were_waiting():
    rec = recorded("""
        import asyncio
        async def request():
            with pz.zone("request"):
                await asyncio.sleep(60)
        async def main():
            tasks = [asyncio.create_task(request()) for _ in range(3)]
            await asyncio.sleep(0.01)
            os._exit(0)
        asyncio.run(main())
    """)
    words = "ended while tasks waited inside request (3)" if HAS_HOOKS else "ended inside request"
    assert words in warnings_of(rec)[0]


def test_finding_the_task_runs_no_python_in_which_a_signal_could_be_lost():
    rec = recorded("""
    import asyncio, uvloop
    async def main():
        called = []
        sys.setprofile(lambda frame, event, _: event == "call" and called.append(frame))
        with pz.zone("zone"):
            pass
        sys.setprofile(None)
        assert not called, called
    uvloop.run(main())
    """)
    assert row(rec, "zone")["task"] == "Task-1"
