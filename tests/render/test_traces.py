"""Exports, read back with strict parsers. test_viewers.py gives them to the real tools."""

import asyncio
import collections
import csv
import io
import os
import threading

import pytest
from awkward import AWKWARD, record_awkward_names
from handmade import AWAITS, SHARED, UNSEEN, YIELDS, File
from helpers import MS, compiled, error_line, perfzone, recorded, rows, run, strict_json
from hypothesis import given, settings
from hypothesis import strategies as st
from traces import chrome_slices, exported, speedscope_slices

import perfzone as pz


def names_and_durations(slices):
    return sorted((each.name, each.end_ns - each.start_ns) for each in slices)


def test_a_slice_has_its_calls_times_counters_tags_and_outcome():
    with pz.record() as rec:
        pz.set_attrs(trial=1, mode="old")
        with pz.zone(
            "outer", mode="new", size=-3, big=2**64 - 1, ok=True, rate=0.1, odd=float("nan")
        ):
            pz.count("items", 2)
            pz.count("items", 0.5)
            pz.tag(size=-4)
            with pytest.raises(KeyError), pz.zone("inner"):
                raise KeyError
        pz.set_attrs(trial=None, mode=None)
    outer, inner = chrome_slices(rec)
    calls = rows(rec)
    assert names_and_durations([outer, inner]) == sorted(
        (call["name"], call["duration_ns"]) for call in calls
    )
    assert inner.start_ns - outer.start_ns == calls[1]["start_ns"] - calls[0]["start_ns"]
    assert outer.args == {
        "tag.trial": 1,
        "tag.mode": "new",
        "tag.size": -4,
        "tag.big": 2**64 - 1,
        "tag.ok": True,
        "tag.rate": 0.1,
        "tag.odd": "nan",
        "tag.items": 2.5,
        **{event: calls[0][event] for event in ("task-clock", "page-faults", "context-switches")},
    }
    assert (inner.args["status"], inner.args["error"]) == ("error", "KeyError")


def test_a_frame_may_end_in_a_later_block():
    file = File()
    for indices in ((0, 1), (), (2,), (4, 5)):  # The start of frame 3 is lost.
        shared = file.thread(SHARED)
        for index in indices:
            shared.frame(index, 1000 * (index + 1))
    expected = [(f"Frame {index}", 1000) for index in (0, 1, 4)]
    assert names_and_durations(chrome_slices(file.load())) == expected


def test_threads_tasks_frames_and_queues_have_tracks_of_their_own():
    async def job(name):
        asyncio.current_task().set_name(name)
        with pz.zone("job"):
            await asyncio.sleep(0)

    async def jobs():
        await asyncio.gather(job("first"), job("second"))

    with pz.record() as rec:
        index = pz.frame()
        asyncio.run(jobs())
        for _ in range(2):
            thread = threading.Thread(target=pz.zone("work")(lambda: None), name="twin")
            thread.start()
            thread.join()
        pz.add_gpu_zone("pass", 0, 10, queue="compute")
        pz.frame()
    assert sorted(each[:2] for each in chrome_slices(rec)) == [
        ("Frames", f"Frame {index}"),
        ("GPU compute", "pass"),
        ("first", "job"),
        ("second", "job"),
        ("twin", "work"),
        ("twin", "work"),
    ]
    assert len(strict_json(exported(rec, "speedscope"))["profiles"]) == 6


STEPS = st.lists(
    st.tuples(st.sampled_from("bbeesrrg"), st.integers(0, 1), st.integers(0, 5), st.integers(0, 3)),
    max_size=60,
)


@settings(max_examples=15)
@given(STEPS)
def test_calls_that_overlap_in_any_way_all_get_slices_that_nest(steps):
    """Times tie often, calls move between threads, and GPU zones overlap their siblings."""
    file, now, paused = File(), 10, []
    threads, shared = [file.thread(), file.thread()], file.thread(SHARED)
    for number, (what, which, choice, pause) in enumerate(steps):
        thread, now = threads[which], now + pause
        if what == "b":
            thread.begin(f"call {number}", now)
        elif what == "e" and thread.stack:
            thread.end(now)
        elif what == "s" and thread.stack:
            paused.append(thread.suspend((AWAITS, YIELDS, UNSEEN)[choice % 3], now))
        elif what == "r" and paused:
            thread.resume(paused.pop(choice % len(paused)), now)
        elif what == "g":
            shared.interval(f"gpu {number}", now, now + 3 * choice, -1, which)
    rec = file.load()
    calls = {call["name"]: call for call in rows(rec)}
    for slices in (chrome_slices(rec), speedscope_slices(rec)):
        assert sorted(each.name for each in slices) == sorted(calls)
        for each in slices:
            assert each.start_ns == calls[each.name]["start_ns"]
            assert calls[each.name]["duration_ns"] in (None, each.end_ns - each.start_ns)


