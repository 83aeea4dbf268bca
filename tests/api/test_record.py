"""pz.record and pz.load."""

import gc
import os
import sys
from pathlib import Path

import pytest
from handmade import File
from helpers import error_line, outline, perfzone, python, recorded, run, script, warnings_of

import perfzone as pz


def mark(name):
    with pz.zone(name):
        pass


@pytest.mark.parametrize("mode", ["mapped", "buffered"])
def test_recordings_stay_apart_and_can_be_read_as_they_run(mode, monkeypatch):
    monkeypatch.setenv("PERFZONE_WRITE", mode)
    environment = dict(os.environ)
    with pz.record("one") as one:
        mark("a")
        assert outline(one) == ["a"]
        mark("b")
    mark("between")
    with pz.record(Path("deep/two")):
        for _ in range(10_000):
            mark("c")
    assert outline(one) == outline(pz.load("one")) == ["a", "b"]
    assert outline(pz.load("deep/two")) == ["c"] * 10_000
    assert os.environ == environment


def test_a_temporary_recording_goes_with_its_object():
    with pz.record() as rec:
        mark("x")
    path = rec.path
    assert path.is_dir()
    del rec
    gc.collect()
    assert not path.exists()


def test_an_exception_ends_the_recording_whole():
    with pytest.raises(KeyError), pz.record("rec"), pz.zone("x"):
        raise KeyError
    mark("after")
    assert outline(pz.load("rec")) == ["x"]


def test_zones_that_straddle_the_start_or_the_end():
    recording = pz.record()
    with pz.zone("began before"):
        rec = recording.__enter__()
    assert not warnings_of(rec)
    with pz.zone("ends after"):
        recording.__exit__(None, None, None)
    assert rec.calls()["status"].to_pylist() == ["unfinished"]
    assert "stopped recording inside ends after" in warnings_of(rec)[0]


@pytest.mark.parametrize("path", [None, "view"])
def test_a_recording_inside_another_is_a_view(path):
    with pz.record() as whole, pz.zone("outer"):
        mark("before")
        with pz.record(path) as view, pz.zone("a"):
            mark("b")
        mark("after")
    assert outline(whole) == ["outer", "outer/before", "outer/a", "outer/a/b", "outer/after"]
    del whole
    gc.collect()
    for rec in [view, pz.load(path)] if path else [view]:
        assert outline(rec) == ["a", "a/b"]
        assert rec.report().as_dict()["calls"] == 2
        assert not warnings_of(rec)


def test_the_variable_starts_a_recording_that_survives_a_chdir():
    rec = recorded("os.chdir('/')\nwith pz.zone('x'):\n    pass")
    assert outline(rec) == ["x"]


def test_a_used_directory_in_the_variable_costs_one_line_and_no_data():
    recorded("with pz.zone('first'):\n    pass")
    result = python("with pz.zone('second'):\n    print('ran')", env={"PERFZONE_OUTPUT": "rec"})
    assert result.stdout == "ran\n"
    assert result.stderr.count("\n") == 1
    assert "already holds another recording" in result.stderr
    assert outline(pz.load("rec")) == ["first"]


@pytest.mark.parametrize(
    ("options", "error", "words"),
    [
        ({"path": "used"}, FileExistsError, "another recording"),
        ({"path": "/proc/no/way"}, OSError, "cannot record in /proc/no/way"),
        ({"path": ""}, ValueError, "needs a name"),
        ({"events": ["nonsense"]}, ValueError, "no event 'nonsense'"),
        ({"events": [1]}, TypeError, "strings"),
    ],
)
def test_bad_options_are_refused_before_the_block(options, error, words):
    with pz.record("used"):
        mark("x")
    with pytest.raises(error, match=words), pz.record(**options):
        pytest.fail("the block ran")
    assert outline(pz.load("used")) == ["x"]


@pytest.mark.parametrize(
    ("path", "words"),
    [
        ("missing", "there is no recording at missing"),
        ("empty", "not a perfzone recording"),
        ("program.py", "not a perfzone file"),
        ("foreign", "not a perfzone file"),
        ("newer", "format version 2"),
    ],
)
def test_what_cannot_be_read_gets_one_line_and_status_2(path, words):
    os.mkdir("empty")
    os.mkdir("foreign")
    script("", "foreign/x.pzr")
    script("")
    File().write("newer/a.pzr")
    File(version=2).write("newer/b.pzr")
    with pytest.raises(pz.RecordingError, match=words):
        pz.load(path)
    for command in ("report", "export"):
        assert words in error_line(perfzone(command, path, status=2))


def test_no_recording_here():
    assert "perfzone run" in error_line(perfzone("report", status=2))


@pytest.mark.unsanitized
def test_the_import_is_quiet():
    """It opens no file but its own, starts no thread and loads no other module."""
    source = """if True:
        import os, sys
        def mapped():
            return {line.split()[-1] for line in open("/proc/self/maps") if "/" in line}
        modules, files, opened = set(sys.modules), mapped(), []
        sys.addaudithook(lambda event, args: event == "open" and opened.append(args[0]))
        import perfzone
        home = os.path.dirname(perfzone.__file__)
        assert opened and all(path.startswith(home) for path in opened), opened
        assert all(path.startswith(home) for path in mapped() - files), mapped() - files
        assert os.listdir("/proc/self/task") == [str(os.getpid())]
        print(*sorted(set(sys.modules) - modules))
    """
    assert run([sys.executable, "-c", source]).stdout.split() == [
        "perfzone",
        "perfzone._api",
        "perfzone._api.counting",
        "perfzone._api.gpu",
        "perfzone._api.reading",
        "perfzone._api.record",
        "perfzone._base",
        "perfzone._base.errors",
        "perfzone._base.import_hook",
        "perfzone._marks",
    ]
