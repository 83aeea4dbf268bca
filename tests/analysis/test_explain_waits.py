"""explain on calls that wait: who is blamed, and what is known where steps are not seen."""

import handmade
import pytest
from explaining import OFF_CPU, PREEMPTED, US, causes, found, is_slow, steps
from helpers import recorded

BLOCKED = ("blocked", "blocked")
UNWATCHED = 15  # the kind of record that says that a call's steps will not be seen


def beside_a_thread(other_us, off_cpu):
    """Each slow call waits, while another thread is in a zone that begins with that wait.

    All the time of that zone is counted in the events of `off_cpu`.
    """
    file = handmade.File()
    second = file.thread()

    def body(step, index, _):
        if is_slow(index):
            second.begin("other", step.now)
            for event in off_cpu:
                second.count(event, other_us * US)
            second.end(step.now + other_us * US)
            step.wait(9000)

    return steps(body, file=file)


def meanwhile(recording):
    return [sentence for sentence in found(recording)["verdict"] if "Meanwhile" in sentence]


@pytest.mark.parametrize("off_cpu", [[OFF_CPU], []], ids=["sleeps", "computes"])
@pytest.mark.parametrize("other_us", [4000, 8950, 9050])
def test_without_samples_another_threads_zone_is_only_said_to_run_meanwhile(off_cpu, other_us):
    recording = beside_a_thread(other_us, off_cpu)
    assert causes(recording) == [BLOCKED]
    (sentence,) = meanwhile(recording)
    assert f"other. That lasted for {min(other_us, 9000) / 9100:.0%} of a slow call" in sentence


def test_a_thread_that_is_always_there_is_not_mentioned():
    file = handmade.File()
    file.thread().call("other", 0, 10**9)
    recording = steps(lambda step, index, _: is_slow(index) and step.wait(900), file=file)
    assert (causes(recording), meanwhile(recording)) == ([BLOCKED], [])


def test_without_samples_another_tasks_zone_is_only_said_to_run_meanwhile():
    def body(step, index, _):
        call = step.thread.suspend(handmade.AWAITS, step.now)
        step.work(10)
        if is_slow(index):
            step.call("other", us=7000)
        step.thread.resume(call, step.now)

    recording = steps(body)
    assert causes(recording) == [BLOCKED]
    assert "another task ran the zone other" in meanwhile(recording)[0]


@pytest.mark.parametrize(("preemptions", "expected"), [(1, "preempted"), (20, "blocked")])
def test_a_suspended_call_loses_at_most_one_preemption_of_its_thread(preemptions, expected):
    def body(step, index, _):
        call = step.thread.suspend(handmade.AWAITS, step.now)
        for _ in range(preemptions if is_slow(index) else 0):
            step.thread.begin("other", step.now)
            step.wait(3000, PREEMPTED)
            step.thread.end(step.now)
        step.thread.resume(call, step.now)

    assert [kind for kind, _ in causes(steps(body))] == [expected]


def test_a_wait_for_a_cpu_after_a_sleep_is_not_blocking():
    def body(step, index, _):
        delay_us = 5000 if is_slow(index) else 0
        step.thread.count(PREEMPTED, delay_us * US)
        step.wait(1000 + delay_us)

    (cause,) = found(steps(body))["causes"]
    assert (cause["kind"], cause["extra_ns"]) == ("preempted", pytest.approx(5e6, rel=0.02))


@pytest.mark.parametrize(("wake_ups", "expected"), [(1, "preempted"), (20, "blocked")])
def test_a_suspended_call_loses_only_one_of_its_loops_wake_ups(wake_ups, expected):
    """The loop wakes for tasks that have no zones, so that no probe comes between those."""

    def body(step, index, _):
        call = step.thread.suspend(handmade.AWAITS, step.now)
        delay_us = 3000 if is_slow(index) else 0
        for _ in range(wake_ups if delay_us else 1):
            step.thread.count(PREEMPTED, delay_us * US)
            step.wait(100 + delay_us)
        step.thread.resume(call, step.now)

    assert [kind for kind, _ in causes(steps(body))] == [expected]


# ---- Calls whose steps are not seen ----


def unseen_steps(body):
    def unseen_body(step, index, rng):
        step.thread.words.append(UNWATCHED)
        body(step, index, rng)

    return steps(unseen_body)


def serve_others(step, calls):
    """Other tasks, whose steps are not seen either, begin and end calls of 100 µs."""
    call = step.thread.suspend(handmade.UNSEEN, step.now)
    for _ in range(calls):
        step.thread.begin("other", step.now)
        step.thread.words.append(UNWATCHED)
        step.work(100)
        step.thread.end(step.now)
    step.thread.resume(call, step.now)


def extra_us_by_kind(findings):
    return {part["kind"]: round(part["extra_ns"] / US, -2) for part in findings["parts"][:-1]}


def test_an_unseen_call_was_waiting_while_its_thread_was_idle():
    result = found(unseen_steps(lambda step, index, _: step.wait(9000 if is_slow(index) else 500)))
    assert extra_us_by_kind(result) == {"blocked": 8500}
    assert "Slow calls wait longer: at an await" in result["causes"][0]["evidence"]


def test_an_unseen_call_was_waiting_while_a_busy_thread_served_others():
    recording = unseen_steps(lambda step, index, _: serve_others(step, 52 if is_slow(index) else 2))
    assert extra_us_by_kind(found(recording)) == {"blocked": 5000}


def test_work_during_an_unseen_call_is_called_neither_its_own_nor_a_wait():
    def body(step, index, _):
        serve_others(step, 2)
        step.work(5000 * is_slow(index))

    result = found(unseen_steps(body))
    assert extra_us_by_kind(result) == {"unknown": 5000}
    assert result["causes"] == []
    assert "work on a CPU, by this task or by another" in result["verdict"][2]


def test_the_steady_wait_of_an_unseen_child_is_not_its_parents():
    def body(step, index, _):
        step.thread.begin("query", step.now)
        step.thread.words.append(UNWATCHED)
        step.wait(20_000)
        step.thread.end(step.now)
        step.work(9000 * is_slow(index))

    assert extra_us_by_kind(found(unseen_steps(body))) == {"unknown": 9000}


LOOPS = {
    "uvloop": """
        import asyncio, uvloop
        async def client(number):
            for index in range(25):
                with pz.zone("step"):
                    await asyncio.sleep(0.2 if index == 6 * number else 0.001)
        async def main():
            await asyncio.gather(*map(client, range(4)))
        uvloop.run(main())
    """,
    "trio": """
        import trio
        async def client(number):
            for index in range(25):
                with pz.zone("step"):
                    await trio.sleep(0.2 if index == 6 * number else 0.001)
        async def main():
            async with trio.open_nursery() as nursery:
                for number in range(4):
                    nursery.start_soon(client, number)
        trio.run(main)
    """,
    "gevent": """
        import gevent
        def client(number):
            for index in range(25):
                with pz.zone("step"):
                    gevent.sleep(0.2 if index == 6 * number else 0.001)
        gevent.joinall([gevent.spawn(client, number) for number in range(4)])
    """,
}


@pytest.mark.parametrize("loop", LOOPS)
def test_a_wait_under_a_real_event_loop_is_a_wait(loop):
    result = found(recorded(LOOPS[loop]), tail="4%")
    assert result["causes"][0]["kind"] == "blocked"
