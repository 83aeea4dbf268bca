"""A month of a service's history in 24 MB: how finely it is kept, and how fast it is read.

The service has 20 routes and 200 requests a second. A week and a month are each read in a process
of their own, which shows whether memory grows with the length.
"""

import collections
import itertools
import multiprocessing
import random
import sys
from pathlib import Path

from measuring import cost_of, judge, scratch

sys.path.insert(0, str(Path(__file__).parents[1] / "tests/support"))
from handmade_history import MINUTE, Process, Service, Store, fold_at
from handmade_service import MS, WALL_NS

from perfzone._base.wall_times import Span, as_datetime
from perfzone.compacting.history import update_history
from perfzone.recording.folders import DiskFile
from perfzone.recording.history import StoredSegment

BUDGET = 24 << 20
DAY = 24 * 60
DAYS = 7, 30
ROUTES = 20
REQUESTS_A_MINUTE = 200 * 60
DISTINCT_MINUTES = 40  # They repeat, but further apart than the compressor can see.
QUESTIONS = {
    "report": {},
    "--by route": {"by": "route"},
    "--where route=/3": {"where": "route=/3"},
    "one hour": {
        "since": as_datetime(WALL_NS + DAY * MINUTE),
        "until": as_datetime(WALL_NS + (DAY + 60) * MINUTE),
    },
}


class OnDisk(Service):
    def __init__(self, path):
        super().__init__(path, [], {})
        self._files = [DiskFile(file) for file in sorted(self.path.iterdir())]

    def history(self):
        return self._files


def one_minute(seed, directory):
    rng = random.Random(seed)
    process = Process(block_words=8000)
    thread = process.writer()
    weights = [1 / (1 + route) for route in range(ROUTES)]
    for route in rng.choices(range(ROUTES), weights, k=REQUESTS_A_MINUTE):
        thread.begin("request", thread.now)
        thread.tag("route", f"/{route}")
        for zone in ("query", "render"):
            thread.call(zone, thread.now, thread.now + round(MS * rng.lognormvariate(0, 0.7)))
        thread.end(thread.now + MS // 10)
    periods, _ = fold_at(process.contents(directory / "one/0.pzr"), [None])
    return periods[0]


def keep(minutes, days, directory):
    store, segments = Store(), []
    repeated = itertools.cycle(minutes)
    for hour in range(24 * days):
        starts_ns = [WALL_NS + (60 * hour + minute) * MINUTE for minute in range(60)]
        periods = [next(repeated)._replace(span=Span(ns, ns + MINUTE)) for ns in starts_ns]
        while periods or sum(each.size for each in segments) > BUDGET:
            limits = {"budget": BUDGET, "now_ns": starts_ns[-1], "keep_ns": None}
            segments, periods = update_history(segments, periods, store, **limits), []
        store.files = {each.name: store.files[each.name] for each in segments}
    directory.mkdir()
    lengths = collections.Counter()
    for name, data in store.files.items():
        (directory / name).write_bytes(data)
        lengths.update(each.minutes for each in StoredSegment(store.open(name)).outline())
    spans = (
        f"{count * length / DAY:.1f} by {length} min" for length, count in sorted(lengths.items())
    )
    print(f"{days} days in {sum(each.size for each in segments) / 1e6:.1f} MB: {', '.join(spans)}")


def make(directory):
    minutes = [one_minute(seed, directory) for seed in range(DISTINCT_MINUTES)]
    for days in DAYS:
        keep(minutes, days, directory / str(days))


def main() -> int:
    if len(sys.argv) > 1:
        str(OnDisk(sys.argv[1]).load().report(**QUESTIONS[sys.argv[2]]))
        return 0
    costs = {}
    with scratch() as directory:
        # A reader's peak of memory would begin at this process's.
        maker = multiprocessing.Process(target=make, args=[directory])
        maker.start()
        maker.join()
        for days, question in itertools.product(DAYS, QUESTIONS):
            cost = cost_of(sys.executable, __file__, directory / str(days), question)
            print(f"{days} days, {question}: {cost.seconds:.2f} s, {cost.mib:.0f} MiB")
            costs[days, question] = cost
    growth = max(costs[30, each].mib / costs[7, each].mib for each in QUESTIONS)
    most_mib = max(cost.mib for cost in costs.values())
    return judge(("MiB", most_mib, 300), ("a month's memory over a week's", growth, 1.5))


if __name__ == "__main__":
    sys.exit(main())
