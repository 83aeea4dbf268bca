"""Handmade calls of `step`, beside the zones of other threads and processes.

A scene is a function that writes one step. Its times are milliseconds from the start of that step.
"""

import random

import handmade
from explaining import OFF_CPU, PREEMPTED, SWITCHES
from handmade_stacks import MS, Samples

import perfzone as pz

STEPS, PERIOD_MS = 200, 200
STEPPING = ["app.py:5 main"]
WORKING = ["app.py:20 worker"]


class Scene:
    def __init__(self):
        self.rng = random.Random(1)
        self.index = 0
        self._samples = {}  # by pid
        self._threads = {}

    @property
    def is_slow(self):
        return self.index % 20 == 7

    def ms(self, slow=40, usual=1):
        return (slow if self.is_slow else usual) * self.rng.uniform(0.97, 1.03)

    def ns(self, ms):
        return round(((self.index + 1) * PERIOD_MS + ms) * MS)

    def samples(self, pid=42):
        if pid not in self._samples:
            self._samples[pid] = Samples(handmade.File(pid=pid))
        return self._samples[pid]

    def thread(self, name="main", pid=42):
        if (name, pid) not in self._threads:
            self._threads[name, pid] = self.samples(pid).file.thread(name=name)
        return self._threads[name, pid]

    def call(self, thread, zones, start, end, *, blocked=0, preempted=0, seen=None, **tags):
        """`zones` is one name, or some that are nested. See `spend` for the rest."""
        names = [zones] if isinstance(zones, str) else zones
        for name in names:
            thread.begin(name, self.ns(start))
            for key, value in tags.items():
                thread.tag(key, value)
        self.spend(thread, start, end, blocked=blocked, preempted=preempted, seen=seen)
        for _ in names:
            thread.end(self.ns(end))

    def spend(self, thread, start, end, *, blocked=0, preempted=0, seen=None):
        """`blocked` and `preempted` are shares. `seen` has the arguments of `Samples.fill`."""
        length_ns = self.ns(end) - self.ns(start)
        if blocked or preempted:
            thread.count(OFF_CPU, int((blocked + preempted) * length_ns))
            thread.count(PREEMPTED, int(preempted * length_ns))
            thread.count(SWITCHES, 10 if preempted else 1)
        if seen:
            samples = self.samples(thread.file.identity[0])
            samples.fill(thread, self.ns(start), self.ns(end), period_ns=MS // 2, **seen)

    def step(self, end, zones="step", **how):
        self.call(self.thread(), zones, 0, end, **how)

    def write(self, directory, with_samples):
        for pid, samples in self._samples.items():
            if with_samples:
                samples.write(directory)
            else:
                samples.file.write(f"{directory}/{pid}.pzr")


def waiting(kind, on=None, stack=STEPPING, **more):
    """The arguments of `Scene.call` for a call that is blocked throughout."""
    return {"blocked": 0.99, "seen": {"stack": stack, "waiting": kind, "on": on, **more}}


def running(stack):
    return {"seen": {"stack": stack}}


def record(write_step, with_samples=True, directory="stragglers"):
    scene = Scene()
    for scene.index in range(STEPS):
        write_step(scene)
    scene.write(directory, with_samples)
    return pz.load(directory)


def slow_read(scene):
    """A process's `fetch` sleeps in its child `read`, for its large inputs."""
    worker, end = scene.thread("loader", pid=43), scene.ms()
    worker.begin("fetch", scene.ns(0.01))
    worker.tag("bytes", round(end * 1000))
    scene.call(worker, "read", 0.02, end, **waiting("sleep", stack=WORKING))
    worker.end(scene.ns(end + 0.1))
    scene.step(end + 0.6, **waiting("pipe"))
