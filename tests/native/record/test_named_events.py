"""Named events in zones, with known answers from the real kernel."""

import asyncio
import contextlib
import os
import shutil
import textwrap
import threading
import time
from pathlib import Path

import handmade
import pytest
from helpers import (
    MS,
    ROOT,
    assert_in_some_run,
    flat,
    join_fully,
    needs_perf,
    perfzone,
    python,
    recorded,
    row,
    rows,
    script,
    spin,
    warnings_of,
)
from machines import UNPRIVILEGED, USERS
from watched import poke, watch

import perfzone as pz
from perfzone import _meters


def counts(rec, zone, event="pokes"):
    return [call[event] for call in rows(rec, zone)]


@needs_perf
def test_each_call_has_its_own_count_and_its_childrens():
    with pz.record(events={"pokes": watch()}) as rec:
        poke(100)
        with pz.zone("outer"):
            poke(1)
            for times in range(3000):  # enough to fill several blocks
                with pz.zone("inner"):
                    poke(times % 3)
            with contextlib.suppress(KeyError), pz.zone("fails"):
                poke(5)
                raise KeyError
    assert counts(rec, "inner") == [times % 3 for times in range(3000)]
    assert counts(rec, "fails") == [5]
    assert flat(rec)["outer"]["counters"]["pokes"] == {
        "value": 3006,
        "status": "exact",
        "reason": None,
    }


@pytest.mark.parametrize("sample", [1, 2])
@needs_perf
def test_a_task_has_only_its_own_counts(sample):
    @pz.zone
    async def task(times):
        for _ in range(3):
            poke(times)
            await asyncio.sleep(0)
        pz.tag(times=times)

    async def main():
        await asyncio.gather(*map(task, range(60)))

    with pz.record(events={"pokes": watch()}, counter_sample=sample) as rec:
        asyncio.run(main())
    counted = [call for call in rows(rec) if call["pokes"] is not None]
    assert len(counted) == 60 if sample == 1 else 5 < len(counted) < 55
    assert all(call["pokes"] == 3 * call["tag.times"] for call in counted)


def test_labels_spellings_and_the_dummy():
    events = ["Faults", {"status": "cs", "a,b=%41 [x]": "minor-faults"}, "not-really-an-event"]
    with pz.record(events=events) as rec:
        for _ in range(2):
            with pz.zone("z"):
                time.sleep(0.001)
    call = rows(rec)[0]
    assert (call["Faults"], call["event.status"]) == (call["page-faults"], call["context-switches"])
    assert (call["status"], call["not-really-an-event"]) == ("ok", 42)
    assert call["a,b=%41 [x]"] is not None
    assert flat(rec)["z"]["counters"]["not-really-an-event"]["status"] == "dummy"
    assert "dummy" in str(rec.report())


@pytest.mark.unsanitized
def test_the_recorders_own_faults_are_in_no_named_event():
    source = """
        from itertools import repeat
        for name in "warm", "all":
            with pz.zone(name):
                for _ in repeat(None, 30_000):
                    with pz.zone("empty", n=1):
                        pass
    """

    def faults():
        shutil.rmtree("rec", ignore_errors=True)
        rec = recorded(source, env={"PERFZONE_EVENTS": "minor-faults,cpu-clock"})
        return row(rec, "all")["minor-faults"]

    assert_in_some_run(faults, 0)


@needs_perf
def test_a_fifth_breakpoint_is_null_unless_each_trial_counts_another_event_set():
    events = {f"b{number}": watch(number) for number in range(7)}
    with pz.record(events=events) as rec:
        for trial in (None, 0, 1):
            pz.set_attrs(trial=trial)
            with pz.zone("z"):
                for number in range(7):
                    poke(number + 1, number)
        pz.set_attrs(trial=None)
    together, first, second = ([call[label] for label in events] for call in rows(rec))
    fitting = 7 - together.count(None)
    expected = [(number + 1) for number in range(7)]
    assert together == first == expected[:fitting] + [None] * (7 - fitting)
    assert second == [None] * fitting + expected[fitting:]
    assert "every breakpoint register is taken" in warnings_of(rec)[0]


