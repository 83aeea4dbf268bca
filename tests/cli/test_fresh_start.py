"""Most tests fork their commands from a server that has imported everything. These do not."""

import shutil

import pytest
from helpers import PERFZONE, perfzone, run
from released import unpacked

pytestmark = pytest.mark.unsanitized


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
