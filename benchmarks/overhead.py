"""What one empty zone costs, as a ratio to timing it by hand, with peers beside it.

Every case runs in short batches, in turn, so that all meet the same noise. A figure is the best
batch less the best empty loop; the median is shown too. A batch of zones fills more than two blocks
of the file, so even the best one includes the file's growth.
"""

import asyncio
import contextlib
import itertools
import platform
import statistics
import sys
import tempfile
from collections import defaultdict
from collections.abc import Awaitable, Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from time import perf_counter_ns

from scope_profiler import ProfileManager
from viztracer import VizTracer

import perfzone as pz

BATCH = 10_000
ROUNDS = 25
BATCHES_A_ROUND = 8
FILLING_BATCHES = 60

Loop = Iterator[None]
calls: list[tuple[str, int, int]] = []
tracer = VizTracer(verbose=0, tracer_entries=2 * BATCH)
sys.setprofile(None)  # VizTracer's hook would slow every case, and log_event does not need it


def empty(loop: Loop) -> None:
    for _ in loop:
        pass


def pair(loop: Loop) -> None:
    for _ in loop:
        t = perf_counter_ns()
        calls.append(("x", t, perf_counter_ns()))


def with_zone(loop: Loop) -> None:
    for _ in loop:
        with pz.zone("x"):
            pass


def with_tag(loop: Loop) -> None:
    for _ in loop:
        with pz.zone("x", size=1000):
            pass


def plain_function(argument: int) -> None:
    pass


decorated_function = pz.zone(plain_function)


def plain_call(loop: Loop) -> None:
    for _ in loop:
        plain_function(1)


def decorated_call(loop: Loop) -> None:
    for _ in loop:
        decorated_function(1)


def chosen_function(argument: int) -> None:
    pass


def chosen_call(loop: Loop) -> None:
    for _ in loop:
        chosen_function(1)


async def plain_coroutine() -> None:
    pass


decorated_coroutine = pz.zone(plain_coroutine)
event_loop = asyncio.new_event_loop()


async def await_each(loop: Loop, function: Callable[[], Awaitable[None]]) -> None:
    for _ in loop:
        await function()


def plain_await(loop: Loop) -> None:
    event_loop.run_until_complete(await_each(loop, plain_coroutine))


def decorated_await(loop: Loop) -> None:
    event_loop.run_until_complete(await_each(loop, decorated_coroutine))


def log_event(loop: Loop) -> None:
    for _ in loop:
        with tracer.log_event("x"):
            pass


def profile_region(loop: Loop) -> None:
    for _ in loop:
        with ProfileManager.profile_region("x"):
            pass


@dataclass(frozen=True)
class Case:
    label: str
    run: Callable[[Loop], None]
    baseline: Callable[[Loop], None] = empty
    max_size: str | None = None  # of the recording, if one is running
    target: float | None = None  # times the pair


CASES = (
    Case("the hand-written pair", pair),
    Case('with pz.zone("x")', with_zone, max_size="1G", target=0.75),
    Case("@pz.zone", decorated_call, plain_call, max_size="1G", target=0.9),
    Case("a decorated coroutine", decorated_await, plain_await, max_size="1G"),
    Case("a function chosen by --zone", chosen_call, plain_call, max_size="1G"),
    Case("a zone at the size limit", with_zone, max_size="8M"),
    Case("a zone with one integer tag", with_tag, max_size="1G"),
    Case("a zone with recording off", with_zone, target=0.4),
    Case("VizTracer log_event", log_event),
    Case("scope-profiler, time only", profile_region),
)


def time_batch(run: Callable[[Loop], None]) -> float:
    calls.clear()
    tracer.clear()
    loop = itertools.repeat(None, BATCH)
    start = perf_counter_ns()
    run(loop)
    return (perf_counter_ns() - start) / BATCH


def run_round(max_size: str | None, times: dict[object, list[float]], scratch: Path) -> None:
    cases = [case for case in CASES if case.max_size == max_size or case is CASES[0]]
    with contextlib.ExitStack() as stack:
        if max_size:
            directory = stack.enter_context(tempfile.TemporaryDirectory(dir=scratch))
            # Recording the collections that the pair causes would make it look slower.
            options = {"max_size": max_size, "zones": "__main__:chosen_function", "gc": False}
            recorded = stack.enter_context(pz.record(directory, **options))
        filling = FILLING_BATCHES if max_size == "8M" else 0
        for _ in range(filling):
            time_batch(with_zone)
        for _ in range(BATCHES_A_ROUND):
            for baseline in (empty, plain_call, plain_await):
                times[baseline].append(time_batch(baseline))
            for case in cases:
                times[case].append(time_batch(case.run))
        if max_size:
            check(recorded, expected=(filling + BATCHES_A_ROUND * (len(cases) - 1)) * BATCH)


def check(recorded: pz.Recording, expected: int) -> None:
    report = recorded.report().as_dict()
    counters = [counter for zone in report["flat"] for counter in zone["counters"].values()]
    if report["calls"] != expected or {counter["status"] for counter in counters} != {"exact"}:
        sys.exit(f"the zones were not all recorded with their counters:\n{recorded.report()}")


def main() -> int:
    ProfileManager.setup(deactivate_file_output=True)
    time_batch(log_event)
    if tracer.parse() != BATCH:
        sys.exit("VizTracer did not record its events")
    scratch = Path(__file__).parents[1] / "build"  # a real disk, which /tmp may not be
    scratch.mkdir(exist_ok=True)
    times: dict[object, list[float]] = defaultdict(list)
    for _ in range(ROUNDS):
        for max_size in ("1G", "8M", None):
            run_round(max_size, times, scratch)

    def cost(case: Case, pick: Callable[[list[float]], float]) -> float:
        return pick(times[case]) - pick(times[case.baseline])

    print(f"Python {platform.python_version()}, {platform.machine()}, Linux {platform.release()}")
    print(f"{'':30}{'best ns':>9}{'x pair':>8}{'median ns':>11}{'x pair':>8}  target")
    missed = False
    for case in CASES:
        best, median = (cost(case, pick) for pick in (min, statistics.median))
        ratio = best / cost(CASES[0], min)
        median_ratio = median / cost(CASES[0], statistics.median)
        verdict = ""
        if case.target:
            missed |= ratio > case.target
            verdict = f"  {case.target:.2f} {'MISSED' if ratio > case.target else 'met'}"
        print(f"{case.label:30}{best:9.0f}{ratio:8.2f}{median:11.0f}{median_ratio:8.2f}{verdict}")
    return missed


if __name__ == "__main__":
    sys.exit(main())
