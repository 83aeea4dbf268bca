"""A recording knows what belongs to it, and nothing passes on one that is not whole."""

import functools
import json
import os
import shutil
import sys
import tarfile
import tempfile
from pathlib import Path

import pytest
from helpers import (
    compiled,
    error_line,
    flat,
    perfzone,
    python,
    recorded,
    run,
    script,
    session_directory,
    warnings_of,
)
from released import unpacked

import perfzone as pz

RULE = "work: max < 100s"

# Three processes with one call each: one closes its file, one does not, and one is killed.
FAMILY = """
    def work():
        with pz.zone("work"):
            pass
        pz.frame()
    work()
    for leave in (lambda: os._exit(0), lambda: os.kill(os.getpid(), 9)):
        if not os.fork():
            work()
            leave()
        os.wait()
"""


@functools.cache
def family(name, run_id=None):
    directory = session_directory() / f"family-{name}"
    python(FAMILY, env={"PERFZONE_OUTPUT": str(directory), "PERFZONE_RUN_ID": run_id or name})
    return directory


@pytest.fixture
def files():
    """Those of a whole recording in `rec`, the parent's first."""
    shutil.copytree(family("first"), "rec")
    return sorted(Path("rec").glob("*.pzr"), key=lambda file: file.stem.split("-")[-1])


def assert_whole(path, calls):
    rec = pz.load(path)
    assert (warnings_of(rec), flat(rec)["work"]["calls"]) == ([], calls)
    perfzone("check", path, RULE)


def assert_not_whole(words, path="rec"):
    (warning,) = warnings_of(pz.load(path))
    assert words in warning
    assert words in " ".join(perfzone("check", path, RULE, status=3).stdout.split())


@pytest.mark.parametrize("lost", range(3))
def test_a_missing_file_is_named(files, lost):
    files[lost].unlink()
    assert_not_whole(f"1 process whose file is missing: {files[lost].name}")


def test_every_reader_warns_and_none_passes(files):
    files[1].unlink()
    commands = [
        ["report", "rec"],
        ["report", "rec", "--format", "json"],
        ["report", "rec", "--format", "html"],
        ["explain", "rec", "work"],
        ["frames", "rec"],
        ["ranks", "rec"],
        ["export", "rec", "-o", "calls.csv"],
        ["export", "rec", "--zone", "work", "-o", "trace.json"],
    ]
    for command in commands:
        result = perfzone(*command)
        assert "whose file is missing" in " ".join((result.stdout + result.stderr).split()), command
    with pytest.warns(RuntimeWarning, match="whose file is missing"):
        assert len(pz.load("rec").calls()) == 2
    for gate in ([], ["--fail-above", "1000000%"]):
        result = perfzone("compare", family("first"), "rec", "--format", "json", *gate, status=3)
        assert any("is missing" in warning for warning in json.loads(result.stdout)["warnings"])


def test_a_recording_with_no_file_left_is_not_an_empty_one(files):
    for file in files:
        file.unlink()
    assert_not_whole("3 processes whose file")
    assert "3 processes whose file" in " ".join(perfzone("report", "rec").stdout.split())


@pytest.mark.parametrize(
    ("pattern", "words"),
    [("*.run", "perfzone.run is missing"), ("*.list", "only part of it was copied")],
)
def test_a_copy_needs_more_than_the_processes_files(files, pattern, words):
    (lost,) = Path("rec").glob(pattern)
    lost.unlink()
    assert_not_whole(words)


def test_a_roster_that_is_cut_or_damaged_is_noticed(files):
    (roster,) = Path("rec").glob("*.list")
    good = roster.read_bytes()
    for content in (good[:-9], good[:9] + bytes(4) + good[13:], b""):
        roster.write_bytes(content)
        assert warnings_of(pz.load("rec"))
    roster.write_bytes(good + b"of-a-later-release=1\nfile=still-being-writ")
    assert_whole("rec", 3)


