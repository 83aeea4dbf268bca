"""Writes recordings by hand from docs/format.md, so that replay has known answers to meet."""

import struct
from pathlib import Path

import perfzone as pz

BLOCK = 65536
MASK = 2**64 - 1
AWAITS, YIELDS, UNSEEN = range(3)
SHARED = 1 << 38
AUTOMATIC_ZONE, GPU_ZONE, IREE_ZONE, TASK_ZONE = 1, 4, 16, 32  # Flags in a zone's definition.
TASK_CALL = "(task)"
SPAWNED = 1 << 31  # A flag in an entry of a task's path.

# The thread's clock for task-clock and the preempted time, and this for the faults and switches.
SOURCES = {"perf ring": 0x01020201, "getrusage": 0x01030301}
DEFAULT_SLOTS = 4
PERF_READ = b"\4"  # the source of each named event


def words(data):
    data += bytes(-len(data) % 8)
    return list(struct.unpack(f"<{len(data) // 8}Q", data))


def pack(values):
    return struct.pack(f"<{len(values)}Q", *values)


def mix(state, value):
    state = (state ^ value) * 0x9E3779B97F4A7C15 & MASK
    return state ^ state >> 32


def checksum(values, seed):
    whole = len(values) // 4 * 4
    state = mix(seed, len(values) + 1)
    for lane in range(4):
        total = weighted = 0
        for value in values[lane:whole:4]:
            total += value
            weighted += total
        state = mix(mix(state, total & MASK), weighted & MASK)
    for value in values[whole:]:
        state = mix(state, value)
    return state


def long(kind, arg, *payload):
    return [kind | (1 + len(payload)) << 8 | arg << 24, *payload]


def definition(kind, number, text="", fields=(0, 0, 0, 0)):
    payload = words(struct.pack("<4IQ", *fields, len(text.encode())) + text.encode())
    head = kind | (len(payload) + 2) << 8 | number << 24
    return [head, *payload, checksum(payload, head)]


class Thread:
    """One chunk, in a block of its own. Times are absolute."""

    def __init__(self, file, serial, number, name, sources):
        self.file, self.serial, self.now = file, serial, 0
        of_slots = SOURCES[sources].to_bytes(DEFAULT_SLOTS, "little") + PERF_READ * len(file.events)
        self.words = long(64, number, 100 + serial, 0, 0, 0) + long(
            65, len(of_slots), *words(of_slots)
        )
        self.words += long(66, len(name.encode()), *words(name.encode())) if name else []
        self.stack = []
        self.in_task = None

    def _advance_if_far(self, ns):
        if ns - self.now >= 2**32:
            self.words.append(8 | (ns - self.now) << 8)
            self.now = ns

    def probe(self, kind, a, ns):
        self._advance_if_far(ns)
        self.words.append(kind | a << 8 | (ns - self.now) << 32)
        self.now = ns

    def begin(self, name, ns):
        """Returns the call, which `File.task` takes as a spawner."""
        zone = self.file.zone(name)
        self.probe(1, zone, ns)
        call = {"id": self.serial * 8192 + 15 + len(self.words), "start": ns, "steps": 0}
        path = self._path_to(name)
        self.stack.append({**call, "zone": zone, "task": self.in_task, "path": path})
        return self.stack[-1]

    def _path_to(self, name):
        zone = self.file.zone(name)
        parent = self.stack[-1] if self.stack else None
        if parent and parent["task"] is self.in_task and parent["path"]:
            return [*parent["path"], zone]
        if name == TASK_CALL:
            return None
        spawner = self.in_task and self.in_task["spawner"]
        return [*spawner["path"], zone | SPAWNED] if spawner else [zone]

    def task(self, task):
        """What follows is in a task from `File.task`, or in none if that is None."""
        self.in_task = task
        if not task:
            self.words += long(73, 0, 0, 0)
            return
        spawner, name = task["spawner"] or {"id": 0, "path": []}, task["name"].encode()
        path = spawner["path"][:48]
        payload = [spawner["id"], len(name) | len(path) << 32, *words(name)]
        payload += words(struct.pack(f"<{len(path)}I", *path))
        self.words += long(73, task["number"], *payload)

    def end(self, ns):
        self.probe(2, self.stack.pop()["zone"], ns)

    def call(self, name, start_ns, end_ns):
        call = self.begin(name, start_ns)
        self.end(end_ns)
        return call

    def suspend(self, how, ns):
        self.probe(3, how, ns)
        self.stack[-1]["steps"] += 1
        return self.stack.pop()

    def resume(self, call, ns):
        self._advance_if_far(ns)
        self.words += long(68, 0, call["id"], call["start"], call["steps"])
        self.probe(4, call["zone"], ns)
        self.stack.append(call)

    def unwatched(self, may_yield=False):
        self.words.append(15 | may_yield << 8)

    def sampled_task(self, number, is_main_greenlet=False):
        self.words.append(19 | is_main_greenlet << 8 | number << 32)

    def tag(self, key, value):
        """An integer, a float or text, on the innermost call."""
        if isinstance(value, str):
            kind, payload = 5, [len(value), *words(value.encode())]
        elif isinstance(value, float):
            kind, payload = 4, words(struct.pack("<d", value))
        else:
            kind, payload = 2, [value & MASK]
        self.words += long(70, self.file.zone(key) | kind << 24, *payload)

    def count(self, event, increase):
        self.words.append(10 | event << 8 | increase << 16)

    def cpu(self, cpu, node):
        self.words.append(9 | node << 8 | cpu << 32)

    def gap(self, event):
        self.words.append(11 | event << 8)

    def unpolled(self, *events):
        self.words.append(17 | sum(1 << event for event in events) << 8)

    def polled(self, *events):
        self.words.append(18 | sum(1 << event for event in events) << 8)

    def frame(self, index, start_ns, thread=0):
        self.words += long(75, 0, index, start_ns, thread)

    def interval(self, name, start_ns, end_ns, frame, depth=0, queue="Queue", earliest_ns=1):
        id_ = self.serial * 8192 + 16 + len(self.words)
        lane, launch = SHARED | self.file.zone(queue) << 12, [frame & MASK, 0, 0, 0, MASK]
        times = [start_ns, end_ns - start_ns, earliest_ns, 0]
        self.words += long(76, self.file.zone(name, gpu=True), id_, lane, depth, *times, *launch)


