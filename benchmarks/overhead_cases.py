"""Times one group of overhead.py's cases in this process, and prints their best times as JSON.

    python overhead_cases.py GROUP [CASE]

With a CASE, it only repeats that one for overhead_profile.py, and prints when it did.

Every case runs in short batches, in turn, so that all meet the same noise. A batch of zones fills
more than two blocks of the file, so even the best one includes the file's growth.

The work that some cases do keeps its own time, which is taken off the batch's. So an interrupt or a
slow spell in the work cancels, and what is left is the time between one piece of work and the next.
"""

import asyncio
import contextlib
import itertools
import json
import math
import platform
import sys
import sysconfig
from collections.abc import Awaitable, Callable, Iterator
from dataclasses import dataclass
from time import monotonic, perf_counter_ns, process_time

from measuring import load_extension, scratch

import perfzone as pz

BATCH = 10_000
BATCHES_A_ROUND = 8
WORK_NS = 5000
PROFILED_SECONDS = 1.5  # of CPU time

yardsticks = load_extension("yardsticks")
Loop = Iterator[None]
Run = Callable[[Loop], None]
calls: list[tuple[str, int, int]] = []
most_lacking: dict[str, float] = {}  # the largest share of a recording's calls without a counter


def empty(loop: Loop) -> None:
    for _ in loop:
        pass


def pair(loop: Loop) -> None:
    for _ in loop:
        t = perf_counter_ns()
        calls.append(("x", t, perf_counter_ns()))


def with_empty_manager(loop: Loop) -> None:
    for _ in loop:
        with yardsticks.empty("x"):
            pass


def with_clocked_manager(loop: Loop) -> None:
    for _ in loop:
        with yardsticks.clocked("x"):
            pass


def with_zone(loop: Loop) -> None:
    for _ in loop:
        with pz.zone("x"):
            pass


def with_tag(loop: Loop) -> None:
    for _ in loop:
        with pz.zone("x", size=1000):
            pass


def plain_work(loop: Loop) -> None:
    for _ in loop:
        yardsticks.work(WORK_NS)


def work_in_zone(loop: Loop) -> None:
    for _ in loop:
        with pz.zone("work"):
            yardsticks.work(WORK_NS)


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
class Setup:
    """How a recording is made."""

    # Each of these counters must be there in all calls, but for at most this share of them.
    counters: tuple[str, ...] = ("task-clock", "page-faults", "context-switches")
    may_lack: float = 0
    events: str | None = None
    max_size: str = "1G"
    filling_batches: int = 0  # These come first, and are not timed.
    batches: int = BATCHES_A_ROUND


USUAL = Setup()
AT_LIMIT = Setup(max_size="8M", filling_batches=60)
REFUSED = Setup(counters=("task-clock", "context-switches"), may_lack=0.01)
REFUSED_WITH_FAULTS = Setup(counters=("page-faults",), events="page-faults", batches=1)


@dataclass(frozen=True)
class Case:
    label: str
    run: Run
    baseline: Run = empty
    setup: Setup | None = None  # With none, nothing is recording.
    around: Callable[[], contextlib.AbstractContextManager[object]] = contextlib.nullcontext


PAIR = Case("the pair", pair)
WITH = Case("with", with_zone, setup=USUAL)
CHOSEN = Case("--zone", chosen_call, plain_call, USUAL)
# These run whether or not anything is recording, so that they meet the same noise as every case.
YARDSTICKS = (
    PAIR,
    Case("empty C manager", with_empty_manager),
    Case("C manager, two clock reads", with_clocked_manager),
)
ZONES = (
    WITH,
    Case("with, one integer tag", with_tag, setup=USUAL),
    Case("with, at the size limit", with_zone, setup=AT_LIMIT),
    Case("with, recording off", with_zone),
    Case("decorator", decorated_call, plain_call, USUAL),
    Case("decorator, recording off", decorated_call, plain_call),
    Case("decorated coroutine", decorated_await, plain_await, USUAL),
    CHOSEN,
)
WITHOUT_PERF = (
    Case("with", with_zone, setup=REFUSED),
    Case("added to 5 µs of work", work_in_zone, plain_work, REFUSED),
    Case("with, -e page-faults", with_zone, setup=REFUSED_WITH_FAULTS),
    Case("added to 5 µs, -e page-faults", work_in_zone, plain_work, REFUSED_WITH_FAULTS),
)


