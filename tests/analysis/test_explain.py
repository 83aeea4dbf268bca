"""explain, on recordings whose every figure is known, and on real programs with planted causes."""

import json
import random
import sys
import sysconfig
import textwrap
import time

import handmade
import pytest
from explaining import (
    FAULTS,
    PREEMPTED,
    SWITCHES,
    US,
    Step,
    causes,
    found,
    is_slow,
    kinds_and_names,
    steps,
)
from helpers import ROOT, error_line, perfzone, python, rows, run
from machines import USERS
from planted import ANSWERS

import perfzone as pz


def test_the_parts_add_up_to_the_gap():
    def body(step, index, _):
        step.call("load", us=10)
        step.call("load", "read", "decode", us=520 if is_slow(index) else 20)
        if is_slow(index):
            step.wait(300)
            step.wait(150, PREEMPTED)
            step.work(50)

    result = found(steps(body))
    parts = {part["name"]: part["extra_ns"] / US for part in result["parts"]}
    expected = {"decode": 500, "blocked": 300, "preempted": 150, "own work": 50, "the rest": 0}
    assert parts == pytest.approx(expected, abs=2)
    assert sum(parts.values()) * US == pytest.approx(result["tail"]["extra_ns"])
    assert [cause["kind"] for cause in result["causes"]][:2] == ["child", "blocked"]
    assert result["verdict"][:3] == [
        "Slow calls spend longer in the zone decode.",
        "The slowest 10 of 300 calls average 1.13ms, where 130µs is typical.",
        "500µs of the extra 1.00ms is in that zone, inside load > read.",
    ]


@pytest.mark.parametrize("measured", [True, False])
def test_switches_are_evidence_only_where_they_were_measured(measured):
    def body(step, index, _):
        if is_slow(index):
            step.wait(300)
        if not measured:
            step.thread.gap(SWITCHES)

    (cause,) = found(steps(body))["causes"]
    assert cause["kind"] == "blocked"
    assert ("A slow call stops" in cause["evidence"]) == measured


def test_one_freak_call_does_not_decide_the_order():
    def body(step, index, _):
        step.call("child", us=100 if is_slow(index) else 0)
        if index == 150:
            step.wait(50_000, PREEMPTED)

    recording = steps(body)
    assert causes(recording) == [("child", "child"), ("preempted", "preempted")]
    assert (
        "One call alone has 98% of the extra time of all 10 slow ones."
        in found(recording)["verdict"]
    )


def test_a_tail_that_preemption_hides_is_found_behind_it():
    def body(step, index, _):
        step.call("child", us=100 if is_slow(index) else 0)
        if index % 20 == 3:
            step.wait(4000, PREEMPTED)

    result = found(steps(body))
    assert [cause["kind"] for cause in result["causes"]] == ["preempted"]
    assert result["without_preemption"]["causes"][0]["name"] == "child"
    assert result["verdict"][3].startswith("Even without the wait for a CPU")
    assert result["verdict"][3].endswith("Slow calls spend longer in the zone child.")


def test_a_counter_that_grows_with_the_input_is_not_credited():
    def body(step, index, rng):
        size = round(rng.lognormvariate(4, 1))
        step.thread.tag("size", size)
        step.thread.tag("decoy", round(size * rng.lognormvariate(0, 0.5)))
        step.thread.count(FAULTS, size)
        step.work(10 * size)

    recording = steps(body, 700)
    assert causes(recording) == [("tag", "size")]
    assert "but that explains nothing that size does not" in " ".join(found(recording)["verdict"])


def test_a_counter_that_says_more_than_the_input_is():
    def body(step, index, rng):
        size = 1000 if index % 40 == 0 else 10
        faults = 1000 if index % 40 == 20 else 0
        step.thread.tag("size", size)
        step.thread.count(FAULTS, size + faults * 3)
        step.work(size + faults)

    assert causes(steps(body, 400), tail="5%")[0] == ("counter", "page-faults")


