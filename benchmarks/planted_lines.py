"""A service with one zone, `request`, in which a known line makes a few calls slow.

    perfzone run planted_lines.py DIRECTORY SEED RUNTIME PLANT FACTOR

The slow calls take FACTOR times as long as the rest, and a FACTOR of 1 plants nothing. The seed
chooses a call's usual length (0.5 to 2 ms), how its lines share that, which calls are slow (2 to 4
in 100), and where in the call the planted line comes. The program needs DIRECTORY for its files.
It prints, as JSON, the right answer and its own timing of each call.

Calls take turns, since calls that compete for the GIL or the loop have tails of their own. Only
a long `await` lets others run meanwhile. blame_server.py has calls that overlap.
"""

import gc
import hashlib
import json
import random
import re
import sys
import threading
import time
from collections.abc import Callable
from pathlib import Path

from planted_lines_plants import PLANTS, Plant, Setting, size_for

import perfzone as pz

RUN_S, FEWEST_SLOW_CALLS = 0.75, 12
THREADS, HOUSEKEEPING_S = 4, 0.01
WORD = re.compile(r"[a-z]+")


class Request:
    def __init__(self, scale: float, is_slow: bool, is_audited: bool) -> None:
        self.scale, self.is_slow, self.is_audited = scale, is_slow, is_audited
        self.began_ns = self.ended_ns = 0


class Work:
    """The ordinary steps of a call. Each takes the number of rows that it is to work on."""

    def __init__(self, chance: random.Random) -> None:
        self.prices = [chance.random() for _ in range(20_000)]
        self.text = "some words of an order, 12 of them " * 20_000

    def parse(self, rows: int) -> object:
        body = json.dumps(self.prices[:rows])
        return json.loads(body)

    def index(self, rows: int) -> object:
        counts = {}
        for word in WORD.findall(self.text, 0, 8 * rows):
            counts[word] = counts.get(word, 0) + 1
        return counts

    def price(self, rows: int) -> object:
        total = 0.0
        for price in self.prices[:rows]:
            total += self.with_tax(price)
        return total

    def with_tax(self, price: float) -> float:
        return round(price * 1.2, 2)

    def rank(self, rows: int) -> object:
        return sorted(self.prices[:rows])

    def render(self, rows: int) -> object:
        page = "".join(f"<td>{price:.2f}</td>" for price in self.prices[:rows])
        return hashlib.sha256(page.encode()).hexdigest()