def time_batch(run: Run) -> float:
    calls.clear()
    loop = itertools.repeat(None, BATCH)
    worked_before_ns = yardsticks.total_work_ns()
    start_ns = perf_counter_ns()
    run(loop)
    elapsed_ns = perf_counter_ns() - start_ns
    return (elapsed_ns - (yardsticks.total_work_ns() - worked_before_ns)) / BATCH


@contextlib.contextmanager
def recording(setup: Setup | None, batches: int | None = None) -> Iterator[None]:
    """Records as the setup says. Given `batches`, it then checks that it has all their zones."""
    if setup is None:
        yield
        return
    options = {"max_size": setup.max_size, "events": setup.events}
    chosen = f"{__name__}:chosen_function"
    with scratch() as directory:
        # Recording the collections that the pair causes would make it look slower.
        with pz.record(directory, zones=chosen, gc=False, **options) as recorded:
            for _ in range(setup.filling_batches):
                time_batch(with_zone)
            yield
        if batches is not None:
            check(recorded, setup, (setup.filling_batches + batches) * BATCH)


def check(recorded: pz.Recording, setup: Setup, expected_calls: int) -> None:
    report = recorded.report().as_dict()
    if report["calls"] != expected_calls:
        sys.exit(f"{report['calls']} of {expected_calls} calls were recorded:\n{recorded.report()}")
    for zone in report["flat"]:
        for counter, total in zone["counters"].items():
            if total["status"] == "exact":
                continue
            values = recorded.calls(zone["name"])[counter]
            lacking = values.null_count / len(values)
            if counter in setup.counters and lacking >= setup.may_lack:
                sys.exit(f"{lacking:.2%} of the calls of {zone['name']!r} lack {counter}")
            key = f"{counter} in zone {zone['name']!r}"
            most_lacking[key] = max(lacking, most_lacking.get(key, 0))


def measure(cases: tuple[Case, ...], rounds: int) -> dict[str, tuple[float, float]]:
    """The best batch of each case and the best of its baseline, in nanoseconds a call."""
    best: dict[object, float] = {}

    def run_batch(key: object, run: Run) -> None:
        best[key] = min(best.get(key, math.inf), time_batch(run))

    setups = dict.fromkeys(case.setup for case in cases)
    for _, setup in itertools.product(range(rounds), setups):
        own = [case for case in cases if case.setup == setup]
        batches = setup.batches if setup else BATCHES_A_ROUND
        with recording(setup, batches * len(own)):
            for _ in range(batches):
                for baseline in dict.fromkeys([empty, *(case.baseline for case in own)]):
                    run_batch(baseline, baseline)
                for case in (*YARDSTICKS, *own):
                    with case.around():
                        run_batch(case, case.run)
    return {case.label: (best[case], best[case.baseline]) for case in (*YARDSTICKS, *cases)}


def measure_peers() -> dict[str, tuple[float, float]]:
    import peers  # Only this group needs the other profilers to be installed.

    tracers = zip(peers.TRACERS.items(), peers.copies_of(plain_call), strict=False)
    cases = (
        WITH,
        CHOSEN,
        Case("VizTracer log_event", peers.log_events, around=peers.viztracer_cleared),
        *(Case(f"{name}, a call", run, plain_call, around=it) for (name, it), run in tracers),
    )
    if peers.HAS_SCOPE_PROFILER:
        cases += (Case("scope-profiler, time only", peers.profile_regions),)
    with peers.ready(BATCH):
        return measure(cases, rounds=1)


GROUPS = {
    "zones": lambda: measure(ZONES, rounds=8),
    "refused": lambda: measure(WITHOUT_PERF, rounds=2),
    "peers": measure_peers,
}


def repeat(group: str, label: str) -> None:
    cases = {case.label: case for case in (WITHOUT_PERF if group == "refused" else ZONES)}
    if label not in cases:
        sys.exit(f"there is no case {label!r}; choose from {list(cases)}")
    case = cases[label]
    with recording(case.setup):
        start, cpu_end = monotonic(), process_time() + PROFILED_SECONDS
        while process_time() < cpu_end:
            time_batch(case.run)
        print(start, monotonic())


def main() -> None:
    group, *case = sys.argv[1:]
    if case:
        repeat(group, *case)
        return
    python = platform.python_version() + "t" * bool(sysconfig.get_config_var("Py_GIL_DISABLED"))
    best_ns = GROUPS[group]()
    print(json.dumps({"python": python, "best_ns": best_ns, "lacking": most_lacking}))


if __name__ == "__main__":
    main()
