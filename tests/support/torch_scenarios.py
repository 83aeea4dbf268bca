"""Uses PyTorch in many ways, all in one process, as importing it is slow.

Each scenario runs without a recording and then in one, in the directory of its name. What it
returned each time goes to results.json.
"""

import asyncio
import json
import threading
import warnings
from pathlib import Path
from unittest import mock

import torch
from torch import nn
from torch.profiler import profile, record_function
from torch.utils.checkpoint import checkpoint

import perfzone as pz

SCENARIOS = []


def scenario(function):
    SCENARIOS.append(function)
    return function


def train(model, inputs, steps, optimizers=None):
    optimizers = optimizers or [torch.optim.SGD(model.parameters(), lr=0.1)]
    for _ in range(steps):
        with record_function("forward"):
            loss = model(inputs).square().mean()
        loss.backward()
        for optimizer in optimizers:
            optimizer.step()
            optimizer.zero_grad()
    return loss.item()


def both_models():
    convolution = nn.Sequential(nn.Conv2d(3, 4, 3), nn.BatchNorm2d(4), nn.ReLU(), nn.MaxPool2d(2))
    transformer = nn.TransformerEncoderLayer(8, 2, 16, batch_first=True)
    return train(convolution, torch.randn(2, 3, 8, 8), 2), train(
        transformer, torch.randn(2, 5, 8), 2
    )


@scenario
def training():
    with record_function("all"):
        return both_models()


def as_tree(event):
    shapes = ["x".join(map(str, shape)) for shape in event.input_shapes if shape]
    return event.name, " ".join(shapes), [as_tree(child) for child in event.cpu_children]


@scenario
def profiled():
    """torch.profiler's events as a tree, in which it would merge an operator's call of itself."""
    with profile(record_shapes=True) as profiler, record_function("all"):
        both_models()
    with mock.patch.object(torch.autograd.profiler_util.EventList, "_remove_dup_nodes"):
        (root,) = [event for event in profiler.events() if event.name == "all"]
    return as_tree(root)


@scenario
def scheduled():
    with profile(schedule=torch.profiler.schedule(wait=0, warmup=1, active=3)) as profiler:
        for _ in range(4):
            with pz.zone("own"):
                torch.ones(1)
                profiler.step()
    return sorted(event.key for event in profiler.key_averages())


@scenario
def emitting():
    with torch.autograd.profiler.emit_itt(torch.profiler.itt.is_available()):
        return torch.ones(2).sum().item()


@scenario
def steps():
    model = nn.Linear(2, 2)
    optimizers = [torch.optim.SGD([each], lr=0.1) for each in model.parameters()]
    return train(model, torch.ones(2), 6, optimizers)


@scenario
def compiled():
    def step(model, x):
        with record_function("inside"):
            loss = model(x).relu().sum() * x.shape[0]
        loss.backward()
        optimizer.step()
        return loss

    torch._dynamo.reset()
    torch._dynamo.utils.counters.clear()
    model = nn.Linear(4, 4)
    optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
    step = torch.compile(step, backend="aot_eager", dynamic=True)
    losses = [step(model, torch.ones(rows, 4)).item() for rows in (2, 3, 5)]
    counters = torch._dynamo.utils.counters
    return losses, counters["frames"], counters["stats"], sum(counters["graph_break"].values())


@scenario
def exported():
    """Asking a traced tensor for its sizes would fix them, and the export would then fail."""
    dynamic = [{0: torch.export.Dim("rows")}]
    program = torch.export.export(nn.Linear(4, 4), (torch.ones(3, 4),), dynamic_shapes=dynamic)
    return str(program.graph)


@scenario
def scripted():
    unit = torch.jit.CompilationUnit("def twice(x):\n    return x.cos() * 2\n")
    return unit.twice(torch.ones(3)).tolist()


class Twice(torch.autograd.Function):
    @staticmethod
    def forward(context, x):
        return x * 2

    @staticmethod
    def backward(context, gradient):
        with pz.zone("own"):
            return gradient * 2


@scenario
def custom():
    x = torch.ones(3, requires_grad=True)
    for is_reentrant in (True, False):
        checkpoint(lambda x: Twice.apply(x).sin(), x, use_reentrant=is_reentrant).sum().backward()
    return x.grad.tolist(), torch.autograd.grad(x.cos().sum(), x)[0].tolist()


@scenario
def failing():
    x = torch.ones(2, 3, requires_grad=True)
    x.register_hook(lambda _: 1 / 0)
    errors = []
    for fail in (lambda: x @ x, x.sum().backward):
        try:
            with record_function("attempt"):
                fail()
        except (RuntimeError, ZeroDivisionError) as error:
            errors.append(str(error))
    torch.zeros(1)
    return errors


@scenario
def nested_tensors():
    parts = [torch.ones(2, 3), torch.ones(4, 3)]
    nested = [torch.nested.nested_tensor(parts, layout=each) for each in (None, torch.jagged)]
    return [each.relu().unbind()[1].tolist() for each in nested]


@scenario
def odd_shapes():
    torch.ones(0, 1).add(torch.ones(()))
    torch.ones(1, 2, 3, 4, 5, 6, 7).neg()
    torch.ones([1] * 300).detach()
    torch.eye(2, 3).to_sparse().abs()
    torch.ones(10**12, device="meta").t()


@scenario
def unnamed():
    with record_function(""):
        pass


@scenario
def threads():
    workers = [threading.Thread(target=torch.eye, args=[2], name=f"t{each}") for each in range(3)]
    for worker in workers:
        worker.start()
    for worker in workers:
        worker.join()


@scenario
def unnested():
    def generate():
        with record_function("generator"):
            yield

    with record_function("first step"):
        generator = generate()
        next(generator)
    next(generator, None)

    handed_over = record_function("handed over").__enter__()
    ender = threading.Thread(target=handed_over.__exit__, args=[None, None, None])
    ender.start()
    ender.join()

    async def request(name):
        with record_function(name):
            await asyncio.sleep(0)
            with record_function(f"in {name}"):
                pass

    async def serve():
        await asyncio.gather(request("a"), request("b"))

    asyncio.run(serve())


class Squares(torch.utils.data.Dataset):
    def __len__(self):
        return 6

    def __getitem__(self, index):
        return torch.tensor(index).square()


@scenario
def loading():
    loader = torch.utils.data.DataLoader(
        Squares(), 2, num_workers=2, multiprocessing_context="fork"
    )
    return [batch.tolist() for batch in loader]


def run(function):
    torch.manual_seed(0)
    return function()


def main():
    torch.set_num_threads(1)
    warnings.simplefilter("ignore")
    original_code = torch.autograd.backward.__code__
    results = {}
    for function in SCENARIOS:
        plain = run(function)
        with pz.record(function.__name__, torch=True, capture="shapes"):
            results[function.__name__] = plain, run(function)
    with pz.record("own frames", torch=True):
        first = pz.frame()
        train(nn.Linear(2, 2), torch.ones(2), 3)
        assert pz.frame() == first + 1
    with pz.record("without shapes", torch=True):
        torch.ones(2).sum()
    with pz.record("afterwards"):
        torch.ones(2, requires_grad=True).sum().backward()
    assert torch.autograd.backward.__code__ is original_code
    Path("results.json").write_text(json.dumps(results))


if __name__ == "__main__":
    main()
