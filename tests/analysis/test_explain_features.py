"""explain names a tag, process, CPU or counter only if that can account for the gap."""

import random

import handmade
import pytest
from explaining import FAULTS, PREEMPTED, US, Step, causes, found, is_slow, steps

import perfzone as pz

CPU = 9  # the kind of record that says where a thread runs
FAULTING = ("counter", "page-faults")


@pytest.mark.parametrize(("faults", "expected"), [(2, []), (300, []), (4000, [FAULTING])])
def test_page_faults_must_be_enough_to_cost_the_gap(faults, expected):
    def body(step, index, _):
        if is_slow(index):
            step.thread.count(FAULTS, faults)
            step.work(10_000)

    assert causes(steps(body)) == expected


def test_page_faults_cannot_cost_a_wait():
    def body(step, index, _):
        if is_slow(index):
            step.thread.count(FAULTS, 4000)
            step.wait(10_000)

    assert causes(steps(body)) == [("blocked", "blocked")]


def test_fewer_page_faults_are_no_cause():
    def body(step, index, _):
        step.thread.count(FAULTS, 0 if is_slow(index) else 50)
        step.work(300 * is_slow(index))

    assert causes(steps(body)) == []


@pytest.mark.parametrize("counted_one_in", [10, 2])
def test_slow_calls_with_no_count_are_not_claimed_for_the_counter(counted_one_in):
    def body(step, index, _):
        if index % 20 == 7:
            step.thread.count(FAULTS, 4000)
            step.work(10_000)
            if index // 20 % counted_one_in:
                step.thread.gap(FAULTS)

    result = found(steps(body, 800), tail="5%")
    assert not any(cause["evidence"].startswith("Slow calls") for cause in result["causes"])
    if counted_one_in == 10:
        assert result["causes"] == []
    else:
        (cause,) = result["causes"]
        assert cause["effect"] == pytest.approx(0.5, abs=0.01)
        assert cause["evidence"].startswith("About half of the slow calls touch more new memory")
        assert "measured for only 20 of the 40 slow calls" in cause["evidence"]


# ---- CPUs ----


def run_on(step, cpu):
    step.thread.words.append(CPU | cpu << 32)


def test_a_cpu_that_is_slower_is_named():
    def body(step, _, rng):
        cpu = 0 if rng.random() < 0.2 else 1
        run_on(step, cpu)
        step.work(100 if cpu == 0 else 0)

    (cause,) = found(steps(body))["causes"]
    assert cause["evidence"].startswith("Slow calls run on CPU 0. Only 18% of all calls")


@pytest.mark.parametrize("usual_us", [0, 50, 60], ids=["faster", "alike", "a little slower"])
def test_a_cpu_is_not_blamed_for_more_than_it_usually_costs(usual_us):
    def body(step, index, rng):
        cpu = 0 if is_slow(index) or rng.random() < 0.15 else 1
        run_on(step, cpu)
        step.work(usual_us if cpu == 0 else 50)
        step.work(3000 * is_slow(index))

    assert causes(steps(body)) == []


def test_a_cpu_is_not_blamed_for_the_thread_that_stays_on_it():
    file = handmade.File()
    for cpu, calls, us in (0, 300, 100), (1, 60, 250):
        step = Step(file.thread(), 0)
        run_on(step, cpu)
        for _ in range(calls):
            step.call("step", us=us)
    assert causes(file.load()) == []


# ---- Tags that act together ----


def tagged_steps(extra_us, calls=550):
    def body(step, _, rng):
        tags = {
            "flag": int(rng.random() < 0.15),
            "route": rng.choice("abcd"),
            "half": rng.choice("xy"),
            "rows": round(rng.lognormvariate(4, 0.6)),
            "columns": round(rng.lognormvariate(4, 0.6)),
        }
        for key, value in tags.items():
            step.thread.tag(key, value)
        step.work(extra_us(**tags))

    return steps(body, calls)


@pytest.mark.parametrize(
    ("names", "extra_us"),
    [
        ("flag route", lambda flag, route, **_: 5000 * (flag and route == "a")),
        ("flag route", lambda flag, route, **_: 5000 * (flag and route != "a")),
        ("flag half", lambda flag, half, **_: 5000 * (flag and half == "x")),
        ("flag route", lambda flag, route, **_: 2000 * flag + 2000 * (route == "a")),
        ("half route", lambda half, route, **_: 5000 * (half == "x" and route == "a")),
        ("route rows", lambda route, rows, **_: 5000 * (route == "a" and rows > 100)),
        ("columns rows", lambda rows, columns, **_: rows * columns / 10),
        ("flag", lambda flag, **_: 5000 * flag),
        ("rows", lambda rows, **_: 10 * rows),
    ],
)
def test_tags_that_act_together_are_all_named(names, extra_us):
    result = found(tagged_steps(extra_us))
    verdict = " ".join(result["verdict"])
    assert sorted(cause["name"] for cause in result["causes"]) == names.split()
    assert result["verdict"][0].endswith(" together.") == (" " in names)
    assert all(name in result["verdict"][0] for name in names.split())
    assert "explains nothing" not in verdict


def test_a_tag_is_not_credited_with_preemption_that_strikes_it_now_and_then():
    def body(step, index, rng):
        step.thread.tag("route", "a" if is_slow(index) or rng.random() < 0.15 else "b")
        if is_slow(index):
            step.wait(4000, PREEMPTED)

    assert causes(steps(body)) == [("preempted", "preempted")]


# ---- Processes ----


def in_ranks(ranks, extra_us):
    """Rank r is process 100 + r, and starts r seconds after the first."""
    rng = random.Random(1)
    for rank in range(ranks):
        start_ns = rank * 10**9
        file = handmade.File(pid=100 + rank, start_ns=start_ns, start_wall_ns=10**18 + start_ns)
        file.properties.append(f"rank={rank} {ranks}")
        step = Step(file.thread(), start_ns)
        for index in range(300):
            step.call("step", us=rng.uniform(90, 110) + extra_us(rank, index))
        file.write(f"ranks/{rank}.pzr")
    return pz.load("ranks")


@pytest.mark.parametrize("ranks", [2, 5])
@pytest.mark.parametrize(
    "extra_us",
    [lambda rank, _: 100 * (rank == 1), lambda rank, index: 3000 * (rank == 1 and is_slow(index))],
    ids=["always", "now and then"],
)
def test_a_slow_rank_is_named(ranks, extra_us):
    assert causes(in_ranks(ranks, extra_us)) == [("process", "rank 1 (process 101)")]


@pytest.mark.parametrize(
    "extra_us",
    [
        lambda _, index: 3000 * is_slow(index),
        lambda rank, index: 3000 * (rank == 1 and 99 < index < 112),
    ],
    ids=["all alike", "a busy moment"],
)
def test_a_rank_is_not_blamed_for_what_could_strike_any(extra_us):
    assert causes(in_ranks(4, extra_us)) == []


def test_the_slowest_calls_count_from_the_recordings_start_and_name_their_process():
    recording = in_ranks(3, lambda rank, index: 3000 * (rank == 2 and index == 0))
    slowest = found(recording)["slowest"][0]
    assert (slowest["at_ns"], slowest["pid"], slowest["rank"]) == (2_000_000 * US, 102, 2)
    assert "at 2s in rank 2 (process 102)" in " ".join(str(recording.explain("step")).split())
