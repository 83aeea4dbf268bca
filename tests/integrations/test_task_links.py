"""A task, a greenlet or a pool's job is linked to the call that spawned it."""

import asyncio
import concurrent.futures
import contextlib
import gc
import sys
import threading
import traceback
import weakref

import pytest
import uvloop
from helpers import MS, flat, outline, recorded, row, rows, spin, warnings_of

import perfzone as pz
from perfzone._marks import PUBLIC_API_ONLY

pytestmark = pytest.mark.skipif(PUBLIC_API_ONLY, reason="links need CPython's internals")

on_both_loops = pytest.mark.parametrize("loop", [asyncio, uvloop], ids=["asyncio", "uvloop"])


def spawners(rec):
    """The name of each call that has a spawner, with that one's, in start order."""
    names = {call["call_id"]: call["name"] for call in rows(rec)}
    return [(call["name"], names[call["spawned_by"]]) for call in rows(rec) if call["spawned_by"]]


def task_calls(rec):
    return rows(pz.Recording(rec._source.with_task_calls()), "(task)")


def tree(rec):
    """The path of each node of the report's tree, with a star for a spawned one, and its calls."""

    def walk(nodes, above):
        for node in nodes:
            path = above + node["name"] + ("*" if node.get("spawned") else "")
            yield path, node["calls"]
            yield from walk(node["children"], path + "/")

    return dict(walk(rec.report().as_dict()["zones"], ""))


def work(name="work"):
    with pz.zone(name):
        pass


async def async_work(name="work"):
    with pz.zone(name):
        await asyncio.sleep(0)


@on_both_loops
def test_every_way_of_spawning_is_linked(loop):
    def starts_task_from_thread(running):
        asyncio.run_coroutine_threadsafe(async_work("from thread"), running).result()

    async def main():
        running = asyncio.get_running_loop()
        with pz.zone("request"), pz.zone("handler"):
            await asyncio.create_task(async_work("task"))
            await asyncio.Task(async_work("direct"))
            await asyncio.to_thread(work, "to_thread")
            await running.run_in_executor(None, work, "executor")
            await asyncio.to_thread(starts_task_from_thread, running)
            await asyncio.to_thread(asyncio.run, async_work("new loop"))

    with pz.record() as rec:
        loop.run(main())
    names = ["task", "direct", "to_thread", "executor", "from thread", "new loop"]
    assert spawners(rec) == [(name, "handler") for name in names]
    assert outline(rec) == ["request", "request/handler", *names]
    assert tree(rec) == {"request": 1, "request/handler": 1} | {
        f"request/handler/{name}*": 1 for name in names
    }
    assert row(rec, "to_thread")["task"] is None
    _, _, _, _, job, its_task, *_ = task_calls(rec)
    assert its_task["tag.task.created_by"] == job["call_id"]
    assert row(rec, "handler")["self_ns"] == row(rec, "handler")["duration_ns"]
    assert not warnings_of(rec)


@on_both_loops
def test_a_task_with_no_zone_is_a_hidden_call(loop):
    worked = asyncio.Event()

    async def middle():
        spin(5)
        await asyncio.to_thread(spin, 10)
        worked.set()
        await asyncio.Event().wait()

    async def main():
        await asyncio.create_task(asyncio.sleep(0))
        with pz.zone("request"):
            task = asyncio.create_task(middle())
            await worked.wait()
        task.cancel()
        await asyncio.wait([task])

    with pz.record() as rec:
        loop.run(main())
    assert (outline(rec), list(flat(rec))) == (["request"], ["request"])
    task, job = task_calls(rec)
    assert task["spawned_by"] == job["spawned_by"] == row(rec, "request")["call_id"]
    assert (task["status"], job["status"]) == ("cancelled", "ok")
    assert 5 * MS <= task["active_ns"] < task["duration_ns"]
    assert job["active_ns"] == job["duration_ns"] >= 10 * MS
    assert (task["tag.queued_ns"], task["tag.task.created_by"]) == (None, None)
    assert job["tag.task.created_by"] == task["call_id"]
    assert not [key for key in row(rec, "request") if key.endswith(("created_by", "queued_ns"))]
    assert not warnings_of(rec)


def test_a_job_knows_how_long_it_was_queued_and_ends_before_its_future_is_done():
    submitted = threading.Event()

    def first():
        submitted.wait()
        spin(10)

    with concurrent.futures.ThreadPoolExecutor(1) as pool, pz.record() as rec, pz.zone("request"):
        pool.submit(first)
        second = pool.submit(int)
        submitted.set()
        second.result()
    assert [call["status"] for call in task_calls(rec)] == ["ok", "ok"]
    assert task_calls(rec)[1]["tag.queued_ns"] >= 9 * MS


def test_threads_and_unspawned_jobs_are_not_linked():
    pool = concurrent.futures.ThreadPoolExecutor(1, initializer=work, initargs=["worker"])
    with pz.record() as rec, pool:
        with pz.zone("request"):
            pool.submit(work, "linked").result()
            thread = threading.Thread(target=work, args=["thread"])
            thread.start()
            thread.join()
        pool.submit(work, "unspawned").result()
    assert outline(rec) == ["request", "worker", "linked", "thread", "unspawned"]
    assert spawners(rec) == [("linked", "request")]
    assert len(task_calls(rec)) == 1


