"""GPU zones with known times: added by hand, and from scripted timers."""

import asyncio
import random
import sys
import threading

import pytest
from helpers import MS, flat, outline, perfzone, python, row, rows, warnings_of

import perfzone as pz
from perfzone.integrations.gpu import collector

DEVICE_ORIGIN_NS = 77 * 10**9


class Device:
    """A queue that takes as long as it is told to, and that has to be told to finish."""

    name = "Scripted"

    def __init__(self):
        self.now, self.finished, self.reads = DEVICE_ORIGIN_NS, 0, 0

    def run(self, ns):
        self.now += ns

    def finish(self):
        self.finished = self.now

    def mark(self):
        self.now += 1
        return self.now

    def read(self, mark):
        self.reads += 1
        return mark if mark <= self.finished else None


def gpu_tree(rec):
    return [(each.depth, each.name, each.ms) for each in rec.frames().rows(gpu=True)]


def test_results_that_come_frames_later_and_in_any_order_find_their_frame_and_parent():
    zones = [("scene", 0, 6, 0), ("shadows", 0, 2, 1), ("light", 2, 5, 1), ("post", 7, 8, 0)]
    with pz.record() as rec:
        first = pz.frame()
        for _ in range(5):
            index = pz.frame()
            if index < first + 2:
                continue
            for name, start, end, depth in random.Random(index).sample(zones, 4):
                pz.add_gpu_zone(name, start * MS, end * MS, frame=index - 2, depth=depth)
        live = gpu_tree(rec)
    expected = [(0, "scene", 6), (1, "shadows", 2), (1, "light", 3), (0, "post", 1)]
    assert live == gpu_tree(rec) == expected
    assert rec.frames().as_dict()["gpu"]["frames"] == 4
    scenes = rows(rec, "scene")
    assert sorted(call["frame"] for call in scenes) == list(range(first, first + 4))
    assert {(call["duration_ns"], call["self_ns"], call["queue"]) for call in scenes} == {
        (6 * MS, MS, "Queue")
    }
    assert {
        call[key] for call in scenes for key in ("tid", "cpu", "task-clock", "page-faults")
    } == {None}


def test_an_added_zone_is_placed_between_its_frame_and_its_arrival():
    with pz.record() as rec:
        before = pz.now_ns()
        pz.frame()
        began = pz.now_ns()
        while pz.now_ns() < began + MS:
            pass
        pz.add_gpu_zone("device", DEVICE_ORIGIN_NS, DEVICE_ORIGIN_NS + 1000)
        pz.add_gpu_zone("cpu", began, began + 5, clock="cpu", queue="Other")
        pz.add_gpu_zone("impossible", 0, 10**12, queue="Third")
        after = pz.now_ns()
    call = row(rec, "device")
    assert before < call["start_ns"] < began
    assert MS - 1000 <= call["start_error_ns"] < after - before
    assert (row(rec, "cpu")["start_ns"], row(rec, "cpu")["start_error_ns"]) == (began, 0)
    assert row(rec, "impossible")["start_error_ns"] is None
    assert "GPU queue Third (its clock is not aligned" in str(rec.report())


def test_queues_stay_apart_and_overlapping_children_count_once():
    with pz.record() as rec:
        pz.frame()
        pz.add_gpu_zone("draw", 0, 100, queue="graphics")
        pz.add_gpu_zone("a", 10, 60, depth=1, queue="graphics")
        pz.add_gpu_zone("b", 40, 80, depth=1, queue="graphics")
        pz.add_gpu_zone("copy", 20, 30, depth=1, queue="transfer")
        pz.frame()
    assert sorted(outline(rec)) == ["copy", "draw", "draw/a", "draw/b"]
    assert row(rec, "draw")["self_ns"] == 30
    assert sorted(name for depth, name, _ in gpu_tree(rec) if not depth) == ["graphics", "transfer"]
    queues = rec.report().as_dict()["queues"]
    assert {queue["name"]: queue["zones"][0]["name"] for queue in queues} == {
        "graphics": "draw",
        "transfer": "copy",
    }


