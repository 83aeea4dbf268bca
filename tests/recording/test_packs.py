"""A pack reads as its directory does, and a damaged one gives what is whole and says so."""

import json
import random
import shutil
import subprocess
import sys
import time
from pathlib import Path
from unittest import mock

import pytest
from helpers import perfzone

import perfzone as pz
from perfzone.analysis.choice import EVERY_CALL
from perfzone.queries.windows import open_window
from perfzone.recording import archive
from perfzone.recording.opening import open_source

PROGRAM = """
import os, time
import perfzone as pz

def work(count):
    for index in range(count):
        with pz.zone("outer", size=index % 7):
            with pz.zone("inner"):
                if index % 20_000 == 0:
                    time.sleep(0.02)
        if index % 1000 == 0:
            pz.frame()

child = os.fork()
work(50_000 if child else 100)
if not child:
    os._exit(0)
os.waitpid(child, 0)
"""
CALLS = 100_200


def report(*arguments):
    return json.loads(perfzone("report", *arguments, "--format", "json").stdout)


@pytest.fixture(scope="module")
def made(tmp_path_factory):
    """A directory with `rec.pz`, which has calls, samples and notes, and its pack."""
    directory = tmp_path_factory.mktemp("packs")
    (directory / "program.py").write_text(PROGRAM)
    command = [sys.executable, "-m", "perfzone"]
    run = ["run", "--no-gc", "-o", "rec.pz", "program.py"]
    unset = ["env", "-u", "PERFZONE_STACKS", "-u", "PERFZONE_NO_MACHINE"]
    for words in ([*unset, *command, *run], [*command, "pack", "rec.pz"]):
        subprocess.run(words, cwd=directory, check=True, capture_output=True)
    return directory


@pytest.mark.parametrize(
    "command",
    [
        "report {} --format json",
        "report {} --by size --format json",
        "report {} --lines --format json",
        "report {} --where size=3 --since 1ms --format json",
        "explain {} outer --format json",
        "show {} --slowest outer --format json",
        "frames {} --format json",
        "ranks {} --format json",
        "check {} outer:calls>0",
        "export {} --format csv --where size=3",
        "export {} --format trace --slowest 3 --zone outer",
        "export {} --format folded",
    ],
)
def test_a_command_says_of_a_pack_what_it_says_of_the_directory(made, command):
    def answer(name):
        done = perfzone(*command.format(made / name).split())
        return done.stdout.replace(name, "REC")

    assert answer("rec.pzz") == answer("rec.pz") != ""


def test_a_pack_has_the_notes_of_the_machine_and_is_small(made):
    packed = pz.load(made / "rec.pzz")
    assert len(packed._source.machine_files()) == 1
    assert packed.calls().equals(pz.load(made / "rec.pz").calls())
    unpacked_bytes = sum(file.stat().st_size for file in (made / "rec.pz").iterdir())
    assert (made / "rec.pzz").stat().st_size < unpacked_bytes / 3


def test_a_pack_is_known_under_any_name_and_can_be_packed_again(made):
    shutil.copy(made / "rec.pzz", "attachment")
    perfzone("pack", "attachment", "-o", "again.pzz")
    assert report("again.pzz") == report("attachment") == report(made / "rec.pz")


def test_with_no_path_a_command_reads_a_pack_that_is_here(made):
    shutil.copy(made / "rec.pzz", "rec.pzz")
    assert report()["calls"] == CALLS


def whole_calls(path):
    table = pz.load(path).calls()
    columns = [table[name].to_pylist() for name in ("pid", "call_id", "name", "duration_ns")]
    return {call for call in zip(*columns, strict=True) if call[-1] is not None}


