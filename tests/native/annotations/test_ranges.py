"""Received ranges among Python's zones, tasks, generators, threads and recordings."""

import sys
import textwrap
from pathlib import Path

import pytest
from annotated import annotated, has_only_wall_time, tags_of
from helpers import MS, ROOT, outline, perfzone, python, row, rows, script, warnings_of

import perfzone as pz
from perfzone import _marks

SUPPORT = f"sys.path.append({str(ROOT / 'tests/support')!r})\nfrom nvtx_client import Client\n"

# Without CPython's internals, tasks and generators can be followed only with the GIL.
GIL_CHOICES = [True] if _marks.PUBLIC_API_ONLY else [True, False]
with_and_without_gil = pytest.mark.parametrize("keeps_gil", GIL_CHOICES)


def run_client(source, keeps_gil=True):
    start = f"{SUPPORT}import asyncio, threading\nnvtx = Client({keeps_gil})\n"
    environment = {"PERFZONE_OUTPUT": "rec", "PERFZONE_ANNOTATIONS": "1"}
    return python(start + textwrap.dedent(source), env=environment)


def received(source, keeps_gil=True):
    run_client(source, keeps_gil)
    return pz.load("rec")


def end_of(call):
    return call["start_ns"] + call["duration_ns"]


def ends_in_order(rec, *names):
    ends = [end_of(row(rec, name)) for name in names]
    return ends == sorted(ends)


@with_and_without_gil
def test_ranges_nest_with_zones_and_share_one_stack_among_loaders(keeps_gil):
    source = """
    other = Client()
    with pz.zone("zone"):
        assert nvtx.push(b"outer") == 0
        pz.tag(size=3)
        with pz.zone("between"):
            assert other.push(b"inner") == 1
            time.sleep(0.02)
            assert nvtx.pop() == 1
        assert other.pop() == 0
    """
    rec = received(source, keeps_gil)
    assert outline(rec)[-1] == "zone/outer/between/inner"
    assert tags_of(row(rec, "outer")) == {"size": 3}
    inner = row(rec, "inner")
    assert inner["duration_ns"] - inner["task-clock"] > 15 * MS
    assert warnings_of(rec) == []


def test_unmatched_pops_and_ends_give_one_warning_each_and_end_nothing():
    rec = received("""
    with pz.zone("zone"):
        assert [nvtx.pop() for _ in range(3)] == [-1] * 3
        started = nvtx.start(b"started")
        for each in (started, started, 12345, 0):
            nvtx.end(each)
        with nvtx.range("after"):
            pass
    """)
    assert outline(rec) == ["zone", "zone/started", "zone/after"]
    pop, end = warnings_of(rec)
    assert "a pop found no range open" in pop
    assert "ended twice, or had not been started" in end


def test_a_pop_on_another_thread_leaves_the_range_unfinished():
    rec = received("""
    nvtx.push(b"lost")
    thread = threading.Thread(target=nvtx.pop)
    thread.start()
    thread.join()
    """)
    assert row(rec, "lost")["status"] == "unfinished"
    assert sum("pop" in warning for warning in warnings_of(rec)) == 1


def test_started_ranges_that_nest_have_all_and_those_that_overlap_have_their_wall_time():
    rec = received("""
    outer, inner = nvtx.start(b"outer"), nvtx.start(b"inner")
    nvtx.end(inner), nvtx.end(outer)
    first, second = nvtx.start(b"first"), nvtx.start(b"second")
    nvtx.end(first)
    time.sleep(0.02)
    nvtx.end(second)
    for each in [nvtx.start(b"request") for _ in range(3)]:
        nvtx.end(each)
    """)
    assert outline(rec) == ["outer", "outer/inner", "first", "first/second", *["request"] * 3]
    assert all(row(rec, name)["task-clock"] is not None for name in ("outer", "inner", "first"))
    assert has_only_wall_time(row(rec, "second"))
    assert end_of(row(rec, "second")) - end_of(row(rec, "first")) >= 20 * MS
    assert warnings_of(rec) == []