def test_a_zone_for_a_frame_that_left_the_history_is_counted_and_kept():
    with pz.record() as rec:
        first = pz.frame()
        for _ in range(302):
            pz.frame()
        for index in range(first, first + 3):
            pz.add_gpu_zone("late", 0, MS, frame=index)
        live = rec.frames().as_dict()
    assert (live["gpu"]["frames"], live["gpu_lost"]["late"]) == (1, 2)
    assert rec.frames().as_dict()["gpu"]["frames"] == 3
    (warning,) = warnings_of(rec)
    assert warning.startswith("2 GPU zones came for a frame that had left")


@pytest.mark.parametrize(
    ("arguments", "options", "error", "words"),
    [
        (("x", 5, 4), {}, ValueError, "ends before it starts"),
        (("x", -1, 4), {}, ValueError, "start_ns must be a whole number"),
        (("x", 0, float("nan")), {}, ValueError, "end_ns must be a whole number"),
        (("x", "0", 4), {}, TypeError, "start_ns must be an int"),
        (("x", 0, 4), {"depth": -1}, ValueError, "depth"),
        (("x", 0, 4), {"frame": 1.5}, ValueError, "frame"),
        (("x", 0, 4), {"clock": "wall"}, ValueError, "'cpu' for that of"),
        (("x", 0, 4), {"queue": ""}, ValueError, "queue's name"),
        (("x", 0, 4), {"size": []}, TypeError, "tag 'size'"),
        ((3, 0, 4), {}, TypeError, "zone's name"),
    ],
)
def test_bad_input_raises_recording_or_not(arguments, options, error, words):
    with pytest.raises(error, match=words):
        pz.add_gpu_zone(*arguments, **options)
    with pz.record() as rec, pytest.raises(error, match=words):
        pz.add_gpu_zone(*arguments, **options)
    assert not rows(rec)


def test_a_gpu_zone_shares_a_name_with_a_cpu_zone_and_nothing_else():
    with pz.record("rec") as rec:
        for step in range(300):
            with pz.zone("draw"):
                slow, start = step % 50 == 7, step * 100 * MS
                blur = (9 if slow else 1) * MS + step
                pz.add_gpu_zone("blur", start, start + blur, depth=1)
                pz.add_gpu_zone("draw", start, start + blur + MS, quality="high" if slow else "low")
    nodes = {(node["name"], node["gpu"]): node for node in rec.report().as_dict()["flat"]}
    assert [nodes["draw", gpu]["calls"] for gpu in (False, True)] == [300, 300]
    assert nodes["draw", True]["share"] == nodes["draw", False]["share"] == 1
    assert nodes["draw", True]["counters"]["task-clock"]["value"] is None
    assert "quality=high on the GPU" in str(rec.report(by="quality"))

    causes = rec.explain("gpu:draw", tail="2%", by_thread=True).as_dict()["causes"]
    assert {cause["kind"]: cause["name"] for cause in causes} == {"child": "blur", "tag": "quality"}
    assert rec.explain("blur").as_dict()["calls"] == rec.explain("draw").as_dict()["calls"] == 300
    perfzone("check", "rec", "gpu:draw: min >= 2ms", "draw: min < 2ms", "blur: calls == 300")


def test_totals_are_exact_past_the_size_limit():
    with pz.record(max_size="1M") as rec:
        for step in range(20_000):
            start, index = step * 1000, pz.frame()
            pz.add_gpu_zone("inner", start + 1, start + 101, depth=1)
            pz.add_gpu_zone("outer", start, start + (900 if step == 5 else 200), step=step)
    (outer,) = rec.report().as_dict()["zones"]
    assert (outer["calls"], outer["total_ns"]) == (20_000, 20_000 * 200 + 700)
    assert [(child["calls"], child["total_ns"]) for child in outer["children"]] == [
        (20_000, 2_000_000)
    ]
    slowest = max(rows(rec, "outer"), key=lambda call: call["duration_ns"])
    assert (slowest["tag.step"], slowest["frame"]) == (5, index - 19_994)
    assert len(rows(rec, "outer")) < 20_000


def test_the_error_of_alignment_is_kept_past_the_size_limit():
    device = Device()
    with pz.record(max_size="1M") as rec:
        with pz.gpu_zone("early", device):
            device.run(10)
        device.finish()
        (before,) = rec.report().as_dict()["queues"]
        for _ in range(200_000):
            with pz.zone("filler"):
                pass
    (after,) = rec.report().as_dict()["queues"]
    assert after["start_error_ns"] == before["start_error_ns"] != 0


