"""Known answers for what Python programs allocate, with and without the preloaded library."""

import shutil
import sys
import threading
from pathlib import Path

import numpy as np
import pytest
from helpers import flat, perfzone, python, recorded, row, rows, script

import perfzone as pz
from perfzone import _marks

EVENTS = "allocated-bytes,allocations"
MEMORY = {"PERFZONE_EVENTS": EVENTS}
MB = 1_000_000
NOTHING = (0, 0)

needs_internals = pytest.mark.skipif(_marks.PUBLIC_API_ONLY, reason="it needs Python's internals")


def counts(call):
    return call["allocated-bytes"], call["allocations"]


def counted(function, **options):
    with pz.Counters(EVENTS, **options) as counters:
        function()
    return counts(counters)


def launched(source, *flags):
    shutil.rmtree("rec", ignore_errors=True)
    perfzone("run", "-e", EVENTS, "-o", "rec", *flags, script(source))
    return pz.load("rec")


# Each zone stays open until another task and another thread have done the same work.
SIDE_BY_SIDE = """
    import asyncio, threading
    import numpy as np

    places = [None] * 10_000
    def objects():
        for _ in places:
            bytes(100)
    WORK = {
        "bytes": lambda: bytes(10_000_000),
        "array": lambda: np.ones(1_250_000),
        "objects": objects,
        "read": lambda: open("five", "rb", buffering=0).read(),
    }

    def other_thread(name, done):
        WORK[name]()  # Free-threaded Python makes tables for a thread as that first needs them.
        with pz.zone(name):
            WORK[name]()
        done.release()

    async def task(name, start, done):
        with pz.zone(name):
            await asyncio.sleep(0)
            WORK[name]()
            if start:
                start.release()
                done.acquire()
            await asyncio.sleep(0)

    async def main():
        for name in WORK:
            start, done = threading.Lock(), threading.Lock()
            start.acquire(), done.acquire()
            thread = threading.Thread(target=lambda: start.acquire() and other_thread(name, done))
            thread.start()
            await asyncio.gather(task(name, start, done), task(name, None, None))
            thread.join()

    asyncio.run(main())
"""


@needs_internals
@pytest.mark.parametrize("record", [launched, lambda source: recorded(source, env=MEMORY)])
def test_each_call_has_its_own_allocations_beside_another_thread_and_task(record):
    Path("five").write_bytes(bytes(5 * MB))
    recording = record(SIDE_BY_SIDE)
    objects = 10_000 * sys.getsizeof(bytes(100))
    expected = {"bytes": 10 * MB, "array": 10 * MB, "objects": objects, "read": 5 * MB}
    for name, size in expected.items():
        found = [call["allocated-bytes"] for call in rows(recording, name)]
        assert found == [pytest.approx(size, rel=0.01)] * 3, name
    found = [call["allocations"] for call in rows(recording, "objects")]
    assert found == [pytest.approx(10_000, rel=0.01)] * 3


@needs_internals
def test_each_greenlet_has_its_own_allocations():
    source = """
        import gevent
        def work(size):
            with pz.zone("work"):
                bytes(size)
                gevent.sleep(0)
                bytes(size)
        gevent.joinall([gevent.spawn(work, size) for size in (5_000_000, 10_000_000)])
    """
    found = [call["allocated-bytes"] for call in rows(launched(source), "work")]
    assert found == pytest.approx([10 * MB, 20 * MB], rel=0.01)


EVERY_FORM = """
    import types

    def block():
        with pz.zone("block"):
            pass

    def tagged():
        with pz.zone("tagged", size=3, word="naïve"), pz.zone("inner", share=0.5):
            pz.tag(late="ça")
            pz.count("items", 3)

    @pz.zone
    def decorated(depth=20):
        if depth:
            decorated(depth - 1)

    def chosen():
        pass

    @pz.zone
    def generator(x=None):
        if x:  # This is long, so that sys.monitoring reports the yield's offset in a new int.
            x.a.a.a.a.a.a.a.a.a.a.a.a.a.a.a.a.a.a.a.a
        yield

    @types.coroutine
    def pause():
        yield

    @pz.zone
    async def coroutine(awaited):
        await awaited

    def main():
        steps = generator()
        sent = coroutine(pause()).__await__()
        with pz.zone("parent"):
            block()
            tagged()
            decorated()
            chosen()
            for _ in steps:
                pass
            for _ in sent:
                pass

    main()
    main()
"""


