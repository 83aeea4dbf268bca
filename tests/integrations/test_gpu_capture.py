"""GPU zones while a graph is being captured, on stand-ins for CUDA and HIP."""

import ctypes
import sys
import threading
import types
from pathlib import Path

import pytest
from helpers import MS, compiled, row, rows

import perfzone as pz


class ScriptedCuda:
    """The part of CUDA's rules that matters here: whatever enters a stream during a capture is
    part of the graph, and asking about an event spoils it unless the thread has said it may."""

    def __init__(self):
        self.now_ms, self.graph, self.mode, self.is_spoiled = 0.0, None, 0, False
        self.is_finished = True

    def launch(self, ms):
        if self.graph is None:
            self.now_ms += ms
        else:
            self.graph.append(ms)

    def cuThreadExchangeStreamCaptureMode(self, mode):
        mode._obj.value, self.mode = self.mode, mode._obj.value
        return 0

    def as_module(self, library):
        cuda = self

        class Event:
            def __init__(self, enable_timing=True):
                assert enable_timing

            def record(self, stream=None):
                cuda.launch(0)
                self.ms = cuda.now_ms
                return self

            def query(self):
                cuda.is_spoiled |= cuda.graph is not None and cuda.mode != 2
                return cuda.is_finished

            done = property(query)

            def elapsed_time(self, later):
                return later.ms - self.ms

        class Stream:
            __module__ = library
            device, cuda_stream = types.SimpleNamespace(index=0), 0

        def is_capturing(*_):
            return cuda.graph is not None

        if library == "cupy":
            Stream.ptr, Stream.device_id, Stream.is_capturing = 0, 0, is_capturing
            Stream.record = lambda _: Event().record()
        stream = Stream()
        return stream, types.SimpleNamespace(
            cuda=types.SimpleNamespace(
                Event=Event,
                Stream=Stream,
                Device=lambda _: threading.Lock(),
                current_stream=lambda: stream,
                get_current_stream=lambda: stream,
                is_current_stream_capturing=is_capturing,
                get_elapsed_time=Event.elapsed_time,
            )
        )


@pytest.mark.parametrize("library", ["torch", "cupy"])
def test_a_zone_during_a_scripted_graph_capture_is_skipped_and_counted(monkeypatch, library):
    cuda = ScriptedCuda()
    stream, module = cuda.as_module(library)
    monkeypatch.setitem(sys.modules, library, module)
    monkeypatch.setattr("perfzone.integrations.gpu.cuda._driver", lambda: cuda)
    with pz.record() as rec:
        for ms in (700, 800, 900):
            cuda.is_finished = ms < 900
            with pz.gpu_zone("eager", stream):
                cuda.launch(ms)
        cuda.graph = []
        with pz.gpu_zone("captured", stream):
            cuda.launch(3)
            pz.frame()
        graph, cuda.graph, cuda.is_finished = cuda.graph, None, True
    assert (graph, cuda.is_spoiled, cuda.mode) == ([3], False, 0)
    assert sorted(call["duration_ns"] for call in rows(rec)) == [700 * MS, 800 * MS, 900 * MS]
    assert rec.report().as_dict()["gpu_lost"] == {"unresolved": 0, "skipped": 1, "late": 0}


SCRIPTED_HIP = """
int mode;
int hipThreadExchangeStreamCaptureMode(int *wanted)
{
    int previous = mode;
    mode = *wanted;
    *wanted = previous;
    return 0;
}
"""


@pytest.mark.parametrize("capturing", ["the zone's stream", "a stream of another thread"])
def test_results_are_collected_without_spoiling_a_scripted_capture_under_rocm(
    monkeypatch, capturing
):
    """HIP has a mode of its own, in which a capturing stream's events are still out of bounds."""
    shared = "-shared", "-fPIC"
    runtime = Path(compiled(SCRIPTED_HIP, *shared, name="hip.c", link=False))
    runtime = runtime.rename("libhip.so").absolute()
    extension = compiled("int x;", *shared, "-Wl,--no-as-needed", runtime, name="ext.c", link=False)
    mode = ctypes.c_int.in_dll(ctypes.CDLL(runtime), "mode")

    cuda, captures, spoiled = ScriptedCuda(), [], []
    stream, torch = cuda.as_module("torch")
    torch.version = types.SimpleNamespace(hip="6.4")
    torch._C = types.SimpleNamespace(__file__=str(Path(extension).absolute()))
    torch.cuda.is_current_stream_capturing = lambda: "the zone's stream" in captures

    def query(_):
        if "the zone's stream" in captures or (captures and mode.value != 2):
            spoiled.append(capturing)
        return cuda.is_finished

    torch.cuda.Event.query = query
    monkeypatch.setitem(sys.modules, "torch", torch)
    with pz.record() as rec:
        cuda.is_finished = False
        with pz.gpu_zone("eager", stream):
            cuda.launch(700)
        captures.append(capturing)
        with pz.gpu_zone("during", stream):
            pz.frame()
        captures.clear()
        cuda.is_finished = True
    assert (spoiled, mode.value) == ([], 0)
    assert row(rec, "eager")["duration_ns"] == 700 * MS
    assert rec.report().as_dict()["gpu_lost"]["skipped"] == (capturing == "the zone's stream")