@pytest.mark.parametrize("user", ["", UNPRIVILEGED], ids=["this user", "unprivileged"])
@needs_perf
def test_migrations_are_counted_for_any_user(user):
    os.chmod(".", 0o777)
    source = """
        cpus = sorted(os.sched_getaffinity(0))
        os.sched_setaffinity(0, cpus[:1])
        with pz.record(events="sched") as rec:
            with pz.zone("moves"):
                for number in range(1, 11):
                    os.sched_setaffinity(0, [cpus[-(number % 2)]])
            with pz.zone("stays"):
                time.sleep(0.001)
        shutil.copytree(rec.path, "rec")
    """
    python("import shutil\n" + textwrap.dedent(user) + textwrap.dedent(source))
    moves = 10 if len(os.sched_getaffinity(0)) > 1 else 0
    assert [call["cpu-migrations"] for call in rows(pz.load("rec"))] == [moves, 0]


@needs_perf
def test_sampling_is_random_and_so_finds_a_slow_phase_of_the_same_period():
    with pz.record(events={"pokes": watch()}, counter_sample=10) as rec, pz.zone("parent"):
        for step in range(20_000):
            with pz.zone("step", phase=step % 10):
                poke(step % 10 == 7)
    sampled = [call for call in rows(rec, "step") if call["pokes"] is not None]
    assert len(sampled) == pytest.approx(2000, rel=0.15)
    assert {(call["tag.phase"], call["pokes"]) for call in sampled} == {
        (phase, int(phase == 7)) for phase in range(10)
    }
    counter = flat(rec)["step"]["counters"]["pokes"]
    assert (counter["status"], counter["value"]) == ("estimated", pytest.approx(2000, rel=0.4))
    assert row(rec, "parent")["pokes"] in (None, 2000)
    assert all(call["task-clock"] is not None for call in rows(rec))


@pytest.mark.unsanitized
@pytest.mark.parametrize("events", ["", "cpu-clock"])
def test_the_overhead_of_empty_children_is_estimated(events):
    rec = recorded(
        """
        def main():
            for _ in range(50):
                with pz.zone("parent"):
                    for _ in range(1000):
                        with pz.zone("child"):
                            pass
            with pz.zone("busy"):
                time.sleep(0.02)
        main()
        """,
        env={"PERFZONE_EVENTS": events},
    )
    parent, busy = flat(rec)["parent"], flat(rec)["busy"]
    # The quickest parent is the one that the machine disturbed least.
    assert 0.15 * min(counts(rec, "parent", "duration_ns")) < parent["overhead_ns"] / 50
    assert parent["overhead_ns"] <= parent["total_ns"]
    assert busy["overhead_ns"] < 50_000


def test_the_overhead_is_shown_where_it_is_much_of_a_zone():
    file = handmade.File()
    file.properties = ["cost=python 100/0", "cost=c 100/0"]
    thread = file.thread()
    thread.begin("parent", 0)
    for start_ns in range(0, 200_000, 200):
        thread.call("child", start_ns, start_ns + 40)
    thread.end(200_000)
    thread.call("busy", MS, 21 * MS)
    assert "Measuring itself took about 100µs of parent (50%)." in str(file.load().report())


PRODUCT = """
    import numpy
    matrix = numpy.ones((900, 900))
    with pz.record("rec", scope=os.environ["SCOPE"]), pz.zone("product"):
        start = time.process_time_ns()
        while time.process_time_ns() < start + 200_000_000:
            matrix @ matrix
        pz.tag(cpu_ns=time.process_time_ns() - start)
"""


@pytest.mark.unsanitized
def test_process_scope_covers_a_pool_that_is_older_than_the_recording():
    python(PRODUCT, env={"OPENBLAS_NUM_THREADS": "2", "SCOPE": "process"})
    call = row(pz.load("rec"), "product")
    # The kernel's event includes stolen time and the process's clock does not, so it may be more.
    assert call["task-clock"] + call["others.task-clock"] > 0.9 * call["tag.cpu_ns"]
    assert call["others.task-clock"] < 1.1 * call["duration_ns"]
    assert not warnings_of(pz.load("rec"), other_threads=True)


