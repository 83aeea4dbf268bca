"""`peak-rss-growth`, with known answers from the real kernel."""

import ctypes
import json
import mmap
import os
import sys
from pathlib import Path

import pytest
from helpers import ROOT, WITHOUT_SANITIZER, flat, perfzone, row, rows, run, script
from machines import WITHOUT_PERF, sandboxed

import perfzone as pz

pytestmark = pytest.mark.unsanitized  # A sanitizer has memory of its own.

PEAK = "peak-rss-growth"
MIB = 1 << 20
SIZE = 24 * MIB
# The kernel adds up resident pages in batches, one for each CPU and kind of page.
SLACK = MIB + 4 * max(32, 2 * os.cpu_count()) * mmap.PAGESIZE

# getrusage's peak starts at the size of the process that called exec. A shell forks first.
_EXECUTE = "import os, sys; kept = b'x' * (150 << 20); os.execvp(sys.argv[1], sys.argv[1:])"
SMALL_LAUNCHER = ("sh", "-ec", '"$@"; :', "sh")
STARTS = {
    "small launcher": SMALL_LAUNCHER,
    "large launcher": (sys.executable, "-S", "-c", _EXECUTE),
    "without perf": (*SMALL_LAUNCHER, *WITHOUT_PERF),
}

# `fill` gives memory that is resident, in small pages. The program starts at its peak.
PRELUDE = f"""
        import mmap, threading
        os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])
        SIZE = {SIZE}
        def fresh(size):
            memory = mmap.mmap(-1, size, flags=mmap.MAP_PRIVATE)
            if os.path.exists("/sys/kernel/mm/transparent_hugepage"):
                memory.madvise(mmap.MADV_NOHUGEPAGE)
            return memory
        def fill(size):
            memory = fresh(size)
            for offset in range(0, size, mmap.PAGESIZE):
                memory[offset] = 1
            return memory
        with pz.zone("first"):
            ballast = fill(8 << 20)
"""


def about(size):
    return pytest.approx(size, abs=SLACK)


def run_program(source, start="small launcher", **env):
    return run([*STARTS[start], sys.executable, script(PRELUDE + source)], env=env)


def record(source, start="small launcher", events="memory", **env):
    run_program(source, start, PERFZONE_OUTPUT="rec", PERFZONE_EVENTS=events, **env)
    return pz.load("rec")


def growth(recording, zone):
    return flat(recording)[zone]["counters"][PEAK]["value"]


@pytest.mark.parametrize("events", ["memory", PEAK])
@pytest.mark.parametrize("start", STARTS)
def test_a_call_has_what_it_adds_to_the_peak(start, events):
    # Without perf, short calls have a reading each only if they are this far apart.
    pause_ns = 80_000 if start == "without perf" else 0
    source = f"""
        import time
        with pz.zone("temporary"):
            fill(SIZE).close()
        with pz.zone("below the peak"):
            fill(SIZE // 2).close()
        with pz.zone("past the peak"):
            kept = fill(2 * SIZE)
        zeros, buffer = open("/dev/zero", "rb", buffering=0), fresh(SIZE)
        with pz.zone("faults in the kernel"):
            zeros.readinto(buffer)
        with pz.zone("populates"):
            populated = mmap.mmap(-1, SIZE, flags=mmap.MAP_PRIVATE | mmap.MAP_POPULATE)
        slow = fresh(SIZE)
        for offset in range(0, SIZE, mmap.PAGESIZE):
            with pz.zone("a page at a time"):
                slow[offset] = 1
            with pz.zone("empty"):
                pass
            until_ns = time.monotonic_ns() + {pause_ns}
            while time.monotonic_ns() < until_ns:
                pass
    """
    recording = record(source, start, events)
    for zone in "temporary", "past the peak", "faults in the kernel", "populates":
        assert growth(recording, zone) == about(SIZE), zone
    assert growth(recording, "a page at a time") == about(SIZE)
    assert growth(recording, "below the peak") == 0
    # The kernel can add a real fault to any call, as when it moves a page.
    assert sum(call[PEAK] > 0 for call in rows(recording, "empty")) <= 2


def test_calls_that_share_a_reading_lack_their_growth():
    source = """
        memory = fresh(SIZE)
        with pz.zone("all"):
            for offset in range(0, SIZE, mmap.PAGESIZE):
                with pz.zone("a page"):
                    memory[offset] = 1
                for _ in range(10):
                    with pz.zone("uses up the readings"):
                        sum(range(100))
    """
    recording = record(source, "without perf")
    shared = [call for call in rows(recording, "a page") if call["page-faults"] is None]
    assert {call[PEAK] for call in shared} == {None}
    assert "-e page-faults counts every" in flat(recording)["a page"]["counters"][PEAK]["reason"]
    assert growth(recording, "all") == about(SIZE)


@pytest.mark.parametrize("start", STARTS)
def test_growth_goes_to_the_thread_or_task_that_caused_it(start):
    source = """
        import asyncio
        kept = []
        begun, done = threading.Barrier(3), threading.Event()
        def sleep():
            with pz.zone("sleeps"):
                begun.wait()
                done.wait()
        def compute():
            with pz.zone("computes"):
                begun.wait()
                while not done.is_set():
                    sum(range(1000, 2000))
        async def wait(event):
            with pz.zone("awaits"):
                await event.wait()
        async def grow(event):
            with pz.zone("grows"):
                begun.wait()
                kept.append(fill(SIZE))
                await asyncio.sleep(0)
            event.set()
        async def main():
            event = asyncio.Event()
            await asyncio.gather(wait(event), grow(event))
        for work in sleep, compute:
            threading.Thread(target=work).start()
        asyncio.run(main())
        done.set()
    """
    recording = record(source, start)
    assert growth(recording, "grows") == about(SIZE)
    for zone in "sleeps", "computes", "awaits":
        assert growth(recording, zone) == about(0), zone