def test_a_task_that_respawns_itself_does_not_deepen_the_tree():
    async def again(left):
        with pz.zone("again"), pz.zone("inner"):
            if left:
                await asyncio.create_task(again(left - 1))

    async def deep(left):
        with pz.zone("deep"):
            await (deep(left - 1) if left else asyncio.create_task(async_work()))

    with pz.record() as rec:
        asyncio.run(again(100))
        asyncio.run(deep(60))
    paths = tree(rec)
    assert {path: calls for path, calls in paths.items() if path.endswith("again*")} == {
        "again/inner/again*": 1,
        "again/inner/again*/inner/again*": 99,
    }
    assert paths["deep/" * 48 + "work*"] == 1
    assert row(rec, "work")["spawned_by"] == rows(rec, "deep")[-1]["call_id"]


def test_only_chosen_zones_are_spawners():
    with pz.record(only="request,work") as rec, concurrent.futures.ThreadPoolExecutor() as pool:
        with pz.zone("request"), pz.zone("left out"):
            pool.submit(work).result()
        with pz.zone("left out"):
            pool.submit(int).result()
    assert tree(rec) == {"request": 1, "request/work*": 1}
    assert len(task_calls(rec)) == 1


def test_a_link_does_not_outlive_its_recording():
    go = threading.Event()
    with concurrent.futures.ThreadPoolExecutor(1) as pool:
        with pz.record(), pz.zone("request"):
            pool.submit(go.wait)
            late = pool.submit(work)
        with pz.record() as rec:
            go.set()
            late.result()
    assert (tree(rec), spawners(rec), warnings_of(rec)) == ({"work": 1}, [], [])


def test_a_pool_behaves_as_it_does_unrecorded():
    class Job:
        def __call__(self, *args, **kwargs):
            raise KeyError(args, kwargs)

    def behaviour():
        go, job = threading.Event(), Job()
        alive = weakref.ref(job)
        with concurrent.futures.ThreadPoolExecutor(1) as pool, pz.zone("request"):
            pool.submit(go.wait)
            cancelled = pool.submit(job)
            failed = pool.submit(job, 1, fn=2)
            uncallable = pool.submit(None)
            cancelled.cancel()
            go.set()
        error = failed.exception()
        frames = [frame.name for frame in traceback.extract_tb(error.__traceback__)]
        error.__traceback__ = None
        del job
        return cancelled.cancelled(), error.args, frames, repr(uncallable.exception()), alive()

    submit, expected = concurrent.futures.ThreadPoolExecutor.submit, behaviour()
    with pz.record() as rec:
        assert behaviour() == expected
    assert expected[-1] is None
    assert len(task_calls(rec)) == 2
    assert concurrent.futures.ThreadPoolExecutor.submit is submit


def test_pools_of_processes_and_of_interpreters_still_get_their_functions():
    rec = recorded("""
        import concurrent.futures as futures, multiprocessing
        pools = [futures.ProcessPoolExecutor(1, multiprocessing.get_context("fork"))]
        if sys.version_info >= (3, 14):
            pools.append(futures.InterpreterPoolExecutor(1))
        for pool in pools:
            with pz.zone("request"), pool:
                assert pool.submit(abs, -3).result() == 3
    """)
    assert "request" in flat(rec)


@on_both_loops
def test_tasks_and_jobs_leave_nothing_behind(loop):
    async def main():
        with pz.zone("request"):
            await asyncio.gather(async_work(), asyncio.Task(async_work()), asyncio.to_thread(work))

    def blocks_after(rounds):
        for _ in range(rounds):
            loop.run(main())
        gc.collect()
        # The cache of types' attributes keeps the names that were looked up.
        (getattr(sys, "_clear_internal_caches", None) or sys._clear_type_cache)()
        return sys.getallocatedblocks()

    with pz.record():
        before = blocks_after(10)
        assert blocks_after(100) - before < 70


@on_both_loops
def test_a_task_that_is_made_directly_and_starts_eagerly_keeps_its_own_calls(loop):
    is_eager = sys.version_info >= (3, 12)
    options = {"eager_start": True} if is_eager else {}

    async def child():
        with pz.zone("child"):
            await asyncio.sleep(0)
            work()

    async def main():
        with pz.zone("request"):
            task = asyncio.Task(child(), loop=asyncio.get_running_loop(), **options)
            work("next")
            await task

    with pz.record() as rec:
        loop.run(main())
    middle = ["child", "request/next"] if is_eager else ["request/next", "child"]
    assert outline(rec) == ["request", *middle, "child/work"]
    assert ("child", "request") in spawners(rec)
    assert (row(rec, "child")["active_ns"] is None) == is_eager
    assert row(rec, "request")["active_ns"] is not None
    assert not warnings_of(rec)


