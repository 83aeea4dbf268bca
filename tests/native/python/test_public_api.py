"""On a Python newer than we know, only the public API is used, and what that loses is said.

These tests are for a build with PUBLIC_API_ONLY=ON. The rest of the suite passes on that too.
"""

import asyncio
import contextvars
import json
import re
import sys
import sysconfig
import time
from pathlib import Path

import greenlet
import pytest
from helpers import (
    EVENTS,
    MS,
    ROOT,
    WITHOUT_SANITIZER,
    flat,
    outline,
    perfzone,
    recorded,
    row,
    rows,
    run,
    script,
)

import perfzone as pz
from perfzone import _marks

__test__ = _marks.PUBLIC_API_ONLY

HEADERS = Path(sysconfig.get_path("include"))
PRIVATE = re.compile(
    r"\b(?:(?:_Py|PyUnstable_|co_|gi_)\w+|context_ver|current_frame|PyASCIIObject|PyLongObject)\b"
)
PREFIX = "perfzone uses only the public API of Python {}.{}, so ".format(*sys.version_info)


def shortfalls(recording):
    warnings = recording.report().as_dict()["warnings"]
    return [text.removeprefix(PREFIX) for text in warnings if text.startswith(PREFIX)]


def has_no_counts(call):
    return [call[key] for key in ("active_ns", *EVENTS)] == [None] * 4


def private_names_in_use(version, sources):
    """CPython's private names in those of our own lines that such a Python would compile."""
    Path("version.h").write_text(
        f"#include <Python.h>\n#undef PY_VERSION_HEX\n#define PY_VERSION_HEX {version}\n"
    )
    options = ["-E", "-fdirectives-only", "-D_GNU_SOURCE", "-include", "version.h"]
    folders = [f"-I{folder}" for folder in (HEADERS, ROOT / "native", ROOT / "native/include")]
    text = run(["cc", *options, *folders, *sources], env=WITHOUT_SANITIZER).stdout
    _, *parts = re.split(r'^# \d+ "(.*)".*$', text, flags=re.MULTILINE)
    files, texts = parts[::2], parts[1::2]
    ours = (text for file, text in zip(files, texts, strict=True) if "/native/python/" in file)
    code = re.sub(r'/\*.*?\*/|"(\\.|[^"\\\n])*"', "", "".join(ours), flags=re.DOTALL)
    headers = {Path(file).name for file in files if file.startswith(f"{HEADERS}/internal/")}
    return set(PRIVATE.findall(code)) | headers


def test_a_later_python_gets_this_build_and_it_names_nothing_private():
    sources = sorted((ROOT / "native/python").rglob("*.c"))
    assert private_names_in_use("0x03630000", sources) == set()
    known = private_names_in_use("0x030e00f0", [ROOT / "native/python/marks/zone.c"])
    assert {"pycore_frame.h", "_PyStackRef", "context_ver", "co_flags"} <= known


def test_the_doctor_says_so():
    findings = json.loads(perfzone("doctor", "--format", "json").stdout)["findings"]
    (finding,) = [finding for finding in findings if finding["topic"] == "python"]
    assert finding["state"] == "limited"
    assert "through its public API alone" in finding["text"]


def test_ordinary_zones_lose_nothing_and_get_no_warning():
    @pz.zone("function")
    def function():
        with pz.zone("block", small=-1, large=2**63 - 1):
            pass
        with pz.zone("block"):
            pass

    with pz.record() as rec:
        function()
        function()
    assert outline(rec) == ["function", "function/block", "function/block"] * 2
    first = function.__code__.co_firstlineno
    assert [place["line"] for place in flat(rec)["block"]["locations"]] == [first + 2, first + 4]
    assert [call["tag.large"] for call in rows(rec, "block")] == [2**63 - 1, None] * 2
    assert all(call["active_ns"] == call["duration_ns"] for call in rows(rec))
    assert not shortfalls(rec)


def test_a_block_around_an_await_has_counts_only_if_its_coroutine_is_decorated():
    async def wait():
        with pz.zone("block"):
            await asyncio.sleep(0)

    methods = asyncio.Handle._run, asyncio.BaseEventLoop.create_task
    with pz.record() as plain:
        asyncio.run(wait())
        asyncio.run(wait())
        assert (asyncio.Handle._run, asyncio.BaseEventLoop.create_task) == methods
    with pz.record() as decorated:
        asyncio.run(pz.zone(wait)())
    assert [has_no_counts(call) for call in rows(plain)] == [True, True]
    (warning,) = shortfalls(plain)
    assert warning.endswith("has no active time or counters; decorate the function")
    assert row(decorated, "block")["task-clock"] is not None
    assert not shortfalls(decorated)


@pytest.mark.parametrize("factory", [None, getattr(asyncio, "eager_task_factory", None)])
def test_in_a_task_only_the_blocks_that_have_waited_lack_counts(factory):
    async def request(waits):
        with pz.zone("request", waits=waits):
            with pz.zone("before"):
                pass
            if waits:
                await asyncio.sleep(0)

    async def main():
        asyncio.get_running_loop().set_task_factory(factory)
        for waits in (True, False):
            await asyncio.create_task(request(waits), context=contextvars.Context())
            await request(waits)

    with pz.record() as rec:
        asyncio.run(main())
    assert outline(rec) == ["request", "request/before"] * 4
    assert [has_no_counts(call) for call in rows(rec)] == [True, False] * 2 + [False] * 4