def test_threads_that_grow_together_each_have_their_part():
    source = """
        kept = []
        together = threading.Barrier(2)
        def grow(name, size):
            with pz.zone(name):
                together.wait()
                kept.append(fill(size))
                together.wait()
        threading.Thread(target=grow, args=["small", SIZE]).start()
        grow("large", 2 * SIZE)
    """
    recording = record(source)
    assert growth(recording, "small") == about(SIZE)
    assert growth(recording, "large") == about(2 * SIZE)


def test_huge_pages_count_in_full():
    source = """
        memory = mmap.mmap(-1, SIZE, flags=mmap.MAP_PRIVATE)
        if os.path.exists("/sys/kernel/mm/transparent_hugepage"):
            memory.madvise(mmap.MADV_HUGEPAGE)
        with pz.zone("huge"):
            for offset in range(0, SIZE, mmap.PAGESIZE):
                memory[offset] = 1
    """
    assert growth(record(source), "huge") == about(SIZE)


def test_resetting_the_kernels_peak_gives_no_false_growth():
    source = """
        with pz.zone("resets"):
            fill(SIZE).close()
        with open("/proc/self/clear_refs", "w") as file:
            file.write("5")
        with pz.zone("below the old peak"):
            fill(SIZE // 2).close()
        with pz.zone("past it"):
            fill(2 * SIZE).close()
    """
    recording = record(source)
    assert growth(recording, "below the old peak") == 0
    assert growth(recording, "past it") == about(SIZE)


def test_a_forked_child_has_a_peak_of_its_own():
    source = """
        with pz.zone("parent"):
            fill(3 * SIZE).close()
        if not os.fork():
            with pz.zone("first"):
                more = fill(8 << 20)
            with pz.zone("child"):
                fill(SIZE).close()
            os._exit(0)
        os.wait()
    """
    assert growth(record(source), "child") == about(SIZE)


def test_the_other_threads_growth_is_shown_apart():
    source = """
        kept = []
        with pz.zone("waits"):
            thread = threading.Thread(target=lambda: kept.append(fill(SIZE)))
            thread.start()
            thread.join()
    """
    call = row(record(source, PERFZONE_SCOPE="process"), "waits")
    assert (call[PEAK], call[f"others.{PEAK}"]) == (about(0), about(SIZE))


def test_each_of_several_meters_sees_all_of_the_growth():
    source = f"""
        meters = [
            pz.Counters("{PEAK}"), pz.Counters("{PEAK}"), pz.Counters("{PEAK}", scope="process")
        ]
        with meters[0], meters[1], meters[2]:
            fill(SIZE).close()
        child = os.fork()
        if not child:
            with pz.Counters("{PEAK}", pid=os.getppid()) as idle:
                pass
            print(idle[0], *(meter[0] for meter in meters), flush=True)
            os._exit(0)
        os.wait()
    """
    found = list(map(int, run_program(source).stdout.split()))
    assert found == [about(0), about(SIZE), about(SIZE), about(SIZE)]


def test_stat_gives_a_programs_peak_unless_its_own_hides_that():
    def stat(*command):
        perfzone("stat", "-e", PEAK, "-o", "out.json", "--", *command)
        return json.loads(Path("out.json").read_text())["counters"][PEAK]

    large = stat(sys.executable, "-S", "-c", f"b'x' * {150 * MIB}")
    assert 150 * MIB < large["value"] < 190 * MIB
    small = stat("true")
    assert small["value"] is None
    assert "`perfzone run -e memory` has no such limit" in small["reason"]


def test_a_sandbox_that_counts_no_faults_gives_null():
    counter = flat(record("", events=PEAK, **sandboxed()))["first"]["counters"][PEAK]
    assert counter["value"] is None
    assert "gVisor" in counter["reason"]


def test_the_division_between_threads():
    flags = ["-shared", "-fPIC", f"-I{ROOT}/native", "-o", "share.so"]
    run(["cc", ROOT / "native/counters/peak_share.c", *flags], env=WITHOUT_SANITIZER)
    function = ctypes.CDLL(os.path.abspath("share.so")).pz_peak_share
    function.restype = ctypes.c_uint64

    def share(growth, own_faults, other_faults, allocated_bytes=0, allocations=0):
        interval = (ctypes.c_uint64 * 5)(
            growth, own_faults, other_faults, allocated_bytes, allocations
        )
        return round(function(interval, ctypes.c_uint64(4096)) / MIB)

    assert share(100 * MIB, 0, 50) == 0
    assert share(100 * MIB, 50, 0) == 100
    # Half of both threads' small pages only brought the process back to its peak.
    assert share(40 * MIB, 15_360, 5120) == 30
    # One thread has 100 MiB of huge pages, and the other 10 MiB of small objects.
    assert share(110 * MIB, 50, 2560, 100 * MIB, 1) == 100
    assert share(110 * MIB, 2560, 50, 500 * MIB, 5_000_000) == 10
    # With no allocation to go by, a thread has what the others' few faults cannot explain.
    assert share(100 * MIB, 50, 2) == 96
    assert share(100 * MIB, 2, 50) == 0
