"""What `report`, `check` and the page say of a service whose older calls are in its history."""

import re
from unittest import mock

import pytest
from handmade import AWAITS, DEFAULT_SLOTS, SHARED
from handmade_history import (
    MINUTE,
    SECOND,
    Process,
    Service,
    as_service,
    compacted_shop,
    fold_at,
    service,
    shop,
)
from handmade_service import MS, WALL_NS
from handmade_stacks import Samples
from helpers import perfzone

import perfzone as pz
from perfzone._base.wall_times import as_datetime, iso_time
from perfzone.analysis.choice import Choice
from perfzone.queries.check import judge_all, parse_rules
from perfzone.recording import folding
from perfzone.recording.history import encode_segment

SLOW = (72, 73, 74)


def at(minute):
    return as_datetime(WALL_NS + round(minute * MINUTE))


def iso(minute):
    return iso_time(WALL_NS + minute * MINUTE)


def two_workers(lengthen=lambda period: period):
    """The first is gone. The second's last quarter of an hour, and more, is not yet folded."""
    old, _ = fold_at(shop(100, SLOW).contents("whole/0.pzr"), [None])
    second = shop(50, first_minute=100, pid=43).contents("whole/1.pzr")
    newer, rest = fold_at(second, [4])
    return as_service([*map(lengthen, old), *newer], rest)


def by_hours(period):
    return period._replace(minutes=60) if period.span.to_ns <= WALL_NS + 60 * MINUTE else period


def tables(report, *keys):
    found = report.as_dict()
    return {key: found[key] for key in ("calls", "zones", "flat", "routes", *keys)}


def routes_of(report):
    return {each["route"]: each["calls"] for each in report.as_dict()["routes"]}


def notes_of(report):
    return " ".join(report.as_dict()["notes"])


@pytest.mark.parametrize("stops", [[6], [5, 15, 20], [None]])
@pytest.mark.parametrize(
    "options",
    [
        {},
        {"by": "route"},
        {"where": "route=/b"},
        {"where": "route!=/b", "by": "route", "since": at(0), "until": at(4)},
        {"until": at(2)},
    ],
)
def test_a_report_is_the_same_however_much_has_been_folded(stops, options):
    periods, rest = fold_at(service(5).contents("whole/0.pzr"), stops)
    folded, whole = as_service(periods, rest).report(**options), pz.load("whole").report(**options)
    groups = ["groups"] if "by" in options else []
    assert tables(folded, *groups) == tables(whole, *groups)
    assert folded.as_dict()["history"]["calls"] > 0


def test_a_minute_has_an_answer_when_its_process_is_gone():
    report = two_workers().report(since=at(73), until=at(74))
    found = report.as_dict()
    a, b = found["routes"]
    assert (a["route"], a["calls"], a["errors"], a["max_ns"]) == ("/a", 15, 15, 510 * MS)
    assert (b["calls"], b["errors"], b["p99_ns"]) == (15, 0, 20 * MS)
    assert (found["since"], found["until"], found["duration_ns"]) == (iso(73), iso(74), MINUTE)
    assert found["processes"] == found["warnings"] == []
    assert "widened" not in notes_of(report)
    assert "All of these calls are in the history" in notes_of(report)


def test_a_span_is_widened_to_whole_periods_and_says_so():
    recording = two_workers(by_hours)
    report = recording.report(since=at(72.5), until=at(73.2))
    assert (report.as_dict()["since"], report.as_dict()["until"]) == (iso(72), iso(74))
    assert routes_of(report) == {"/a": 30, "/b": 30}
    assert "widened from" in notes_of(report)

    report = recording.report(since=at(20), until=at(61))
    assert routes_of(report) == {"/a": 15 * 61, "/b": 15 * 61}
    assert report.as_dict()["history"]["longest_period_minutes"] == 60
    assert report.as_dict()["history"]["minutes_since"] == iso(60)
    assert "and before that for periods of up to 1 hour" in notes_of(report)


def test_a_span_of_recent_calls_is_not_widened():
    report = two_workers().report(since=at(148.5), until=at(149))
    assert sum(routes_of(report).values()) == 15
    assert report.as_dict()["history"] is None


def test_the_report_says_when_requests_were_slow():
    report = two_workers().report()
    found = report.as_dict()
    assert found["calls"] == 2 * 30 * 150 > found["retained_calls"] > 0
    assert found["duration_ns"] == pytest.approx(150 * MINUTE, rel=0.001)
    timeline = found["timeline"]
    assert [each["calls"] for each in timeline["bins"]] == [30] * 150
    assert timeline["bins"][5]["calls_per_second"] == 0.5
    assert timeline["usual_p99_ns"] == 20 * MS
    [spell] = timeline["slow_spells"]
    assert (spell["since"], spell["until"], spell["errors"]) == (iso(72), iso(75), 45)
    assert re.search("^▁+█+▁+$", str(report), re.MULTILINE)
    assert f"rec.explain('request', since='{iso(72)}', until='{iso(75)}')" in str(report)
    assert two_workers().report(where="route=/b").as_dict()["timeline"]["slow_spells"] == []