@pytest.mark.parametrize(
    "start",
    [
        "ids = [nvtx.start(b'job') for _ in range(5000)]",
        "ids = [in_zone() for _ in range(5000)]",
        "in_thread(lambda: ids.extend(nvtx.start(b'job') for _ in range(5000)))",
    ],
    ids=["by a thread that waits", "inside zones", "by a thread that exits"],
)
def test_every_range_that_another_thread_ends_has_its_wall_time(start):
    rec = received(f"""
    def in_zone():
        with pz.zone("submit"):
            return nvtx.start(b"job")
    def in_thread(work):
        thread = threading.Thread(target=work)
        thread.start()
        thread.join()
    def finish():
        with pz.zone("finish"):
            for each in ids:
                nvtx.end(each)
    ids = []
    {start}
    in_thread(finish)
    with pz.zone("later"):
        pass
    """)
    jobs, finish = rows(rec, "job"), row(rec, "finish")
    assert len(jobs) == 5000
    assert all(map(has_only_wall_time, jobs))
    assert all(finish["start_ns"] - MS < end_of(job) < end_of(finish) + MS for job in jobs)
    assert row(rec, "later")["parent_id"] is None
    (warning,) = warnings_of(rec)
    assert "range 'job' ended on another thread" in warning


@with_and_without_gil
def test_each_task_pops_its_own_range(keeps_gil):
    source = """
    async def work(name, my_turn, next_turn):
        nvtx.push(name)
        await my_turn.wait()
        with nvtx.range("last step"):
            pass
        nvtx.pop()
        next_turn.set()
    async def main():
        a, b = asyncio.Event(), asyncio.Event()
        tasks = asyncio.gather(work(b"a", a, b), work(b"b", b, b))
        await asyncio.sleep(0)
        time.sleep(0.02)
        a.set()
        await tasks
    asyncio.run(main())
    """
    rec = received(source, keeps_gil)
    assert outline(rec) == ["a", "b", "a/last step", "b/last step"]
    assert ends_in_order(rec, "a", "b")
    for call in row(rec, "a"), row(rec, "b"):
        if _marks.PUBLIC_API_ONLY:
            assert has_only_wall_time(call)
        else:
            assert call["duration_ns"] - call["active_ns"] >= 20 * MS
    assert warnings_of(rec) == []


def test_a_started_range_may_be_ended_by_another_task():
    rec = received("""
    async def start():
        return nvtx.start(b"job")
    async def main():
        tasks.extend(asyncio.create_task(start()) for _ in range(1000))
        for each in await asyncio.gather(*tasks):
            nvtx.end(each)
        os._exit(0)
    tasks = []
    asyncio.run(main())
    """)
    assert sum(map(has_only_wall_time, rows(rec, "job"))) == 1000
    assert warnings_of(rec) == []


def test_each_greenlet_pops_its_own_range():
    rec = received("""
    from greenlet import getcurrent, greenlet
    def work(name):
        nvtx.push(name)
        getcurrent().parent.switch()
        nvtx.pop()
    a, b = greenlet(work), greenlet(work)
    a.switch(b"a"), b.switch(b"b"), a.switch(), b.switch()
    """)
    assert outline(rec) == ["a", "b"]
    assert ends_in_order(rec, "a", "b")


@with_and_without_gil
def test_a_block_in_a_generator_is_not_ended_by_its_consumer(keeps_gil):
    source = """
    def produce():
        with nvtx.range("produce"):
            yield
    generator = produce()
    with nvtx.range("first"):
        next(generator)
    with nvtx.range("second"):
        next(generator, None)
    """
    rec = received(source, keeps_gil)
    assert ends_in_order(rec, "first", "produce", "second")
    assert has_only_wall_time(row(rec, "produce"))
    assert warnings_of(rec) == []


def test_a_block_that_may_yield_unseen_has_no_counters():
    rec = received("""
    def produce():
        with nvtx.range("yields"):
            yield
        entered = nvtx.range("popped by hand")
        with nvtx.range("outer"):
            entered.__enter__()
            nvtx.pop()
    list(produce())
    """)
    assert has_only_wall_time(row(rec, "yields"))
    assert outline(rec) == ["yields", "outer", "outer/popped by hand"]
    assert ends_in_order(rec, "popped by hand", "outer")


