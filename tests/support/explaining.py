"""Handmade recordings of a zone `step`, and what explain makes of them."""

import random

import handmade

OFF_CPU, FAULTS, SWITCHES, PREEMPTED = range(4)  # the slots of the events in a handmade file
US = 1000


class Step:
    """One call of `step`, written as it is told. Times are microseconds."""

    def __init__(self, thread, now_ns):
        self.thread = thread
        self.now = now_ns

    def work(self, us):
        self.now += round(us * US)

    def wait(self, us, *events):
        """Leaves the CPU once. The time is also added to these events."""
        self.work(us)
        for event in (OFF_CPU, *events):
            self.thread.count(event, us * US)
        self.thread.count(SWITCHES, 1)

    def call(self, *names, us):
        """Works inside these zones, each nested in the one before."""
        for name in names:
            self.thread.begin(name, self.now)
        self.work(us)
        for _ in names:
            self.thread.end(self.now)


def steps(body, calls=300, file=None, zone="step"):
    """`body(step, index, rng)` fills in each call, which also does about 100 µs of work."""
    file = file or handmade.File()
    thread = file.thread()
    rng = random.Random(1)
    now = 0
    for index in range(calls):
        thread.begin(zone, now)
        step = Step(thread, now)
        step.work(rng.uniform(98, 102))
        body(step, index, rng)
        thread.end(step.now)
        now = step.now + US
    return file.load()


def found(recording, **options):
    return recording.explain("step", **options).as_dict()


def kinds_and_names(findings):
    return [(cause["kind"], cause["name"]) for cause in findings["causes"]]


def causes(recording, **options):
    return kinds_and_names(found(recording, **options))


def is_slow(index):
    """True of about 5% of the calls, which are well scattered."""
    return index * 37 % 101 < 5
