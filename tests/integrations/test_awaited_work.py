"""explain follows a real call into the work that it waited for.

The slow calls wait together, and for long enough that a starved machine cannot hide all of that.
"""

import asyncio
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
import uvloop
from helpers import needs, recorded

import perfzone as pz
from perfzone._marks import PUBLIC_API_ONLY

pytestmark = pytest.mark.skipif(PUBLIC_API_ONLY, reason="links need CPython's internals")

SLOW_SECONDS = 0.5
QUICK, SLOW = [0] * 20, [SLOW_SECONDS] * 4


def children_named(recording):
    found = recording.explain("request", tail=len(SLOW) / len(QUICK + SLOW)).as_dict()
    return [cause["name"] for cause in found["causes"] if cause["kind"] == "child"]


def block(seconds):
    with pz.zone("fetch"):
        time.sleep(seconds)


async def sleep(seconds):
    with pz.zone("fetch"):
        await asyncio.sleep(seconds)


async def forgotten():
    with pz.zone("forgotten"):
        await asyncio.sleep(1000)


async def gathered(seconds):
    await asyncio.gather(sleep(seconds), asyncio.sleep(0))


async def grouped_in_a_thread(seconds):
    async with asyncio.TaskGroup() as group:
        group.create_task(asyncio.to_thread(block, seconds))


@pytest.mark.parametrize("loop", [asyncio, uvloop], ids=["asyncio", "uvloop"])
@pytest.mark.parametrize("wait", [gathered, grouped_in_a_thread])
def test_an_awaited_task_is_the_cause_and_a_forgotten_one_is_not(loop, wait):
    background = []

    async def request(seconds):
        with pz.zone("request"):
            background.append(asyncio.create_task(forgotten()))
            await wait(seconds)

    async def serve():
        for seconds in QUICK:
            await request(seconds)
        await asyncio.gather(*map(request, SLOW))

    with pz.record("rec"):
        loop.run(serve())
    assert children_named(pz.load("rec")) == ["fetch"]


@pytest.mark.parametrize("runs_loop", [False, True], ids=["result", "asyncio.run"])
def test_a_job_or_task_that_a_thread_waited_for_is_the_cause(runs_loop):
    def request(seconds):
        with pz.zone("request"):
            if runs_loop:
                asyncio.run(gathered(seconds))
            else:
                jobs.submit(block, seconds).result()

    with pz.record("rec"), ThreadPoolExecutor(4) as jobs, ThreadPoolExecutor(4) as requests:
        list(requests.map(request, QUICK + SLOW))
    assert children_named(pz.load("rec")) == ["fetch"]


@needs("gevent")
def test_a_greenlet_that_was_joined_is_the_cause():
    recording = recorded(f"""
        import gevent

        def fetch(seconds):
            with pz.zone("fetch"):
                gevent.sleep(seconds)

        def request(seconds):
            with pz.zone("request"):
                gevent.joinall([gevent.spawn(fetch, seconds), gevent.spawn(gevent.sleep)])

        for seconds in {QUICK}:
            request(seconds)
        gevent.joinall([gevent.spawn(request, seconds) for seconds in {SLOW}])
    """)
    assert children_named(recording) == ["fetch"]


@needs("fastapi")
def test_a_def_endpoint_behind_starlettes_middleware_is_the_cause():
    recording = recorded(f"""
        import asyncio, fastapi, httpx

        app = fastapi.FastAPI()

        @app.middleware("http")
        async def pass_on(request, call_next):
            return await call_next(request)

        @app.get("/")
        def endpoint(seconds: float):
            with pz.zone("fetch"):
                time.sleep(seconds)

        async def ask_all():
            transport = httpx.ASGITransport(pz.ASGIMiddleware(app))
            async with httpx.AsyncClient(transport=transport, base_url="http://app") as client:
                for seconds in {QUICK}:
                    await client.get("/", params=dict(seconds=seconds))
                await asyncio.gather(*(client.get("/", params=dict(seconds=s)) for s in {SLOW}))

        asyncio.run(ask_all())
    """)
    assert children_named(recording) == ["fetch"]
