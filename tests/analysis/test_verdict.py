"""A verdict opens with its cause, says a finding once, and ends with a command that works."""

import json
import os
import shlex

import handmade
import pytest
from explaining import PREEMPTED, found, is_slow, steps
from helpers import error_line, perfzone

import perfzone as pz
from perfzone.analysis.explain.phrases import number
from perfzone.analysis.explain.repeats import say_once
from perfzone.queries.explain import Request, explain

pytestmark = pytest.mark.unsanitized  # These are about words, and other tests cover the C.

AWKWARD_NAMES = ["step", "--odd name", "it's [a] *", "a\tb", "caf\xe9 $HOME"]


def follow(findings):
    """Runs the command with which a verdict ends, and returns its JSON."""
    program, name, *arguments = shlex.split(findings["next_command"])
    assert program == "perfzone"
    return json.loads(perfzone(name, "--format", "json", *arguments).stdout)


def with_size(key, usual=1000, large=12_000):
    def body(step, index, rng):
        size = large + index if is_slow(index) else usual + rng.randrange(100)
        step.thread.tag(key, size)
        step.work(size / 10)

    return body


def nested(*names):
    """The innermost zone is slow, and does its work itself."""
    return lambda step, index, _: step.call(*names, us=2000 if is_slow(index) else 100)


def test_a_verdict_has_the_cause_then_the_evidence_then_a_command():
    result = found(steps(with_size("tokens", large=11_950)))
    cause, size, proof = result["verdict"][:3]
    assert cause.startswith("Slow calls have large inputs: over 12,000 tokens, where 1,0")
    assert size.startswith("The slowest 10 of 300 calls average 1.3")
    assert proof.startswith("Only ")
    assert proof.endswith("which can explain nearly all of the extra time.")
    assert result["causes"][0]["evidence"] == f"{cause} {proof}"
    assert result["next_command"] == "perfzone explain handmade step --per tokens"
    assert result["suggestions"][-1].endswith(f"`{result['next_command']}`")
    assert follow(result)["per"]["tag"] == "tokens"


@pytest.mark.parametrize(
    ("key", "opening"),
    [
        ("batch_size", "Slow calls have large inputs: batch_size over 12,"),
        ("response_bytes", "Slow calls have response_bytes over 12,"),
        ("records_id", "Slow calls have records_id over 12,"),
        ("items_retried", "Slow calls have items_retried over 12,"),
        ("tokens_per_second", "Slow calls have tokens_per_second over 12,"),
        ("retries", "Slow calls have retries over 12,"),
        ("wait_ns", "Slow calls have wait_ns over 12."),
    ],
)
def test_only_a_size_is_called_an_input(key, opening):
    assert found(steps(with_size(key)))["verdict"][0].startswith(opening)


def test_one_slow_id_is_named_and_not_given_as_a_bound():
    def body(step, index, rng):
        step.thread.tag("user_id", 98_765 if is_slow(index) else rng.randrange(90_000))
        step.work(2000 * is_slow(index))

    assert found(steps(body))["verdict"][0] == "Slow calls have user_id=98765."


def test_a_bound_is_rounded_only_as_far_as_it_stays_apart_from_the_typical_value():
    def body(step, index, rng):
        step.thread.tag("offset", 5_000_000 + (900 if is_slow(index) else 0) + rng.randrange(90))
        step.work(2000 * is_slow(index))

    opening = found(steps(body))["verdict"][0]
    assert "5,000,9" in opening
    assert "where 5,000,0" in opening


@pytest.mark.parametrize(
    ("value", "text"),
    [(11_928, "11,900"), (999.7, "1,000"), (0.02534, "0.0253"), (2.0, "2"), (-1234, "-1,230")],
)
def test_figures_have_three_digits(value, text):
    assert number(value) == text


def test_a_small_cause_is_not_passed_off_as_the_cause():
    def body(step, index, _):
        if is_slow(index):
            step.wait(600)
            step.work(1400)

    opening = found(steps(body))["verdict"][0]
    assert opening.startswith("No main cause was found, but slow calls stop and wait")


def test_a_small_wait_for_a_cpu_is_hedged_with_one_but():
    def body(step, index, _):
        if is_slow(index):
            step.wait(600, PREEMPTED)
            step.work(1400)

    opening = found(steps(body))["verdict"][0]
    assert opening.startswith("No main cause was found; slow calls are ready to run, but")


def test_a_wait_for_a_cpu_that_stretches_every_call_alike_does_not_open():
    def body(step, index, _):
        work_us = 3000 * is_slow(index)
        if work_us:
            step.call("load", us=work_us)
        step.wait(3 * (100 + work_us), PREEMPTED)

    result = found(steps(body))
    assert result["causes"][0]["kind"] == "preempted"
    assert result["verdict"][0] == "Slow calls run the zone load, which typical ones do not."


def test_a_wait_for_a_cpu_that_outgrows_the_work_opens_on_a_busy_machine_too():
    def body(step, index, _):
        if is_slow(index):
            step.call("load", us=2000)
        step.wait(8000 if is_slow(index) else 150, PREEMPTED)

    assert "have to wait for a CPU" in found(steps(body))["verdict"][0]


def test_what_opens_ahead_of_a_wait_for_a_cpu_is_a_main_cause():
    def body(step, index, _):
        if is_slow(index):
            step.thread.file.automatic.add("gc")
            step.call("gc", us=4300)
            step.wait(5700, PREEMPTED)

    assert found(steps(body))["verdict"][0].startswith("Slow calls are paused by Python's garbage")


