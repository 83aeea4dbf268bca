"""Handmade calls of `step` on CPU 0 that lose time, and notes of a machine to go with them."""

import random

import handmade
from explaining import FAULTS, PREEMPTED, SWITCHES, Step, is_slow
from handmade_machine import MS, Notes, busy

import perfzone as pz

PERIOD_NS = 250 * MS
PID, TID = 42, 101
THROTTLED = {
    "cpu_limit": 0.5,
    "quota_period_ns": 100 * MS,
    "quota_periods": 3,
    "throttled_periods": 3,
    "throttled_ns": 130 * MS,
}


def own(ms=125, **more):
    return busy(PID, "python app.py", ms * MS, [0], is_own=True, **more)


def rival(ms=120, cpu=0, name="backup", pid=7, **more):
    return busy(pid, name, ms * MS, [cpu], **more)


RIVAL = {"processes": [own(), rival()]}


def preempted(step, index):
    if is_slow(index):
        step.wait(8000, PREEMPTED)


def in_a_burst(step, _):
    if 4 * PERIOD_NS <= step.now < 5 * PERIOD_NS - 10 * MS:
        step.wait(9000, PREEMPTED)


def faulting(step, index):
    """Each slow call waits for forty page faults."""
    if is_slow(index):
        step.wait(8000)
        step.thread.count(SWITCHES, 39)
        step.thread.count(FAULTS, 40)


def write_calls(body, calls=800, host="", with_frames=False):
    """Each works for about 3 ms, and `body(step, index)` adds to that. Returns when they end."""
    file = handmade.File()
    file.properties += [f"host={host}"] if host else []
    thread, rng, now = file.thread(), random.Random(1), 0
    shared = file.thread(handmade.SHARED)
    thread.words.append(9)  # It is on CPU 0.
    for index in range(calls):
        if with_frames:
            shared.frame(index, now, thread.serial)
        thread.begin("step", now)
        step = Step(thread, now)
        step.work(rng.uniform(2980, 3020))
        body(step, index)
        thread.end(step.now)
        now = step.now + 1000
    file.write(f"handmade/{host}process.pzr")
    return now


def write_notes(end_ns, fields, host="", **about):
    """`fields` is what each period has, or a function that gives that for its number."""
    notes = Notes(host, processes=[own()], **about)
    for number in range(end_ns // PERIOD_NS + 1):
        given = fields(number) if callable(fields) else fields
        if given is not None:
            notes.period(number * PERIOD_NS, (number + 1) * PERIOD_NS, **given)
    notes.write(f"handmade/{host}notes.pzm")


def record(fields, body=preempted, **options):
    write_notes(write_calls(body, **options), fields)
    return pz.load("handmade")
