"""Zones in code that torch.compile traces."""

import importlib.util
import sys

import pytest
from helpers import outline, perfzone, recorded, run, script, warnings_of

import perfzone as pz

pytestmark = [
    pytest.mark.extras,
    pytest.mark.skipif(
        not importlib.util.find_spec("torch"),
        reason="PyTorch is large; `make test-extras` installs it",
    ),
]

MODEL = """
    import torch
    @pz.zone("decorated")
    def layer(x):
        with pz.zone("inner", rows=x.shape[0]):
            pz.tag(a=1)
            pz.count("b")
            return x * 2
    def model(x):
        return layer(x) + 1
    x = torch.ones(3)
    for function, expected in ((model, 9), (layer, 6)):
        compiled = torch.compile(function, fullgraph=True, backend="eager")
        with pz.zone("step"):
            assert compiled(x).sum() == expected
    model(x)
"""


def test_zones_compile_into_one_graph_and_record_nothing_there():
    rec = recorded(MODEL)
    # A function that is itself compiled is still a zone.
    assert outline(rec) == ["step", "step", "step/decorated", "decorated", "decorated/inner"]
    assert not warnings_of(rec)


def test_a_function_chosen_by_a_pattern_compiles_too():
    perfzone("run", "-o", "rec", "--zone", "__main__:model", script(MODEL))
    rec = pz.load("rec")
    assert outline(rec)[-3:] == [
        f"__main__:model{path}" for path in ("", "/decorated", "/decorated/inner")
    ]


def test_they_compile_with_no_recording_and_with_torch_loaded_first():
    with open("first.py", "w") as first:
        first.write("import torch._dynamo, runpy\nrunpy.run_path('program.py')")
    script(MODEL)
    assert "perfzone" not in run([sys.executable, "first.py"]).stderr


def test_a_break_in_the_graph_does_not_count_a_call_twice():
    rec = recorded("""
    import torch
    @torch.compile(backend="eager")
    @pz.zone("step")
    def step(x):
        x = x + 1
        pz.frame()
        return x * 2
    with pz.zone("compiling"):
        assert step(torch.ones(1)) == 4 and pz.frame_index() == 0
    with pz.zone("compiled"):
        assert step(torch.ones(1)) == 4 and pz.frame_index() == 1
    """)
    assert outline(rec) == ["compiling", "compiling/step", "compiled", "compiled/step"]


def test_generators_and_proxies_compile_too():
    rec = recorded("""
    import torch
    @pz.zone
    def parts(x):
        yield x
        yield from (x + 1, x + 2)
    sine = pz.zone("sine")(torch.sin)
    def model(x):
        return sum(parts(x)) + sine(x)
    assert torch.compile(model, fullgraph=True, backend="eager")(torch.zeros(1)) == 3
    model(torch.zeros(1))
    """)
    assert outline(rec) == ["parts", "sine"]


def test_any_stream_of_the_cpu_gives_an_ordinary_zone():
    rec = recorded("import torch\nwith pz.gpu_zone('x', torch.Stream('cpu')): pass")
    assert outline(rec) == ["x"]
