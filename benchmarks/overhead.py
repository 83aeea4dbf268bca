"""What one empty zone costs, as a ratio to timing it by hand, with peers beside it.

Every case runs in short batches, in turn, so that all meet the same noise. A figure is the best
batch less the best empty loop. A batch of zones fills more than two blocks of the file,
so even the best one includes the file's growth.
"""

import asyncio
import contextlib
import itertools
import platform
import sys
from collections import defaultdict
from collections.abc import Awaitable, Callable, Iterator
from dataclasses import dataclass
from time import perf_counter_ns

import peers
from measuring import judge, scratch

import perfzone as pz

BATCH = 10_000
ROUNDS = 40
BATCHES_A_ROUND = 8
FILLING_BATCHES = 60

Loop = Iterator[None]
calls: list[tuple[str, int, int]] = []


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


@dataclass(frozen=True)
class Case:
    label: str
    run: Callable[[Loop], None]
    baseline: Callable[[Loop], None] = empty
    max_size: str | None = None  # of the recording, if one is running
    around: Callable[[], contextlib.AbstractContextManager[object]] = contextlib.nullcontext


PAIR = Case("the hand-written pair", pair)
WITH = Case('with pz.zone("x")', with_zone, max_size="1G")
DECORATOR = Case("@pz.zone", decorated_call, plain_call, "1G")
CHOSEN = Case("a function chosen by --zone", chosen_call, plain_call, "1G")
AT_LIMIT = Case("a zone at the size limit", with_zone, max_size="8M")
TAGGED = Case("a zone with one integer tag", with_tag, max_size="1G")
OFF = Case("a zone with recording off", with_zone)
LOG_EVENT = Case("VizTracer log_event", peers.log_events, around=peers.viztracer_cleared)
TRACERS = [
    Case(f"{name}, a call", run, plain_call, around=around)
    for (name, around), run in zip(peers.TRACERS.items(), peers.copies_of(plain_call), strict=False)
]
CASES = (
    *(PAIR, WITH, DECORATOR, Case("a decorated coroutine", decorated_await, plain_await, "1G")),
    *(CHOSEN, AT_LIMIT, TAGGED, OFF, LOG_EVENT, *TRACERS),
    Case("scope-profiler, time only", peers.profile_regions),
)


def time_batch(run: Callable[[Loop], None]) -> float:
    calls.clear()
    loop = itertools.repeat(None, BATCH)
    start = perf_counter_ns()
    run(loop)
    return (perf_counter_ns() - start) / BATCH


def run_round(max_size: str | None, times: dict[object, list[float]]) -> None:
    cases = [case for case in CASES if case.max_size == max_size or case is PAIR]
    with contextlib.ExitStack() as stack:
        if max_size:
            # Recording the collections that the pair causes would make it look slower.
            options = {"max_size": max_size, "zones": "__main__:chosen_function", "gc": False}
            recorded = stack.enter_context(pz.record(stack.enter_context(scratch()), **options))
        filling = FILLING_BATCHES if max_size == AT_LIMIT.max_size else 0
        for _ in range(filling):
            time_batch(with_zone)
        for _ in range(BATCHES_A_ROUND):
            for baseline in (empty, plain_call, plain_await):
                times[baseline].append(time_batch(baseline))
            for case in cases:
                with case.around():
                    times[case].append(time_batch(case.run))
        if max_size:
            check(recorded, expected=(filling + BATCHES_A_ROUND * (len(cases) - 1)) * BATCH)


def check(recorded: pz.Recording, expected: int) -> None:
    report = recorded.report().as_dict()
    counters = [counter for zone in report["flat"] for counter in zone["counters"].values()]
    if report["calls"] != expected or {counter["status"] for counter in counters} != {"exact"}:
        sys.exit(f"the zones were not all recorded with their counters:\n{recorded.report()}")


def main() -> int:
    times: dict[object, list[float]] = defaultdict(list)
    with peers.ready(BATCH):
        for _ in range(ROUNDS):
            for max_size in (WITH.max_size, AT_LIMIT.max_size, None):
                run_round(max_size, times)

    ns = {case: min(times[case]) - min(times[case.baseline]) for case in CASES}
    print(f"Python {platform.python_version()}, {platform.machine()}, Linux {platform.release()}")
    print(f"{'':30}{'ns':>9}{'x pair':>8}")
    for case in CASES:
        print(f"{case.label:30}{ns[case]:9.0f}{ns[case] / ns[PAIR]:8.2f}")
    targets = [
        *((WITH, PAIR, 0.5), (WITH, LOG_EVENT, 1 / 15)),
        (DECORATOR, PAIR, 0.4 if sys.version_info[:2] == (3, 13) else 0.75),
        *((CHOSEN, tracer, 1) for tracer in TRACERS),
        *((TAGGED, PAIR, 0.75), (OFF, PAIR, 0.3), (AT_LIMIT, WITH, 1.25)),
    ]
    return judge(*((f"{a.label} / {b.label}", ns[a] / ns[b], most) for a, b, most in targets))


if __name__ == "__main__":
    sys.exit(main())
