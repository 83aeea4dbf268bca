"""Whatever is wrong with the disk or the standard streams, a command ends, and as it should."""

import json
import os
import resource
import select
import signal
import subprocess
import sys
from pathlib import Path

import pytest
from handmade import File
from helpers import MS, PERFZONE, error_line, flat, perfzone, run, script

import perfzone as pz

FAILING = """
    is_open = [os.path.exists(f"/proc/self/fd/{number}") for number in range(3)]
    with pz.zone("x"), open("streams", "w") as file:
        print(*is_open, file=file)
    sys.exit(5)
"""


def redirected(redirections, *arguments, **options):
    return run(["sh", "-c", f'exec "$@" {redirections}', "sh", *PERFZONE, *arguments], **options)


@pytest.mark.parametrize(
    ("command", "redirections", "is_open"),
    [
        ("run -o rec", "<&- >&- 2>&-", "False False False"),
        ("run -o rec", ">&-", "True False True"),
        ("run -o rec", ">/dev/full 2>/dev/full", "True True True"),
        ("stat", "<&- >&- 2>&-", "False False False"),
        ("stat", "2>/dev/full", "True True True"),
        ("stat -o /dev/full", "", "True True True"),
    ],
)
def test_the_program_keeps_its_streams_and_its_status(command, redirections, is_open):
    result = redirected(redirections, *command.split(), script(FAILING), status=5)
    assert "Traceback" not in result.stderr
    assert Path("streams").read_text().strip() == is_open
    if command.startswith("run"):
        assert flat(pz.load("rec"))["x"]["calls"] == 1


@pytest.mark.parametrize("command", ["run", "stat"])
@pytest.mark.extras
def test_a_pipe_that_nobody_reads_keeps_the_status(command):
    reading, writing = os.pipe()
    os.close(reading)
    with open(writing, "wb") as pipe:
        program = [*PERFZONE, command, "--", "sh", "-c", "exit 5"]
        assert subprocess.call(program, stdout=pipe, stderr=pipe) == 5


@pytest.mark.parametrize("redirections", [">&-", ">/dev/full"])
def test_a_report_that_cannot_be_written_is_an_error(redirections):
    file = File()
    file.thread(0).call("x", MS, 2 * MS)
    file.write("rec/1.pzr")
    result = redirected(redirections, "report", "rec", status=2)
    assert "cannot write standard output" in error_line(result)


def test_unbuffered_output_is_whole_after_a_stop_in_the_middle_of_a_write():
    file = File()
    thread = file.thread(0)
    for number in range(300):
        thread.call(f"zone {number}", number * MS, number * MS + 1)
    file.write("rec/1.pzr")
    command = [*PERFZONE, "report", "rec", "--format", "json"]
    variables = {**os.environ, "PYTHONUNBUFFERED": "1"}
    with subprocess.Popen(command, env=variables, stdout=subprocess.PIPE, pipesize=4096) as process:
        select.select([process.stdout], [], [])  # The write has begun, and is too large to end.
        process.send_signal(signal.SIGSTOP)
        os.waitpid(process.pid, os.WUNTRACED)
        process.send_signal(signal.SIGCONT)
        printed = process.stdout.read()
    assert json.loads(printed)["calls"] == 300


@pytest.mark.parametrize(
    ("arguments", "variables"),
    [([], {}), (["-o", "new/rec"], {}), ([], {"RANK": "0", "WORLD_SIZE": "2"})],
    ids=["the default name", "a given name", "a job's name"],
)
def test_a_directory_that_takes_no_bytes_is_refused_once_and_removed(arguments, variables):
    def forbid_writing():
        resource.setrlimit(resource.RLIMIT_FSIZE, (0, 0))

    options = {"preexec_fn": forbid_writing, "env": variables, "timeout": 30}
    result = perfzone("run", *arguments, "--", sys.executable, "-V", status=2, **options)
    assert "File too large" in error_line(result)
    assert os.listdir() == []