def test_a_timer_is_never_waited_for_and_its_zones_keep_their_launch():
    device = Device()
    with pz.record() as rec:
        first = pz.frame()
        pz.set_attrs(level=1)
        with pz.zone("render"), pz.gpu_zone("scene", device, size=3):
            device.run(10)
            with pz.gpu_zone("shadows", device):
                device.run(20)
            pz.frame()
            with pz.gpu_zone("light", device):
                device.run(40)
        pz.set_attrs(level=None)
        pz.frame()
        assert not gpu_tree(rec)
        device.finish()
        assert [name for _, name, _ in gpu_tree(rec)] == ["scene", "shadows", "light"]
    assert sorted(outline(rec)) == ["render", "scene", "scene/light", "scene/shadows"]
    calls = [row(rec, name) for name in ("scene", "shadows", "light")]
    assert [(call["duration_ns"], call["frame"] - first) for call in calls] == [
        (75, 0),
        (21, 0),
        (41, 1),
    ]
    assert {(call["spawned_by"], call["tag.level"]) for call in calls} == {
        (row(rec, "render")["call_id"], 1)
    }
    assert calls[0]["tag.size"] == 3
    assert flat(rec)["scene"]["locations"][0]["file"] == __file__
    assert not warnings_of(rec)


def test_with_no_recording_or_the_switch_off_a_timer_is_not_touched():
    device = Device()
    with pz.gpu_zone("x", device):
        pass
    with pz.record():
        pz.set_enabled(gpu=False)
        with pz.gpu_zone("x", device):
            pz.set_enabled(gpu=True)
    with pz.record(only="y"), pz.gpu_zone("x", device):
        pass
    assert (device.now, device.reads) == (DEVICE_ORIGIN_NS, 0)


def test_what_never_resolves_is_counted_and_holds_up_nothing_else():
    device = Device()
    reads = device.read
    device.read = lambda mark: (
        None if mark in (DEVICE_ORIGIN_NS + 1, DEVICE_ORIGIN_NS + 6) else reads(mark)
    )
    with pz.record() as rec:
        for name in ("no begin", "whole", "no end"):
            with pz.gpu_zone(name, device):
                pass
        device.finish()
    assert {call["name"]: call["status"] for call in rows(rec)} == {
        "whole": "ok",
        "no end": "unfinished",
    }
    assert rec.report().as_dict()["gpu_lost"] == {"unresolved": 2, "skipped": 0, "late": 0}
    assert warnings_of(rec)[0].startswith("no result came for 2 GPU zones")


def test_a_device_that_never_answers_does_not_fill_the_memory():
    device = Device()
    with pz.record() as rec:
        for _ in range(4200):
            with pz.gpu_zone("lost", device):
                pass
        assert sum(len(queue.trees) for queue in collector._queues.values()) <= 4096
    assert rec.report().as_dict()["gpu_lost"]["unresolved"] == 4200
    assert device.reads < 100 * 4200


@pytest.mark.parametrize("method", ["mark", "read"])
def test_a_timer_that_fails_does_not_break_the_program(method, capfd):
    device = Device()
    setattr(device, method, lambda *_: 1 / 0)
    with pz.record() as rec:
        for _ in range(3):
            with pz.gpu_zone("x", device):
                pass
    assert rec.report().as_dict()["gpu_lost"]["unresolved"] == 3
    assert (
        capfd.readouterr().err
        == "perfzone: a GPU zone could not be timed: ZeroDivisionError: division by zero\n"
    )


def test_tasks_and_threads_on_one_queue_do_not_adopt_each_others_zones():
    device, meeting = Device(), threading.Barrier(2)

    async def task(name):
        with pz.gpu_zone(name, device):
            await asyncio.sleep(0)
            with pz.gpu_zone("inner", device):
                await asyncio.sleep(0)

    async def tasks():
        await asyncio.gather(task("a"), task("b"))

    def thread(name):
        with pz.gpu_zone(name, device):
            meeting.wait()
            with pz.gpu_zone("inner", device):
                meeting.wait()

    device.finished = float("inf")
    with pz.record() as rec:
        asyncio.run(tasks())
        other = threading.Thread(target=thread, args=["c"])
        other.start()
        thread("d")
        other.join()
    assert sorted(outline(rec)) == [f"{name}{inner}" for name in "abcd" for inner in ("", "/inner")]


