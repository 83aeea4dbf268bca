"""What a running sampler makes of a thread at one tick."""

import os
import sys
import sysconfig

import pytest
from helpers import run, wait_for
from live_sampling import finish, functions_of, processes_in, sampled, states_in, wait_until_seen

from perfzone._marks import PUBLIC_API_ONLY

__test__ = not PUBLIC_API_ONLY  # Such a build reads no Python stacks.

ON_ONE_CPU = ("taskset", "-c", min(os.sched_getaffinity(0)))
UNTIL_INPUT_ENDS = """
        import threading
        threading.Thread(target=lambda: (os.read(0, 1), os._exit(0))).start()
"""


def leaf_of(stack):
    return functions_of(stack)[-1]


def test_a_wait_is_never_paired_with_a_stack_from_before_or_after_it():
    source = f"""{UNTIL_INPUT_ENDS}
        import select
        def compute():
            for _ in range(500): pass
        def sleep(): time.sleep(1e-5)
        pipes = [os.pipe()[0], os.pipe()[0]]
        def poll(): select.select(pipes, [], [], 1e-5)
        while True:
            compute(), sleep(), poll()
    """

    def has_enough():
        waits = {state.waiting for state in states_in()}
        return {"sleep", "poll"} <= waits and len(processes_in()[0].samples) >= 300

    with sampled(source) as program:
        wait_for(has_enough)
        finish(program)
    for state in states_in():
        if state.waiting in ("sleep", "poll") and "<module>" in functions_of(state.stack):
            assert leaf_of(state.stack) == state.waiting


def test_a_waiter_names_the_holder_of_a_lock_and_of_the_gil_with_its_stack():
    source = f"""{UNTIL_INPUT_ENDS}
        lock = threading.Lock()
        def wait():
            with lock: pass
        def spin():
            while True: pass
        def hold():
            with lock:
                threading.Thread(target=wait).start()
                threading.Thread(target=spin).start()
                while True: pass
        hold()
    """

    def waits():
        return {
            (leaf_of(state.stack), state.waiting, leaf_of(state.holder.stack))
            for state in states_in()
            if state.holder and state.holder.stack
        }

    expected = {("wait", "lock", "hold")}
    if not sysconfig.get_config_var("Py_GIL_DISABLED"):
        expected.add(("hold", "gil", "spin"))
    with sampled(source) as program:
        wait_for(lambda: expected <= waits())
        finish(program)


def test_a_thread_that_does_not_run_has_its_samples_merged():
    with sampled("os.read(0, 1)") as program:
        wait_for(lambda: any((each.samples["count"] > 1).any() for each in processes_in()))
        finish(program)


def test_a_wait_for_a_cpu_is_told_from_the_samplers_own_turn():
    source = """
        import select
        def compete():
            while not select.select([0], [], [], 0)[0]:
                for _ in range(10_000): pass
        child = os.fork()
        compete()
        if child:
            os.wait()
    """

    def has_both():
        is_displaced = any(each.samples["displaced_ns"].any() for each in processes_in())
        return is_displaced and any(state.waiting == "cpu" for state in states_in())

    with sampled(source, before=ON_ONE_CPU) as program:
        wait_for(has_both)
        finish(program)
    for process in processes_in():
        displaced = process.samples[process.samples["displaced_ns"] > 0]
        assert all(state.waiting is None for state in process.states(displaced)[0])


def test_more_threads_than_descriptors_are_all_sampled():
    source = """
        import threading
        for _ in range(99):
            threading.Thread(target=lambda: os.read(0, 1)).start()
        os.read(0, 1)
    """

    def threads_on_the_pipe():
        return sum(
            len(
                {
                    int(each["tid"])
                    for each in process.samples
                    if process.state(each).waiting == "pipe"
                }
            )
            for process in processes_in()
        )

    with sampled(source, before=("sh", "-c", 'ulimit -n 64; exec "$@"', "sh")) as program:
        wait_for(lambda: threads_on_the_pipe() == 100)
        finish(program)


def test_threads_that_come_and_go_are_each_seen():
    source = """
        import threading
        def first(): os.read(0, 1)
        def second(): os.read(0, 1)
        for target in first, second:
            thread = threading.Thread(target=target)
            thread.start(), thread.join()
    """
    with sampled(source) as program:
        wait_until_seen("first")
        print(file=program.stdin, flush=True)
        wait_until_seen("second")
        finish(program)


@pytest.mark.hardware
def test_a_process_in_namespaces_of_its_own_has_its_own_ids_and_clock():
    unshare = ["unshare", "--pid", "--time", "--monotonic", "100000", "--fork"]
    if run([*unshare, "true"], status=None).returncode:
        pytest.skip("this user may not make namespaces")
    inner = (
        "import os, time, perfzone as pz\ndef inner():\n"
        "  with pz.zone('inner'): os.read(0, 1)\nprint(time.monotonic_ns(), flush=True); inner()"
    )
    source = f"import subprocess; subprocess.run({[*unshare, sys.executable, '-c', inner]!r})"
    with sampled(source) as program:
        before_ns = int(program.stdout.readline())
        (process,) = [each for each in wait_until_seen("inner") if each.pid == 1]
        finish(program)
    assert set(process.samples["tid"].tolist()) == {1}
    assert abs(int(process.samples["from_ns"][-1]) - before_ns) < 1000 * 10**9