@pytest.mark.unsanitized
def test_thread_scope_warns_that_other_threads_did_work():
    python(PRODUCT, env={"OPENBLAS_NUM_THREADS": "2", "SCOPE": "thread"})
    (warning,) = warnings_of(pz.load("rec"), other_threads=True)
    assert "--scope process" in warning


@needs_perf
def test_the_caller_and_the_other_threads_old_and_new_are_shown_apart():
    def work():
        go.wait()
        spin(40)
        poke(7)

    go = threading.Event()
    old = threading.Thread(target=work)
    old.start()
    own_ns = {}
    with pz.record(events={"pokes": watch()}, scope="process") as rec:
        for name, thread in ("old", old), ("new", threading.Thread(target=work)):
            before_ns = time.thread_time_ns()
            with pz.zone(name):
                poke(2)
                go.set() if thread is old else thread.start()
                join_fully(thread)
            own_ns[name] = time.thread_time_ns() - before_ns
        with pz.zone("alone"):
            spin(60)
    for call in row(rec, "old"), row(rec, "new"):
        assert (call["pokes"], call["others.pokes"]) == (2, 7)
        assert call["task-clock"] < own_ns[call["name"]] + MS
        assert call["others.task-clock"] > 39 * MS
    # The libraries and pytest have threads too, which wake now and then.
    assert row(rec, "alone")["others.task-clock"] < 30 * MS
    assert "other threads, during" in str(rec.report())


@pytest.mark.parametrize("user", USERS)
def test_process_scope_works_for_any_user(user):
    os.chmod(".", 0o777)
    source = """
        def work():
            for _ in range(25):  # Some are spare: a sleep that a stall outlasts is no switch.
                time.sleep(0.001)
            end = time.thread_time() + 0.06
            while time.thread_time() < end:
                pass
        with pz.record(scope="process") as rec, pz.zone("z"):
            thread = threading.Thread(target=work)
            thread.start(), thread.join()
            while os.path.exists(f"/proc/self/task/{thread.native_id}"):
                time.sleep(0.001)
        shutil.copytree(rec.path, "rec")
    """
    python("import shutil, threading\n" + textwrap.dedent(USERS[user]) + textwrap.dedent(source))
    call = row(pz.load("rec"), "z")
    assert call["others.task-clock"] > 59 * MS > call["task-clock"]
    assert call["others.context-switches"] >= 20


@needs_perf
def test_a_forked_child_counts_for_itself():
    python(
        """
        from watched import poke, watch
        with pz.record("rec", events={"pokes": watch()}, scope="process"), pz.zone("parent"):
            poke(2)
            if not (pid := os.fork()):
                with pz.zone("child"):
                    poke(7)
                os._exit(0)
            os.waitpid(pid, 0)
            poke(1)
        """,
        env={"PYTHONPATH": str(ROOT / "tests/support")},
    )
    found = [(call["name"], call["pokes"], call["others.pokes"]) for call in rows(pz.load("rec"))]
    assert found == [("parent", 3, 0), ("child", 7, 0)]


@needs_perf
def test_many_threads_leave_the_program_its_descriptors():
    rec = recorded(
        """
        import resource, threading
        resource.setrlimit(resource.RLIMIT_NOFILE, (128, 128))
        before, gate = len(os.listdir("/proc/self/fd")), threading.Barrier(201)
        def work():
            with pz.zone("z"):
                gate.wait(), gate.wait()
        threads = [threading.Thread(target=work) for _ in range(200)]
        for thread in threads:
            thread.start()
        gate.wait()
        for file in [open("/dev/null") for _ in range(50)]:
            file.close()
        gate.wait()
        while len(os.listdir("/proc/self/task")) > 1:
            time.sleep(0.01)
        assert len(os.listdir("/proc/self/fd")) == before
        """,
        env={"PERFZONE_EVENTS": "minor-faults,cpu-clock"},
    )
    assert 0 < counts(rec, "z", "cpu-clock").count(None) < 200
    assert "ulimit -n" in flat(rec)["z"]["counters"]["cpu-clock"]["reason"]