class File:
    def __init__(self, version=1, pid=42, start_ns=0, start_wall_ns=10**18):
        self.identity = pid, start_ns, start_wall_ns
        self.version, self.zones, self.threads, self.properties = version, {}, [], []
        self.tasks = 0
        self.definitions = []  # the words of any others
        self.events = []  # Named ones, each as "NAME" or "LABEL\0NAME". Set it before any thread.
        self.automatic = set()  # the names of zones that perfzone would have added itself
        self.dispatches = set()  # the names of IREE's zones
        self.event_fields = {}  # by slot, for a named event that is more than a plain count

    def zone(self, name, gpu=False):
        return self.zones.setdefault((name, gpu), len(self.zones) + 1)

    def task(self, spawner=None, name=""):
        """A task or job, for `Thread.task`. Its task call is a call of the zone TASK_CALL."""
        self.tasks += 1
        return {"number": self.tasks, "spawner": spawner, "name": name}

    def thread(self, number=None, name="", sources="perf ring"):
        serial = len(self.threads) + 1
        number = serial if number is None else number
        self.threads.append(Thread(self, serial, number, name, sources))
        return self.threads[-1]

    def write(self, path):
        header = words(b"PERFZONE" + struct.pack("<IIQqq", self.version, 0, *self.identity))
        first = [*header, checksum(header, 0), 0, 1 + len(self.threads), *[0] * 8]
        for event, name in enumerate(("task-clock", "page-faults", "context-switches")):
            first += definition(130, event, name, (int(event == 0), 0, 0, 0))
        first += definition(130, 3, "", (4, 0, 0, 0))  # the part of event 0 that was preemption
        for event, name in enumerate(self.events, start=DEFAULT_SLOTS):
            first += definition(130, event, name, self.event_fields.get(event, (0, 0, 0, 0)))
        first += self.definitions
        for text in self.properties:
            first += definition(131, 0, text)
        for (name, gpu), number in self.zones.items():
            first += definition(128, number, name)
            flags = GPU_ZONE * gpu | AUTOMATIC_ZONE * (name in self.automatic)
            flags |= TASK_ZONE * (name == TASK_CALL) | IREE_ZONE * (name in self.dispatches)
            first += definition(129, number, "", (number, 0, 0, flags))
        blocks = [first] + [
            [0x6B625A50 | 1 << 32, thread.serial, thread.serial, *[0] * 13, *thread.words]
            for thread in self.threads
        ]
        Path(path).parent.mkdir(exist_ok=True)
        Path(path).write_bytes(b"".join(pack(block).ljust(BLOCK, b"\0") for block in blocks))

    def load(self):
        self.write("handmade/process.pzr")
        return pz.load("handmade")
