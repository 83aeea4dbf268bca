"""perfzone check, on recordings whose every figure is known."""

import contextlib
import math
from pathlib import Path

import handmade
import numpy as np
import pytest
from handmade_tagged import write_tagged
from helpers import MS, error_line, flat, needs_perf, perfzone
from watched import poke, watch

import perfzone as pz
from perfzone.analysis.stats.selection import nth_smallest
from perfzone.queries.check import judge_all, parse_rules


def outcomes(rec, *rules):
    return [verdict.outcome for verdict in judge_all(rec._source, parse_rules(rules))]


@pytest.fixture
def hundred():
    """Calls of 1 to 100 ms. The last three fault 1, 2 and 3 times."""
    file = handmade.File()
    thread = file.thread()
    for number in range(1, 101):
        thread.begin("app:parse", number * 1000 * MS)
        thread.count(1, max(number - 97, 0))
        thread.end(number * 1001 * MS)
    return file.load()


@pytest.mark.parametrize(
    ("holds", "breaks"),
    [
        ("page-faults <= 3", "page-faults < 3"),
        ("Page-Faults>=0", "page-faults == 0"),
        ("duration >= 1ms", "duration > 1000us"),
        ("self <= 0.1s", "active <= 99,999,999ns"),
        ("p99 == 99ms", "p99 < 99ms"),
        ("p99.5 == 100ms", "median > 50ms"),
        ("min == 1ms", "max < 100ms"),
        ("mean == 50.5ms", "total > 5.05s"),
        ("calls == 100", "errors > 0"),
        ("p98(page-faults) == 1", "total(page-faults) < 6"),
        ("mean(page-faults) == 6%", "max(page-faults) >= 1k"),
    ],
)
def test_rules(hundred, holds, breaks):
    assert outcomes(hundred, f"app:parse: {holds}", f"app:parse: {breaks}") == ["pass", "fail"]


def test_the_offending_calls_are_listed_worst_first(hundred):
    result = perfzone(
        "check", "handmade", "app:parse: page-faults <= 0", "app:parse: p50 < 1s", status=1
    )
    lines = [line.split() for line in result.stdout.split("\n\n")[0].splitlines()]
    assert [line[0] for line in lines] == ["FAILED", "3", "3", "2", "1", "ok", "p50"]
    assert lines[2][:5] == ["3", "at", "100s,", "for", "100ms,"]
    perfzone("check", "handmade", "app:parse: page-faults <= 3")


@pytest.mark.parametrize(
    ("rule", "words"),
    [
        ("app:prase: calls == 0", "did you mean 'app:parse'"),
        ("app:parse: cycles < 1", "'cycles' was not recorded"),
    ],
)
def test_a_missing_zone_or_counter_exits_3(hundred, rule, words):
    assert words in perfzone("check", "handmade", rule, "app:parse: calls > 0", status=3).stdout
    perfzone("check", "handmade", rule, "app:parse: calls < 1", status=1)


@pytest.mark.parametrize(
    ("rule", "words"),
    [
        ("p99 < 2ms", "names no zone"),
        ("x: p99 = 2ms", "is not a rule"),
        ("x: p99 != 2ms", "is not a rule"),
        ("x: p99 < 2", "needs a unit"),
        ("x: p99 < 2 weeks", "unknown unit"),
        ("app:parse: page-faults < 2ms", "is not one"),
        ("x: calls < 1%", "is a count"),
        ("x: errors < 1ms", "is not one"),
        ("x: max < 1%", "needs a unit"),
        ("x: max < 1M", "needs a unit"),
        ("app:parse: page-faults < 1%", "is a count"),
        ("app:parse: page-faults < 1KiB", "gives a size"),
        ("app:parse: mean(task-clock) < 50%", "needs a unit"),
    ],
)
def test_a_bad_rule_is_bad_usage(hundred, rule, words):
    assert words in error_line(perfzone("check", "handmade", rule, status=2))


def test_a_percentage_of_errors_is_a_share_of_the_calls():
    with pz.record("rec") as rec:
        for number in range(200):
            with contextlib.suppress(KeyError), pz.zone("z"):
                if number < 3:
                    raise KeyError
        with pz.zone("z"):
            rules = ["errors < 2%", "errors <= 1.5%", "errors < 1.5%", "cancelled == 0%"]
            rules += ["unfinished < 0.5%", "unfinished < 0.4%", "errors == 3"]
            found = outcomes(rec, *(f"z: {rule}" for rule in rules))
    assert found == ["pass", "pass", "fail", "pass", "pass", "fail", "pass"]
    printed = perfzone("check", "rec", "z: errors < 1%", status=1).stdout
    assert "errors is 1.493%, over 201 calls" in printed


