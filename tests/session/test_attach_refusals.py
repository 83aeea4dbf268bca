"""What `perfzone attach` says, on any Python, of a process that it cannot attach to."""

import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from helpers import error_line, perfzone
from live_sampling import finish, started
from puppets import puppet


def refusal(*arguments):
    line = error_line(perfzone("attach", *arguments, status=2))
    assert not list(Path().glob("*.pz"))
    return line


@pytest.mark.parametrize(
    ("name", "words"),
    [
        ("server", "(server) is not CPython"),
        ("python3.9", "runs Python 3.9, and attaching needs 3.14 or later; restart it under"),
        ("python3.99", "runs Python 3.99 and this perfzone 3."),
    ],
)
def test_another_program(name, words):
    with started([shutil.copy("/bin/sh", f"./{name}"), "-c", "echo; read line; exit 0"]) as process:
        process.stdout.readline()
        assert words in refusal(process.pid)
        finish(process)


def test_a_thread_and_this_python():
    source = (
        "import threading\nthread = threading.Thread(target=time.sleep, args=[999], daemon=True)"
    )
    with puppet(source) as program:
        thread = program("thread.start() or thread.native_id")
        assert f"{thread} is a thread; give its process, {program.pid}" in refusal(thread)
        if sys.version_info < (3, 14):
            assert "runs Python {}.{}, and".format(*sys.version_info) in refusal(program.pid)
        assert not program.finish()


def test_bad_usage():
    with subprocess.Popen(["true"]) as ended:
        pass
    assert f"there is no process {ended.pid}" in refusal(ended.pid)
    assert "give the id of a process" in refusal()
    assert "--seconds takes a time above 0" in refusal(1, "--seconds", "soon")
    assert "--passes" in refusal(1, "--passes", "auto")