def test_a_child_that_only_some_slow_calls_run_is_counted_in_those():
    def body(step, index, _):
        if is_slow(index) and index % 40 < 20:
            step.call("load", us=3000)
        elif is_slow(index):
            step.wait(2990)

    evidence = [cause["evidence"] for cause in found(steps(body, 1000))["causes"]]
    assert any("calls run the zone load, which typical ones do not." in each for each in evidence)


@pytest.mark.parametrize("period", [10, 24, 50])
def test_a_period_is_not_named_at_its_half(period):
    """The calls that are slow besides fall in the same phase of half the period."""

    def body(step, index, _):
        step.work(2000 * (index % period == 3 or index % (4 * period) == 3 + period // 2))

    patterns = found(steps(body, 100 * period), tail=1.25 / period)["patterns"]
    assert [each["value"] for each in patterns if each["kind"] == "period"] == [period]


# ---- The command ----


@pytest.mark.parametrize("name", AWKWARD_NAMES)
def test_the_commands_work_with_any_name_and_path(name):
    steps(nested(f"{name} inner"), zone=name)
    os.rename("handmade", "-my 'run'")
    outer = pz.load("-my 'run'").explain(name).as_dict()
    inner = follow(outer)
    assert inner["zone"] == f"{name} inner"
    assert follow(inner)["call"]["name"] == f"{name} inner"


@pytest.mark.parametrize("route", ["/a b/{id}", "/it's/*", "=x", "1 to 2"])
def test_a_slower_route_leads_to_its_own_requests(route):
    def body(step, index, _):
        step.thread.tag("route", route if index % 5 == 0 else "/it's/quick")
        step.work(2000 * (index % 5 == 0))

    recording = steps(body, zone="request")
    result = recording.explain("request", by="route").as_dict()
    assert result["verdict"][0] == f"Slow requests are for the route {route}."
    assert follow(result)["calls"] == 60
    for group in result["groups"]:
        assert follow(group)["calls"] == group["calls"]


def test_the_command_keeps_the_choice_of_calls():
    def body(step, index, rng):
        step.thread.tag("-kind", "ab"[index % 2])
        with_size("rows")(step, index // 2, rng)

    result = found(steps(body, 600), where="-kind=a", since="1h")
    assert "--where=-kind=a --since" in result["next_command"]
    assert follow(result)["calls"] == 300


def test_each_range_of_a_number_has_its_own_command():
    for group in found(steps(with_size("rows")), by="rows")["groups"]:
        assert "'rows>=" in group["next_command"]
        assert follow(group)


@pytest.mark.parametrize(("calls", "command"), [(5, "show"), (100, "report")])
def test_with_nothing_to_explain_there_is_still_a_command(calls, command):
    result = found(steps(lambda *_: None, calls))
    assert result["next_command"].startswith(f"perfzone {command} handmade")
    assert follow(result)


# ---- Saying it once ----


def told(recording, *zones):
    explained = [explain(recording._source, Request(zone)) for zone in zones]
    return [(each.explained.zone, [*(z.zone for z in each.also)]) for each in say_once(explained)]


def test_a_finding_is_told_at_the_deepest_zone():
    recording = steps(nested("load", "decode"))
    assert told(recording, "step", "load", "decode") == [("decode", ["step", "load"])]
    result = recording.explain().as_dict()
    assert result["zone"] == "decode"
    assert "This is also why the slow calls of step are slow." in result["verdict"]
    assert perfzone("report", "handmade").stdout.splitlines()[-1].endswith("handmade decode")


def test_a_zone_that_is_slow_for_running_another_keeps_its_finding():
    def body(step, index, rng):
        for _ in range(30 if is_slow(index) else 1):
            step.call("load", us=rng.uniform(100, 150))

    recording = steps(body)
    assert told(recording, "step", "load") == [("step", []), ("load", [])]
    assert recording.explain().as_dict()["zone"] == "step"
    assert perfzone("report", "handmade").stdout.splitlines()[-1].endswith("handmade step")


def test_zones_that_the_same_input_slows_share_one_finding():
    def body(step, index, rng):
        size = (12_000 if is_slow(index) else 1000) + rng.randrange(100)
        step.thread.tag("tokens", size)
        step.call("parse", us=size / 10)
        step.call("compile", us=size / 12)
        step.call("pad", us=10 + 200 * (size < 1005))

    assert told(steps(body, 1000), "step", "parse", "compile", "pad") == [
        ("parse", ["step", "compile"]),
        ("pad", []),
    ]


def test_a_zone_that_calls_itself_does_not_lead_to_itself():
    recording = steps(nested("step"))
    assert recording.explain().as_dict()["next_command"].startswith("perfzone show")


def test_groups_with_one_cause_say_it_once():
    def body(step, index, rng):
        step.thread.tag("shard", "ab"[index // 20 % 2])
        nested("decode")(step, index, rng)

    text = " ".join(str(steps(body, 1000).explain("step", by="shard", brief=True)).split())
    assert text.count("spend longer in the zone decode") == 1
    assert text.count("The cause is the same as for all calls.") == 2


# ---- Naming the zone ----


def test_a_part_of_a_name_will_do_if_only_one_zone_has_it():
    loader = "enumerate(DataLoader)#_MultiProcessingDataLoaderIter.__next__"
    recording = steps(nested(loader, "load"))
    assert recording.explain("dataloader").as_dict()["zone"] == loader
    assert recording.explain("load").as_dict()["zone"] == "load"
    assert "fits several zones" in error_line(perfzone("explain", "handmade", "oad", status=2))
    assert "UNKNOWN" in perfzone("check", "handmade", "DataLoader: p50<1s", status=3).stdout


def test_with_no_zones_there_is_nothing_to_explain():
    file = handmade.File()
    file.thread()
    file.load()
    assert "no zones to explain" in error_line(perfzone("explain", "handmade", status=2))
