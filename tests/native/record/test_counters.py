"""Known answers from the real kernel."""

import os
import shutil
import statistics
import textwrap
from pathlib import Path
from tempfile import TemporaryDirectory

import pytest
from helpers import EVENTS, MS, assert_in_some_run, flat, python, row, rows
from machines import USERS

import perfzone as pz

pytestmark = pytest.mark.unsanitized  # shadow memory has page faults of its own


@pytest.fixture(params=USERS)
def measure(request):
    """Run `work()` twice, so that the interpreter has made its own allocations, and record once."""

    def measure(source):
        # This avoids the disk. Without perf, a write-back can race with a reading of the faults.
        with TemporaryDirectory(dir="/dev/shm") as directory:
            os.chmod(directory, 0o777)
            python(
                "import mmap\n"
                + textwrap.dedent(source)
                + textwrap.dedent(USERS[request.param])
                + f"\nwork()\nwith pz.record({directory!r}):\n    work()\n"
            )
            shutil.rmtree("rec", ignore_errors=True)
            return pz.load(shutil.copytree(directory, "rec"))

    return measure


def test_a_thousand_fresh_pages_are_a_thousand_faults(measure):
    source = """
        def touch():
            pages = mmap.mmap(-1, 1000 * mmap.PAGESIZE, flags=mmap.MAP_PRIVATE)
            pages.madvise(mmap.MADV_NOHUGEPAGE)
            offsets = list(range(0, len(pages), mmap.PAGESIZE))
            with pz.zone("outer"):
                for name in "fresh", "again":
                    with pz.zone(name):
                        for offset in offsets:
                            pages[offset] = 1
        def work():
            touch()  # Starting the recording has changed what memory the interpreter has free.
            touch()
    """

    def faults():
        return measure(source).calls()["page-faults"].to_pylist()[3:]

    assert_in_some_run(faults, [1000, 1000, 0])


def test_fifty_sleeps_are_fifty_switches_and_almost_no_cpu(measure):
    rec = measure("""
        import resource
        def switches():
            return sum(resource.getrusage(resource.RUSAGE_THREAD)[-2:])
        def work():
            with pz.zone("sleeps"):
                for _ in range(50):
                    with pz.zone("sleep"):
                        time.sleep(0.002)
            before = switches()
            with pz.zone("checked"):
                first = switches()
                for _ in range(50):
                    time.sleep(0.001)
                last = switches()
            with pz.zone("kernel", least=last - first, most=switches() - before):
                pass
    """)
    sleeps, each = row(rec, "sleeps"), [call["context-switches"] for call in rows(rec, "sleep")]
    # A busy machine adds preemptions, and a sleep that a pause of the host outlasts is no switch.
    # So the exact answers are the usual call's and the kernel's.
    assert sorted(each)[5] == sorted(each)[25] == 1
    assert sleeps["context-switches"] >= sum(each)
    kernel = row(rec, "kernel")
    assert (
        45 <= kernel["tag.least"] <= row(rec, "checked")["context-switches"] <= kernel["tag.most"]
    )
    assert sleeps["duration_ns"] >= 100 * MS
    assert sleeps["duration_ns"] - sleeps["task-clock"] > 80 * MS
    assert statistics.median(call["task-clock"] for call in rows(rec, "sleep")) < 0.2 * MS


def test_task_clock_agrees_with_the_threads_cpu_clock(measure):
    rec = measure("""
        def work():
            before = time.thread_time_ns()
            with pz.zone("mixed"):
                first = time.thread_time_ns()
                for _ in range(20):
                    with pz.zone("spin"):
                        sum(range(100_000))
                    time.sleep(0.001)
                last = time.thread_time_ns()
            with pz.zone("kernel", least=last - first, most=time.thread_time_ns() - before):
                pass
    """)
    kernel = row(rec, "kernel")
    assert 0.95 * kernel["tag.least"] < row(rec, "mixed")["task-clock"] < 1.05 * kernel["tag.most"]
    assert all(0 < call["task-clock"] <= call["duration_ns"] for call in rows(rec, "spin"))
    assert all(call["task-clock"] <= call["duration_ns"] for call in rows(rec))


def test_a_million_empty_zones_have_no_faults(measure):
    source = """
        from itertools import repeat
        def make_calls(outer, inner):
            with pz.zone(outer):
                for name, calls in inner:
                    for _ in repeat(None, calls):
                        with pz.zone(name):
                            pass
        def work():
            make_calls("warm-up", (("warm-up", 1000),))
            make_calls("all", (("empty", 900_000), ("last", 100_000)))
    """

    def faults():
        rec = measure(source)
        in_each = rec.calls("last")["page-faults"]
        assert flat(rec)["empty"]["calls"] + len(in_each) == 1_000_000
        zones = flat(rec)
        totals = {zones[name]["counters"]["page-faults"]["value"] for name in ("all", "empty")}
        return totals | set(in_each.drop_null().to_pylist()), in_each.null_count < 1000

    assert_in_some_run(faults, ({0}, True))


def test_writing_the_file_back_to_disk_adds_no_faults():
    source = """
        import glob
        def work(path):
            with open(path, "rb") as file:
                for _ in range(5):
                    with pz.zone("written back"):
                        os.fdatasync(file)
                        for _ in range(200):
                            with pz.zone("empty", n=1):
                                pass
        work(__file__)
        with pz.record("rec"):
            work(*glob.glob("rec/*.pzr"))
    """

    def faults():
        shutil.rmtree("rec", ignore_errors=True)
        python(source)
        # In the first call, the interpreter may still take new memory.
        return [call["page-faults"] for call in rows(pz.load("rec"), "written back")[1:]]

    assert_in_some_run(faults, [0] * 4)


def test_a_refusal_of_perf_is_explained():
    python(
        textwrap.dedent(USERS["perf refused"]) + "with pz.record('rec'), pz.zone('x'):\n    pass"
    )
    report = pz.load("rec").report().as_dict()
    (warning,) = report["warnings"]
    assert "Operation not permitted" in warning
    assert report["processes"][0]["sources"]["page-faults"] == ["getrusage"]


def test_a_plain_call_takes_sixteen_bytes():
    with pz.record("rec"):
        for _ in range(1_000_000):
            with pz.zone("x"):
                pass
    size = sum(file.stat().st_size for file in Path("rec").iterdir())
    assert 16 <= size / 1_000_000 <= 17.5


def test_events_none_leaves_time_alone():
    with pz.record(events="none") as rec, pz.zone("x"):
        pass
    assert not set(EVENTS) & set(rec.calls().column_names)
    assert flat(rec)["x"]["counters"] == {}
    assert row(rec, "x")["duration_ns"] >= 0
