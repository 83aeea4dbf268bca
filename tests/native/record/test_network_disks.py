"""Recording on NFS, for which tests/support/stale_nfs.c stands in."""

import functools
import shutil
from pathlib import Path

import pytest
from helpers import compiled, flat, run, session_directory, support_program, warnings_of

import perfzone as pz

pytestmark = pytest.mark.unsanitized


@functools.cache
def program():
    """It makes so many calls. With a second argument, it reuses the recorder's descriptor."""
    source = """
        #include <fcntl.h>
        #include <perfzone.h>
        #include <stdlib.h>
        #include <unistd.h>
        int main(int count, char **arguments)
        {
            for (int call = 0; call < atoi(arguments[1]); call++) {
                PZ_ZONE("work");
                for (int fd = 512; count > 2 && call == 9 && fd < 516; fd++)
                    dup2(open(arguments[2], O_RDWR | O_CREAT, 0666), fd);
            }
        }
    """
    return shutil.copy(compiled(source), session_directory() / "on-nfs")


def on_nfs(cached, *arguments, run_id="job"):
    library = support_program("stale_nfs.c", "-shared", "-fPIC")
    variables = {"PERFZONE_OUTPUT": "rec", "PERFZONE_RUN_ID": run_id, "STALE_NFS": cached}
    return run([program(), *arguments], env={**variables, "LD_PRELOAD": str(library)})


@pytest.mark.parametrize("cached", ["directory", "manifest", "listing", "partial", "contents"])
def test_a_rank_joins_its_run_whatever_its_host_has_cached(cached):
    on_nfs("nothing", 1)
    assert not on_nfs(cached, 1).stderr
    assert "already holds another recording" in on_nfs(cached, 1, run_id="other").stderr
    rec = pz.load("rec")
    assert (flat(rec)["work"]["calls"], warnings_of(rec)) == (2, [])


def test_blocks_are_not_sent_to_the_server_one_by_one():
    flushes = on_nfs("nothing", 200_000).stdout.count("flush")
    (file,) = Path("rec").glob("*.pzr")
    assert file.stat().st_size > 40 << 16
    assert 1 <= flushes <= 2
    assert flat(pz.load("rec"))["work"]["calls"] == 200_000


def test_a_reused_descriptor_is_noticed_there_too():
    on_nfs("nothing", 20_000, "mine")
    assert flat(pz.load("rec"))["work"]["calls"] == 20_000
    assert Path("mine").stat().st_size == 0