@pytest.mark.parametrize("ending", ["", "os._exit(0)"])
def test_a_file_cut_between_blocks_is_damaged(ending):
    recorded(f"for _ in range(20_000):\n    with pz.zone('work'): pass\n{ending}")
    (file,) = Path("rec").glob("*.pzr")
    for size in reversed(range(1 << 16, file.stat().st_size, 1 << 16)):
        os.truncate(file, size)
        assert any("cut short" in warning for warning in warnings_of(pz.load("rec")))
    perfzone("check", "rec", RULE, status=3)


def test_a_repeated_file_is_counted_once(files):
    Path("rec/a copy.pzr").write_bytes(files[0].read_bytes()[:-8])
    assert_not_whole(f"a copy.pzr repeats {files[0].name}")
    assert flat(pz.load("rec"))["work"]["calls"] == 3


@pytest.mark.parametrize("pattern", ["*", "*.pzr", "*.run"])
def test_two_runs_in_one_directory(files, pattern):
    for file in family("second").glob(pattern):
        shutil.copy(file, "rec")
    assert_not_whole("mixes the files of 2 runs (first, second)")


def test_two_runs_with_one_id_that_were_recorded_apart(files):
    shutil.copytree(family("again", run_id="first"), "rec", dirs_exist_ok=True)
    assert_not_whole("two runs were put in one directory")


def test_a_foreign_file_in_place_of_one_of_its_own(files):
    shutil.copy(next(family("again", run_id="first").glob("*.pzr")), files[0])
    assert any(files[0].name in text and "missing" in text for text in warnings_of(pz.load("rec")))


def test_a_file_of_the_first_release_in_another_recording(files):
    shutil.copy(next(unpacked(1).path.glob("*.pzr")), "rec")
    assert any("2 runs" in warning for warning in warnings_of(pz.load("rec")))


def test_a_recording_stays_whole_wherever_it_is_taken(files):
    assert_whole("rec", 3)
    with tarfile.open("rec.tar", "w") as archive:
        archive.add("rec", "unpacked")
    run(["tar", "xf", "rec.tar"])
    assert_whole("unpacked", 3)
    files[1].rename("rec/worker.pzr")
    Path("rec/notes.txt").write_text("A reader may keep other things here.")
    os.rename("rec", "renamed")
    assert_whole("renamed", 3)
    assert_whole("renamed/worker.pzr", 1)


def test_a_recording_of_the_first_release_is_whole():
    perfzone("check", unpacked(1).path, "step: calls == 60")


def test_runs_may_share_a_directory_by_their_id():
    for _ in range(2):
        python(FAMILY, env={"PERFZONE_OUTPUT": "rec", "PERFZONE_RUN_ID": "shared"})
    assert_whole("rec", 6)


def test_a_process_that_becomes_another_program_has_two_files():
    recorded("""
        with pz.zone("work"):
            pass
        if not sys.argv[1:]:
            os.execv(sys.executable, [sys.executable, __file__, "again"])
    """)
    assert_whole("rec", 2)


def test_a_live_recording_is_whole_while_processes_join_it():
    result = python("""
        with pz.record("rec") as rec:
            if not (pid := os.fork()):
                for _ in range(20):
                    if not os.fork():
                        with pz.zone("work"):
                            os._exit(0)
                    os.wait()
                os._exit(0)
            while not os.waitpid(pid, os.WNOHANG)[0]:
                print(*rec.report().as_dict()["warnings"], sep="\\n")
    """)
    assert "ended inside work" in " ".join(warnings_of(pz.load("rec")))
    assert "the recording" not in result.stdout


CHILDREN = {
    "fork": "os.wait() if os.fork() else (work(), os._exit(0))",
    "exec": "subprocess.run([sys.executable, __file__, 'child'], env=dict(os.environ))",
}


@pytest.mark.parametrize(
    ("removal", "child"),
    [("shutil.rmtree('rec')", "exec"), ("os.system('rm -r rec; mkdir rec')", "fork")],
)
def test_a_directory_that_is_removed_and_made_again(removal, child):
    recorded(f"""
        import shutil, subprocess
        def work():
            with pz.zone("work"):
                pass
        work()
        if not sys.argv[1:]:
            {removal}
            {CHILDREN[child]}
            os._exit(0)
    """)
    assert_not_whole("was removed during the run")