class Service:
    def __init__(self, directory: Path, seed: int, runtime: str, plant: str, factor: float) -> None:
        chance = random.Random(seed)
        usual_s = 0.0005 * 4 ** chance.random()
        setting = Setting(directory, chance, runtime, usual_s, (factor - 1) * usual_s)
        self.plant: Plant = PLANTS[plant](setting)
        self.work = work = Work(chance)

        # One step is a decoy that costs as much as several others, in slow and typical calls alike.
        steps = [work.parse, work.index, work.price, work.rank, work.render]
        weights = [chance.uniform(3, 6), *(chance.uniform(0.5, 1.5) for _ in steps[1:])]
        chance.shuffle(steps)
        sized = [
            (step, size_for(step, 0.95 * usual_s * weight / sum(weights)))
            for step, weight in zip(steps, weights, strict=True)
        ]
        chance.shuffle(sized)
        place = chance.randrange(len(sized) + 1)
        self.first_steps, self.last_steps = sized[:place], sized[place:]
        self.audit_rows = size_for(work.render, 0.05 * usual_s)

        rate = chance.uniform(0.02, 0.04)
        calls = round(RUN_S / (usual_s + rate * setting.extra_s))
        slow_calls = max(FEWEST_SLOW_CALLS, round(rate * calls)) if factor > 1 else 0
        slow = set(chance.sample(range(calls), slow_calls))
        # The audit is a decoy too. It is cheap, but comes with half of the slow calls.
        self.requests = [
            Request(
                scale=chance.uniform(0.85, 1.15),
                is_slow=index in slow,
                is_audited=chance.random() < (0.5 if index in slow else 0.03),
            )
            for index in range(calls)
        ]
        self.overlaps = plant == "await" and factor >= 4

    def run_steps(self, steps: list[tuple[Callable, int]], request: Request) -> None:
        for step, rows in steps:
            step(round(rows * request.scale))

    def begin(self, request: Request) -> None:
        request.began_ns = time.perf_counter_ns()
        self.run_steps(self.first_steps, request)

    def finish(self, request: Request) -> None:
        self.run_steps(self.last_steps, request)
        if request.is_audited:
            self.work.render(self.audit_rows)
        request.ended_ns = time.perf_counter_ns()

    def keep_house(self) -> None:
        """This runs now and then beside the calls, in no zone, and delays none by much."""
        self.work.price(20)

    def serve_in_threads(self) -> None:
        from concurrent.futures import ThreadPoolExecutor

        def housekeeper() -> None:
            while True:
                time.sleep(HOUSEKEEPING_S)
                self.keep_house()

        def handle(request: Request) -> None:
            self.plant.prepare(request.is_slow)
            with pz.zone("request"):
                self.begin(request)
                self.plant.run(request.is_slow)
                self.finish(request)

        threading.Thread(target=housekeeper, name="housekeeper", daemon=True).start()
        workers = [ThreadPoolExecutor(1, f"worker-{number}") for number in range(THREADS)]
        for index, request in enumerate(self.requests):
            workers[index % THREADS].submit(handle, request).result()

    async def serve_in_tasks(self) -> None:
        import asyncio

        async def housekeeper() -> None:
            while True:
                await asyncio.sleep(HOUSEKEEPING_S)
                self.keep_house()

        async def handle(request: Request) -> None:
            self.plant.prepare(request.is_slow)
            with pz.zone("request"):
                self.begin(request)
                await asyncio.sleep(0)
                await self.plant.run_in_task(request.is_slow)
                self.finish(request)

        housekeeping, last_slow = asyncio.create_task(housekeeper()), None
        for request in self.requests:
            if request.is_slow and last_slow:
                await last_slow
            task = asyncio.create_task(handle(request))
            if request.is_slow and self.overlaps:
                last_slow = task
                await asyncio.sleep(0)
            else:
                await task
        if last_slow:
            await last_slow
        housekeeping.cancel()

    def serve_in_greenlets(self) -> None:
        import gevent

        def housekeeper() -> None:
            while True:
                gevent.sleep(HOUSEKEEPING_S)
                self.keep_house()

        def handle(request: Request) -> None:
            self.plant.prepare(request.is_slow)
            with pz.zone("request"):
                self.begin(request)
                gevent.sleep(0)
                self.plant.run(request.is_slow)
                self.finish(request)

        housekeeping, last_slow = gevent.spawn(housekeeper), None
        for request in self.requests:
            if request.is_slow and last_slow is not None:
                last_slow.get()
            greenlet = gevent.spawn(handle, request)
            if request.is_slow and self.overlaps:
                last_slow = greenlet
                gevent.sleep(0)
            else:
                greenlet.get()
            # A busy hub would otherwise look at its descriptors only every 5 ms.
            gevent.idle()
        if last_slow is not None:
            last_slow.get()
        housekeeping.kill()


def main() -> None:
    directory, seed, runtime, plant, factor = sys.argv[1:]
    service = Service(Path(directory), int(seed), runtime, plant, float(factor))
    gc.freeze()
    if runtime == "threads":
        service.serve_in_threads()
    elif runtime == "gevent":
        service.serve_in_greenlets()
    else:
        __import__(runtime).run(service.serve_in_tasks())
    calls = [(each.ended_ns - each.began_ns, each.is_slow) for each in service.requests]
    print(json.dumps({**service.plant.answer(), "calls": calls}))


if __name__ == "__main__":
    main()