@needs_perf
def test_a_program_that_closes_every_descriptor_keeps_its_own_files():
    rec = recorded(
        """
        with pz.zone("before"):
            pass
        with pz.zone("during"):
            os.closerange(3, 5000)
        files = [os.open(__file__, os.O_RDONLY) for _ in range(400)]
        with pz.zone("after"):
            pass
        pz._marks.stop()
        assert {os.lseek(file, 0, os.SEEK_CUR) for file in files} == {0}
        """,
        env={"PERFZONE_EVENTS": "cpu-clock"},
    )
    assert [call["cpu-clock"] is None for call in rows(rec)] == [False, True, True]
    assert "closed the counters' descriptors" in warnings_of(rec)[0]


@needs_perf
def test_counts_stay_exact_past_the_size_limit():
    with pz.record(events={"pokes": watch()}, max_size="1M") as rec, pz.zone("all"):
        for step in range(150_000):
            with pz.zone("step"):
                poke(step % 100 == 0)
    assert rec.report().as_dict()["retained_calls"] < 100_000
    assert [node["counters"]["pokes"]["value"] for node in flat(rec).values()] == [1500] * 2


PASSES = """
    import mmap, threading
    with open("passes", "a") as file:
        file.write("x")
    number = os.path.getsize("passes")
    def touch(count):
        pages = mmap.mmap(-1, count * mmap.PAGESIZE, flags=mmap.MAP_PRIVATE)
        pages.madvise(mmap.MADV_NOHUGEPAGE)
        with pz.zone("touch", pages=count):
            for offset in range(0, len(pages), mmap.PAGESIZE):
                pages[offset] = 1
    for count in map(int, sys.stdin.read().split()):
        thread = threading.Thread(target=touch, args=[count])
        thread.start(), thread.join()
    for _ in range(number):
        with pz.zone("varies"):
            pass
"""


@pytest.mark.unsanitized
@needs_perf
def test_passes_are_matched_only_where_the_calls_correspond():
    Path("input").write_text("100 300 200")
    Path("events.csv").write_text("first,cpu-clock\nsecond,minor-faults\n")
    options = ["--events-file", "events.csv", "--passes", "auto", "--group-size", "1"]
    with open("input") as stdin:
        perfzone("run", "-o", "rec", *options, script(PASSES), stdin=stdin)
    rec = pz.load("rec")
    assert counts(rec, "touch", "second") == pytest.approx([100, 300, 200], abs=10)
    assert None not in counts(rec, "touch", "first")
    assert counts(rec, "varies", "second") == [None]
    statuses = {zone: node["counters"]["second"]["status"] for zone, node in flat(rec).items()}
    assert statuses == {"touch": "exact", "varies": "estimated"}


@needs_perf
def test_a_failing_pass_is_the_last():
    options = ["-e", "cpu-clock,minor-faults", "--passes", "auto", "--group-size", "1"]
    result = perfzone(
        "run", "-o", "rec", *options, script("with pz.zone('z'): pass\nexit(7)"), status=7
    )
    assert "pass 2" not in result.stderr
    assert flat(pz.load("rec"))["z"]["counters"]["minor-faults"]["status"] == "missing"


def test_an_events_file_works_from_the_environment():
    Path("events.csv").write_text("answer,not-really-an-event\n")
    rec = recorded("with pz.zone('z'): pass", env={"PERFZONE_EVENTS_FILE": "events.csv"})
    assert row(rec, "z")["answer"] == 42


@pytest.mark.hardware
@pytest.mark.unsanitized
@pytest.mark.parametrize("read", ["register", "syscall"])
def test_this_machines_pmu_counts_a_loop(read, monkeypatch):
    if problem := _meters.plan_recording(b"instructions", False, 0)["events"][0]["problem"]:
        pytest.skip(problem)
    monkeypatch.setenv("PERFZONE_READ", read)
    with pz.record(events="ipc") as rec:
        for rounds in [1, 10**6] * 20:
            with pz.zone(str(rounds)):
                _meters.spin(rounds)
    short, long = (sorted(filter(None, counts(rec, str(n), "instructions"))) for n in (1, 10**6))
    assert long[len(long) // 2] - short[len(short) // 2] == pytest.approx(2 * 10**6, rel=0.002)