@pytest.mark.parametrize("mode", ["mapped", "buffered"])
def test_a_process_says_at_its_end_that_its_file_was_removed(mode):
    source = "import shutil\nwith pz.zone('work'): shutil.rmtree('rec')"
    result = python(source, env={"PERFZONE_OUTPUT": "rec", "PERFZONE_WRITE": mode})
    assert "it was removed during the run" in error_line(result)
    assert not os.path.exists("rec")


def test_a_wrapper_that_removes_the_directory_between_two_programs():
    program = f"{sys.executable} " + script("with pz.zone('work'): pass")
    result = perfzone("run", "-o", "rec", "--", "sh", "-c", f"{program}; rm -r rec; {program}")
    assert "was removed during the run" in " ".join(result.stderr.split())


def test_a_c_program_notices_that_its_file_went_with_the_directory():
    program = compiled("""
        #include <perfzone.h>
        #include <stdlib.h>
        int main(int count, char **arguments)
        {
            PZ_ZONE("work");
            return count == 1 && arguments && system("rm -r rec; ./program child");
        }
    """)
    run([program], env={"PERFZONE_OUTPUT": "rec"})
    assert_not_whole("1 process whose file is missing")


def test_a_file_that_stayed_on_the_local_disk():
    with tempfile.TemporaryDirectory() as local:
        recorded(FAMILY + "    os._exit(0)", env={"PERFZONE_LOCAL_DIR": local})
        left = sorted(Path(local).glob("*/*.pzr"))
        assert_not_whole("3 processes whose file has not come from --local-dir")
        assert str(left[0]) in warnings_of(pz.load("rec"))[0]
        for file in left:
            shutil.move(file, "rec")
    assert_whole("rec", 3)


@pytest.mark.parametrize(
    ("limit", "words"),
    [
        ("RLIMIT_FSIZE, (10_000, 10_000)", "(File too large), which could not record"),
        ("RLIMIT_FSIZE, (0, 0)", "could write nothing"),
        ("RLIMIT_NOFILE, (0, 0)", "the recording lacks the calls of"),
    ],
)
def test_a_child_that_could_not_record(limit, words):
    recorded(f"""
        import resource
        if not os.fork():
            resource.setrlimit(resource.{limit})
            with pz.zone("work"):
                os._exit(0)
        os.wait()
        with pz.zone("work"):
            pass
    """)
    assert_not_whole(words)


def test_a_child_that_was_given_a_bad_option():
    recorded("""
        with pz.zone("work"):
            if not sys.argv[1:]:
                os.system(f"PERFZONE_MAX_SIZE=lots {sys.executable} {__file__} child")
    """)
    assert_not_whole("(Invalid argument), which could not record")


@pytest.mark.parametrize("loses_a_file", [False, True])
def test_a_saved_view_is_as_whole_as_its_source(loses_a_file):
    with pz.record("outer"), pz.record("rec"):
        with pz.zone("work"):
            before = set(Path("outer").glob("*.pzr"))
            run([sys.executable, script("with pz.zone('work'): pass")])
        (file,) = set(Path("outer").glob("*.pzr")) - before
        if loses_a_file:
            file.unlink()
    if loses_a_file:
        assert_not_whole(file.name)
    else:
        assert_whole("rec", 2)


def test_the_fixture_fails_a_test_whose_recording_lost_a_process(request):
    recording = request.getfixturevalue("perfzone")
    (own,) = recording.path.glob("*.pzr")
    python("with pz.zone('work'): pass")
    with pz.zone("work"):
        pass
    recording.check(RULE)
    (childs,) = set(recording.path.glob("*.pzr")) - {own}
    childs.unlink()
    with pytest.raises(AssertionError, match="missing"):
        recording.check(RULE)
