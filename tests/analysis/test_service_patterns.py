"""Cold workers and bursts, on handmade recordings of a service."""

import random
import re

import pytest
from handmade_service import Call, record, requests
from helpers import perfzone


def explained(calls, path="service", **options):
    return record(calls, path).explain("request", **options).as_dict()


def pattern_of(findings, kind):
    (pattern,) = (each for each in findings["patterns"] if each["kind"] == kind)
    return pattern


def says_cold(findings):
    return any("cold" in sentence for sentence in findings["verdict"])


def firsts(calls, key):
    return list({key(call): call for call in reversed(calls)}.values())


# ---- Cold workers ----


@pytest.mark.parametrize(
    ("workers", "whose"),
    [(1, "the process"), (2, "each of 2 processes"), (4, "each of 4 processes")],
)
def test_one_cold_request_of_each_worker_leads(workers, whose):
    calls = requests(1, 200, workers, every_ms=100)
    for call in calls[:workers]:
        call.ms += 90
    found = explained(calls)
    pattern = pattern_of(found, "warm-up")
    assert pattern["evidence"].startswith(found["verdict"][0])
    assert (
        f"The first request of {whose} is slow (a cold start): it takes about 9"
        in pattern["evidence"]
    )
    assert f"{workers} of the 10 slow requests" in pattern["evidence"]
    assert [each["pid"] for each in pattern["processes"]] == list(range(100, 100 + workers))
    assert pattern["value"] == 1
    assert pattern["effect"] > 0.75


def test_recycled_workers_are_cold_and_their_route_is_not_blamed():
    calls = requests(2)
    for index, call in enumerate(calls):
        call.worker += 3 * (index // 120)
    for call in firsts(calls, lambda call: call.worker):
        call.ms += 40
        call.tags["user"] = "monitor"
    for call in calls[7::25]:
        call.tags["user"] = "monitor"
    found = explained(calls)
    assert "The first request of each of 15 processes" in found["verdict"][0]
    assert found["causes"] == []


def test_a_new_worker_that_is_slow_at_first_is_not_a_slow_process():
    calls = requests(3)
    for index, call in enumerate(calls[500::3]):
        call.worker = 3
        call.ms += 30 * (index < 12)
    found = explained(calls)
    assert "The first 12 requests of process 103" in found["verdict"][0]
    assert found["causes"] == []


def test_a_process_that_stays_slow_is_not_cold():
    calls = requests(4)
    for call in calls[::3]:
        call.ms += 30
    found = explained(calls)
    assert found["causes"][0]["name"] == "process 100"
    assert not says_cold(found)


def test_a_health_check_before_the_cold_request_does_not_hide_it():
    calls = requests(5, workers=2, every_ms=100)
    for call in calls[2:4]:
        call.ms += 90
    assert "each of 2 processes" in explained(calls)["verdict"][0]


def test_cold_threads():
    calls = requests(6, workers=1)
    for index, call in enumerate(calls):
        call.thread = 1 + index // 100
        call.ms += 15 * (index % 100 == 0)
    assert "The first request of each of 6 threads" in explained(calls)["verdict"][0]


def test_cold_routes():
    calls = requests(7, workers=2, routes="abcdefgh", every_ms=50)
    for call in firsts(calls, lambda call: (call.worker, call.tags["route"])):
        call.ms += 60
    assert "The first request of a route in each of 2 processes" in explained(calls)["verdict"][0]


def test_clients_that_begin_with_a_slow_route_find_no_worker_cold():
    calls = requests(8)
    for call in calls[:3] + calls[50::100]:
        call.tags["route"] = "/export"
        call.ms += 40
    found = explained(calls)
    assert found["causes"][0]["name"] == "route"
    assert not says_cold(found)


def test_the_first_calls_that_were_chosen_are_not_the_workers_first():
    calls = requests(9)
    for index, call in enumerate(calls):
        call.tags["late"] = int(index >= 300)
        call.ms += 40 * (300 <= index < 303)
    assert not says_cold(explained(calls, where="late=1"))


def test_a_stronger_cause_comes_before_cold_workers():
    calls = requests(10)
    for call in calls[:2]:
        call.ms += 50
    for call in calls[25::50]:
        call.inside = [("query", {}, 40)]
    found = explained(calls)
    assert "query" in found["verdict"][0]
    assert "a cold start" in pattern_of(found, "warm-up")["evidence"]


def test_slow_calls_and_stalls_at_random_are_seldom_taken_for_cold_workers():
    alarms = 0
    for seed in range(50):
        rng = random.Random(seed)
        calls = requests(seed, 300, 2 + seed % 3, every_ms=5)
        stalls = {start + each for start in rng.sample(range(-3, 300), 3) for each in range(4)}
        for index, call in enumerate(calls):
            call.ms += 20 * (index in stalls) + rng.paretovariate(1.5) * 10 * (rng.random() < 0.03)
        alarms += says_cold(explained(calls, f"service-{seed}", tables=False))
    assert alarms <= 1


# ---- Bursts ----


def with_burst():
    """Worker 1 is slow from 6.03 s on, for 20 calls."""
    calls = requests(11, 900)
    for call in calls[301:361:3]:
        call.ms += 40
    return calls


def meanwhile(calls):
    burst = pattern_of(explained(calls), "burst")
    assert all(each["evidence"] in burst["evidence"] for each in burst["meanwhile"])
    return {(each["kind"], each["name"]): each["evidence"] for each in burst["meanwhile"]}


def test_a_burst_says_when_and_where_and_how_to_look_at_it():
    found = explained(with_burst())
    burst = pattern_of(found, "burst")
    assert burst["since"] == "2027-01-15T08:00:06.030000Z"
    assert burst["until"] == "2027-01-15T08:00:07.171000Z"
    assert re.search(r"From 2027-01-1. \S+:06.030 to \S+:07.170, 58 requests", burst["evidence"])
    assert [each["pid"] for each in burst["processes"]] == [101]
    assert "It was in process 101." in burst["evidence"]
    assert burst["meanwhile"] == []

    flags = re.search(r"--since \S+ --until \S+$", found["next_command"])[0].split()
    assert "of 58 requests" in perfzone("explain", "service", "request", "--brief", *flags).stdout


def test_a_burst_beside_a_worker_that_was_replaced():
    calls = with_burst()
    for call in calls[303::3]:
        call.worker = 3
    assert meanwhile(calls) == {
        ("worker", "started"): "process 103 started",
        ("worker", "ended"): "process 100 ended",
    }


def test_a_burst_beside_a_flood_of_one_route_that_fails():
    tags = {"route": "/import", "status": 503}
    flood = [Call(1, 6030 + 10 * index, 40, tags, thread=2 + index % 5) for index in range(115)]
    found = meanwhile(with_burst() + flood)
    assert [kind for kind, _ in found] == ["rate", "in-flight", "tag", "errors"]
    assert found["tag", "route=/import"].startswith("route=/import had 115 of the 17")


def test_a_burst_beside_collections_and_another_zone():
    others = [Call(1, 6030 + 100 * index, 30, zone="gc", thread=2) for index in range(10)]
    others.append(Call(2, 6000, 1200, zone="backup", thread=2))
    others.append(Call(0, 10, 17_000, zone="listen", thread=2))
    others += [Call(2, start, 50, zone="poll", thread=3) for start in range(100, 18_000, 100)]
    assert meanwhile(with_burst() + others) == {
        ("zone", "backup"): "1 call of backup took 1.20s, where none is usual in that much time",
        ("gc", "gc"): "10 garbage collections took 300ms, where none is usual in that much time",
    }
