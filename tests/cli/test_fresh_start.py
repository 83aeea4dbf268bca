"""Most tests fork their commands from a server that has imported everything. These do not."""

import os
import shutil

import fork_server
import pytest
from helpers import PERFZONE, perfzone, run
from released import unpacked

pytestmark = pytest.mark.unsanitized


def test_the_variables_that_every_test_has_let_its_commands_be_forked():
    assert fork_server.can_run_with(os.environ)


@pytest.mark.parametrize(
    "command",
    [
        "check released step:calls>0",
        "compare released again",
        "config --cflags",
        "events task-clock",
        "explain released step",
        "ranks released",
    ],
)
def test_a_new_process_prints_what_a_forked_one_does(command):
    shutil.copytree(unpacked(1).path, "again")
    forked = perfzone(*command.split(), status=None)
    new = run([*PERFZONE, *command.split()], status=forked.returncode)
    assert new.stdout
    assert (new.stdout, new.stderr) == (forked.stdout, forked.stderr)
