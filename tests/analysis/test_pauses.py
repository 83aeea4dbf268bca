"""Reports say when recording was paused, and rates count only the time that was recorded."""

import re
from pathlib import Path

import handmade
import handmade_service
import pytest
from handmade_service import MS, WALL_NS
from helpers import perfzone, strict_json

import perfzone as pz
from perfzone.recording.pauses import Switch

SECOND = 1000 * MS


def write_switches(path, *seconds):
    """They pause and resume in turn."""
    switches = [Switch(WALL_NS + at * SECOND, n % 2 == 0) for n, at in enumerate(seconds)]
    Path(path, "perfzone.control").write_bytes(b"".join(each.as_line() for each in switches))


def write_process(path="rec", *properties, pid=42, first=0, seconds=(1, 2, 8, 9)):
    """It lives for 10 s from `first`, and has a call in each of those seconds."""
    file = handmade.File(pid=pid, start_ns=first * SECOND, start_wall_ns=WALL_NS + first * SECOND)
    file.properties += properties
    thread = file.thread()
    for second in seconds:
        thread.begin("step", (first + second) * SECOND)
        thread.end((first + second + 1) * SECOND)
    file.write(Path(path, f"{pid}.pzr"))


def report(*arguments):
    return strict_json(perfzone("report", "--format", "json", *arguments).stdout)


def rate(*recordings):
    lines = perfzone("top", "--once", *recordings).stdout.splitlines()
    return next(line.split()[1] for line in lines if line.startswith("step"))


def test_the_report_and_top_of_a_recording_and_of_its_pack():
    write_process("rec", f"paused={WALL_NS + 3 * SECOND}")  # It was idle at the other switches.
    write_switches("rec", 3, 5, 5, 8, 60)
    perfzone("pack", "rec", "-o", "rec.pzz")
    for name in ("rec", "rec.pzz"):
        found = report(name)
        assert (found["duration_ns"], found["paused_ns"]) == (10 * SECOND, 5 * SECOND)
        assert found["pauses"][0]["since"] == "2027-01-15T08:00:03.000000Z"
        assert float(rate(name)) == 0.8
    text = " ".join(perfzone("report", "rec", env={"TZ": "UTC"}).stdout.split())
    assert text.startswith("4 calls of 1 zone in 10.0s (5.00s paused), on 1 thread")
    assert "Recording was paused for 5.00s: from 2027-01-15 08:00:03.000 to 08:00:" in text
    assert "Calls that began during a pause were not recorded" in text
    assert report("rec", "--since", "3s", "--until", "1s")["paused_ns"] == SECOND


def test_the_processes_remember_a_control_file_that_has_gone():
    write_process("rec", f"paused={WALL_NS + 3 * SECOND}", f"resumed={WALL_NS + 8 * SECOND}")
    assert report("rec")["paused_ns"] == report("rec/42.pzr")["paused_ns"] == 5 * SECOND


@pytest.mark.parametrize(("first", "properties"), [(0, ["control-error=13"]), (4, [])])
def test_no_rate_is_given_if_a_process_recorded_through_a_pause(first, properties):
    write_process()
    write_process("rec", *properties, pid=43, first=first, seconds=range(6))
    write_switches("rec", 3, 8)
    assert "Some processes went on recording meanwhile." in report("rec")["notes"]
    assert rate("rec") == "-"


def test_a_pause_of_one_recording_ends_with_it():
    write_process("old")
    write_switches("old", 3, 8, 10)
    write_process("new", pid=43, first=10)
    found = report("old", "new")
    assert (found["duration_ns"], found["paused_ns"]) == (20 * SECOND, 5 * SECOND)
    assert "Some processes went on recording meanwhile." not in found["notes"]
    write_process("beside", pid=44)
    assert "Some processes went on recording meanwhile." in report("old", "beside")["notes"]


def record_service(path, pause_seconds):
    """It has 50 requests a second, and a burst of slow ones. It is paused after the sixth."""
    calls = handmade_service.requests(1, routes="a")
    for call in calls[100:140]:
        call.ms += 12
    for call in calls[300:]:
        call.start += 1000 * pause_seconds
    handmade_service.record(calls, path)
    if pause_seconds:
        write_switches(path, 6, 6 + pause_seconds)


def test_a_pause_does_not_make_the_usual_load_look_like_a_rise():
    record_service("rec", 100)
    text = " ".join(str(pz.load("rec").explain("request")).split())
    assert "burst" in text
    assert "otherwise" not in text


def test_compare_counts_only_the_recorded_time_and_warns():
    record_service("base", 0)
    record_service("head", 100)
    arguments = "base", "head", "--by", "route", "--format", "json"
    printed = perfzone("compare", *arguments, status=None).stdout
    assert "recording was paused in head" in printed
    rates = re.findall(r'"(?:base|head)_calls_per_second": ([\d.]+)', printed)
    assert list(map(float, rates)) == pytest.approx([50, 50], rel=0.01)