def test_a_spell_in_a_long_history_is_still_given_to_the_minute():
    [usual, slow, _], _ = fold_at(shop(2, [1]).contents("whole/0.pzr"), [None])
    periods = []
    for minute in range(4000):
        span = usual.span._replace(from_ns=WALL_NS + minute * MINUTE)
        period = slow if minute == 1234 else usual
        periods.append(period._replace(span=span._replace(to_ns=span.from_ns + MINUTE)))
    timeline = as_service(periods).report().as_dict()["timeline"]
    assert len(timeline["bins"]) < 300
    assert [(each["since"], each["until"]) for each in timeline["slow_spells"]] == [
        (iso(1234), iso(1235))
    ]


def test_what_the_totals_cannot_answer_says_what_it_covers():
    recording = two_workers()
    report = recording.report(by="status")
    assert 0 < report.as_dict()["calls"] < 2 * 30 * 50
    assert "has only their totals, by route" in notes_of(report)
    assert "size limit" not in notes_of(report)
    with pytest.raises(ValueError, match="only their totals, by route"):
        recording.report(where="status=500")
    with pytest.raises(ValueError, match="only their totals, by route"):
        recording.report(by="status", until=at(80))
    with pytest.raises(ValueError, match=r"no call has route=/c"):
        recording.report(where="route=/c")
    assert "only the recent calls" in notes_of(recording.report(by_thread=True))


def test_another_tag_can_be_the_chosen_one():
    periods, rest = fold_at(shop(10, [3]).contents("whole/0.pzr"), [1], "status")
    report = as_service(periods, rest).report(where="status>=500")
    assert routes_of(report) == {"/a": 15}
    assert report.as_dict()["calls"] == 30


def with_a_gap(process=None, last=4):
    contents = (process or shop(60)).contents("whole/0.pzr")
    periods, stopped = fold_at(contents, [1])
    recorded = folding.advance(contents, last)
    gap = folding.bridge(stopped, recorded.snapshot)
    return as_service(periods + gap.periods, recorded._replace(snapshot=gap.checkpoint))


def test_a_gap_has_exact_routes_and_says_what_it_lacks():
    recording = with_a_gap()
    assert tables(recording.report())["zones"] == tables(pz.load("whole").report())["zones"]
    assert "passed a process's size limit" in notes_of(recording.report())
    groups = recording.report(by="route").as_dict()["groups"]
    assert [group["value"] for group in groups] == ["/b", "/a", "(unknown)"]
    report = recording.report(where="route=/a")
    assert routes_of(report) == {"/a": 15 * 60}
    assert "does not have the tag of" in " ".join(report.as_dict()["warnings"])


def test_queries_that_a_gap_has_parted_from_their_requests_are_not_shown():
    report = with_a_gap(service(6), 30).report()
    assert {route["queries"] for route in report.as_dict()["routes"]} == {None}
    assert "The queries of each route are not known" in notes_of(report)


def outcomes(recording, *rules, **choice):
    verdicts = judge_all(recording._source, parse_rules(rules), choice=Choice.of(**choice))
    return [verdict.outcome for verdict in verdicts]


def test_check_judges_the_history():
    recording = two_workers()
    rules = "request: p99.5 < 100ms", "request: p90 < 100ms", "request: duration < 100ms"
    assert outcomes(recording, *rules, "request: calls == 4500") == ["fail", "pass", "fail", "pass"]
    assert outcomes(recording, *rules, until=at(70)) == ["pass"] * 3
    assert outcomes(recording, *rules, since=at(72), until=at(75)) == ["fail"] * 3
    assert outcomes(recording, *rules, where="route=/b") == ["pass"] * 3
    assert outcomes(recording, *rules, where="status=200") == ["unknown"] * 3
    assert outcomes(with_a_gap(), *rules, where="route=/b") == ["unknown"] * 3


def test_check_does_not_take_the_nearest_recent_call_for_the_nearest_of_all():
    rules = parse_rules(["request: duration < 1s", "request: duration >= 0s", "request: self < 1s"])
    longest, shortest, own = judge_all(two_workers()._source, rules)
    assert (longest.outcome, longest.value) == ("pass", 510 * MS)
    assert (shortest.outcome, shortest.value) == ("pass", None)
    assert own.caveat.endswith("(the history has only their totals)")


