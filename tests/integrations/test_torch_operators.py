"""--torch, on the real PyTorch. torch_scenarios.py does most of the running, in one process."""

import functools
import json
import sys
from collections import Counter

import pytest
from helpers import (
    PERFZONE,
    ROOT,
    flat,
    needs,
    outline,
    perfzone,
    rows,
    run,
    script,
    session_directory,
    warnings_of,
)

import perfzone as pz

SHAPES = "tag.shapes"
WAIT = "enumerate(DataLoader)#_MultiProcessingDataLoaderIter.__next__"
TIMEOUT_SECONDS = 600


@functools.cache
def scenarios():
    directory = session_directory() / "torch"
    directory.mkdir()
    program = ROOT / "tests/support/torch_scenarios.py"
    run([sys.executable, program], cwd=directory, timeout=TIMEOUT_SECONDS)
    return directory


def recording(scenario):
    return pz.load(scenarios() / scenario)


def results():
    """What each scenario returned without a recording, and with one."""
    return json.loads((scenarios() / "results.json").read_text())


def complaints(rec):
    """On a starved machine PyTorch kills a worker that is slow to exit, which is also a warning."""
    return [text for text in warnings_of(rec) if "zone '" in text or "PyTorch" in text]


def shapes_of(scenario, zone):
    return [call[SHAPES] for call in rows(recording(scenario), zone)]


def trees(rec):
    """The calls as torch_scenarios.as_tree has them, less the zone that is ours alone."""
    children = {None: []}
    for call in rows(rec):
        siblings = children[call["parent_id"]]
        if call["name"] == "autograd::backward":
            children[call["call_id"]] = siblings
        else:
            children[call["call_id"]] = []
            siblings.append([call["name"], call[SHAPES] or "", children[call["call_id"]]])
    return children[None]


@needs("torch")
def test_no_scenario_behaves_differently_or_gives_a_warning():
    for name, (plain, recorded) in results().items():
        assert recorded == plain, name
        assert complaints(recording(name)) == [], name
        assert {call["status"] for call in rows(recording(name))} <= {"ok", "error"}, name


@needs("torch")
@pytest.mark.parametrize("scenario", ["training", "profiled"])
def test_operators_nesting_and_shapes_are_torch_profilers(scenario):
    theirs, _ = results()["profiled"]
    assert trees(recording(scenario)) == [theirs]
    zones = flat(recording(scenario))
    assert zones["aten::convolution_backward"]["calls"] == 2
    assert zones["autograd::backward"]["calls"] == zones["Optimizer.step#SGD.step"]["calls"] == 4
    assert shapes_of(scenario, "aten::conv2d") == ["2x3x8x8 4x3x3x3 4"] * 2


@needs("torch")
def test_odd_shapes():
    assert shapes_of("odd_shapes", "aten::add") == ["0x1"]
    assert shapes_of("odd_shapes", "aten::neg") == ["1x2x3x4x5x6x7"]
    assert shapes_of("odd_shapes", "aten::abs")[0] == "2x3"
    assert shapes_of("odd_shapes", "aten::t") == ["1000000000000"]
    assert "1x" * 256 + "1..." in shapes_of("odd_shapes", "aten::detach")
    assert Counter(shapes_of("nested_tensors", "aten::relu"))["?"] == 2


@needs("torch")
def test_shapes_are_on_request_and_all_ends_with_the_recording():
    assert "aten::sum" in outline(recording("without shapes"))
    assert SHAPES not in recording("without shapes").calls().column_names
    assert recording("afterwards").report().as_dict()["calls"] == 0


@needs("torch")
def test_the_profilers_steps_have_one_name():
    names = {name for name in flat(recording("scheduled")) if name.startswith("ProfilerStep")}
    assert names == {"ProfilerStep"}


@needs("torch")
def test_each_step_after_the_second_is_a_frame_unless_the_program_has_its_own():
    # The scenarios before this one have taken the first step. Each step has two optimizers.
    frames = recording("steps").frames()
    assert len(frames.times_ms()) == 5
    calls = {row.name: row.calls for row in frames.rows() if row.depth == 1}
    assert (calls["forward"], calls["Optimizer.step#SGD.step"]) == (1, 2)
    assert len(recording("own frames").frames().times_ms()) == 1


@needs("torch")
def test_compiling_is_a_zone_and_compiled_code_has_operators():
    paths = outline(recording("compiled"))
    assert "torch.compile" in paths
    assert paths.count("Torch-Compiled Region: 0/0/CompiledFunction/aten::addmm") == 3
    assert "twice/aten::cos" in outline(recording("scripted"))


