"""pz.ASGIMiddleware: what the server and the application see of it, and how each request ends."""

import asyncio
import contextlib
import inspect

import pytest
import trio
import uvicorn
from gateways import call_asgi, call_wsgi, outcome, scope_for, serve_asgi
from helpers import error_line, outline, perfzone, row, rows, script

import perfzone as pz
from perfzone import _marks

OK = 200, "ok", None
HUNG_UP = 499, "cancelled", None

START = {"type": "http.response.start", "status": 200}
SIZED = START | {"headers": [(b"content-length", b"1")]}
PART = {"type": "http.response.body", "body": b"a", "more_body": True}
LAST = {"type": "http.response.body"}
DISCONNECT = {"type": "http.disconnect"}
ACCEPT = {"type": "websocket.accept"}
CLOSE = {"type": "websocket.close"}
DENIAL = {"type": "websocket.http.response.start", "status": 401}
RECEIVE = "receive"


def scripted(*steps):
    """An application that sends each message, raises each exception, and marks each other name."""

    async def application(scope, receive, send):
        for step in steps:
            if isinstance(step, dict):
                await send(step)
            elif step == RECEIVE:
                await receive()
            elif isinstance(step, str):
                with pz.zone(step):
                    pass
            else:
                raise step

    return pz.ASGIMiddleware(application)


@pytest.mark.parametrize(
    ("steps", "expected"),
    [
        ([START, PART, LAST], OK),
        ([KeyError], (500, "error", "KeyError")),
        ([START, PART, KeyError], (500, "error", "KeyError")),
        ([START, LAST, KeyError], OK),
        ([], (500, "error", None)),
        ([START, PART], (500, "error", None)),
        ([START | {"status": 500}, LAST], (500, "ok", None)),
        ([asyncio.CancelledError], HUNG_UP),
        ([RECEIVE], HUNG_UP),
        ([RECEIVE, KeyError], HUNG_UP),
        ([START, PART, RECEIVE, LAST], HUNG_UP),
        ([SIZED, PART, RECEIVE, LAST], OK),
        ([START, LAST, RECEIVE], OK),
    ],
)
def test_how_a_request_ends(steps, expected):
    with pz.record() as recording, contextlib.suppress(KeyError, asyncio.CancelledError):
        asyncio.run(serve_asgi(scripted(*steps), scope_for(), DISCONNECT))
    assert outcome(row(recording, "request")) == expected


@pytest.mark.parametrize(
    ("steps", "expected"),
    [
        ([ACCEPT, CLOSE], (101, "ok", None)),
        ([ACCEPT, RECEIVE], (101, "ok", None)),
        ([ACCEPT, RECEIVE, KeyError], (101, "cancelled", None)),
        ([ACCEPT, KeyError], (101, "error", "KeyError")),
        ([CLOSE], (403, "ok", None)),
        ([DENIAL, {"type": "websocket.http.response.body"}], (401, "ok", None)),
        ([RECEIVE], HUNG_UP),
    ],
)
def test_how_a_websocket_ends(steps, expected):
    scope = scope_for(kind="websocket")
    with pz.record() as recording, contextlib.suppress(KeyError):
        asyncio.run(serve_asgi(scripted(*steps), scope, {"type": "websocket.disconnect"}))
    assert outcome(row(recording, "request")) == expected


@pytest.mark.parametrize(
    "steps",
    [
        [START, PART, "inside", LAST],
        [START, "inside", {"type": "http.response.pathsend", "path": "/file"}],
        [START | {"trailers": True}, LAST, "inside", {"type": "http.response.trailers"}],
    ],
)
def test_a_call_ends_with_the_last_message(steps):
    with pz.record() as recording:
        sent = call_asgi(pz.ASGIMiddleware(scripted(*steps, "background")))
    assert sent == [step for step in steps if step != "inside"]
    assert outline(recording) == ["request", "request/inside", "background"]


def test_lifespan_is_no_request():
    with pz.record() as recording:
        call_asgi(scripted(START, LAST))
        asyncio.run(serve_asgi(scripted("startup"), {"type": "lifespan"}))
    assert outline(recording) == ["request", "startup"]


def test_a_send_that_fails():
    async def send(message):
        raise ConnectionResetError

    with pz.record() as recording, pytest.raises(ConnectionResetError):
        asyncio.run(scripted(START)(scope_for(), None, send))
    assert outcome(row(recording, "request")) == HUNG_UP