def test_ranges_that_are_open_as_a_recording_starts_or_stops_end_no_other():
    python(
        SUPPORT
        + textwrap.dedent("""
        with pz.record("first", annotations=True):
            nvtx = Client()
            nvtx.push(b"across the end")
            started = nvtx.start(b"started")
        assert "NVTX_INJECTION64_PATH" not in os.environ
        assert nvtx.push(b"between") == 1
        with pz.record("unasked"), pz.zone("zone"), nvtx.range("unasked"):
            pass
        with pz.record("second", annotations=True), pz.zone("zone"):
            assert (nvtx.pop(), nvtx.pop()) == (1, 0)
            nvtx.end(started)
            with nvtx.range("inside"):
                pass
        """)
    )
    assert [call["status"] for call in rows(pz.load("first"))] == ["unfinished"] * 2
    assert outline(pz.load("unasked")) == ["zone"]
    assert outline(pz.load("second")) == ["zone", "zone/inside"]
    assert warnings_of(pz.load("second")) == []


def test_a_forked_child_may_end_its_parents_ranges():
    rec = received("""
    nvtx.push(b"pushed")
    started = nvtx.start(b"started")
    child = os.fork()
    nvtx.end(started)
    assert nvtx.pop() == 0
    if not child:
        with nvtx.range("child"):
            sys.exit()
    assert os.waitpid(child, 0)[1] == 0
    """)
    assert sorted(outline(rec)) == ["child", "pushed", "pushed/started"]
    assert {call["status"] for call in rows(rec)} == {"ok"}
    assert warnings_of(rec) == []


def test_names_past_the_limits_keep_their_calls_and_leave_room_for_zones():
    result = run_client("""
    for name in (None, b"", b"x" * 20_000, b"bad \\xff", *(b"%d" % at for at in range(40_000))):
        nvtx.push(name), nvtx.pop()
    with pz.zone("own"):
        pass
    """)
    names = pz.load("rec").calls().column("name").to_pylist()
    assert names[:5] == ["(unnamed)", "(unnamed)", "x" * 16384, "bad \\xff", "0"]
    assert (len(names), names[-2:]) == (40_005, ["(other zones)", "own"])
    assert (result.stderr.count("cut short"), result.stderr.count("too many")) == (1, 1)


def test_the_ids_that_pytorch_adds_to_its_operators_are_left_out():
    rec = received("""
    for name in (
        "aten::mm, seq = 3, op_id = 7, sizes = [[8, 4], [4, 2]], input_op_ids = [(5,0), (6,0)]",
        "aten::mm, op_id = 8",
        "x = 1, sizes = 2",
    ):
        with nvtx.range(name):
            pass
    """)
    assert outline(rec) == ["aten::mm", "aten::mm", "x = 1, sizes = 2"]
    assert list(map(tags_of, rows(rec))) == [{"shapes": "[[8, 4], [4, 2]]"}, {}, {}]


@pytest.mark.parametrize("command", [["true"], [sys.executable, "-c", "pass"]], ids=["c", "python"])
def test_a_run_without_ranges_says_so(command):
    report = perfzone("run", "--annotations", "--", *command).stderr
    assert report.count("--annotations recorded nothing") == 1
    assert "took up" not in report


def test_another_tool_keeps_its_variable():
    program = script(
        "print(os.environ['NVTX_INJECTION64_PATH'], os.environ['INTEL_LIBITTNOTIFY64'])"
    )
    result = perfzone("run", "--annotations", program, env={"NVTX_INJECTION64_PATH": "nsight.so"})
    nvtx, itt = result.stdout.split()
    assert (nvtx, Path(itt).name) == ("nsight.so", "libperfzone_annotations.so")
    assert " ".join(result.stderr.split()).count("leaves NVTX's ranges to the tool") == 1


def test_a_descendant_that_does_not_record_still_gets_its_levels():
    source = "nvtx = Client()\nassert [nvtx.push(b'a'), nvtx.push(b'b'), nvtx.pop()] == [0, 1, 1]\n"
    program = script(f"{SUPPORT}{source}nvtx.pop(), nvtx.pop(), nvtx.end(nvtx.start(b'c'))")
    assert rows(annotated("env", "-u", "PERFZONE_OUTPUT", sys.executable, program)) == []
