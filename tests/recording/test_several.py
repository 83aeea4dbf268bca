"""Several recordings, or a directory of them, read as one."""

import json
from pathlib import Path

import pytest
from handmade import File
from helpers import perfzone

import perfzone as pz

SECOND = 10**9
NOON = 1_800_000_000 * SECOND


def write(directory, host, calls, *, boot=None, wall_ns=NOON, rank=None, pid=42):
    """Its process begins a second after its host did. Call N takes N microseconds."""
    file = File(pid=pid, start_ns=SECOND, start_wall_ns=wall_ns)
    run = Path(directory).name
    given = {"host": host, "boot": boot, "run": run, "rank": rank}
    file.properties += [f"{key}={value}" for key, value in given.items() if value]
    thread = file.thread()
    for number in range(1, calls + 1):
        start_ns = SECOND + number * 10**6
        thread.call("work", start_ns, start_ns + number * 1000)
    Path(directory).mkdir(parents=True, exist_ok=True)
    file.write(Path(directory, f"{host}-{pid}-{wall_ns:x}.pzr"))
    Path(directory, "perfzone.run").write_text(f"run={run}\n")


def answer(*arguments):
    return json.loads(perfzone(*arguments, "--format", "json").stdout)


@pytest.fixture
def hosts():
    write("fleet/east/a.pz", "a", 100)
    write("b.pz", "b", 50)
    perfzone("pack", "b.pz", "-o", "fleet/b.pzz")


@pytest.mark.parametrize("paths", [["fleet"], ["fleet/east/a.pz", "b.pz"], ["b.pz", "fleet/east"]])
def test_every_command_takes_several_recordings_or_a_directory_of_them(hosts, paths):
    report = answer("report", *paths)
    assert report["warnings"] == []
    assert report["flat"][0]["total_ns"] == (5050 + 1275) * 1000
    assert answer("report", *paths, "--where", "host=b")["calls"] == 50
    assert answer("explain", *paths, "work")["calls"] == 150
    perfzone("check", *paths, "work: calls == 150")
    assert perfzone("export", *paths, "--format", "csv").stdout.count("\n") == 151
    assert " on a" in perfzone("show", *paths, "--slowest", "work").stdout
    ids = pz.load(*paths).calls()["call_id"].to_pylist()
    assert len(set(ids)) == 150


def test_a_hint_names_all_the_recordings(hosts):
    assert (
        "show fleet/east/a.pz b.pz"
        in perfzone("explain", "fleet/east/a.pz", "b.pz", "work", "--statistics").stdout
    )


def test_a_recording_is_counted_once_however_often_it_is_given(hosts):
    report = answer("report", "fleet", "b.pz", "./b.pz", "fleet/east/a.pz")
    assert report["calls"] == 150
    (warning,) = report["warnings"]
    assert "b.pzz is a copy of" in warning
    perfzone("check", "fleet", "b.pz", "work: calls == 150")


def test_a_fault_names_the_recording_that_has_it(hosts):
    Path("b.pz/perfzone.x.list").write_text("file=b-7-1.pzr\n")
    (warning,) = answer("report", "fleet/east", "b.pz")["warnings"]
    assert warning.startswith("in b.pz, the recording lacks the calls of 1 process")


def test_a_path_that_is_no_recording_is_an_error_and_not_left_out(hosts):
    Path("empty").mkdir()
    for path, words in [("typo.pz", "no recording at typo.pz"), ("empty", "not a perfzone rec")]:
        assert words in perfzone("report", "b.pz", path, status=2).stderr
    with pytest.raises(pz.RecordingError, match="only a part of a recording"):
        pz.load("fleet/east/a.pz", next(Path("b.pz").glob("*.pzr")))


@pytest.mark.parametrize(
    ("directories", "boots"), [(["one", "one"], ["x", "y"]), (["one", "two"], [None, None])]
)
def test_after_a_reboot_the_same_monotonic_times_are_an_hour_later(directories, boots):
    write(directories[0], "a", 10, boot=boots[0])
    write(directories[1], "a", 20, boot=boots[1], wall_ns=NOON + 3600 * SECOND)
    recording = pz.load(*directories)
    times_ns = recording.calls()["timestamp"].cast("int64").to_pylist()
    assert (times_ns[0], times_ns[10]) == (NOON + 10**6, NOON + 3600 * SECOND + 10**6)
    assert recording.report(since="30m").as_dict()["calls"] == 20
    assert recording.report(until="30m").as_dict()["calls"] == 10


def test_a_real_recording_gives_its_boot_in_each_kind_of_file(monkeypatch):
    monkeypatch.delenv("PERFZONE_NO_MACHINE")
    Path("program.py").write_text("import perfzone as pz\nwith pz.zone('a'): pass")
    perfzone("run", "-o", "rec", "program.py")
    boot = Path("/proc/sys/kernel/random/boot_id").read_bytes().strip()
    assert all(boot in next(Path("rec").glob(f"*.pz{kind}")).read_bytes() for kind in "rm")


def test_the_ranks_of_one_job_may_be_in_several_recordings_but_two_jobs_are_not_mixed():
    write("node-0/job", "a", 10, rank="0 2")
    write("node-1/job", "b", 10, rank="1 2")
    write("other", "c", 10, rank="1 2")
    assert len(answer("ranks", "node-0", "node-1")["ranks"]) == 2
    assert "different runs" in perfzone("ranks", "node-0", "node-1", "other", status=2).stderr
