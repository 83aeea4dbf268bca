"""The training loops of torch_loop.py. Each command prints its result as JSON."""

import contextlib
import functools
import gc
import json
import os
import random
import sys
import time
from collections import Counter, defaultdict
from collections.abc import Callable
from pathlib import Path

import torch
from measuring import scratch
from torch import nn
from torch.profiler import ProfilerActivity, profile

import perfzone as pz

COST_ROUNDS, STEPS_IN_A_ROUND = 50, 10
OPERATOR_ROUNDS, OPERATOR_STEPS = 12, 5
MEMORY_STEPS, MEMORY_WARM_UP = 10_000, 1_000

Step = Callable[[], None]


def convolutional() -> tuple[nn.Module, tuple[int, ...]]:
    layers = [
        *(nn.Conv2d(3, 16, 3), nn.BatchNorm2d(16), nn.ReLU(), nn.MaxPool2d(2)),
        *(nn.Conv2d(16, 32, 3), nn.ReLU(), nn.AdaptiveAvgPool2d(1), nn.Flatten()),
    ]
    return nn.Sequential(*layers, nn.Linear(32, 10)), (16, 3, 32, 32)


def transformer() -> tuple[nn.Module, tuple[int, ...]]:
    layers = [nn.TransformerEncoderLayer(64, 4, 256, batch_first=True) for _ in range(2)]
    return nn.Sequential(*layers, nn.Flatten(), nn.Linear(32 * 64, 10)), (8, 32, 64)


def trainer(model: nn.Module) -> Callable[[torch.Tensor], None]:
    optimizer = torch.optim.Adam(model.parameters())

    def step(inputs: torch.Tensor) -> None:
        labels = torch.zeros(len(inputs), dtype=torch.long)
        optimizer.zero_grad()
        nn.functional.cross_entropy(model(inputs), labels).backward()
        optimizer.step()

    return step


def torch_profiler(shapes: bool = False) -> profile:
    return profile(activities=[ProfilerActivity.CPU], record_shapes=shapes)


WAYS = {
    "plain": lambda _: contextlib.nullcontext(),
    "--torch": lambda path: pz.record(path, torch=True),
    "torch.profiler": lambda _: torch_profiler(),
    "--torch, shapes": lambda path: pz.record(path, torch=True, capture="shapes"),
    "torch.profiler, shapes": lambda _: torch_profiler(shapes=True),
}


def self_times(tool: object) -> Counter[str]:
    """The milliseconds in each operator itself."""
    if isinstance(tool, profile):
        times = {event.key: event.self_cpu_time_total / 1e3 for event in tool.key_averages()}
    else:
        times = {zone["name"]: zone["self_ns"] / 1e6 for zone in tool.report().as_dict()["flat"]}
    return Counter({name: ms for name, ms in times.items() if name.startswith("aten::")})


def measure_operators(step: Step) -> dict[str, list[Counter[str]]]:
    """Each round has a few steps under both tools, and then as many under each by itself."""
    rounds = defaultdict(list)
    for _ in range(OPERATOR_ROUNDS):
        for ways in (["--torch", "torch.profiler"], ["--torch"], ["torch.profiler"]):
            with scratch() as directory:
                step()
                with contextlib.ExitStack() as stack:
                    tools = [stack.enter_context(WAYS[way](directory / "rec")) for way in ways]
                    for _ in range(OPERATOR_STEPS):
                        step()
                for way, tool in zip(ways, tools, strict=True):
                    rounds[way if len(ways) > 1 else f"{way} alone"].append(self_times(tool))
    return rounds


def measure_costs(step: Step) -> dict[str, list[tuple[float, float]]]:
    """Each round's CPU ms for a step: of the step alone, and with its share of the tool's stopping.

    Rounds are short, so that the ways meet the same noise.
    """
    rounds = defaultdict(list)
    for _ in range(COST_ROUNDS):
        for way in random.sample(list(WAYS), len(WAYS)):
            with scratch() as directory:
                with WAYS[way](directory / "rec"):
                    step()  # The first has the names to define, and finds the caches cold.
                    start = time.thread_time()
                    for _ in range(STEPS_IN_A_ROUND):
                        step()
                    stepped = time.thread_time()
                stopped = time.thread_time()
            steps_ms = 1e3 * (stepped - start) / STEPS_IN_A_ROUND
            stopping_ms = 1e3 * (stopped - stepped) / (STEPS_IN_A_ROUND + 1)
            rounds[way].append((steps_ms, steps_ms + stopping_ms))
    return rounds


def compare(model_name: str) -> dict[str, object]:
    model, shape = {"convolutional": convolutional, "transformer": transformer}[model_name]()
    step = functools.partial(trainer(model), torch.randn(shape))
    step()
    return {"steps_ms": measure_costs(step), "operators": measure_operators(step)}


def resident_bytes() -> int:
    return int(Path("/proc/self/statm").read_text().split()[1]) * os.sysconf("SC_PAGE_SIZE")


def grow(shapes: str) -> float:
    """The MiB gained over the steps. If `shapes` is "varying", no two have the same shapes."""
    step = trainer(nn.Sequential(nn.AdaptiveAvgPool1d(8), nn.Linear(8, 8), nn.ReLU()))
    largest = torch.randn(110, 108)
    sizes = [(rows, columns) for rows in range(1, 111) for columns in range(9, 109)]
    random.shuffle(sizes)
    for index in range(MEMORY_WARM_UP + MEMORY_STEPS):
        if index == MEMORY_WARM_UP:
            before = resident_bytes()
        rows, columns = sizes[index] if shapes == "varying" else sizes[0]
        step(largest[:rows, :columns])
    return (resident_bytes() - before) / 2**20


if __name__ == "__main__":
    torch.set_num_threads(1)
    gc.freeze()  # A collection of all that PyTorch has imported takes as long as ten steps.
    command, argument = sys.argv[1:]
    print(json.dumps({"compare": compare, "grow": grow}[command](argument)))
