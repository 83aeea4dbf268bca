"""GPU zones on real drivers: PoCL and lavapipe, which run on the CPU, and CUDA where it exists."""

import json
import sys

import pytest
from helpers import MS, ROOT, flat, needs, perfzone, python, row, rows, run, warnings_of

import perfzone as pz

pytestmark = pytest.mark.extras


def on_device(source):
    """Drivers start threads, so each runs in a process of its own. It prints JSON, or why not."""
    result = python("import json\n" + source, status=None)
    if result.returncode == 77:
        pytest.skip(result.stdout)
    assert result.returncode == 0, result.stderr
    return json.loads(result.stdout), pz.load("rec")


OPENCL = """
import numpy as np, pyopencl as cl
try:
    context = cl.Context(cl.get_platforms()[0].get_devices()[:1])
except cl.Error:
    print("there is no OpenCL device; Debian's pocl-opencl-icd gives one")
    sys.exit(77)
timed = cl.command_queue_properties.PROFILING_ENABLE
queue, other = (cl.CommandQueue(context, properties=timed) for _ in range(2))
source = '''kernel void spin(global float *out, int rounds) {
    float x = get_global_id(0);
    for (int at = 0; at < rounds; at++) x = sin(x) + 1;
    out[get_global_id(0)] = x;
}'''
kernel = cl.Kernel(cl.Program(context, source).build(), "spin")
buffer = cl.Buffer(context, cl.mem_flags.WRITE_ONLY, 4 * 64)

def spin(queue, rounds, **options):
    return kernel(queue, (64,), None, buffer, np.int32(rounds), **options)

spin(queue, 1).wait()
"""


@needs("pyopencl")
def test_opencl_zones_hold_their_kernels_by_the_devices_own_clock():
    """Nothing runs until every frame has ended, so a zone that waited would never return."""
    (kernels, indices, offsets), rec = on_device(
        OPENCL
        + """
gate, events, indices = cl.UserEvent(context), [], []
with pz.record("rec"):
    spin(queue, 1, wait_for=[gate])
    for step in range(8):
        indices.append(pz.frame())
        events.append(spin(queue, 1))
        with pz.gpu_zone("both", queue):
            with pz.gpu_zone("kernel", queue, step=step):
                events.append(spin(queue, 3000 * (step + 1)))
            events.append(spin(queue, 1))
    with pz.gpu_zone("elsewhere", other):
        spin(other, 1)
    pz.frame()
    gate.set_status(cl.command_execution_status.COMPLETE)
    queue.finish(), other.finish()
    before = pz.now_ns()
    marker = cl.enqueue_marker(queue)
    after = pz.now_ns()
    marker.wait()
offsets = [ns - marker.profile.queued for ns in (before, after)]
times = [(event.profile.start, event.profile.end) for event in events]
print(json.dumps([times, indices, offsets]))
"""
    )
    zones, outers = rows(rec, "kernel"), rows(rec, "both")
    assert [(zone["frame"], zone["tag.step"]) for zone in zones] == list(
        zip(indices, range(8), strict=True)
    )
    for step, (zone, outer) in enumerate(zip(zones, outers, strict=True)):
        (_, previous_end), (start, end), (next_start, _) = kernels[3 * step : 3 * step + 3]
        assert end - start <= zone["duration_ns"] <= next_start - previous_end
        assert (zone["parent_id"], zone["queue"]) == (outer["call_id"], "OpenCL 0")
        error = zone["start_error_ns"] + MS  # the test's own offset is of a later moment
        assert previous_end + offsets[0] - error <= zone["start_ns"] <= start + offsets[1] + error
    assert row(rec, "elsewhere")["queue"] == "OpenCL 1"
    assert not warnings_of(rec)


@needs("pyopencl")
def test_opencl_work_that_never_runs_is_counted_and_a_queue_needs_profiling():
    message, rec = on_device(
        OPENCL
        + """
gate = cl.UserEvent(context)
with pz.record("rec"), pz.gpu_zone("stuck", queue):
    spin(queue, 1, wait_for=[gate])
gate.set_status(cl.command_execution_status.COMPLETE)
queue.finish()
try:
    pz.gpu_zone("x", cl.CommandQueue(context))
except ValueError as error:
    print(json.dumps(str(error)))
"""
    )
    assert "PROFILING_ENABLE" in message
    assert rec.report().as_dict()["gpu_lost"]["unresolved"] == 1