def test_a_generator_that_outlives_a_zone_is_the_one_to_move_aside():
    @pz.zone("numbers")
    def numbers():
        yield 1

    with pz.record() as rec:
        with pz.zone("load"):
            next(generator := numbers())
        with pz.zone("parse"):
            list(generator)
    tracks = {each.name: each.track.removeprefix("MainThread") for each in chrome_slices(rec)}
    assert tracks == {"load": "", "numbers": " (overlapping)", "parse": ""}


def test_ten_thousand_tasks_each_have_a_track():
    async def job():
        with pz.zone("job"):
            await asyncio.sleep(0)

    async def jobs():
        for _ in range(100):
            await asyncio.gather(*(job() for _ in range(100)))

    with pz.record() as rec:
        asyncio.run(jobs())
    assert len({each.track for each in chrome_slices(rec)}) == len(speedscope_slices(rec)) == 10_000


def test_processes_share_one_clock_and_a_killed_ones_calls_are_unfinished():
    rec = recorded("""
    with pz.zone("parent"):
        if not os.fork():
            with pz.zone("child"), pz.zone("last"):
                os.kill(os.getpid(), 9)
        os.wait()
    """)
    slices = {each.name: each for each in chrome_slices(rec)}
    assert slices["parent"].start_ns < slices["child"].start_ns < slices["parent"].end_ns
    assert slices["child"].args == {"status": "unfinished"}


def timed():
    """Frames 3 to 12, of 10 ms each. Each launches GPU work that runs two frames later."""
    file = File()
    thread, shared = file.thread(0), file.thread(SHARED)
    thread.begin("main", 1)
    for index in range(3, 13):
        start = index * 10 * MS
        shared.frame(index, start)
        thread.begin("step", start + MS)
        thread.tag("index", index)
        thread.call("inner", start + 2 * MS, start + 3 * MS)
        thread.end(start + 4 * MS + {5: 3, 9: 2, 10: 1}.get(index, 0) * MS)
        shared.interval("pass", start, start + MS, index, earliest_ns=start + 20 * MS)
    shared.frame(13, 130 * MS)
    thread.end(131 * MS)
    return file.load()


@pytest.mark.parametrize(
    ("options", "steps", "names"),
    [
        (["--time", "53.5ms:0.0715"], [5, 6, 7], {"inner": 1, "main": 1, "pass": 2}),
        (["--time", "120ms:"], [12], {"inner": 1, "main": 1, "pass": 3}),
        (["--frames", "5:6"], [5, 6], {"inner": 2, "main": 1, "pass": 2}),
        (["--frames", "12"], [12], {"inner": 1, "main": 1, "pass": 1}),
        (["--zone", "step", "--slowest", "2"], [5, 9], {"inner": 2}),
    ],
)
def test_every_format_takes_an_excerpt(options, steps, names):
    rec, names = timed(), {**names, "step": len(steps)}
    slices = [each for each in chrome_slices(rec, *options) if each.track != "Frames"]
    assert [each.args["tag.index"] for each in slices if each.name == "step"] == steps
    assert collections.Counter(each.name for each in slices) == names
    if options[0] == "--frames":
        assert [each.args["frame"] for each in slices if each.name == "pass"] == steps
    others = [each for each in speedscope_slices(rec, *options) if each.name != "Frame"]
    assert names_and_durations(others) == names_and_durations(slices)
    table = csv.DictReader(io.StringIO(exported(rec, "csv", *options).decode()))
    assert collections.Counter(call["name"] for call in table) == names
    nodes = strict_json(exported(rec, "hatchet", *options))
    for node in nodes:
        nodes += node["children"]
    assert {node["frame"]["name"]: node["metrics"]["calls"] for node in nodes} == names


def test_the_slowest_calls_bring_the_gpu_work_they_launched_with_arrows():
    class Timer:
        name = "Timer"
        mark, read = staticmethod(pz.now_ns), staticmethod(lambda mark: mark)

    with pz.record() as rec:
        for step in range(4):
            with pz.zone("step", step=step), pz.gpu_zone("pass", Timer, step=step):
                start = pz.now_ns()
                while step == 2 and pz.now_ns() < start + 50 * MS:
                    pass
    slowest = max(rows(rec, "step"), key=lambda call: call["duration_ns"])["tag.step"]
    events = strict_json(exported(rec, "trace", "--zone", "step", "--slowest", "1"))["traceEvents"]
    slices = {event["name"]: event for event in events if event["ph"] == "X"}
    assert [slices[name]["args"]["tag.step"] for name in ("step", "pass")] == [slowest] * 2
    launch, work = slices["launch pass"], slices["pass"]
    assert (launch["flow_out"], work["flow_in"], launch["bind_id"]) == (True, True, work["bind_id"])
    assert launch["tid"] == slices["step"]["tid"] != work["tid"]