def test_the_last_results_are_collected_as_a_program_exits_and_not_by_its_children():
    python(
        """
        class Timer:
            name, ready = "Timer", False
            def mark(self): return pz.now_ns()
            def read(self, mark): return mark if self.ready else None
            def flush(self): self.ready = True

        with pz.gpu_zone("last", Timer()):
            pass
        if not os.fork():
            sys.exit()
        os.wait()
        """,
        env={"PERFZONE_OUTPUT": "rec"},
    )
    assert outline(pz.load("rec")) == ["last"]
    assert not warnings_of(pz.load("rec"))


@pytest.mark.parametrize("ppm", [50, -50])
@pytest.mark.parametrize("tells_when_queued", [False, True])
def test_a_clock_that_drifts_for_an_hour_stays_aligned_within_the_stated_error(
    monkeypatch, ppm, tells_when_queued
):
    """The queue is busy, and is idle only after the program has waited for it, every 10 s."""
    origin, generator = pz.now_ns(), random.Random(ppm)

    class Drifting:
        name, cpu_ns, busy_until_ns = "Drifting", origin, origin

        def now_ns(self):
            self.cpu_ns += 500
            return self.cpu_ns

        def on_device(self, ns):
            return DEVICE_ORIGIN_NS + (ns - origin) + (ns - origin) * ppm // 10**6

        def mark(self):
            self.busy_until_ns = max(self.busy_until_ns, self.cpu_ns + 5000)
            return self.busy_until_ns, self.cpu_ns

        def read(self, mark):
            if mark[0] > self.cpu_ns:
                return None
            times = tuple(map(self.on_device, mark))
            return times if tells_when_queued else times[0]

    device, truth = Drifting(), []
    monkeypatch.setattr(collector, "now_ns", device.now_ns)
    with pz.record() as rec:
        for step in range(3600):
            backlog_ns = generator.randrange(100 * MS)
            device.busy_until_ns = device.cpu_ns + (0 if step % 10 == 0 else backlog_ns)
            with pz.gpu_zone("work", device):
                truth.append(device.busy_until_ns)
                device.busy_until_ns += 10 * MS
            resume_ns = device.cpu_ns + 1000 * MS
            if step % 10 == 0:
                device.cpu_ns = device.busy_until_ns + 20_000
                pz.frame()
            device.cpu_ns = resume_ns
    calls = rows(rec)
    assert len(calls) == 3600
    assert all(
        abs(call["start_ns"] - ns) <= call["start_error_ns"]
        for call, ns in zip(calls, truth, strict=True)
    )
    (queue,) = rec.report().as_dict()["queues"]
    assert queue["start_error_ns"] < (100_000 if tells_when_queued else 5 * MS)  # unaligned: 180 ms


@pytest.mark.parametrize(
    ("on", "extra"),
    [("opencl", "[opencl]"), ("wgpu", "[wgpu]"), ("cupy", "[cupy]"), ("cuda", "[torch]")],
)
def test_a_missing_library_names_its_extra(monkeypatch, on, extra):
    for library in ("pyopencl", "wgpu", "torch", "cupy"):
        monkeypatch.setitem(sys.modules, library, None)
    with pytest.raises(ImportError) as caught:
        pz.gpu_zone("x", on)
    assert f"install perfzone{extra}" in str(caught.value)


def test_what_is_no_queue_is_refused():
    with pytest.raises(TypeError, match="cannot be timed on a list; give a pyopencl queue"):
        pz.gpu_zone("x", [])
    with pytest.raises(ValueError, match="'metal' names no device"):
        pz.gpu_zone("x", "metal")


def test_importing_and_recording_load_no_gpu_library():
    result = python("""
    with pz.record():
        pz.frame()
        pz.add_gpu_zone("x", 0, 1)
    print([name for name in ("pyopencl", "wgpu", "torch", "cupy") if name in sys.modules])
    mapped = open("/proc/self/maps").read()
    print([word for word in ("libcuda", "OpenCL", "vulkan") if word in mapped])
    """)
    assert result.stdout == "[]\n[]\n"