@needs_perf
def test_calls_that_were_not_counted_never_pass_unseen():
    with pz.record(events={"pokes": watch()}, counter_sample=2) as rec:
        for size in range(400):
            with pz.zone("z", size=size):
                poke(1)
    rules = [
        "z: pokes == 1",
        "z: pokes == 0",
        "z: p10(pokes) <= 1",
        "z: p90(pokes) <= 1",
        "z: tag.size < 400",
    ]
    assert outcomes(rec, *rules) == ["unknown", "fail", "pass", "unknown", "pass"]


@needs_perf
def test_totals_settle_what_they_can_past_the_size_limit():
    with pz.record(events={"once": watch(), "never": watch(1)}, max_size="1M") as rec:
        for step in range(150_000):
            with pz.zone("z"):
                poke(step == 5000)
    rules = [
        "never == 0",
        "once <= 0",
        "once <= 1",
        "duration < 100s",
        "p50 < 1ms",
        "p90(once) == 0",
        "calls == 150k",
    ]
    assert outcomes(rec, *(f"z: {rule}" for rule in rules)) == [
        "pass",
        "fail",
        "pass",
        "pass",
        "pass",
        "unknown",
        "pass",
    ]


def test_a_rule_does_not_pass_without_one_of_the_processes(hundred):
    Path("handmade/other.pzr").write_bytes(b"PERFZONE\1")
    assert "damaged" in perfzone("check", "handmade", "app:parse: max < 1s", status=3).stdout
    perfzone("check", "handmade", "app:parse: duration < 1ms", status=1)
    assert "damaged" in perfzone("check", "handmade", "lost: calls > 0", status=3).stdout


def test_the_mean_of_a_recursive_zone_is_of_every_call_even_past_the_size_limit():
    @pz.zone("f")
    def descend(depth):
        return descend(depth - 1) if depth else poke(1)

    with pz.record(events={"pokes": watch()}, max_size="1M") as rec:
        for _ in range(4000):
            descend(19)
    node = flat(rec)["f"]
    outermost = node["total_ns"] / 4000
    # The total, which has only the outermost calls, would give a twentieth of that for each call.
    assert outermost / 19 < node["mean_ns"] < outermost
    rules = f"f: mean < {outermost / 19:.0f}ns", "f: mean(pokes) < 0.5"
    assert outcomes(rec, *rules) == ["fail", "unknown"]


def test_a_sum_of_large_tags_does_not_wrap_around():
    with pz.record() as rec:
        for _ in range(10):
            with pz.zone("z", at=17 * 10**17):
                pass
    assert outcomes(rec, "z: mean(tag.at) < 5", "z: total(tag.at) > 5") == ["fail", "pass"]


@pytest.mark.parametrize("seed", range(3))
def test_statistics_and_offenders_are_exactly_those_of_the_calls(seed):
    calls = [call for call in write_tagged("tagged", seed) if call.zone == "request"]
    durations_ns = sorted(call.duration_ns for call in calls if call.duration_ns)
    rec = pz.load("tagged")
    for percent in (10, 50, 90):
        ns = durations_ns[math.ceil(len(durations_ns) * percent / 100) - 1]
        rules = (f"request: p{percent} {comparison} {ns}ns" for comparison in ("<", "==", ">"))
        assert outcomes(rec, *rules) == ["fail", "pass", "fail"]

    rows = [call.own("rows") for call in calls if call.duration_ns and call.own("rows")]
    (verdict,) = judge_all(rec._source, parse_rules(["request: tag.rows <= 0"]))
    assert verdict.offending == len(rows)
    assert [each.value for each in verdict.offenders] == sorted(rows, reverse=True)[:10]
    assert all(each.tags["rows"] == each.value for each in verdict.offenders)


@pytest.mark.parametrize("dtype", [np.int64, np.uint64, np.float64])
def test_any_order_statistic_is_found_a_chunk_at_a_time(dtype):
    rng = np.random.default_rng(0)
    numbers = np.append(rng.integers(0, 2**64, 500, np.uint64), rng.integers(0, 9, 500, np.uint64))
    numbers = numbers.view(dtype)
    numbers = numbers[numbers == numbers]  # Some of those bits are NaN.
    for index in (0, 1, 200, 500, 800, len(numbers) - 1):
        assert nth_smallest(lambda: np.array_split(numbers, 3), index) == np.sort(numbers)[index]