def test_a_timeout_that_is_handled_further_in_is_not_left_out_of_the_counts():
    async def unmarked():
        try:
            async with asyncio.timeout(0):
                await asyncio.sleep(60)
        except TimeoutError:
            with pz.zone("retry"):
                await asyncio.sleep(0)

    @pz.zone("request")
    async def request():
        await unmarked()
        with pz.zone("reply"):
            pass

    async def main():
        await asyncio.gather(request(), request())

    with pz.record() as rec:
        asyncio.run(main())
    assert sorted(outline(rec)) == sorted(["request", "request/retry", "request/reply"] * 2)
    assert {call["status"] for call in rows(rec)} == {"ok"}
    assert [has_no_counts(call) for call in rows(rec, "request")] == [True, True]
    assert any("cancelled, closed or thrown into" in warning for warning in shortfalls(rec))


def test_an_async_generators_own_time_has_its_awaits_but_not_its_yields():
    @pz.zone("stream")
    async def stream():
        await asyncio.sleep(0.011)
        yield

    async def main():
        async for _ in stream():
            time.sleep(0.02)

    with pz.record() as rec:
        asyncio.run(main())
    call = row(rec, "stream")
    assert call["duration_ns"] - call["self_ns"] >= 20 * MS
    assert call["self_ns"] > call["active_ns"]
    assert not shortfalls(rec)


def test_an_async_generator_has_no_counts_if_its_yields_cannot_be_told_from_its_awaits():
    # A tracer's callback gets no events, so trying one out in there shows nothing.
    rec = recorded("""
        import asyncio
        async def stream():
            yield
        def decorate(*event):
            global stream
            sys.settrace(None)
            stream = pz.zone(stream)
        async def main():
            return [item async for item in stream()]
        sys.settrace(decorate)
        asyncio.run(main())
    """)
    assert has_no_counts(row(rec, "stream"))
    assert shortfalls(rec) == ["an async generator has no active time or counters"]


def test_if_other_tools_have_all_the_context_watchers_no_switch_is_missed():
    Path("program.py").write_text("""if True:
        import asyncio, contextlib, ctypes, greenlet
        watcher = ctypes.PYFUNCTYPE(ctypes.c_int)(lambda: 0)
        watchers = []
        with contextlib.suppress(RuntimeError):
            while True:
                watchers.append(ctypes.pythonapi.PyContext_AddWatcher(watcher))
        import perfzone as pz
        async def request():
            with contextlib.ExitStack() as stack:
                stack.enter_context(pz.zone("request"))
                await asyncio.sleep(0)
        asyncio.run(request())
        with pz.zone("switches"):
            greenlet.greenlet(int).switch()
        for each in watchers:
            ctypes.pythonapi.PyContext_ClearWatcher(each)
    """)
    run([sys.executable, "program.py"], env={"PERFZONE_OUTPUT": "rec"})
    rec = pz.load("rec")
    assert outline(rec) == ["request", "switches"]
    assert all(map(has_no_counts, rows(rec)))
    assert any(warning.startswith("with all context watchers taken") for warning in shortfalls(rec))


def test_greenlets_get_their_tracer_back_after_the_recording():
    def tracer(event, greenlets):
        pass

    before = greenlet.settrace(tracer)
    try:
        with pz.record(), pz.zone("zone"):
            assert greenlet.gettrace() is not tracer
        greenlet.greenlet(int).switch()
        assert greenlet.gettrace() is tracer
    finally:
        greenlet.settrace(before)


CHOSEN = """
    import types
    def plain():
        yield
    @types.coroutine
    def copied():
        yield
    list(plain()), list(copied())
    assert not any("zone" in repr(constant) for constant in plain.__code__.co_consts)
"""


def test_a_chosen_function_keeps_its_code_and_a_copy_of_that_is_still_the_zone():
    perfzone("run", "-o", "rec", "--zone", "program:*", script(CHOSEN))
    assert outline(pz.load("rec")) == ["program:plain", "program:copied"]
    assert not shortfalls(pz.load("rec"))


def test_a_pickler_of_code_is_warned_of():
    perfzone("run", "-o", "rec", "--zone", "program:*", script(CHOSEN + "    import cloudpickle"))
    (warning,) = shortfalls(pz.load("rec"))
    assert "do not follow a function whose code cloudpickle sends" in warning


DROPPED = """
    def function():
        pass
    class Outer:
        class Inner:
            def __private(self):
                pass
            @staticmethod
            def static():
                pass
            @property
            def member(self):
                pass
    def make():
        def inner():
            pass
        return inner
    def events_after_drop(call, function):
        # A zone's own time would decide its trial, so it is dropped by hand.
        from perfzone.instrument import markers
        markers.marker_of(function.__code__).zone._drop_as_runner()
        assert sys.monitoring.get_local_events(4, function.__code__)
        call()
        return sys.monitoring.get_local_events(4, function.__code__)
    thing = Outer.Inner()
    print(
        events_after_drop(function, function),
        events_after_drop(thing._Inner__private, Outer.Inner._Inner__private),
        events_after_drop(thing.static, Outer.Inner.static),
        events_after_drop(lambda: thing.member, Outer.Inner.member.fget),
        events_after_drop(*[make()] * 2),
    )
"""


@pytest.mark.unsanitized
def test_a_function_that_auto_drops_has_no_more_events():
    result = perfzone("run", "-o", "rec", "--auto", script(DROPPED))
    assert result.stdout == "0 0 0 0 0\n"
    (warning,) = shortfalls(pz.load("rec"))
    assert warning.startswith("--auto cannot unmark every make.<locals>.inner")
