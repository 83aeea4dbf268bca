"""A thread is named as the holder of a lock only if it holds that lock."""

import platform
import textwrap
from pathlib import Path

import pytest
from held_program import needs_layout, running
from helpers import wait_for

pytestmark = needs_layout

FUTEX = {"x86_64": "202", "aarch64": "98"}[platform.machine()]

# The holder reaches the state under test and calls ready(). Three waiters then start.
SCENE = """
import ctypes, os, queue, subprocess, sys, threading, time
lock, other, rlock = threading.Lock(), threading.Lock(), threading.RLock()
condition = threading.Condition(lock)
arrived = threading.Semaphore(0)
ready = arrived.release
def rest(): ready(); time.sleep(1000)

{definitions}

def start(function):
    thread = threading.Thread(target=function, daemon=True)
    thread.start()
    return thread.native_id

first = start(holder)
arrived.acquire()
hold(holder=first, waiters=[start(waiter) for _ in range(3)])
"""


def system_calls(pid):
    tasks = Path(f"/proc/{pid}/task").iterdir()
    return {int(task.name): (task / "syscall").read_text().split() for task in tasks}


def examine_once_at_rest(program, pid):
    """What each thread that is blocked on a futex waits for, once no thread can run."""
    reader, waits = program.reader, {}

    def is_at_rest():
        calls = system_calls(pid)
        reader.tick()
        if not all(map(reader.read, calls)):
            return False
        waits.clear()
        for tid, call in calls.items():
            if call[0] == FUTEX:
                waits[tid] = reader.examine(tid, int(call[1], 16))
        is_busy = ["running"] in calls.values() or any(it[0] == "gil" for it in waits.values())
        return not is_busy and calls == system_calls(pid)

    wait_for(is_at_rest)
    return waits


def waits_in(holder, waiter, before=""):
    """Gives each waiter's kind of wait, and whether the holder or nobody was named."""
    parts = {"holder": holder, "waiter": waiter}
    functions = [f"def {name}():\n{textwrap.indent(body, '    ')}" for name, body in parts.items()]
    with running(SCENE.format(definitions="\n".join([before, *functions]))) as program:
        facts = program.next_hold()
        waits = {}

        def all_wait():
            waits.update(examine_once_at_rest(program, facts["pid"]))
            return set(facts["waiters"]) <= set(waits)

        wait_for(all_wait)
        names = {facts["holder"]: "holder", 0: "nobody"}
        return {(waits[tid][0], names.get(waits[tid][1], "another")) for tid in facts["waiters"]}


WITH_LOCK = "with lock: pass"
HELD = {
    "with": ("with lock: rest()", WITH_LOCK),
    "acquire() by the waiter": ("with lock: rest()", "lock.acquire(timeout=1000)"),
    "among other blocks": (
        "for _ in [1]:\n with other, open(__file__), lock:\n"
        "  try: sorted([1], key=lambda _: rest())\n  finally: pass",
        WITH_LOCK,
    ),
    "in a handler": ("with lock:\n try: 1 / 0\n except Exception: rest()", WITH_LOCK),
    "in a generator": ("def steps():\n with lock: yield rest()\nnext(steps())", WITH_LOCK),
    "while it waits for an event": ("with lock: ready(); threading.Event().wait()", WITH_LOCK),
    "while it waits for a lock": (
        "other.acquire()\nwith lock: ready(); other.acquire()",
        WITH_LOCK,
    ),
    "a condition": ("with condition: rest()", "with condition: pass"),
    "a condition's lock": ("with lock: rest()", "with condition: pass"),
    "an RLock": ("with rlock, rlock: rest()", "with rlock: pass"),
    "an RLock by acquire()": ("rlock.acquire(); rest()", "rlock.acquire()"),
}


@pytest.mark.parametrize("case", HELD)
def test_the_holder_is_named(case):
    assert waits_in(*HELD[case]) == {("lock", "holder")}


def test_the_holder_is_named_in_a_function_that_perfzone_has_marked():
    before = "import perfzone as pz\n@pz.zone\ndef work():\n with lock: rest()"
    assert waits_in("work()", WITH_LOCK, before) == {("lock", "holder")}


@pytest.mark.skipif(platform.libc_ver()[0] != "glibc", reason="only glibc's mutex is known")
def test_the_owner_of_a_pthread_mutex_is_named():
    before = "mutex = (ctypes.c_uint64 * 8)()\ntake = ctypes.CDLL(None).pthread_mutex_lock"
    assert waits_in("take(mutex); rest()", "take(mutex)", before) == {("lock", "holder")}


NOT_HELD = {
    "a bare acquire()": ("lock.acquire(); rest()", WITH_LOCK),
    "another lock": ("lock.acquire()\nwith other: rest()", WITH_LOCK),
    "a block that has ended": (
        "with lock: pass\nlock.acquire()\nready()\ntime.sleep(1000)",
        WITH_LOCK,
    ),
    "an event": ("with lock: rest()", "threading.Event().wait()"),
    "a queue": ("with lock: rest()", "queue.Queue().get()"),
    "a join": ("with lock: rest()", "threading.main_thread().join()"),
    "a condition's notice": ("rest()", "with condition: condition.wait()"),
}


@pytest.mark.parametrize("case", NOT_HELD)
def test_nobody_is_named(case):
    assert waits_in(*NOT_HELD[case]) == {("lock", "nobody")}


@pytest.mark.parametrize("manager", ["condition", "lock"])
def test_a_thread_that_waits_on_a_condition_has_released_its_lock(manager):
    before = "def take(): lock.acquire(); rest()"
    holder = f"with {manager}: start(take); condition.wait()"
    assert waits_in(holder, f"with {manager}: pass", before) == {("lock", "nobody")}


def test_a_timer_sleeps():
    assert waits_in("rest()", "threading.Timer(1000, print).run()") == {("sleep", "nobody")}


def test_a_wait_with_a_timeout_for_a_child_is_not_a_sleep():
    source = """
        import subprocess, threading
        child = subprocess.Popen(["cat"], stdin=subprocess.PIPE)
        thread = threading.Thread(target=child.wait, args=[1000])
        thread.start()
        hold(waiter=thread.native_id)
    """
    with running(source) as program:
        facts = program.next_hold()
        reader = program.reader

        def waits_for_child():
            reader.tick()
            reader.read(facts["waiter"])
            return reader.refine(facts["waiter"], "sleep") == "child"

        wait_for(waits_for_child)
        program.held_stack(facts["tid"])
        assert reader.refine(facts["tid"], "sleep") == "sleep"


def test_the_holder_of_the_gil_is_named(monkeypatch):
    monkeypatch.setenv("PYTHON_GIL", "1")
    source = """
        import ctypes, threading, time
        def tick():
            while True: time.sleep(0.001)
        thread = threading.Thread(target=tick, daemon=True)
        thread.start()
        hold(waiter=thread.native_id)
        ctypes.PyDLL(None).write(1, b"\\n", 1) and ctypes.PyDLL(None).pause()
    """
    with running(source) as program:
        facts = program.next_hold()
        program.process.stdin.write(b".")
        program.process.stdin.flush()
        program.process.stdout.readline()
        waiter = facts["waiter"]

        def is_named():
            program.reader.tick()
            call = system_calls(facts["pid"])[waiter]
            wait = call[0] == FUTEX and program.reader.examine(waiter, int(call[1], 16))
            return wait == ("gil", facts["tid"])

        wait_for(is_named)