@pytest.mark.parametrize("flags", [("--zone", "__main__:chosen"), ("--zone", "*:chose*")])
def test_an_empty_call_has_none_in_any_form_and_adds_none_to_its_parent(flags):
    calls = rows(launched(EVERY_FORM, *flags))
    assert len({call["name"] for call in calls}) == 8
    first, second = calls[: len(calls) // 2], calls[len(calls) // 2 :]
    assert {counts(call) for call in second} == {NOTHING}
    # With sys.monitoring in use, Python allocates a little for each function as it first runs.
    callers = () if sys.version_info < (3, 12) else ("parent", "coroutine")
    assert {counts(call) for call in first if not call["name"].endswith(callers)} == {NOTHING}


def test_an_empty_call_under_auto_has_none():
    source = """
        def rest():
            time.sleep(0.001)
        rest()
        rest()
    """
    assert counts(rows(launched(source, "--auto"))[-1]) == NOTHING


def test_the_counts_repeat_from_run_to_run():
    source = """
        import ast, json, inspect, zlib
        text = inspect.getsource(json.decoder)
        for _ in range(3):
            with pz.zone("work"):
                zlib.compress(json.dumps(ast.dump(ast.parse(text)).split()).encode())
    """
    runs = [[counts(call) for call in rows(launched(source), "work")] for _ in range(2)]
    # The first call fills Python's caches and free lists, whose state the start-up can change.
    for one, other, tolerance in zip(*runs, (0.005, 0.001, 0.001), strict=True):
        assert one == pytest.approx(other, rel=tolerance)
    assert runs[0][0] > (100_000, 1000)


@needs_internals
def test_recording_collections_adds_no_allocations():
    source = """
        import gc
        places = list(range(100))
        for _ in range(2):
            with pz.zone("collect"):
                for _ in places:
                    gc.collect(0)
    """
    without = rows(recorded(source, env=MEMORY), "collect")[-1]["allocations"]
    shutil.rmtree("rec")
    recording = recorded(source, env=MEMORY | {"PERFZONE_NO_GC": ""})
    assert len(rows(recording, "gc")) >= 200
    assert rows(recording, "collect")[-1]["allocations"] < without + 10


def test_resizing_the_latest_large_block_counts_only_its_growth():
    def grow():
        buffer = bytearray()
        for _ in range(100):
            buffer += piece

    piece = bytes(100_000)
    size, _ = counted(grow)
    assert 10 * MB <= size <= 10 * MB * 1.13  # A bytearray takes an eighth more than it needs.


@pytest.mark.unsanitized
def test_a_failed_allocation_counts_nothing():
    def fail():
        with pytest.raises(MemoryError):
            bytes(2**60)

    assert counted(fail)[0] < MB


@pytest.mark.parametrize("imports_first", [True, False])
def test_arrays_count_in_every_thread_and_context_and_the_program_sees_no_change(imports_first):
    source = f"""
        import contextvars, threading
        {"import numpy" if imports_first else ""}
        with pz.record("rec", events="{EVENTS}"):
            assert ("numpy" in sys.modules) == {imports_first}
            import numpy as np
            def make():
                with pz.zone("large"):
                    array = np.zeros(1_250_000)
                with pz.zone("small"):
                    for _ in range(100):
                        np.empty(100)
                assert np._core.multiarray.get_handler_name(array) == "default_allocator"
            contextvars.Context().run(make)
            thread = threading.Thread(target=make)
            thread.start()
            thread.join()
    """
    python(source)
    found = [call["allocated-bytes"] for call in rows(pz.load("rec"))]
    assert found[0::2] == [pytest.approx(10 * MB, rel=0.01)] * 2
    assert all(100 * 800 <= size < 100 * 1200 for size in found[1::2])


def test_the_report_says_whether_malloc_was_counted():
    source = """
        import ctypes
        malloc = ctypes.CDLL(None).malloc
        with pz.zone("malloc"):
            malloc(10_000_000)
    """
    note = "malloc in extensions was not counted"
    recording = recorded(source, env=MEMORY)
    assert row(recording, "malloc")["allocated-bytes"] < MB
    assert note in " ".join(recording.report().as_dict()["notes"])
    recording = launched(source)
    assert row(recording, "malloc")["allocated-bytes"] == pytest.approx(10 * MB, rel=0.01)
    assert note not in " ".join(recording.report().as_dict()["notes"])


def test_a_forked_child_counts_its_own():
    source = """
        with pz.zone("parent"):
            if not os.fork():
                with pz.zone("child"):
                    bytes(10_000_000)
                os._exit(0)
            os.wait()
    """
    recording = launched(source)
    assert row(recording, "child")["allocated-bytes"] == pytest.approx(10 * MB, rel=0.01)
    assert row(recording, "parent")["allocated-bytes"] < MB


def test_counters_and_bench_take_them():
    assert counted(lambda: np.ones(1_250_000))[0] == pytest.approx(10 * MB, rel=0.01)
    size = 1000
    assert counts(pz.bench(lambda: bytes(size), ["memory"])) == (sys.getsizeof(bytes(size)), 1)


def allocate_on_another_thread():
    thread = threading.Thread(target=bytes, args=[10 * MB])
    thread.start()
    thread.join()


def test_the_scope_of_a_process_has_the_other_threads_too():
    assert counted(allocate_on_another_thread)[0] < MB
    size, _ = counted(allocate_on_another_thread, scope="process")
    assert 10 * MB < size < 11 * MB
    with pz.record(events=EVENTS, scope="process") as recording, pz.zone("join"):
        allocate_on_another_thread()
    call = row(recording, "join")
    assert call["allocated-bytes"] < MB
    assert 10 * MB < call["others.allocated-bytes"] < 11 * MB


def test_sampled_calls_are_exact_and_the_rest_null():
    size = 1000
    with pz.record(events=EVENTS, counter_sample=4) as recording:
        for _ in range(400):
            with pz.zone("call"):
                bytes(size)
    found = {counts(call) for call in rows(recording)}
    assert found == {(sys.getsizeof(bytes(size)), 1), (None, None)}
    assert flat(recording)["call"]["calls"] == 400


def test_another_process_or_thread_is_null_with_a_reason():
    result = perfzone("stat", "-e", "allocations", "--", "true", status=None)
    assert "inside the process that makes them" in result.stderr
    counters = pz.Counters(EVENTS)
    thread = threading.Thread(target=counters.start)
    thread.start()
    thread.join()
    assert counters["allocations"] is None
    assert "another thread" in counters.reason("allocations")
    counters.close()
