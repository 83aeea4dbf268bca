"""Frames: from files with known answers, and from the history of a running program."""

import asyncio
import json
import mmap
import os
import signal
import threading
import time
from pathlib import Path

import pytest
from handmade import SHARED, File
from helpers import MS, error_line, perfzone, python, recorded, row, rows, spin, strict_json
from hypothesis import given
from hypothesis import strategies as st

import perfzone as pz


@pytest.fixture(autouse=True)
def usual_settings():
    yield
    pz.set_frame_history(300)
    pz.set_enabled(cpu=True, gpu=True)


def from_scenario(scenario):
    file, frames = File(), scenario["frames"]
    shared, names = file.thread(SHARED), dict(enumerate(scenario["thread_names"]))
    for frame in frames:
        shared.frame(frame["index"], frame["start"])
        for zone in frame["gpu"]:
            times = zone["start"], zone["end"]
            shared.interval(
                zone["name"], *times, frame["index"], zone["depth"], "Queue", frame["start"]
            )
    if frames:
        shared.frame(frames[-1]["index"] + 1, frames[-1]["end"])
    zones = [zone for frame in frames for zone in frame["cpu"]]
    for number in sorted({zone["thread"] for zone in zones}):
        thread, own = (
            file.thread(number, names.get(number, "")),
            [z for z in zones if z["thread"] == number],
        )
        begins = [(zone["start"], 1, zone["depth"], zone["name"]) for zone in own]
        for ns, is_begin, _, name in sorted(begins + [(z["end"], 0, -z["depth"], "") for z in own]):
            thread.begin(name, ns) if is_begin else thread.end(ns)
    return file.load()


def scenario_named(golden, name):
    (found,) = [each for each in golden("frames.json")["scenarios"] if each["name"] == name]
    return found


def close_to(value):
    if isinstance(value, dict):
        return {key: close_to(item) for key, item in value.items()}
    if isinstance(value, list):
        return list(map(close_to, value))
    return pytest.approx(value, rel=1e-9) if isinstance(value, float) else value


def tree(frames, gpu=False):
    return [(row.depth, row.name) for row in frames.rows(gpu=gpu)]


@pytest.mark.parametrize("name", ["main", "empty"])
def test_ernies_scenarios_match_in_json_text_and_rows(golden, name):
    scenario = scenario_named(golden, name)
    rec, upstream = from_scenario(scenario["input"]), scenario["upstream"]
    assert rec.frames(brief=True).as_dict() == close_to(upstream["report"])
    printed = perfzone("frames", rec.path, "--brief", "--format", "json").stdout
    assert json.loads(printed) == close_to(upstream["report"])
    for case in upstream["texts"]:
        depth, min_ms = case["filter"]["depth"], case["filter"]["min_ms"]
        sort = "total" if case["filter"]["by_time"] else "first"
        frames = rec.frames(depth=depth, min_ms=min_ms, sort=sort)
        if name != "empty":  # Only --brief prints a tree that has no frames.
            assert str(frames).startswith(case["text"])
        assert [
            {key: getattr(row, key) for key in ("depth", "name", "parent")} for row in frames.rows()
        ] == case["cpu_rows"]
        options = "--depth", depth, "--min-ms", min_ms, "--sort", sort
        assert perfzone("frames", rec.path, "--brief", *options).stdout == case["text"]


def test_ernies_open_parent_keeps_its_children(golden):
    frames = from_scenario(scenario_named(golden, "defect_open_parent")["input"]).frames()
    assert [row[:4] for row in frames.rows()] == [
        ("Main", 0, 5.5, 1),
        ("Job", 1, 5.5, 0.5),
        ("A", 2, 0.5, 0.5),
        ("B", 2, 1.0, 0.5),
    ]