@needs("torch")
def test_zones_nest_inside_a_custom_functions_backward():
    paths = [path for path in outline(recording("custom")) if path.endswith("/own")]
    assert [path.split("/")[-2] for path in paths] == ["TwiceBackward"] * 2
    assert [path.count("autograd::backward") for path in paths] == [2, 1]
    assert "autograd::grad" in outline(recording("custom"))


@needs("torch")
def test_an_exception_ends_the_operators_that_it_leaves():
    paths = outline(recording("failing"))
    assert {"attempt/aten::matmul/aten::mm", "attempt/autograd::backward"} <= set(paths)
    assert "aten::zeros" in paths


@needs("torch")
def test_a_range_may_have_an_empty_name():
    assert outline(recording("unnamed")) == ["(unnamed)"]


@needs("torch")
def test_every_thread_is_recorded():
    outermost = [call for call in rows(recording("threads")) if call["parent_id"] is None]
    assert [call["name"] for call in outermost] == ["aten::eye"] * 3
    assert len({call["tid"] for call in outermost}) == 3


@needs("torch")
def test_ranges_may_be_in_generators_and_tasks_or_end_on_another_thread():
    assert outline(recording("unnested")) == [
        *("first step", "first step/generator", "handed over"),
        *("a", "b", "a/in a", "b/in b"),
    ]


def assert_workers_fetch(rec, batches):
    trainers = {call["pid"] for call in rows(rec, WAIT)}
    fetches = rows(rec, "DataLoader.fetch")
    assert len(fetches) == batches
    assert trainers
    assert trainers.isdisjoint(call["pid"] for call in fetches)
    assert outline(rec).count("DataLoader.fetch/aten::stack") == batches


@needs("torch")
def test_forked_workers_fetch_in_a_zone():
    assert_workers_fetch(recording("loading"), 3)


DISTRIBUTED = """
import sys
assert "torch" not in sys.modules
import torch

if __name__ == "__main__":
    torch.distributed.init_process_group("gloo")
    model = torch.nn.parallel.DistributedDataParallel(torch.nn.Linear(2, 2))
    optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
    is_first = torch.distributed.get_rank() == 0
    batches = [torch.ones(2, 2)] * 5
    if is_first:
        options = {"num_workers": 1, "multiprocessing_context": "spawn"}
        batches = torch.utils.data.DataLoader(torch.ones(10, 2), 2, **options)
    for batch in batches:
        model(batch).sum().backward()
        optimizer.step()
    begin = torch.distributed.isend if is_first else torch.distributed.irecv
    sending = begin(batch, int(is_first))
    torch.eye(1)
    sending.wait()
    torch.distributed.destroy_process_group()
"""


@needs("torch")
def test_an_unedited_job_with_two_ranks_and_a_spawned_worker(tmp_path):
    (tmp_path / "train.py").write_text(DISTRIBUTED)
    torchrun = sys.executable, "-m", "torch.distributed.run", "--nproc-per-node", 2
    local = "--rdzv-backend", "c10d", "--rdzv-endpoint", "127.0.0.1:0", "--local-addr", "127.0.0.1"
    command = *PERFZONE, "run", "--torch", "-o", "rec", "--", *torchrun, *local, "train.py"
    variables = {"GLOO_SOCKET_IFNAME": "lo", "OMP_NUM_THREADS": "1"}
    assert "--flat --sort self" in run(command, env=variables, timeout=TIMEOUT_SECONDS).stderr
    rec = pz.load("rec")
    assert complaints(rec) == []
    for zone in ("autograd::backward", "gloo:all_reduce", "DistributedDataParallel.forward"):
        assert Counter(call["rank"] for call in rows(rec, zone)) == {0: 5, 1: 5}, zone
    # What a rank does while its message is under way is not a part of that.
    assert outline(rec).count("aten::eye") == 2
    assert [len(rows(rec, zone)) for zone in ("gloo:send", "gloo:recv")] == [1, 1]
    assert_workers_fetch(rec, 5)
    assert len(rec.frames().times_ms()) == 3
    compared = json.loads(perfzone("ranks", "rec", "--format", "json").stdout)
    waits = {zone["name"] for zone in compared["zones"] if zone["waiting"]}
    assert {"autograd::backward", "gloo:all_reduce"} <= waits


def test_a_program_that_never_imports_torch_is_told_so():
    program = script("assert not {'torch', 'ctypes'} & sys.modules.keys()")
    printed = perfzone("run", "--torch", "-o", "rec", program).stderr
    assert "--torch recorded nothing: no process imported PyTorch" in " ".join(printed.split())


def test_shapes_need_the_option():
    printed = perfzone("run", "--capture", "shapes", "-o", "rec", script("")).stderr
    assert "--capture shapes does nothing without --torch" in printed
