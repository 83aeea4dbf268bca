"""Reports on real programs see all of a request, whichever loop and pool it runs in."""

import pytest
from handmade_spawns import paths
from helpers import recorded, rows

from perfzone._marks import PUBLIC_API_ONLY

pytestmark = pytest.mark.skipif(PUBLIC_API_ONLY, reason="links need CPython's internals")

ASYNC_PROGRAM = """
    import asyncio, {loop}
    async def fetch():
        with pz.zone("fetch"):
            await asyncio.sleep(0.001)
    def render():
        pz.count("pages", 1)
        with pz.zone("render"):
            pass
    async def serve(number):
        with pz.zone("request", id=number):
            await asyncio.gather(fetch(), fetch())
            await asyncio.to_thread(render)
    async def main():
        await asyncio.gather(*map(serve, range(3)))
    {loop}.run(main())
"""
GEVENT_PROGRAM = """
    import gevent, gevent.pool
    def fetch():
        with pz.zone("fetch"):
            gevent.sleep(0.001)
    def render():
        pz.count("pages", 1)
        with pz.zone("render"):
            pass
    def serve(number):
        with pz.zone("request", id=number):
            pool = gevent.pool.Pool(2)
            gevent.joinall([pool.spawn(fetch), pool.spawn(fetch)])
            gevent.get_hub().threadpool.spawn(render).get()
    gevent.joinall([gevent.spawn(serve, number) for number in range(3)])
"""
PROGRAMS = {
    "asyncio": ASYNC_PROGRAM.format(loop="asyncio"),
    "uvloop": ASYNC_PROGRAM.format(loop="uvloop"),
    "gevent": GEVENT_PROGRAM,
}


def own_paths(report):
    return {path: n for path, n in paths(report.as_dict()["zones"]).items() if "gc" not in path}


@pytest.mark.parametrize("loop", PROGRAMS)
def test_where_follows_a_request_into_its_tasks_and_threads(loop):
    recording = recorded(PROGRAMS[loop])
    one = {"/request": 1, "/request/+fetch": 2, "/request/+render": 1}
    assert own_paths(recording.report(where={"id": 1})) == one
    assert own_paths(recording.report()) == {path: 3 * calls for path, calls in one.items()}
    assert [call["tag.pages"] for call in rows(recording, "request")] == [1, 1, 1]


def test_a_request_takes_the_programs_tags_from_its_tasks_and_none_of_the_recorders():
    recording = recorded("""
        import asyncio
        async def endpoint():
            await asyncio.to_thread(pz.tag, user="Ada")
        async def main():
            with pz.zone("request"):
                await asyncio.create_task(endpoint())
        asyncio.run(main())
    """)
    (request,) = rows(recording, "request")
    tags = {key: value for key, value in request.items() if key.startswith("tag.")}
    assert tags == {"tag.user": "Ada"}


@pytest.mark.parametrize("order", ["fill_pool(); fill()", "fill(); fill_pool()"])
def test_the_size_limit_keeps_the_tree_and_a_slow_calls_jobs_whichever_thread_comes_first(order):
    recording = recorded(
        f"""
        from concurrent.futures import ThreadPoolExecutor
        pool = ThreadPoolExecutor(1)
        def render(seconds):
            with pz.zone("render"), pz.zone("query"):
                time.sleep(seconds)
        def fill():
            for _ in range(150_000):
                with pz.zone("filler"):
                    pass
        def fill_pool():
            pool.submit(fill).result()
        for _ in range(5):
            with pz.zone("request"):
                pool.submit(render, 0).result()
        # These take the places of the slowest calls of their own zones.
        for _ in range(10):
            render(0.005)
        {order}
        """,
        env={"PERFZONE_MAX_SIZE": "1MiB"},
    )
    assert recording.report().as_dict()["retained_calls"] < 150_000
    assert own_paths(recording.report()) == {
        **dict.fromkeys(("/request", "/request/+render", "/request/+render/query"), 5),
        **dict.fromkeys(("/render", "/render/query"), 10),
        "/filler": 300_000,
    }
    requests = sorted(call["call_id"] for call in rows(recording, "request"))
    for name in ("render", "query"):
        spawners = filter(None, (call["spawned_by"] for call in rows(recording, name)))
        assert sorted(spawners) == requests