def test_ernies_early_zone_starts_before_its_frame_in_a_trace(golden):
    scenario = scenario_named(golden, "defect_starts_before_origin")
    rec = from_scenario(scenario["input"])
    assert rec.frames(brief=True).as_dict() == close_to(scenario["upstream"]["report"])
    trace = strict_json(perfzone("export", rec.path, "--format", "trace").stdout)
    starts = {event["name"]: event["ts"] for event in trace["traceEvents"] if event["ph"] == "X"}
    assert starts["Job"] - starts["Frame 5"] == -2000


def hundred_frames():
    """Each is 10 ms. Physics takes 30 more in frame 40, and no zone 20 more in frame 70."""
    file, now = File(), MS
    shared, thread = file.thread(SHARED), file.thread(0, "Main")
    thread.begin("main", now // 2)
    for index in range(100):
        shared.frame(index, now)
        extra = 30 * MS if index == 40 else 0
        thread.begin("update", now + MS)
        thread.begin("physics", now + 2 * MS)
        thread.count(1, 3)
        thread.end(now + 4 * MS + extra)
        thread.end(now + 5 * MS + extra)
        now += 10 * MS + extra
        if index == 70:
            now += 20 * MS
    shared.frame(100, now)
    return file.load()


def test_percentiles_the_budget_and_what_grew():
    frames = hundred_frames().frames(budget="16.6ms")
    found = frames.as_dict()
    assert found["frame_ms"] == {"min": 10, "p50": 10, "p90": 10, "p95": 10, "p99": 30, "max": 40}
    assert found["budget"] == {"ms": 16.6, "over": 2, "frames": [40, 70]}
    assert [
        (
            frame["index"],
            frame["ms"],
            [(each["path"], each["ms"] - each["typical_ms"]) for each in frame["grew"]],
        )
        for frame in found["slowest"]
    ] == [(40, 40, [(["main", "update", "physics"], 30)]), (70, 30, [([], 20)])]
    assert "+30.0ms  main > update > physics, on Main" in str(frames)
    assert "Over the budget of 16.6ms: 2 of 100 frames (2.0%)." in str(frames)
    assert "Worst first: 40 (40.0ms), 70 (30.0ms)." in str(frames)
    assert max(map(len, str(frames).splitlines())) <= 100


def test_of_many_frames_over_the_budget_the_worst_are_named():
    file, now = File(), MS
    shared = file.thread(SHARED)
    for index in range(501):
        shared.frame(index, now)
        now += 20 * MS + index * MS // 10 if index % 4 == 0 and index < 492 else 10 * MS
    frames = file.load().frames(budget="60fps")
    text = " ".join(str(frames).split())
    assert "123 of 500 frames (24.6%). Worst first: 488 (68.8ms), 484 (68.4ms), " in text
    assert "460 (66.0ms) and 115 more. --format json lists them all." in text
    assert frames.as_dict()["budget"]["frames"] == list(range(0, 492, 4))


def test_a_slow_frame_within_the_budget_is_not_explained():
    text = str(hundred_frames().frames(budget="35ms"))
    assert "Frame 40:" in text
    assert "Frame 70:" not in text


@pytest.mark.parametrize(
    ("budget", "over"), [(25, 2), ("35", 1), ("0.035s", 1), ("30fps", 1), ("60Hz", 2)]
)
def test_a_budget_is_a_time_or_a_rate(budget, over):
    assert hundred_frames().frames(budget=budget).as_dict()["budget"]["over"] == over


def test_a_zone_around_every_frame_shows_what_is_inside_it():
    frames = hundred_frames().frames(last=10)
    assert list(frames.times_ms()) == list(range(90, 100))
    assert [row[:4] for row in frames.rows()] == [
        ("Main", 0, 4, 1),
        ("main", 1, 4, 0),
        ("update", 2, 4, 1),
        ("physics", 3, 2, 1),
    ]
    assert frames.as_dict()["cpu"]["zones"][0]["counters"]["page-faults"] == 3
    assert "No call of main ended in these frames" in str(frames)


def test_a_counter_that_one_call_lacks_is_missing():
    file = File()
    shared, thread = file.thread(SHARED), file.thread(0)
    for index in range(2):
        shared.frame(index, 100 * index + 1)
        thread.begin("work", 100 * index + 10)
        thread.count(2, 5)
        if index:
            thread.gap(1)
        thread.end(100 * index + 20)
    shared.frame(2, 201)
    (node,) = file.load().frames().as_dict()["cpu"]["zones"]
    assert node["counters"] == {"task-clock": 10, "page-faults": None, "context-switches": 5}


def test_a_frame_whose_end_is_lost_is_left_out():
    file = File()
    shared, thread = file.thread(SHARED), file.thread(0)
    for index in (0, 1, 3, 4):
        shared.frame(index, 100 * index + 1)
    for index in range(5):
        thread.call("work", 100 * index + 10, 100 * index + 20)
    rec = file.load()
    assert list(rec.frames().times_ms()) == [0, 3]
    assert rec.calls()["frame"].to_pylist() == [0, None, None, 3, 4]


def test_frames_are_numbered_from_zero_whether_or_not_anything_records():
    result = python("""
    print(pz.frame_index(), pz.frame(), pz.frame(), pz.frame_index(), pz.thread_names())
    with pz.record() as rec:
        print(pz.frame(), pz.frame(), pz.thread_names())
    print(list(rec.frames().times_ms()))
    """)
    assert result.stdout.splitlines() == ["None 0 1 1 []", "2 3 ['MainThread']", "[2]"]
    assert os.listdir() == ["program.py"]


def test_a_call_belongs_to_the_frame_in_which_it_ends():
    with pz.record() as rec:
        with pz.zone("before"):
            pass
        first = pz.frame()
        with pz.zone("spanning"):
            pz.frame()
        for _ in range(2000):
            with pz.zone("last", expected=pz.frame_index()):
                pass
            index = pz.frame()
            with pz.zone("first", expected=index):
                pass
    assert (row(rec, "before")["frame"], row(rec, "spanning")["frame"]) == (None, first + 1)
    assert all(call["frame"] == call["tag.expected"] for call in rows(rec)[2:])
    assert "The run has 2,001 frames" in str(rec.report())


PLANS = st.recursive(
    st.sampled_from(["frame", "read", "gpu"]),
    lambda inner: st.tuples(st.sampled_from("abc"), st.lists(inner, max_size=4)),
    max_leaves=25,
)


@given(st.lists(PLANS, max_size=8))
def test_the_history_the_file_and_the_calls_agree(plans):
    def follow(plan):
        if plan == "frame":
            pz.frame()
        elif plan == "read":
            rec.frames()
        elif plan == "gpu":
            pz.add_gpu_zone("pass", now := pz.now_ns(), now + 7)
        else:
            with pz.zone(plan[0]):
                for inner in plan[1]:
                    follow(inner)

    with pz.record(in_memory=True, events="none") as rec:
        first = pz.frame()
        for plan in plans:
            follow(plan)
        frames = pz.frame() - first
        live = rec.frames().as_dict()
    assert live == rec.frames().as_dict()
    assert live["cpu"]["frames"] == frames

    paths, totals = {None: ()}, {}
    for call in rows(rec):
        path = paths[call["call_id"]] = (*paths[call["parent_id"]], call["name"])
        totals[path] = totals.get(path, 0) + call["duration_ns"]
    found, path = {}, []
    for each in rec.frames(depth=99).rows()[1:]:
        path[each.depth - 1 :] = [each.name]
        found[tuple(path)] = round(each.ms * frames * MS)
    gpu_ns = live["gpu"]["ms"] * live["gpu"]["frames"] * MS
    assert (totals.pop(("pass",), 0), totals) == (round(gpu_ns), found)


def test_the_history_has_a_length_and_can_be_cleared():
    with pz.record() as rec:
        first = pz.frame()
        for _ in range(400):
            with pz.zone("old"):
                pass
            pz.frame()
        assert list(rec.frames().times_ms()) == list(range(first + 100, first + 400))
        pz.set_frame_history(1)
        assert list(rec.frames(last=5).times_ms()) == [first + 399]
        with pz.zone("old"):
            pass
        pz.clear_frame_history()
        assert rec.frames().rows() == []
        with pz.zone("new"):
            pass
        assert pz.frame() == first + 401
        assert tree(rec.frames())[1:] == [(1, "new")]
    assert rec.frames().as_dict()["cpu"]["frames"] == 401


def test_the_history_follows_busy_threads_across_blocks():
    def work(number):
        pz.set_thread_name(f"worker {number}")
        for _ in range(20_000):
            with pz.zone("outer"), pz.zone("inner"):
                pass

    pz.set_frame_history(1_000_000)
    with pz.record() as rec:
        pz.frame()
        threads = [threading.Thread(target=work, args=[number]) for number in range(4)]
        for thread in threads:
            thread.start()
        while any(thread.is_alive() for thread in threads):
            pz.frame()
            rec.frames(last=1).rows()
            time.sleep(0.0005)
        pz.frame()
        names, live = pz.thread_names(), rec.frames()
    assert sorted(names[1:]) == [f"worker {number}" for number in range(4)]
    assert [each.name for each in live.rows() if not each.depth] == names[1:]
    calls = [round(each.calls * len(live.times_ms())) for each in live.rows() if each.depth]
    assert calls == [20_000] * 8
    assert live.rows() == rec.frames().rows()


def test_the_history_follows_tasks_that_began_before_it():
    async def job():
        for _ in range(6):
            with pz.zone("job"):
                await asyncio.sleep(0)
                with pz.zone("step"):
                    pass

    async def main():
        jobs = asyncio.gather(job(), job())
        await asyncio.sleep(0)
        while not jobs.done():
            pz.frame()
            rec.frames()
            await asyncio.sleep(0)
        pz.frame()
        return rec.frames().rows()

    with pz.record() as rec:
        live = asyncio.run(main())
    assert [each[:2] for each in live[1:]] == [("job", 1), ("step", 2)]
    assert live == rec.frames().rows()


def test_counters_are_for_each_frame():
    with pz.record() as rec:
        for _ in range(4):
            pz.frame()
            with mmap.mmap(-1, 200 * mmap.PAGESIZE) as pages:
                pages.madvise(mmap.MADV_NOHUGEPAGE)
                with pz.zone("touch"):
                    for page in range(200):
                        pages[page * mmap.PAGESIZE] = 1
                    spin(2)
        pz.frame()
        live = rec.frames().as_dict()["cpu"]
    assert live == rec.frames().as_dict()["cpu"]
    counters = live["zones"][0]["children"][0]["counters"]
    assert counters["page-faults"] == sum(call["page-faults"] for call in rows(rec)) / 4 >= 200
    assert counters["task-clock"] >= 1.5 * MS


def test_the_switches_are_separate_and_can_be_read_back():
    with pz.record() as rec:
        for cpu, gpu in [(True, False), (False, True), (False, False)]:
            pz.set_enabled(cpu=cpu)
            pz.set_enabled(gpu=gpu)
            assert pz.get_enabled() == {"cpu": cpu, "gpu": gpu}
            pz.frame()
            with pz.zone(f"cpu {cpu}"):
                pz.add_gpu_zone(f"gpu {gpu}", 0, 5)
        pz.frame()
    assert sorted(rec.calls()["name"].to_pylist()) == ["cpu True", "gpu True"]
    assert len(rec.frames().times_ms()) == 3


def test_a_view_has_only_its_own_frames():
    with pz.record(in_memory=True) as whole:
        pz.frame()
        pz.frame()
        with pz.record("part") as part:
            first = pz.frame()
            with pz.zone("work"):
                pass
            pz.frame()
            assert list(part.frames().times_ms()) == [first]
        pz.frame()
    assert list(pz.load("part").frames().times_ms()) == [first]
    assert len(whole.frames().times_ms()) == 4


def test_in_memory_nothing_is_left_even_by_a_kill_and_children_stay_out():
    Path("tmp").mkdir()
    result = python(
        """
        import subprocess
        with pz.record(in_memory=True) as rec:
            pz.frame()
            with pz.zone("parent"):
                subprocess.run([sys.executable, "-c", "import perfzone as pz; pz.frame()"])
                if not os.fork():
                    with pz.zone("child"):
                        pz.frame()
                    os._exit(0)
                os.wait()
            pz.frame()
            print([row.name for row in rec.frames().rows()], len(rec.calls()), flush=True)
            os.kill(os.getpid(), 9)
        """,
        env={"TMPDIR": os.path.abspath("tmp")},
        status=-signal.SIGKILL,
    )
    assert (result.stdout, result.stderr) == ("['MainThread', 'parent'] 1\n", "")
    assert sorted(map(str, Path().rglob("*"))) == ["program.py", "tmp"]


@pytest.mark.parametrize("write", ["mapped", "buffered"])
def test_past_the_size_limit_the_newest_frames_are_whole(monkeypatch, write):
    monkeypatch.setenv("PERFZONE_WRITE", write)
    with pz.record(max_size="1M") as rec, pz.zone("main"):
        for _ in range(3000):
            index = pz.frame()
            for _ in range(50):
                with pz.zone("work"):
                    pass
            pz.add_gpu_zone("inner", 10 * index + 1, 10 * index + 3, depth=1)
            pz.add_gpu_zone("outer", 10 * index, 10 * index + 5)
        pz.frame()
    frames = rec.frames()
    assert 100 < len(frames.times_ms()) < 3000
    assert [(each.name, each.calls) for each in frames.rows()[1:]] == [("main", 0), ("work", 50)]
    assert [each[:4] for each in frames.rows(gpu=True)] == [
        ("outer", 0, 5e-6, 1),
        ("inner", 1, 2e-6, 1),
    ]
    assert "only the newest frames" in str(frames)


def test_each_process_has_its_own_frames():
    rec = recorded("""
    def run(name, frames):
        for _ in range(frames + 1):
            pz.frame()
            with pz.zone(name):
                pass

    run("parent", 2)
    if not os.fork():
        run("child", 5)
        os._exit(0)
    os.wait()
    """)
    assert tree(rec.frames())[1:] == [(1, "child")]
    parent = rows(rec, "parent")[0]["pid"]
    assert f"--pid` chooses among the 1 other: {parent}." in " ".join(str(rec.frames()).split())
    assert tree(rec.frames(pid=parent))[1:] == [(1, "parent")]


def test_a_recording_with_no_frames_says_how_to_mark_them():
    with pz.record("rec"):
        pass
    assert "Call pz.frame()" in perfzone("frames").stdout


@pytest.mark.parametrize(
    ("option", "value", "words"),
    [
        ("--last", "0", "from 1"),
        ("--depth", "-1", "from 0"),
        ("--min-ms", "nan", "0 or more"),
        ("--sort", "size", "choose from first, total"),
        ("--budget", "soon", "16.6ms or 60fps"),
        ("--budget", "0fps", "16.6ms or 60fps"),
        ("--pid", "7", "it has 42"),
    ],
)
def test_a_bad_option_names_the_fix(option, value, words):
    result = perfzone("frames", hundred_frames().path, f"{option}={value}", status=2)
    assert words in error_line(result)


def test_bad_settings_raise():
    with pytest.raises(ValueError, match="1 to 1000000 frames, not 0"):
        pz.set_frame_history(0)
    with pytest.raises(TypeError):
        pz.set_frame_history("many")
    with pytest.raises(ValueError, match="give just one"), pz.record("rec", in_memory=True):
        pass