@needs("pyopencl")
def test_a_zone_on_an_out_of_order_queue_has_its_true_time_or_none():
    """The gate keeps earlier work waiting until the zone's has run, so a barrier would hang."""
    (start, end), rec = on_device(
        OPENCL
        + """
unordered = cl.command_queue_properties.OUT_OF_ORDER_EXEC_MODE_ENABLE
queue = cl.CommandQueue(context, properties=timed | unordered)
gate, spare = cl.UserEvent(context), cl.Buffer(context, cl.mem_flags.WRITE_ONLY, 4)
with pz.record("rec") as rec:
    cl.enqueue_fill_buffer(queue, spare, bytes(4), 0, 4, [gate])
    with pz.gpu_zone("overtaking", queue):
        spin(queue, 20_000).wait()
    gate.set_status(cl.command_execution_status.COMPLETE)
    queue.finish()

    # On a busy machine even an idle queue can be slow to reach a mark, so this has a few tries.
    for attempt in range(20):
        with pz.gpu_zone("alone", queue):
            queue.finish()
            event = spin(queue, 20_000 * (1 + attempt))
        queue.finish()
        if rec.calls("alone")["duration_ns"][-1].is_valid:
            break
print(json.dumps([event.profile.start, event.profile.end]))
"""
    )
    assert row(rec, "overtaking")["duration_ns"] is None
    assert row(rec, "overtaking")["status"] != "ok"
    assert sum("out-of-order queue" in warning for warning in warnings_of(rec)) == 1
    assert rec.report().as_dict()["gpu_lost"]["skipped"] == len(rows(rec, "alone"))
    assert rows(rec, "alone")[-1]["duration_ns"] >= end - start


@needs("pyopencl")
def test_a_driver_whose_markers_come_early_is_timed_by_real_commands():
    """The platform claims to be Intel's, and its markers do not wait for the queue's work."""
    kernels, rec = on_device(
        OPENCL
        + """
cl.Platform.vendor = "Intel(R) Corporation"
enqueue_marker = cl.enqueue_marker
cl.enqueue_marker = lambda _: enqueue_marker(other)
with pz.record("rec"):
    events = [spin(queue, 20_000)]
    with pz.gpu_zone("kernel", queue):
        events.append(spin(queue, 20_000))
    events.append(spin(queue, 1))
    queue.finish()
    unordered = cl.command_queue_properties.OUT_OF_ORDER_EXEC_MODE_ENABLE
    with pz.gpu_zone("unordered", cl.CommandQueue(context, properties=timed | unordered)):
        pass
print(json.dumps([(event.profile.start, event.profile.end) for event in events]))
"""
    )
    (_, previous_end), (start, end), (next_start, _) = kernels
    assert end - start <= row(rec, "kernel")["duration_ns"] <= next_start - previous_end
    assert list(flat(rec)) == ["kernel"]
    assert "Intel's driver cannot time an out-of-order queue" in " ".join(warnings_of(rec))


WEBGPU = """
import wgpu
try:
    adapter = wgpu.gpu.request_adapter_sync()
    device = adapter.request_device_sync(required_features=["timestamp-query"])
except Exception:
    print("there is no WebGPU device with timestamps; Debian's mesa-vulkan-drivers gives one")
    sys.exit(77)
from wgpu.backends.wgpu_native._ffi import ffi, lib
code = '''@group(0) @binding(0) var<storage, read_write> out: array<f32>;
@compute @workgroup_size(64) fn main(@builtin(global_invocation_id) id: vec3<u32>) {
    var x = f32(id.x);
    for (var at = 0; at < 10000; at++) { x = sin(x) + 1.0; }
    out[id.x % 64] = x;
}'''
module = device.create_shader_module(code=code)
pipeline = device.create_compute_pipeline(layout="auto", compute={"module": module})
buffer = device.create_buffer(size=256, usage="STORAGE|COPY_SRC")
entries = [{"binding": 0, "resource": {"buffer": buffer}}]
group = device.create_bind_group(layout=pipeline.get_bind_group_layout(0), entries=entries)
queries = device.create_query_set(type="timestamp", count=64)

def spin(encoder, groups, slot):
    writes = dict(query_set=queries, beginning_of_pass_write_index=2 * slot)
    writes["end_of_pass_write_index"] = 2 * slot + 1
    work = encoder.begin_compute_pass(timestamp_writes=writes)
    work.set_pipeline(pipeline), work.set_bind_group(0, group), work.dispatch_workgroups(groups)
    work.end()
"""


