"""What recording costs the example service, as a share of a request's CPU time.

The difference in throughput is smaller than the noise, as the off/off control shows. So the target
is checked by counting what a request does, and pricing each thing in a loop of its own.
"""

import asyncio
import collections
import contextlib
import statistics
import sys
import time
from collections.abc import Awaitable, Callable
from unittest import mock

import uvicorn
from measuring import ROOT, judge

import perfzone as pz

EXAMPLES = str(ROOT / "examples")
sys.path.insert(0, EXAMPLES)
import service  # noqa: E402

TARGET = 0.02
REQUESTS = 1500
ROUNDS = 7
BATCH = 300
BATCHES = 150

Work = Callable[[], Awaitable[None]]
CLIENT = f"""
import sys
sys.path.insert(0, {EXAMPLES!r})
import service
for port in sys.stdin:
    service.send_requests(int(port), {REQUESTS})
    print(flush=True)
"""


async def nothing() -> None:
    pass


marked_nothing = pz.zone(nothing, tag="x")


async def calls(function: Work) -> None:
    for _ in range(BATCH):
        await function()


async def steps() -> None:
    for _ in range(BATCH):
        await asyncio.sleep(0)


marked_steps = pz.zone(steps)


async def steps_inside_zones() -> None:
    with pz.zone("request"):
        await marked_steps()


async def spawns(function: Work) -> None:
    await asyncio.wait([asyncio.create_task(function()) for _ in range(BATCH)])


async def price(plain: Work, marked: Work) -> float:
    """The nanoseconds that recording adds to one repetition."""
    best = {False: float("inf"), True: float("inf")}
    for _ in range(BATCHES // 10):
        for recording in best:
            with pz.record() if recording else contextlib.nullcontext():
                for _ in range(10):
                    start = time.perf_counter_ns()
                    await (marked if recording else plain)()
                    best[recording] = min(best[recording], time.perf_counter_ns() - start)
    return (best[True] - best[False]) / BATCH


async def count_per_request(load: Work) -> dict[str, float]:
    counts: collections.Counter[str] = collections.Counter()

    def counting(owner: type, method: str, key: str) -> contextlib.AbstractContextManager[object]:
        original = getattr(owner, method)

        def counted(*args: object, **options: object) -> object:
            counts[key] += 1
            return original(*args, **options)

        return mock.patch.object(owner, method, counted)

    with (
        counting(asyncio.Handle, "_run", "steps"),
        counting(asyncio.BaseEventLoop, "create_task", "tasks"),
        pz.record() as recorded,
    ):
        await load()
    if len(recorded.calls("request")) != REQUESTS:
        sys.exit(f"the requests were not all recorded:\n{recorded.report()}")
    counts["zones"] = recorded.report().as_dict()["calls"]
    return {key: count / REQUESTS for key, count in counts.items()}


async def compare(load: Work) -> float:
    """Print the throughputs, and return the least CPU time of a request with recording off."""
    rates: dict[str, list[float]] = {"off": [], "on": [], "off again": []}
    cpu_ns = []
    for turn in range(ROUNDS):
        for label in (*rates, *rates)[turn % 3 : turn % 3 + 3]:
            with pz.record() if label == "on" else contextlib.nullcontext():
                start, start_cpu = time.perf_counter(), time.process_time_ns()
                await load()
                rates[label].append(REQUESTS / (time.perf_counter() - start))
                if label != "on":
                    cpu_ns.append((time.process_time_ns() - start_cpu) / REQUESTS)
    for label, values in rates.items():
        ratio = statistics.median(values) / statistics.median(rates["off"])
        spread = f"{min(values):,.0f} to {max(values):,.0f}"
        print(f"  {label:10}{statistics.median(values):7,.0f} requests/s {ratio:6.3f}x  ({spread})")
    return min(cpu_ns)


async def main() -> int:
    listener = service.listen()
    server = uvicorn.Server(uvicorn.Config(service.app, log_level="warning"))
    serving = asyncio.create_task(server.serve([listener]))
    pipe = asyncio.subprocess.PIPE
    client = await asyncio.create_subprocess_exec(
        sys.executable, "-c", CLIENT, stdin=pipe, stdout=pipe
    )

    async def load() -> None:
        client.stdin.write(b"%d\n" % listener.getsockname()[1])
        if not await client.stdout.readline():
            sys.exit("the load failed")

    print("The example service, one worker, median of interleaved rounds")
    counts = await count_per_request(load)
    request_ns = await compare(load)
    client.stdin.close()
    server.should_exit = True
    await asyncio.gather(serving, client.wait())

    # Each is priced at its dearest: a tagged coroutine, a step with two calls open, a marked task.
    prices = {
        "zones": await price(lambda: calls(nothing), lambda: calls(marked_nothing)),
        "steps": await price(steps, steps_inside_zones),
        "tasks": await price(lambda: spawns(nothing), lambda: spawns(marked_nothing)),
    }
    for key, price_ns in prices.items():
        print(f"  {counts[key]:4.1f} {key} a request, at {price_ns:,.0f} ns")
    share = sum(counts[key] * prices[key] for key in prices) / request_ns
    return judge((f"share of a request's {request_ns / 1000:.0f} µs of CPU", share, TARGET))


if __name__ == "__main__":
    sys.exit(asyncio.run(main()))