def test_an_option_is_not_called_idle_if_only_processes_that_are_gone_used_it():
    old, _ = fold_at(shop(1).contents("whole/0.pzr"), [None])
    master = Process(pid=43)
    master.properties += ["requests=started", "requests=hooked"]
    master.writer().call("setup", 0, MS)
    contents = master.contents("whole/1.pzr")
    assert "--requests recorded nothing" in str(as_service([], contents).report())
    assert "recorded nothing" not in str(as_service(old, contents).report())


def test_lines_say_that_they_lack_the_samples_of_the_history():
    compacted_shop(())
    samples = Samples(pid=43, start_ns=100 * MINUTE, start_wall_ns=WALL_NS + 100 * MINUTE)
    samples.fill(43, 100 * MINUTE, 100 * MINUTE + 20 * MS, ["app.py:2 <module>"])
    samples.write("rec")
    assert "as that time is in the history" in " ".join(
        perfzone("report", "rec", "--lines").stdout.split()
    )


def test_compare_by_says_what_the_history_keeps_from_it():
    compacted_shop(())
    shop(1, first_minute=100, routes="a", pid=43).write("rec/1.pzr")
    for pid in range(2):
        shop(1, pid=pid + 1).write(f"head/{pid}.pzr")
    text = " ".join(perfzone("compare", "rec", "head", "--by", "route").stdout.split())
    assert "In rec, older calls are in the history" in text
    assert "/b: not among the base's newest calls, with 30 calls" in text
    assert "number of processes" not in text


def test_a_damaged_segment_is_left_out_with_a_warning():
    periods, _ = fold_at(shop(10).contents("whole/0.pzr"), [None])
    first, second = encode_segment(periods[:4]), encode_segment(periods[4:])
    recording = Service("folded", [first[:-9], second], {}).load()
    report = recording.report()
    assert routes_of(report) == {"/a": 15 * 6, "/b": 15 * 6}
    [warning] = report.as_dict()["warnings"]
    assert "cannot read a part of the history" in warning
    assert outcomes(recording, "request: p99 < 1s") == ["unknown"]
    assert outcomes(recording, "request: p99 < 1s", since=at(5)) == ["pass"]


def test_the_commands_read_a_directory_and_its_pack():
    compacted_shop(SLOW)
    perfzone("pack", "rec", "-o", "rec.pzz")
    span = "--since", iso(72), "--until", iso(75)
    for path in ("rec", "rec.pzz"):
        text = perfzone("report", path, *span, "--by", "route").stdout
        assert re.search(r"route=/a\n.*\nrequest +45 ", text)
        perfzone("check", path, "request: p50 < 100ms", "--where", "route=/a", *span, status=1)
        perfzone("check", path, "request: p50 < 100ms", "--where", "route=/b", *span)


def test_an_old_span_reads_few_recent_blocks_unless_a_call_goes_on():
    process = Process()
    thread = process.writer()
    for second in range(3000):
        thread.begin("request", second * SECOND)
        thread.tag("route", "/a")
        if second == 70:
            slow = thread.suspend(AWAITS, thread.now)
            thread.task(process.task())
        else:
            thread.end(thread.now + 1)
    thread.task(None)
    thread.resume(slow, thread.now)
    thread.end(thread.now)
    periods, rest = fold_at(process.contents("whole/0.pzr"), [10])
    last = rest.blocks[-20]
    with mock.patch.object(folding, "_read_once", wraps=folding._read_once) as reads:
        assert routes_of(as_service(periods, rest).report(until=at(1))) == {"/a": 60}
        assert mock.call(last) not in reads.mock_calls
        assert routes_of(as_service(periods, rest).report(until=at(2))) == {"/a": 120}
        assert mock.call(last) in reads.mock_calls


def test_gpu_zones_and_other_events_are_kept_apart():
    first, second = Process(), Process(pid=43)
    first.events = ["cycles"]
    for process in (first, second):
        thread = process.writer()
        thread.begin("draw", 10)
        thread.count(DEFAULT_SLOTS, 7)
        thread.end(50)
        shared = process.thread(SHARED)
        process.places[shared.serial] = 0, shared.serial
        shared.interval("draw", 20, 90, frame=0)
    periods = [
        period
        for number, process in enumerate((first, second))
        for period in fold_at(process.contents(f"whole/{number}.pzr"), [None])[0]
    ]
    folded, whole = as_service(periods).report(), pz.load("whole").report()
    assert tables(folded, "events") == tables(whole, "events")
    [queue] = folded.as_dict()["queues"]
    assert queue["zones"] == whole.as_dict()["queues"][0]["zones"]
    assert queue["zones"][0]["calls"] == 2