@needs("wgpu")
def test_webgpu_zones_hold_their_passes_by_the_devices_own_clock():
    (passes, indices, submitted, finished), rec = on_device(
        WEBGPU
        + """
indices, submitted, submit = [], [], device.queue.submit
with pz.record("rec"):
    with pz.gpu_zone("never submitted", device.create_command_encoder()):
        pass
    for step in range(8):
        indices.append(pz.frame())
        encoder = device.create_command_encoder()
        spin(encoder, 1, 3 * step)
        with pz.gpu_zone("both", encoder):
            with pz.gpu_zone("pass", encoder, step=step):
                spin(encoder, 2 * (step + 1), 3 * step + 1)
            spin(encoder, 1, 3 * step + 2)
        submitted.append(pz.now_ns())
        device.queue.submit([encoder.finish()])
    pz.frame()
    encoder = device.create_command_encoder()
    ticks = device.create_buffer(size=512, usage="QUERY_RESOLVE|COPY_SRC")
    encoder.resolve_query_set(queries, 0, 48, ticks, 0)
    device.queue.submit([encoder.finish()])
    period = lib.wgpuQueueGetTimestampPeriod(device.queue._internal)
    times = [round(each * period) for each in device.queue.read_buffer(ticks).cast("Q")[:48]]
    finished = pz.now_ns()
assert "submit" not in vars(device.queue)
print(json.dumps([list(zip(times[::2], times[1::2])), indices, submitted, finished]))
"""
    )
    zones, outers = rows(rec, "pass"), rows(rec, "both")
    assert [(zone["frame"], zone["tag.step"]) for zone in zones] == list(
        zip(indices, range(8), strict=True)
    )
    for step, (zone, outer) in enumerate(zip(zones, outers, strict=True)):
        (_, previous_end), (start, end), (next_start, _) = passes[3 * step : 3 * step + 3]
        assert end - start <= zone["duration_ns"] <= next_start - previous_end
        assert zone["parent_id"] == outer["call_id"]
        assert (
            submitted[step] - zone["start_error_ns"]
            <= zone["start_ns"]
            <= finished + zone["start_error_ns"]
        )
    assert rec.report().as_dict()["gpu_lost"]["unresolved"] == 1


@needs("wgpu")
def test_webgpu_results_come_while_the_program_runs_and_nothing_waits_for_them():
    """A driver on the CPU is still at work after a hundred frames only if none of them waited."""
    (was_busy, names, messages), _ = on_device(
        WEBGPU
        + """
with pz.record("rec") as rec:
    pz.frame()
    rec.frames().rows(gpu=True)  # Its imports could take longer than the device's work.
    encoder = device.create_command_encoder()
    with pz.gpu_zone("long", encoder):
        spin(encoder, 1500, 0)
    device.queue.submit([encoder.finish()])
    for _ in range(100):
        pz.frame()
        rec.frames().rows(gpu=True)
    is_idle = lib.wgpuDevicePoll(device._internal, False, ffi.NULL) & 1
    while not (found := rec.frames().rows(gpu=True)):
        time.sleep(0.01)
messages = []
for bad in (device, adapter.request_device_sync().create_command_encoder()):
    try:
        pz.gpu_zone("x", bad)
    except (TypeError, ValueError) as error:
        messages.append(str(error))
was_busy = not is_idle or adapter.info["adapter_type"] != "CPU"
print(json.dumps([was_busy, [row.name for row in found], messages]))
"""
    )
    assert (was_busy, names) == (True, ["long"])
    assert "command encoder" in messages[0]
    assert "timestamp-query" in messages[1]


@needs("wgpu")
def test_webgpu_outlasts_an_encoder_that_is_dropped_and_a_device_that_is_destroyed():
    _, rec = on_device(
        WEBGPU
        + """
with pz.record("rec"):
    for step in range(2700):
        encoder = device.create_command_encoder()
        with pz.gpu_zone("zone", encoder, step=step):
            pass
        if step:
            device.queue.submit([encoder.finish()])
    device.destroy()
print("null")
"""
    )
    assert max(zone["tag.step"] for zone in rows(rec, "zone")) > 2100


