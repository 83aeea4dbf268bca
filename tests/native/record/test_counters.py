"""Known answers from the real kernel."""

import os
import shutil
import textwrap
from pathlib import Path
from tempfile import TemporaryDirectory

import pyarrow.compute as pc
import pytest
from helpers import EVENTS, MS, flat, python, row, rows
from machines import USERS

import perfzone as pz

pytestmark = pytest.mark.unsanitized  # shadow memory has page faults of its own


@pytest.fixture(params=USERS)
def measure(request):
    """Run `work()` twice, so that the interpreter has made its own allocations, and record once."""

    def measure(source):
        # Other tests call sync(). Without perf, a write-back can race with a reading of the faults.
        with TemporaryDirectory(dir="/dev/shm") as directory:
            os.chmod(directory, 0o777)
            python(
                "import mmap\n"
                + textwrap.dedent(source)
                + textwrap.dedent(USERS[request.param])
                + f"\nwork()\nwith pz.record({directory!r}):\n    work()\n"
            )
            return pz.load(shutil.copytree(directory, "rec"))

    return measure


def test_a_thousand_fresh_pages_are_a_thousand_faults(measure):
    rec = measure("""
        def work():
            pages = mmap.mmap(-1, 1000 * mmap.PAGESIZE, flags=mmap.MAP_PRIVATE)
            pages.madvise(mmap.MADV_NOHUGEPAGE)
            offsets = list(range(0, len(pages), mmap.PAGESIZE))
            with pz.zone("outer"):
                for name in "fresh", "again":
                    with pz.zone(name):
                        for offset in offsets:
                            pages[offset] = 1
    """)
    assert [call["page-faults"] for call in rows(rec)] == [1000, 1000, 0]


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
                for _ in range(50):
                    time.sleep(0.001)
                inside = switches()
            with pz.zone("kernel", least=inside - before - 2, most=switches() - before):
                pass
    """)
    sleeps, each = row(rec, "sleeps"), [call["context-switches"] for call in rows(rec, "sleep")]
    # A busy machine adds preemptions, so the exact answers are the usual call's and the kernel's.
    assert min(each) == sorted(each)[25] == 1
    assert sleeps["context-switches"] >= sum(each) >= 50
    kernel = row(rec, "kernel")
    assert (
        max(50, kernel["tag.least"])
        <= row(rec, "checked")["context-switches"]
        <= kernel["tag.most"]
    )
    assert sleeps["duration_ns"] >= 100 * MS
    assert sleeps["task-clock"] < sleeps["duration_ns"] / 10


def test_task_clock_agrees_with_the_threads_cpu_clock(measure):
    rec = measure("""
        def work():
            with pz.zone("mixed"):
                start = time.thread_time_ns()
                for _ in range(20):
                    with pz.zone("spin"):
                        sum(range(100_000))
                    time.sleep(0.001)
                pz.tag(cpu_ns=time.thread_time_ns() - start)
    """)
    mixed = row(rec, "mixed")
    assert mixed["task-clock"] == pytest.approx(mixed["tag.cpu_ns"], rel=0.05)
    assert all(0 < call["task-clock"] <= call["duration_ns"] for call in rows(rec))


def test_a_million_empty_zones_have_no_faults(measure):
    rec = measure("""
        from itertools import repeat
        def work():
            with pz.zone("all"):
                for _ in repeat(None, 1_000_000):
                    with pz.zone("empty"):
                        pass
    """)
    calls = rec.calls()
    assert pc.sum(pc.equal(calls["name"], "empty")).as_py() == 1_000_000
    assert pc.max(calls["page-faults"]).as_py() == 0
    assert calls["page-faults"].null_count < 10_000


def test_writing_the_file_back_to_disk_adds_no_faults():
    python("""
        def work():
            with pz.zone("all"):
                for _ in range(5):
                    os.sync()
                    for _ in range(200):
                        with pz.zone("empty", n=1):
                            pass
        work()
        with pz.record("rec"):
            work()
    """)
    assert row(pz.load("rec"), "all")["page-faults"] <= (0 if perf_is_allowed() else 10)


def perf_is_allowed():
    with pz.record() as rec, pz.zone("x"):
        pass
    return rec.report().as_dict()["processes"][0]["sources"]["page-faults"] == ["perf ring"]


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