def test_past_the_size_limit_a_trace_has_every_call_that_has_a_row():
    with pz.record("rec", max_size="1M") as rec, pz.zone("main", run=1):
        for step in range(60_000):
            with pz.zone("step", step=step), pz.zone("inner"):
                if step == 5:
                    threading.Event().wait(0.3)
    expected = sorted((call["name"], call["duration_ns"]) for call in rows(rec))
    assert (
        names_and_durations(chrome_slices(rec))
        == names_and_durations(speedscope_slices(rec))
        == expected
    )
    slowest = max(rows(rec, "step"), key=lambda call: call["duration_ns"])
    step, inner = chrome_slices(rec, "--zone", "step", "--slowest", "1")
    assert (step.args["tag.step"], inner.name) == (slowest["tag.step"], "inner")
    assert "older calls have no row" in perfzone("export", "rec", "-o", "a.json").stderr


def test_past_the_size_limit_a_slow_call_brings_all_that_is_inside_it():
    def descend(depth):
        with pz.zone(f"z{depth}"):
            return depth < 11 and descend(depth + 1)

    with pz.record("rec", max_size="1M") as rec:
        descend(0)
        for _ in range(200_000):
            with pz.zone("filler"):
                pass
    assert len(chrome_slices(rec, "--zone", "z0")) == 12


def test_awkward_names_stay_distinct_and_stay_text_in_every_format():
    rec, plain = (
        record_awkward_names(),
        {"env": {"LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"}},
    )
    names = collections.Counter(rec.calls()["name"].to_pylist())
    assert sorted(names.values()) == [1] + [2] * len(AWKWARD)
    for slices in (chrome_slices(rec, **plain), speedscope_slices(rec, **plain)):
        assert (
            collections.Counter(each.name for each in slices if not each.track.startswith("Frames"))
            == names
        )
    assert b"</script>" not in exported(rec, "trace")
    assert (
        collections.Counter(
            node["frame"]["name"] for node in strict_json(exported(rec, "hatchet", **plain))
        )
        == names
    )
    frames = strict_json(perfzone("frames", rec.path, "--format", "json", **plain).stdout)
    assert {node["name"] for node in frames["gpu"]["zones"]} == names.keys() - {"named"}
    for command in ("frames", "report"):
        lines = perfzone(command, rec.path, **plain).stdout.split("\n")
        assert all(line.isprintable() for line in lines)
        assert "[bold]" in "".join(lines)


def test_bad_utf8_from_c_reads_as_it_does_in_the_table():
    cases = [
        b"\xff",
        b"\xc3",
        b"a\xc3(",
        b"\xe0\x80\x80",
        b"\xed\xa0\x80",
        b"\xf4\x90\x80\x80",
        b"\xf0\x9f\x99",
        b"\xc0\xaf",
        b"\xf4\x8f\xbf\xbf\xe2\x82\xac",
    ]
    literals = ("".join(f"\\x{byte:02x}" for byte in case) for case in cases)
    body = "".join(f'pz_end(pz_begin("{literal}"));' for literal in literals)
    run(
        [compiled(f"#include <perfzone.h>\nint main(void) {{ {body} }}")],
        env={"PERFZONE_OUTPUT": "rec"},
    )
    expected = [case.decode("utf-8", "backslashreplace") for case in cases]
    assert [each.name for each in chrome_slices(pz.load("rec"))] == expected


@pytest.mark.parametrize(
    ("name", "start"),
    [
        ("a.json", b'{"displayTime'),
        ("A.PFTRACE", b"\n"),
        ("a.speedscope.json", b'{"$schema"'),
        ("a.hatchet.json", b"["),
    ],
)
def test_the_files_name_gives_the_format(name, start):
    perfzone("export", timed().path, "-o", name)
    with open(name, "rb") as file:
        assert file.read().startswith(start)


def test_an_empty_recording_gives_valid_files():
    os.mkdir("rec")
    with open("rec/perfzone.run", "w") as manifest:
        manifest.write("run=1\n")
    rec = pz.load("rec")
    assert (
        chrome_slices(rec) == speedscope_slices(rec) == strict_json(exported(rec, "hatchet")) == []
    )


@pytest.mark.parametrize(
    ("options", "words"),
    [
        (["--time", "2s:1s"], "such as 1.5s:2s"),
        (["--time", "2 weeks"], "such as 1.5s:2s"),
        (["--frames", "9:5"], "such as 100:120"),
        (["--frames", "50:"], "the recording has frames 3 to 13"),
        (["--slowest", "3"], "add --zone NAME"),
        (["--slowest", "0", "--zone", "step"], "from 1"),
        (["--zone", "stpe"], "step"),
        (["--frames", "3", "--time", "0:1"], "just one"),
        (["-o", "/dev/full", "--format", "perfetto"], "No space left"),
        (["-o", "a.txt"], "add --format"),
    ],
)
def test_a_bad_option_names_the_fix_and_leaves_the_old_file(options, words):
    with open("old.json", "w") as file:
        file.write("old")
    output = [] if "-o" in options else ["-o", "old.json"]
    assert words in error_line(perfzone("export", timed().path, *output, *options, status=2))
    with open("old.json") as file:
        assert file.read() == "old"