def test_a_cut_pack_gives_the_calls_before_the_cut_and_says_that_it_is_cut(made):
    data = (made / "rec.pzz").read_bytes()
    counts = []
    for tenths in (3, 5, 7):
        Path("cut.pzz").write_bytes(data[: len(data) * tenths // 10])
        found = report("cut.pzz")
        assert any("cut.pzz is cut short" in warning for warning in found["warnings"])
        counts.append(found["calls"])
    assert 0 < counts[0] <= counts[1] <= counts[2] <= CALLS
    assert counts[0] < counts[2]
    assert whole_calls("cut.pzz") <= whole_calls(made / "rec.pz")
    assert "UNKNOWN" in perfzone("check", "cut.pzz", "outer: max < 1h", status=3).stdout


def test_damage_anywhere_costs_only_a_part_and_is_never_silent(made):
    data = (made / "rec.pzz").read_bytes()
    whole = pz.load(made / "rec.pz").report().as_dict()
    chance = random.Random(1)
    for at in [0, 20, len(data) - 8, *(chance.randrange(len(data) - 8) for _ in range(60))]:
        spoiled = bytes(byte ^ 0x55 for byte in data[at : at + 8])
        Path("spoiled.pzz").write_bytes(data[:at] + spoiled + data[at + 8 :])
        found = pz.load("spoiled.pzz").report().as_dict()
        assert found == whole or found["warnings"] != whole["warnings"], at
        assert CALLS // 10 < found["calls"] <= CALLS, at


def test_a_file_that_cannot_be_read_is_reported_by_pack_and_by_the_packs_readers(made):
    shutil.copytree(made / "rec.pz", "rec.pz")
    smallest = min(Path("rec.pz").glob("*.pzr"), key=lambda file: file.stat().st_size)
    smallest.write_bytes(b"not a recording")
    assert f"{smallest.name}: it is not a perfzone file" in perfzone("pack", "rec.pz").stderr
    found = report("rec.pzz")
    assert found["calls"] == 100_000
    assert any(f"{smallest.name}: it is not a perfzone" in each for each in found["warnings"])


def test_a_recording_can_be_packed_while_it_is_being_made():
    with pz.record("live.pz"):
        for _ in range(10_000):
            with pz.zone("step"):
                pass
        perfzone("pack", "live.pz")
        with pz.zone("later"):
            pass
    found = report("live.pzz")
    assert [(zone["name"], zone["calls"]) for zone in found["flat"]] == [("step", 10_000)]


def test_a_pack_of_a_running_program_ends_when_it_was_made():
    with pz.record("live.pz"):
        with pz.zone("step"):
            pass
        perfzone("pack", "live.pz")
    source = open_source("live.pzz")
    with mock.patch("time.time_ns", return_value=time.time_ns() + 24 * 3600 * 10**9):
        assert pz.load("live.pzz").calls("step", since="1h").num_rows == 1
        window = open_window(source, EVERY_CALL, 3600 * 10**9, looks_back=False)
    window.read()
    assert window.now.wall_ns == source.now_ns() < time.time_ns()


def test_what_a_size_limit_left_is_all_in_the_pack():
    with pz.record("limited.pz", max_size="1M"):
        for _ in range(200_000):
            with pz.zone("step"):
                pass
    perfzone("pack", "limited.pz")
    found = report("limited.pzz")
    assert found["retained_calls"] < found["calls"] == 200_000
    assert found == report("limited.pz")


def test_later_passes_and_attempts_are_packed_too(made):
    shutil.copytree(made / "rec.pz", "rec.pz")
    for inner in ("pass-2", "attempt-2"):
        shutil.copytree(made / "rec.pz", f"rec.pz/{inner}")
    perfzone("pack", "rec.pz")
    assert len(pz.load("rec.pzz")._source.later_passes()) == 1
    assert report("rec.pzz/attempt-2") == report(made / "rec.pz")
    assert any("started 2 times" in warning for warning in report("rec.pzz")["warnings"])


def test_a_pack_of_a_later_release_is_refused_with_the_fix():
    with open("new.pzz", "wb") as file:
        archive.write_entry(file, 0, {"kind": "pack", "version": 2, "files": []})
    with pytest.raises(pz.RecordingError, match=r"version 2.*upgrade perfzone"):
        pz.load("new.pzz")


@pytest.mark.parametrize("data", [b"", b"PZen", b"<html>Not found</html>"])
def test_what_is_no_pack_is_refused(data):
    Path("download.pzz").write_bytes(data)
    with pytest.raises(pz.RecordingError, match=r"download\.pzz: it is not a pack"):
        pz.load("download.pzz")


def test_pack_refuses_to_replace_its_own_input_and_reports_a_full_disk(made):
    shutil.copy(made / "rec.pzz", "rec.pzz")
    assert "is the recording itself" in perfzone("pack", "rec.pzz", status=2).stderr
    assert Path("rec.pzz").read_bytes() == (made / "rec.pzz").read_bytes()
    assert "No space left" in perfzone("pack", "rec.pzz", "-o", "/dev/full", status=2).stderr