def test_sizes_that_come_in_order_are_still_found():
    def body(step, index, _):
        step.thread.tag("n", 2 ** (index // 50))
        step.work(100 * 2 ** (index // 50))

    assert causes(steps(body)) == [("tag", "n")]


@pytest.mark.parametrize("seed", range(8))
def test_neither_chance_nor_a_busy_moment_incriminates_a_tag(seed):
    rng = random.Random(seed)
    burst_start = rng.randrange(280)

    def body(step, index, _):
        step.thread.tag("index", index)
        step.thread.tag("batch", index // 30)
        step.thread.tag("user", rng.randrange(10**6))
        step.thread.tag("route", rng.choice("abcde"))
        step.thread.count(FAULTS, rng.randrange(3))
        burst_us = 200 if burst_start <= index < burst_start + 12 else 0
        step.work(rng.expovariate(1 / 20) + burst_us)

    result = found(steps(body))
    assert result["causes"] == []
    assert result["verdict"][0].startswith("No cause was found")
    assert "zones inside it" in result["suggestions"][0]


@pytest.mark.parametrize(
    ("kind", "value", "extra_us"),
    [
        ("warm-up", 25, lambda index, _: 400 if index < 25 else 0),
        ("warm-up", 1, lambda index, _: 4000 if index == 0 else 0),
        ("drift", pytest.approx(1.9, abs=0.1), lambda index, _: index / 10),
        ("period", 50, lambda index, _: 300 if index % 50 == 7 else 0),
        ("modes", pytest.approx(0.3, abs=0.05), lambda _, rng: 200 if rng.random() < 0.3 else 0),
        (None, None, lambda _, rng: rng.lognormvariate(3, 1)),
    ],
)
def test_patterns(kind, value, extra_us):
    def body(step, index, rng):
        pattern_us = extra_us(index, rng)
        noise_us = 80 if rng.random() < 0.02 else 0
        step.work(pattern_us + noise_us)

    patterns = found(steps(body, 1000))["patterns"]
    expected = [(kind, value)] if kind else []
    assert [(each["kind"], each["value"]) for each in patterns] == expected


def patterns_of(findings, kind):
    return [each for each in findings["patterns"] if each["kind"] == kind]


@pytest.mark.parametrize(
    ("spans", "calls", "words"),
    [
        ([(400, 430)], 30, "From 40.4ms to 69.5ms, 30 calls took 1.00ms on average."),
        ([(300, 500)], 200, "200 calls took"),
        ([(980, 1000)], 20, "Slow calls come in one burst."),
        ([(300, 310), (500, 525), (800, 810)], 25, "Slow calls come in 3 bursts."),
    ],
)
def test_a_burst_is_named_with_its_time(spans, calls, words):
    def body(step, index, _):
        step.work(900 if any(start <= index < end for start, end in spans) else 0)

    (burst,) = patterns_of(found(steps(body, 1000)), "burst")
    assert burst["value"] == calls
    assert words in burst["evidence"]


def test_a_burst_on_one_thread_is_not_hidden_by_the_calls_of_another():
    file = handmade.File()
    other = file.thread()
    for index in range(3000):
        other.call("step", index * 101 * US, (index * 101 + 100) * US)

    def body(step, index, _):
        step.work(10_000 if 300 <= index < 320 else 0)

    (burst,) = patterns_of(found(steps(body, 700, file)), "burst")
    assert burst["value"] == 20


def test_a_burst_that_preemption_hides_is_named_behind_it():
    def body(step, index, _):
        if 500 <= index < 520:
            step.work(300)
        elif is_slow(index):
            step.wait(20_000, PREEMPTED)

    assert found(steps(body, 1000))["verdict"][3].endswith("Slow calls come in one burst.")


@pytest.mark.parametrize(("note", "advises_auto"), [("", True), ("auto=1", False)])
def test_auto_is_advised_only_where_it_was_not_used(note, advises_auto):
    file = handmade.File()
    file.properties.append(note)
    result = found(steps(lambda step, index, _: step.work(900 * is_slow(index)), file=file))
    assert "zones inside it" in result["suggestions"][0]
    assert ("--auto" in " ".join(result["suggestions"])) == advises_auto


def test_an_operator_of_pytorch_gets_shapes_advised_and_not_zones():
    rec = steps(lambda step, index, _: step.work(900 * is_slow(index)), zone="aten::mm")
    advice = " ".join(rec.explain("mm").as_dict()["suggestions"])
    assert "--capture shapes" in advice
    assert "zones inside it" not in advice


def test_a_child_that_stands_out_in_some_slow_calls_is_a_cause():
    def body(step, index, _):
        step.call("child", us=2100 if index in (40, 130, 270) else 100)
        step.work(2000 if index % 43 == 5 else 0)

    assert causes(steps(body)) == [("child", "child")]


@pytest.mark.parametrize("slow_pace", [1.5, 8])
def test_a_child_that_only_keeps_pace_with_its_caller_is_no_cause(slow_pace):
    def body(step, index, _):
        pace = slow_pace if is_slow(index) else 1
        step.work(200 * pace - 100)
        step.call("child", us=100 * pace)

    result = found(steps(body))
    assert result["causes"] == []
    assert [part["name"] for part in result["parts"]] == ["own work", "child", "the rest"]


def record_planted(cause, seed):
    """Runs a real program in which that cause makes some calls take 30 times as long."""
    directory = f"{cause}-{seed}.pz"
    command = [sys.executable, ROOT / "benchmarks/planted.py", seed, 30, cause]
    variables = {"PERFZONE_OUTPUT": directory, "PERFZONE_NO_GC": ""}
    if ANSWERS[cause][0] in ("thread", "task"):  # Only samples can show who held a call up.
        variables["PERFZONE_STACKS"] = "1000"
    run(command, env=variables)
    return pz.load(directory)


def leading_causes(recording):
    """What comes first in the findings, and in those with preemption taken out."""
    findings = found(recording)
    views = [findings, findings["without_preemption"] or findings]
    return {cause for view in views for cause in kinds_and_names(view)[:1]}


HAS_GIL = not sysconfig.get_config_var("Py_GIL_DISABLED")


@pytest.mark.unsanitized
@pytest.mark.parametrize("cause", [cause for cause in ANSWERS if cause != "gil" or HAS_GIL])
def test_a_planted_cause_is_found_in_a_real_program(cause):
    """It must lead in more runs than wrong causes do. benchmarks/ has the rates.

    A busy machine really does preempt and block the calls, so a run that blames only that is void.
    """
    right, wrong = 0, []
    for seed in range(20):
        leaders = leading_causes(record_planted(cause, seed))
        if ANSWERS[cause] in leaders:
            right += 1
        elif leaders - {ANSWERS["rival"], ANSWERS["sleep"]}:
            wrong.append(leaders)
        if right > len(wrong):
            break
    assert right > len(wrong), wrong


@pytest.mark.parametrize("user", ["this user", "perf refused"])
def test_preemption_is_told_from_waiting(user):
    source = """
        os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])
        rival = os.fork()
        if rival == 0:
            while True:
                pass
        with pz.record("rec"), pz.zone("both"):
            start = time.thread_time()
            while time.thread_time() < start + 0.05:
                pass
            os.kill(rival, 9)
            time.sleep(0.1)
    """
    python(textwrap.dedent(USERS[user]) + textwrap.dedent(source))
    (call,) = rows(pz.load("rec"))
    blocked_ns = call["duration_ns"] - call["task-clock"] - call["preempted_ns"]
    assert call["preempted_ns"] > 10**7
    assert call["task-clock"] > 4.9e7
    assert blocked_ns > 0.9e8


@pytest.mark.parametrize(
    ("calls", "words"), [(1, "too few"), (19, "too few"), (40, "No calls are much slower")]
)
def test_degenerate_series_are_undefined(calls, words):
    file = handmade.File()
    thread = file.thread()
    for index in range(calls):
        thread.call("step", index * 100, index * 100 + 7)
    result = found(file.load())
    assert words in result["verdict"][0]
    assert {pair["pearson"] for pair in result["correlations"]} == {None}
    text = perfzone("explain", "handmade", "step", "--by-thread").stdout
    assert "task-clock: undefined" in text
    assert "nan" not in text.lower()


def test_counters_that_are_all_null_and_calls_that_never_finish():
    with pz.record("rec", events="cpu_atom/event=1/,not-really-an-event") as rec:
        for index in range(30):
            with pz.zone("step", ratio=float("nan") if index % 2 else float("inf"), big=2**70):
                time.sleep(0.002 if index == 5 else 0)
        pz.zone("open").__enter__()
    json.loads(
        perfzone("explain", "rec", "step", "--format", "json").stdout, parse_constant=pytest.fail
    )
    series = {each["name"]: each for each in found(rec)["series"]}
    assert series["tag.ratio"]["mean"] is None
    assert "mean: undefined" in str(rec.explain("step", statistics=True))
    assert "1 call that did not finish" in str(rec.explain("open"))


def test_time_alone_and_recursion():
    @pz.zone("step")
    def descend(depth, pause):
        if depth:
            descend(depth - 1, pause)
        else:
            time.sleep(pause)

    with pz.record(events="none") as rec:
        for index in range(100):
            descend(3, 0.03 if index % 10 == 0 else 0)
    result = found(rec)
    assert result["calls"] == 100
    assert result["notes"] == ["Left out: 300 calls inside another of step."]
    assert "inside step > step" in result["causes"][0]["evidence"]


def test_only_the_newest_calls_are_explained_past_the_size_limit():
    with pz.record(max_size="1M") as rec:
        for index in range(200_000):
            with pz.zone("step"):
                if index == 10:
                    time.sleep(0.2)
    result = found(rec)
    assert 1000 < result["calls"] < 100_000
    assert min(call["at_ns"] for call in result["slowest"]) > 0.2e9
    assert "only the newest calls" in result["notes"][0]


def test_processes_and_threads():
    python("""
        import threading
        def work():
            for index in range(100):
                with pz.zone("step"):
                    if index % 20 == 0:
                        with pz.zone("nap"):
                            time.sleep(0.03)
        with pz.record("rec"):
            if os.fork() == 0:
                work()
                os._exit(0)
            os.wait()
            thread = threading.Thread(target=work, name="other")
            thread.start()
            thread.join()
    """)
    result = found(pz.load("rec"), by_thread=True, buckets=4, tables=False)
    assert result["causes"][0]["name"] == "nap"
    assert sorted((each["name"], each["calls"]) for each in result["threads"]) == [
        ("MainThread", 100),
        ("other", 100),
    ]
    assert {len(series["bucket_means"]) for series in result["series"]} == {4}
    assert {pair["table"] for pair in result["correlations"]} == {None}
    assert sum(result["cpus"].values()) == sum(each["calls"] for each in result["histogram"]) == 200


@pytest.fixture
def requests():
    """60 of /a with 10 items in 1 ms, and 40 of /b with 100 in 2 ms. Half is in a query."""
    file = handmade.File()
    thread = file.thread()
    now = 0
    for index in range(100):
        route, items, ns = ("/a", 10, 10**6) if index % 5 < 3 else ("/b", 100, 2 * 10**6)
        thread.begin("request", now)
        thread.call("step", now, now + ns // 2)
        thread.tag("route", route)
        thread.tag("items", items)
        now += ns
        thread.end(now)
    thread.call("idle", now, now + 1)
    return file.load()


def test_where_by_and_per_use_the_tags_of_the_calls_around(requests):
    assert causes(requests) in ([("tag", "route")], [("tag", "items")])
    assert found(requests, where="route=/b")["calls"] == 40
    assert found(requests, where={"items": 100})["calls"] == 40
    groups = found(requests, by="route")["groups"]
    assert [(each["value"], each["calls"], each["slow_calls"]) for each in groups] == [
        ("/b", 40, 10),
        ("/a", 60, 0),
    ]
    per = found(requests, per="items")
    assert per["per"]["items"] == 4600
    assert per["per"]["items_per_second"] == pytest.approx(4600 / 0.07)
    assert per["p50_ns"] == 50_000
    assert per["series"][0]["bucket_means"][0] == 10_000


def test_where_by_and_per_do_the_same_in_a_report(requests):
    def totals(nodes):
        return {node["name"]: (node["calls"], node["total_ns"] // 10**6) for node in nodes}

    assert totals(requests.report(where="route=/a").as_dict()["flat"]) == {
        "request": (60, 60),
        "step": (60, 30),
    }
    report = requests.report(by="route", per="items").as_dict()
    assert [group["value"] for group in report["groups"]] == ["/b", "/a"]
    (request,) = report["groups"][0]["zones"]
    assert (request["per_item"]["items"], request["per_item"]["ns"]) == (4000, 20_000)
    assert request["children"][0]["per_item"]["per_second"] == 100_000
    text = perfzone(
        "report", "handmade", "--by", "route", "--per", "items", "--where", "items=10"
    ).stdout
    assert "route=/a" in text
    assert "route=/b" not in text
    assert "for each of items" in text


@pytest.mark.parametrize(("flops", "shown"), [(2 * 10**9, "0.0005ns"), (10**13, "<0.0001ns")])
def test_a_tiny_cost_for_each_item_is_not_shown_as_zero(flops, shown):
    file = handmade.File()
    thread = file.thread()
    thread.begin("multiply", 0)
    thread.tag("flops", flops)
    thread.end(10**6)
    assert f"the cost is {shown} per " in str(file.load().explain("multiply", per="flops"))


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["stpe"], "did you mean 'step'"),
        (["step", "--by", "rout"], "did you mean 'route'"),
        (["step", "--where", "route=/c"], "no call has route=/c"),
        (["step", "--where", "route"], "TAG=VALUE"),
        (["step", "--per", "route"], "not a number"),
        (["step", "--buckets", "0"], "1 to 256"),
        (["step", "--tail", "5"], "such as 5%"),
    ],
)
def test_bad_input(requests, arguments, words):
    assert words in error_line(perfzone("explain", "handmade", *arguments, status=2))


def test_the_report_points_at_the_costliest_tail_with_a_command_that_works():
    file = handmade.File()
    step = Step(file.thread(), 0)
    for index in range(50):
        step.call("steady", us=200)
        step.call("it's [bold]\x1b", us=1)
        step.thread.begin("--odd name", step.now)
        step.wait(50_000 if index % 10 == 0 else 60)
        step.thread.end(step.now)
    file.write("my run.pz/process.pzr")
    command = perfzone("report", "my run.pz").stdout.splitlines()[-1]
    assert command == "  perfzone explain -- 'my run.pz' '--odd name'"
    assert perfzone("explain", "--", "my run.pz", "--odd name").stdout.startswith("--odd name\n")
    text = perfzone(
        "explain", "my run.pz", "it's [bold]\x1b", env={"PYTHONIOENCODING": "ascii"}
    ).stdout
    assert text.startswith("it's [bold]\\x1b\n")
    assert "\\u2" not in text
    assert pz.load("my run.pz").explain("it's [bold]\\x1b").as_dict()["zone"] == "it's [bold]\x1b"


@pytest.mark.unsanitized
@pytest.mark.extras
def test_the_standard_librarys_slow_files_are_its_large_ones():
    perfzone("run", "-o", "rec", ROOT / "examples/stdlib.py")
    result = pz.load("rec").explain("compile").as_dict()
    all_causes = list(result["causes"])
    if result["without_preemption"]:
        all_causes += result["without_preemption"]["causes"]
    assert "tokens" in {cause["name"] for cause in all_causes}
