"""Writes the recording of a service by hand, from a list of its requests."""

import random
from dataclasses import dataclass, field
from pathlib import Path

import handmade

import perfzone as pz

MS = 10**6
WALL_NS = 1_800_000_000 * 10**9  # 2027-01-15T08:00:00Z
_WORDS_IN_CHUNK = 5000  # This leaves room for the request that follows.


@dataclass
class Call:
    """Times are in milliseconds. Each of `inside` is a zone, its tags, and how long it takes."""

    worker: int
    start: float
    ms: float
    tags: dict = field(default_factory=dict)
    inside: list = field(default_factory=list)
    zone: str = "request"
    thread: int = 1


def requests(seed, count=600, workers=3, routes="abc", every_ms=20):
    """Each worker has a request in turn. The nth route takes about n + 1 ms."""
    rng = random.Random(seed)
    calls = []
    for index in range(count):
        place = rng.randrange(len(routes))
        tags = {"route": f"/{routes[place]}", "status": 200}
        ms = (2 + place) * rng.lognormvariate(0, 0.15)
        calls.append(Call(index % workers, 10 + index * every_ms, ms, tags))
    return calls


def record(calls, path="service", wall_ns=WALL_NS):
    """A worker starts just before its first call. A thread's calls wait for one another.

    A handmade thread has only one block, so another takes over when that is full.
    """
    for worker in {call.worker for call in calls}:
        own = sorted((call for call in calls if call.worker == worker), key=lambda call: call.start)
        start_ns = round((own[0].start - 10) * MS)
        file = handmade.File(pid=100 + worker, start_ns=start_ns, start_wall_ns=wall_ns + start_ns)
        file.automatic.add("gc")
        threads = {}
        for call in own:
            thread = threads.get(call.thread)
            now_ns = max(round(call.start * MS), thread.now if thread else 0)
            if not thread or len(thread.words) > _WORDS_IN_CHUNK:
                thread = threads[call.thread] = file.thread()
            _write(thread, call, now_ns)
        file.write(Path(path, f"{worker}.pzr"))
    return pz.load(path)


def _write(thread, call, now_ns):
    """The calls inside it come first, and then its own `ms`."""
    thread.begin(call.zone, now_ns)
    for key, value in call.tags.items():
        thread.tag(key, value)
    for zone, tags, ms in call.inside:
        thread.begin(zone, now_ns)
        for key, value in tags.items():
            thread.tag(key, value)
        now_ns += round(ms * MS)
        thread.end(now_ns)
    thread.end(now_ns + round(call.ms * MS))