def test_a_coroutine_that_a_job_drives_by_hand_is_unseen():
    def drive():
        coroutine = async_work()
        coroutine.send(None)
        work("between")
        with contextlib.suppress(StopIteration):
            coroutine.send(None)

    with pz.record() as rec, concurrent.futures.ThreadPoolExecutor() as pool, pz.zone("request"):
        pool.submit(drive).result()
    assert spawners(rec) == [("work", "request"), ("between", "request")]
    assert outline(rec) == ["request", "work", "between"]
    assert row(rec, "work")["active_ns"] is None


def test_anyio_and_asgiref_carry_the_link_in_both_directions():
    rec = recorded("""
        import asyncio, anyio
        from asgiref.sync import async_to_sync, sync_to_async
        def work(name):
            with pz.zone(name):
                pass
        async def view(name):
            with pz.zone(name):
                await sync_to_async(work)(name + " query")
        async def main():
            with pz.zone("asgi"):
                await anyio.to_thread.run_sync(work, "endpoint")
                await anyio.to_thread.run_sync(anyio.from_thread.run, view, "portal")
                await sync_to_async(async_to_sync(view))("inner")
        asyncio.run(main())
        with pz.zone("wsgi"):
            async_to_sync(view)("outer")
    """)
    assert spawners(rec) == [
        ("endpoint", "asgi"),
        ("portal", "asgi"),
        ("portal query", "portal"),
        ("inner", "asgi"),
        ("inner query", "inner"),
        ("outer", "wsgi"),
        ("outer query", "outer"),
    ]
    assert "wsgi/outer*/outer query*" in tree(rec)
    assert not warnings_of(rec)


GEVENT = """
    import concurrent.futures, threading, gevent.pool
    def work(name):
        with pz.zone(name):
            time.sleep(0.01)
    def serve():
        with pz.zone("request"):
            gevent.spawn(work, "greenlet").get()
            gevent.spawn(lambda: gevent.spawn_later(0.001, work, "grandchild").get()).get()
            gevent.pool.Pool(2).map(work, ["pool"])
            gevent.get_hub().threadpool.apply(work, ["threadpool"])
            with concurrent.futures.ThreadPoolExecutor(1, "", work, ["worker"]) as pool:
                pool.submit(work, "executor").result()
            thread = threading.Thread(target=work, args=["thread"])
            thread.start()
            thread.join()
            gevent.get_hub().loop.run_callback(pz.zone("hub")(lambda: None))
            gevent.sleep(0.001)
    def main():
        gevent.spawn(serve).get()
"""


@pytest.mark.unsanitized  # greenlet copies the C stack, red zones and all
@pytest.mark.parametrize(
    "start",
    [
        "main()",
        "child = os.fork()\n    if child: os.waitpid(child, 0)\n    else: main()",
    ],
    ids=["patched", "forked"],
)
def test_gevents_greenlets_and_pools_are_linked_but_not_its_threads_or_hub(start):
    rec = recorded(f"\n    from gevent import monkey; monkey.patch_all(){GEVENT}    {start}")
    linked = ["greenlet", "grandchild", "pool", "threadpool", "executor"]
    assert spawners(rec) == [(name, "request") for name in linked]
    assert {call["name"] for call in rows(rec)} == {*linked, "request", "worker", "thread", "hub"}
    assert {(call["parent_id"], call["task"]) for call in rows(rec)} == {(None, None)}
    for name in ("request", "greenlet", "executor", "thread"):
        assert row(rec, name)["task-clock"] is not None
        assert row(rec, name)["active_ns"] < row(rec, name)["duration_ns"]
    assert {call["status"] for call in task_calls(rec)} == {"ok"}
    assert not warnings_of(rec)


@pytest.mark.unsanitized
def test_a_recording_can_start_in_a_greenlet_after_monkey_patching():
    rec = recorded(
        """
        from gevent import monkey; monkey.patch_all()
        import gevent, greenlet
        def serve():
            with pz.record("rec"), pz.zone("request"):
                child = gevent.spawn(pz.zone("child")(lambda: time.sleep(60)))
                gevent.sleep(0)
                child.kill()
            assert greenlet.gettrace() is None
        gevent.spawn(serve).get()
        """,
        env={"PERFZONE_OUTPUT": ""},
    )
    assert spawners(rec) == [("child", "request")]
    assert row(rec, "request")["active_ns"] is not None
    assert [call["status"] for call in (row(rec, "child"), *task_calls(rec))] == ["cancelled"] * 2


@pytest.mark.unsanitized
@pytest.mark.parametrize("loop", ["asyncio", "uvloop"])
def test_a_greenlet_that_works_for_a_task_is_part_of_it(loop):
    rec = recorded(f"""
        import asyncio, greenlet, uvloop
        def blocking(driver):
            with pz.zone("query"):
                driver.switch(asyncio.sleep(0.001))
        async def request():
            with pz.zone("request"):
                helper = greenlet.greenlet(blocking)
                await helper.switch(greenlet.getcurrent())
                helper.switch()
        async def main():
            await asyncio.gather(request(), request())
        {loop}.run(main())
    """)
    assert outline(rec) == ["request", "request/query"] * 2
    assert all(0 < call["active_ns"] < call["duration_ns"] for call in rows(rec))
    assert not warnings_of(rec)