def test_send_and_receive_work_as_the_servers_own_do():
    async def application(scope, receive, send):
        assert inspect.iscoroutinefunction(send)
        assert await asyncio.create_task(receive()) == {"type": "http.request"}
        waiting = asyncio.create_task(receive())
        await asyncio.sleep(0)
        waiting.cancel()
        with pytest.raises(asyncio.CancelledError):
            await waiting
        receive().close()
        await send(message=START)
        await asyncio.create_task(send(LAST))

    with pz.record() as recording:
        assert call_asgi(pz.ASGIMiddleware(application)) == [START, LAST]
    assert outcome(row(recording, "request")) == OK


def test_a_response_that_another_task_sends_under_trio():
    async def application(scope, receive, send):
        async with trio.open_nursery() as nursery:
            nursery.start_soon(scripted(START, LAST), scope, receive, send)
        raise KeyError

    with pz.record() as recording, pytest.raises(KeyError):
        trio.run(serve_asgi, pz.ASGIMiddleware(application), scope_for())
    assert outcome(row(recording, "request")) == OK


def test_a_server_whose_functions_return_futures():
    def later(message=DISCONNECT):
        future = asyncio.Future()
        asyncio.get_running_loop().call_soon(future.set_result, message)
        return future

    with pz.record() as recording:
        asyncio.run(scripted(START, LAST)(scope_for(), later, later))
        asyncio.run(scripted(RECEIVE)(scope_for(), later, later))
    assert list(map(outcome, rows(recording))) == [OK, HUNG_UP]


def test_the_request_is_current_in_its_tasks_and_threads_and_not_in_the_next():
    found, following = [], []

    async def find():
        return _marks.current_request()

    async def application(scope, receive, send):
        handles = [await find(), await asyncio.create_task(find())]
        if not _marks.PUBLIC_API_ONLY:  # That build does not follow a pool's jobs.
            loop = asyncio.get_running_loop()
            handles.append(await loop.run_in_executor(None, _marks.current_request))
        found.append({*handles, await asyncio.to_thread(_marks.current_request)})
        await send(START)
        await send(LAST)
        assert await find() is None

    async def send_and_start_the_next(message):
        if message is LAST:
            following.append(asyncio.create_task(serve_asgi(wrapped, scope_for())))
            await following[0]

    wrapped = pz.ASGIMiddleware(application)
    with pz.record() as recording:
        asyncio.run(wrapped(scope_for(), None, send_and_start_the_next))
    (first,), (second,) = found
    assert len({first, second, None}) == 3
    assert list(map(outcome, rows(recording))) == [OK, OK]
    assert [call["spawned_by"] for call in rows(recording)] == [None, None]


def test_uvicorn_knows_the_interface():
    config = uvicorn.Config(scripted(), log_config=None)
    config.load()
    assert config.interface == "asgi3"


@pytest.mark.parametrize(
    ("call", "application"),
    [
        (call_asgi, scripted(START, LAST)),
        (call_wsgi, pz.WSGIMiddleware(lambda environ, start: start("200 OK", []) and [])),
    ],
)
def test_only_what_is_asked_for_is_captured(call, application):
    target = "/login?user=ann&password=hunter2&next=https://bob:hunter2@example.org/"
    headers = {"user_agent": "curl", "cookie": "hunter2", "referer": "http://a:hunter2@b/"}
    with pz.record("asked", capture=["url", "header:User-Agent", "header:Referer"]) as asked:
        call(application, target, **headers)
    with pz.record("plain") as plain:
        call(application, target, **headers)

    tags = row(asked, "request")
    assert tags["tag.url"] == target.replace("hunter2", "***")
    assert (tags["tag.header.user-agent"], tags["tag.header.referer"]) == (
        "curl",
        "http://a:***@b/",
    )
    for recording, private in [(asked, b"hunter2"), (plain, b"user=ann"), (plain, b"curl")]:
        assert not any(private in file.read_bytes() for file in recording.path.glob("*.pzr"))


@pytest.mark.parametrize("item", ["body", "header", "header:", "header:a b"])
def test_a_capture_that_is_not_known_is_refused(item):
    with pytest.raises(ValueError, match="give url, sql or header:NAME"):
        pz.record(capture=item)
    assert repr(item) in error_line(perfzone("run", "--capture", item, script(""), status=2))


@pytest.mark.parametrize(("status", "is_advised"), [(200, True), (404, False)])
def test_the_report_says_how_to_give_routes_if_no_answered_request_has_one(status, is_advised):
    with pz.record() as recording:
        call_asgi(scripted(START | {"status": status}, LAST))
    notes = recording.report().as_dict()["notes"]
    assert any("route=" in note for note in notes) == is_advised
