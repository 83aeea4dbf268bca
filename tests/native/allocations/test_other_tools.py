"""The hooks on Python's allocators come and go, and live beside other tools that hook them."""

import sys
import sysconfig

import pytest
from helpers import needs, perfzone, python, rows, script, warnings_of

import perfzone as pz

EVENTS = "allocated-bytes,allocations"
IS_FREE_THREADED = sysconfig.get_config_var("Py_GIL_DISABLED")

# The work is the same each time, and frees enough for tracemalloc's tables to grow and shrink.
WORK = """
    import tracemalloc
    import numpy as np
    places = list(range(5000))
    def work():
        for _ in [object() for _ in places]:
            pass
        np.empty(100_000)
    def measure():
        with pz.zone("work"):
            work()
    for _ in range(20):
        work()
"""


def launched(source, *python_flags, env=None):
    command = [sys.executable, *python_flags, script(source)]
    perfzone("run", "-e", EVENTS, "-o", "rec", "--", *command, env=env)
    return pz.load("rec")


def sizes(recording, name):
    return [call["allocated-bytes"] for call in rows(recording, name)]


def assert_all_alike(found, count):
    """Python's free lists can save a call a few small blocks."""
    assert found[0] > 800_000 + 5000 * 16
    assert found == [pytest.approx(found[0], abs=1000)] * count


@pytest.mark.parametrize("python_flags", [(), ("-X", "tracemalloc")])
def test_tracemalloc_changes_no_count_however_it_starts_and_stops(python_flags):
    source = f"""{WORK}
    with pz.zone("all"):
        measure()
        for _ in range(20):
            tracemalloc.stop()
            tracemalloc.start()
        measure()
        assert tracemalloc.get_traced_memory()[1] > 5000 * 16
        tracemalloc.stop()
        measure()
    with pz.zone("work"):
        tracemalloc.start()
        work()
        tracemalloc.stop()
    """
    recording = launched(source, *python_flags)
    *whole_calls, started_inside = sizes(recording, "work")
    assert_all_alike(whole_calls, 3)
    assert started_inside == pytest.approx(whole_calls[0], rel=0.01)
    assert sizes(recording, "all")[0] > 3 * 800_000
    assert not warnings_of(recording)


@pytest.mark.parametrize("allocator", ["debug"] if IS_FREE_THREADED else ["malloc", "debug"])
def test_pythons_other_allocators_are_counted_at_the_size_that_was_asked_for(allocator):
    source = """
    size = 1000
    with pz.zone("bytes"):
        made = bytes(size)
    """
    recording = launched(source, env={"PYTHONMALLOC": allocator})
    assert sizes(recording, "bytes") == [sys.getsizeof(bytes(1000))]


# This reads and replaces the table of Python's objects, as another tool would.
TABLE = """
    import ctypes
    def table():
        found = (ctypes.c_void_p * 5)()
        ctypes.pythonapi.PyMem_GetAllocator(2, found)
        return found
"""


def test_a_call_in_which_the_hooks_are_removed_is_null_and_later_ones_count():
    source = f"""{TABLE}
    original = table()
    with pz.record("rec", events="{EVENTS}"):
        for removes in (False, True, False):
            with pz.zone("bytes"):
                if removes:
                    ctypes.pythonapi.PyMem_SetAllocator(2, original)
                bytes(10_000_000)
    """
    python(source)
    recording = pz.load("rec")
    whole = pytest.approx(10_000_000, rel=0.01)
    assert sizes(recording, "bytes") == [whole, None, whole]
    assert "another tool replaced Python's allocators" in warnings_of(recording)[0]


def test_the_hooks_are_there_only_while_allocations_are_counted():
    source = f"""{TABLE}
    original = list(table())
    with pz.record(events="minor-faults"), pz.zone("zone"):
        assert list(table()) == original
    for _ in range(30):
        with pz.record(events="memory"), pz.zone("zone"):
            assert list(table()) != original
        assert list(table()) == original
        with pz.Counters("allocations"):
            assert list(table()) != original
        assert list(table()) == original
    """
    python(source)


def test_the_hooks_come_and_go_while_other_threads_allocate():
    source = """
    import threading
    sys.setswitchinterval(1e-5)
    is_over = False
    def allocate():
        while not is_over:
            [bytes(size) for size in range(0, 2000, 20)]
    threads = [threading.Thread(target=allocate) for _ in range(2)]
    for thread in threads:
        thread.start()
    try:
        size = 1000
        def count():
            with pz.Counters("allocated-bytes") as counters:
                bytes(size)
            return counters[0]
        assert all(size < count() < 2 * size for _ in range(100))
    finally:
        is_over = True
    """
    python(source)


def test_a_subinterpreter_counts_towards_the_call_around_it():
    source = """
    try:
        import _interpreters as interpreters
    except ImportError:
        import _xxsubinterpreters as interpreters
    interpreter = interpreters.create()
    with pz.zone("inside"):
        interpreters.run_string(interpreter, "bytes(10_000_000)")
    interpreters.destroy(interpreter)
    with pz.zone("after"):
        bytes(10_000_000)
    """
    recording = launched(source)
    assert sizes(recording, "inside") == [pytest.approx(10_000_000, rel=0.05)]
    assert sizes(recording, "after") == [pytest.approx(10_000_000, rel=0.01)]


@needs("memray")
@pytest.mark.parametrize("traces_python", [False, True])
def test_memray_and_perfzone_both_see_an_allocation(traces_python):
    source = f"""
    import memray
    def measure():
        with pz.zone("bytes"):
            bytes(10_000_000)
    with memray.Tracker("memray.bin", trace_python_allocators={traces_python}):
        measure()
    measure()
    records = memray.FileReader("memray.bin").get_allocation_records()
    assert any(record.size > 10_000_000 for record in records)
    """
    assert sizes(launched(source), "bytes") == [pytest.approx(10_000_000, rel=0.01)] * 2
