"""Every output counts time from the start of the recording, and names a call's process."""

import csv
import json
import random
import re
from decimal import Decimal

import pyarrow.parquet as pq
import pytest
from handmade import File
from helpers import MS, perfzone, rows
from page_packs import calls_of, page_data
from traces import chrome_slices, speedscope_slices

import perfzone as pz
from perfzone._base.instants import instant

SECOND = 1000 * MS
EPOCH = 10**18

# Rank 1 joins 0.6 s after rank 0. Rank 2 joins after 0.9 s, on a host that has booted more lately.
HOSTS = "node", "node", "other"
JOINED_NS = 0, 600 * MS, 900 * MS
UPTIMES_NS = 5000 * SECOND, 5000 * SECOND, 70 * SECOND  # as the recording starts
SLOW_CALLS_AT_NS = 1500 * MS, 1835 * MS, 2400 * MS


@pytest.fixture
def job():
    """Each rank has 30 quick calls and then a slow one. That of rank 1 is the slowest."""
    for rank, slow_ms in enumerate((40, 90, 60)):
        joined_ns, uptime_ns = JOINED_NS[rank], UPTIMES_NS[rank]
        file = File(pid=100 + rank, start_ns=uptime_ns + joined_ns, start_wall_ns=EPOCH + joined_ns)
        file.properties = [f"rank={rank} 3", f"host={HOSTS[rank]}"]
        thread = file.thread(name="main")
        for call in range(1, 31):
            start_ns = uptime_ns + joined_ns + 2 * call * MS
            thread.call("work", start_ns, start_ns + MS)
        start_ns = uptime_ns + SLOW_CALLS_AT_NS[rank]
        thread.call("work", start_ns, start_ns + slow_ms * MS)
        file.write(f"rec/{2 - rank}.pzr")
    return pz.load("rec")


def test_the_table_of_calls_is_in_the_order_of_one_clock_and_keeps_each_hosts_own(job):
    perfzone("export", "rec", "-o", "calls.csv")
    perfzone("export", "rec", "-o", "calls.parquet")
    with open("calls.csv") as file:
        from_csv = list(csv.DictReader(file))
    for calls in (
        rows(job),
        rows(job, "work"),
        from_csv,
        pq.read_table("calls.parquet").to_pylist(),
    ):
        times_ns = [int(call["at_ns"]) for call in calls]
        assert times_ns == sorted(times_ns)
        assert (times_ns[0], *times_ns[-3:]) == (2 * MS, *SLOW_CALLS_AT_NS)
        for call in calls:
            assert int(call["start_ns"]) - int(call["at_ns"]) == UPTIMES_NS[int(call["rank"])]


@pytest.mark.parametrize("slices_of", [chrome_slices, speedscope_slices])
def test_a_timeline_has_the_same_times(job, slices_of):
    starts_ns = sorted(each.start_ns for each in slices_of(job))
    assert starts_ns == [call["at_ns"] for call in rows(job)]


def test_the_report_says_when_each_process_joined_and_whose_each_thread_is(job):
    report = job.report().as_dict()
    assert tuple(process["at_ns"] for process in report["processes"]) == JOINED_NS
    assert report["duration_ns"] == 2460 * MS
    by_thread = perfzone("report", "rec", "--by-thread").stdout
    assert "Thread main (tid 101) of rank 2 (process 102 on other)" in by_thread


def test_a_call_that_breaks_a_rule_can_be_exported_by_the_time_that_is_printed(job):
    printed = perfzone("check", "rec", "work: max < 50ms", status=1).stdout
    offenders = re.findall(r"at (\S+), for \S+, on main in (.*)", printed)
    assert offenders == [
        ("1.835s", "rank 1 (process 101 on node)"),
        ("2.400s", "rank 2 (process 102 on other)"),
    ]
    perfzone("export", "rec", "-o", "part.parquet", "--time", "1.835s:1.836s")
    (call,) = pq.read_table("part.parquet").to_pylist()
    assert (call["rank"], call["at_ns"]) == (1, 1835 * MS)


def test_explain_and_the_page_give_the_slowest_calls_the_same_times_and_processes(job):
    slowest = json.loads(perfzone("explain", "rec", "work", "--format", "json").stdout)["slowest"]
    assert [(call["at_ns"], call["rank"]) for call in slowest[:3]] == [
        (SLOW_CALLS_AT_NS[rank], rank) for rank in (1, 2, 0)
    ]
    text = perfzone("explain", "rec", "work", "--statistics").stdout
    assert re.search(r"at +1.835s.*rank 1 \(process 101 on node\)", text)

    page = page_data("rec")
    facts = dict(calls_of(page, "work")[0]["facts"])
    assert facts["began"].startswith("1.835s into the run")
    assert (facts["rank"], facts["process"]) == ("1", "101 on node")
    assert sorted(page["zones"][0]["dots"]["starts"]) == [call["at_ns"] for call in rows(job)]


def test_a_wall_clock_that_is_set_during_the_run_moves_nothing():
    for number, wall_ns in enumerate((EPOCH, EPOCH - 3600 * SECOND)):
        file = File(pid=100 + number, start_ns=(1 + number) * SECOND, start_wall_ns=wall_ns)
        file.thread().call("work", (3 + number) * SECOND, 5 * SECOND)
        file.write(f"rec/{number}.pzr")
    assert [call["at_ns"] for call in rows(pz.load("rec"))] == [2 * SECOND, 3 * SECOND]
    assert (
        json.loads(perfzone("report", "rec", "--format", "json").stdout)["duration_ns"]
        == 4 * SECOND
    )


def test_a_block_inside_a_longer_recording_counts_from_its_own_start():
    with pz.record("outer") as outer:
        with pz.zone("before"):
            pass
        before_ns = pz.now_ns()
        with pz.record() as inner:
            after_ns = pz.now_ns()
            with pz.zone("inside"):
                pass
        (call,) = rows(inner)
    assert before_ns <= call["start_ns"] - call["at_ns"] <= after_ns
    assert rows(outer, "inside")[0]["at_ns"] > call["at_ns"]


def test_a_printed_time_lies_inside_its_call():
    units_ns = {"s": SECOND, "ms": MS, "µs": 1000, "ns": 1}
    generator = random.Random(1)
    for _ in range(2000):
        at_ns, duration_ns = (int(10 ** generator.uniform(0, most)) for most in (14, 10))
        number, unit = re.fullmatch(r"([\d.]+)(\D+)", instant(at_ns, duration_ns)).groups()
        assert at_ns <= Decimal(number) * units_ns[unit] < at_ns + duration_ns
    assert instant(1_834_700_000, 20 * MS) == "1.835s"
    assert instant(3600 * SECOND + 1234, 150) == "3600.0000013s"
