"""Random recordings of nested, tagged and spawned calls, with a plain model of what they mean."""

import random
import struct
from dataclasses import dataclass, field

from handmade import MASK, TASK_CALL, File, long, words

TAG, COUNT, ATTRIBUTE = 70, 71, 72
ZONES = ("request", "task", "parse", "query", "render")
PAGE_FAULTS = 1  # the event's slot

# How each key is set, and what its values are.
KEYS = {
    "route": ([TAG], lambda rng: rng.choice(["/a", "/b", "/api/x", "/api/y", "/*"])),
    "user": ([TAG, ATTRIBUTE], lambda rng: f"user {rng.randrange(30)}"),
    "status": ([TAG], lambda rng: rng.choice([200, 200, 404, 500, 503])),
    "size": ([TAG], lambda rng: rng.choice([rng.randrange(-20, 200), rng.randrange(400) / 2])),
    "rows": ([COUNT, COUNT, TAG], lambda rng: rng.randrange(9)),
    "hit": ([TAG, ATTRIBUTE], lambda rng: rng.random() < 0.5),
    "mixed": ([TAG], lambda rng: rng.choice([1, "1", 2.5, "many", 70])),
}


def value_record(file, kind, key, value):
    if isinstance(value, str):
        value_type, payload = 5, [len(value.encode()), *words(value.encode())]
    elif isinstance(value, float):
        value_type, payload = 4, words(struct.pack("<d", value))
    else:
        value_type, payload = 1 if isinstance(value, bool) else 2, [value & MASK]
    return long(kind, file.zone(key) | value_type << 24, *payload)


@dataclass(eq=False)
class Call:
    zone: str
    pid: int
    above: "Call | None"  # its parent, or else its spawner
    start_ns: int
    attributes: dict
    depth: int  # in its task
    duration_ns: int | None = None  # None if it never ends
    self_ns: int = 0
    faults: int = 0
    tags: dict = field(default_factory=dict)
    counts: dict = field(default_factory=dict)
    gifts: dict = field(default_factory=dict)  # the latest, after the number of its thread

    def own(self, key):
        gifts = {key: value for key, (_, value) in self.gifts.items()}
        last_word = gifts if key == "route" and self.duration_ns is None else {}
        return (self.attributes | gifts | self.tags | last_word | self.counts).get(key)

    def lineage(self):
        call = self
        while call:
            yield call
            call = call.above

    def parents(self):
        return list(self.lineage())[1 : 1 + self.depth]

    def tag(self, key):
        values = (call.own(key) for call in self.lineage())
        return next((value for value in values if value is not None), None)

    def unit(self):
        return next((call for call in self.lineage() if call.zone in ("request", "task")), self)


class _Process:
    """Its tasks run on any thread, so a spawner may come before or after them in the file."""

    def __init__(self, rng, pid):
        self.rng, self.pid = rng, pid
        self.file = File(pid=pid)
        self.threads = [self.file.thread() for _ in range(3)]
        self.attributes = [{} for _ in self.threads]
        self.calls, self.handles = [], {}
        self.now = 0

    def tick(self):
        self.now += self.rng.randrange(1, 10**6)
        return self.now

    def run(self):
        for _ in range(25):
            number = self.rng.randrange(len(self.threads))
            spawner = self.rng.choice(self.calls[-8:] + [None] * 2)
            thread = self.threads[number]
            thread.task(spawner and self.file.task(self.handles[spawner]))
            if spawner:
                thread.begin(TASK_CALL, self.tick())
                self.give(number, spawner)
            self.call(number, spawner, depth=0)
            if spawner:
                thread.end(self.tick())
        self.threads[0].task(None)
        self.call(0, None, depth=0, ends=False)

    def give(self, number, spawner):
        """Only a request or a task is given tags here, so that `(task)` has none to pass on."""
        if spawner.zone not in ("request", "task") or self.rng.random() < 0.7:
            return
        key = self.rng.choice(["route", "rows"])
        value = KEYS[key][1](self.rng)
        kind = COUNT if key == "rows" else TAG
        self.threads[number].words += value_record(self.file, kind, key, value)
        if kind == COUNT:
            spawner.counts[key] = spawner.counts.get(key, 0) + value
        elif number >= spawner.gifts.get(key, (0,))[0]:
            spawner.gifts[key] = number, value

    def set_values(self, number, call):
        for key, (kinds, draw) in KEYS.items():
            if self.rng.random() > 0.12:
                continue
            kind, value = self.rng.choice(kinds), draw(self.rng)
            self.threads[number].words += value_record(self.file, kind, key, value)
            if kind == COUNT:
                call.counts[key] = call.counts.get(key, 0) + value
            else:
                (call.tags if kind == TAG else self.attributes[number])[key] = value

    def call(self, number, above, depth, ends=True):
        thread = self.threads[number]
        zone = self.rng.choice(ZONES)
        call = Call(zone, self.pid, above, self.tick(), dict(self.attributes[number]), depth)
        self.calls.append(call)
        self.handles[call] = thread.begin(zone, call.start_ns)
        self.set_values(number, call)
        children = [
            self.call(number, call, depth + 1) for _ in range(self.rng.randrange(max(3 - depth, 1)))
        ]
        self.set_values(number, call)
        if ends:
            faults = self.rng.randrange(3)
            thread.count(PAGE_FAULTS, faults)
            thread.end(self.tick())
            call.faults = faults + sum(child.faults for child in children)
            call.duration_ns = self.now - call.start_ns
            call.self_ns = call.duration_ns - sum(child.duration_ns for child in children)
        return call


def write_tagged(directory, seed):
    """Returns the calls."""
    rng = random.Random(seed)
    calls = []
    for pid in (41, 42):
        process = _Process(rng, pid)
        process.run()
        process.file.write(f"{directory}/{pid}.pzr")
        calls += process.calls
    return calls