def cuda_library(name):
    library = pytest.importorskip(name)
    if not library.cuda.is_available():
        pytest.skip(f"{name} finds no CUDA device")
    return library


class OnTorch:
    def __init__(self):
        self.torch = cuda_library("torch")
        self.stream, self.data = self.torch.cuda.Stream(), self.torch.zeros(2**24, device="cuda")
        self.current = self.torch.cuda.stream(self.stream)
        self.torch.cuda.synchronize()

    def event(self):
        return self.stream.record_event(self.torch.cuda.Event(enable_timing=True))

    def ms_between(self, first, second):
        return first.elapsed_time(second)

    def captured(self, work):
        graph = self.torch.cuda.CUDAGraph()
        graph.capture_begin()
        work()
        graph.capture_end()
        return graph.replay


class OnCuPy:
    def __init__(self):
        self.cupy = cuda_library("cupy")
        self.stream = self.current = self.cupy.cuda.Stream(non_blocking=True)
        self.data = self.cupy.zeros(2**24, "f")
        self.event, self.ms_between = self.stream.record, self.cupy.cuda.get_elapsed_time
        self.cupy.cuda.Device().synchronize()

    def captured(self, work):
        self.stream.begin_capture(self.cupy.cuda.runtime.streamCaptureModeGlobal)
        work()
        return self.stream.end_capture().launch


@pytest.mark.hardware
@pytest.mark.parametrize("library", [OnTorch, OnCuPy])
def test_cuda_zones_agree_with_cudas_own_events(library):
    cuda, events = library(), []
    with pz.record() as rec, cuda.current:
        first = pz.frame()
        for step in range(1, 6):
            before = cuda.event()
            with pz.gpu_zone("work", cuda.stream):
                start = cuda.event()
                for _ in range(50 * step):
                    cuda.data += 1
                end = cuda.event()
            events.append(((start, end), (before, cuda.event())))
            pz.frame()
        cuda.stream.synchronize()
    for step, (zone, pairs) in enumerate(zip(rows(rec), events, strict=True)):
        inner_ms, outer_ms = (cuda.ms_between(*pair) for pair in pairs)
        assert inner_ms - 0.002 <= zone["duration_ns"] / MS <= outer_ms + 0.002
        assert zone["frame"] == first + step


@pytest.mark.hardware
@pytest.mark.parametrize("library", [OnTorch, OnCuPy])
def test_a_zone_during_graph_capture_leaves_the_graph_alone_and_is_counted(library):
    def work():
        with pz.gpu_zone("captured", cuda.stream):
            cuda.data += 1
        pz.frame()

    cuda = library()
    with pz.record() as rec, cuda.current:
        with pz.gpu_zone("eager", cuda.stream):
            for _ in range(1000):
                cuda.data += 1
        replay = cuda.captured(work)
        replay()
        replay()
        cuda.stream.synchronize()
        assert float(cuda.data[0]) == 1002
    assert list(flat(rec)) == ["eager"]
    assert rec.report().as_dict()["gpu_lost"] == {"unresolved": 0, "skipped": 1, "late": 0}


@needs("torch")
def test_the_training_example_has_its_zones_on_whatever_device_there_is():
    result = perfzone("run", "-o", "rec", ROOT / "examples/train.py", 20)
    frames = pz.load("rec").frames()
    found = {each.name: each.calls for each in frames.rows(gpu=result.stdout.endswith("cuda\n"))}
    assert [found[name] for name in ("forward", "backward", "optimize")] == [1, 1, 1]
    assert len(frames.times_ms()) == 20


@needs("pygame")
def test_the_game_example_reads_its_own_frames_and_leaves_no_file(tmp_path):
    screenless = {"SDL_VIDEODRIVER": "dummy", "SDL_AUDIODRIVER": "dummy", "TMPDIR": str(tmp_path)}
    result = run([sys.executable, ROOT / "examples/game.py", 60], env=screenless)
    assert "(60 frames)" in result.stdout
    assert all(name in result.stdout for name in ("collide", "autosave", "overlay"))
    assert not list(tmp_path.iterdir())
