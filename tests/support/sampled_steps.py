"""A handmade recording of a zone `step`, with stack samples and a file of source."""

from pathlib import Path

import handmade
from explaining import OFF_CPU, Step, is_slow
from handmade_stacks import MS, Samples

import perfzone as pz

SOURCE = "def handle():\n    work()\n    rows = db.fetch('\x1b[31m')\n"
MAIN, WORK, FETCH = "app.py:9 main", "app.py:2 handle", "app.py:3 handle"
RECV = "/venv/lib/python3.11/site-packages/db/wire.py:70 recv"


class Program:
    """300 calls of `step` that work for 2 ms. `slow_part(program)` adds to about 5% of them."""

    def __init__(self, slow_part, events=()):
        Path("app.py").write_text(SOURCE)
        self.file = handmade.File()
        self.file.events = events
        self.thread, self.other = self.file.thread(), self.file.thread(name="saver")
        self.samples = Samples(self.file)
        self.step = Step(self.thread, 0)
        for index in range(300):
            self.thread.begin("step", self.step.now)
            self.work(2 + index % 7 / 100, [WORK])
            if is_slow(index):
                slow_part(self)
            self.thread.end(self.step.now)
            self.step.work(130)
        self.samples.write()
        self.recording = pz.load("handmade")

    def sample(self, ms, stack, *wait, **more):
        now = self.step.now
        self.samples.fill(self.thread, now, now + round(ms * MS), [MAIN, *stack], *wait, **more)

    def work(self, ms, stack):
        self.sample(ms, stack)
        self.step.work(1000 * ms)

    def wait(self, ms, stack, *wait, events=(), **more):
        self.sample(ms, stack, *wait, **more)
        self.step.wait(1000 * ms, *events)

    def other_thread_waits_in(self, zone, ms):
        self.other.begin(zone, self.step.now)
        self.other.count(OFF_CPU, ms * MS)
        self.other.end(self.step.now + ms * MS)
