"""Processes that drop their privileges are recorded, or else are known to be missing."""

import functools
import os
import shutil
import signal
import socket
import stat
import subprocess
import sys
import tempfile
import urllib.request
from pathlib import Path

import pytest
from helpers import (
    PACKAGE,
    PERFZONE,
    compiled,
    flat,
    needs,
    perfzone,
    python,
    run,
    script,
    session_directory,
    wait_for,
    warnings_of,
)

import perfzone as pz

__test__ = os.geteuid() == 0  # Only root has privileges to drop.

NOBODY = 65534
PRELUDE = f"""
    import subprocess
    def drop():
        os.umask(0), os.setgroups([]), os.setgid({NOBODY}), os.setuid({NOBODY})
    def work(name):
        with pz.zone(name):
            pass
    def in_child(*steps):
        if not os.fork():
            for step in steps:
                step()
            os._exit(0)
        os.wait()
    worker = lambda: work("worker")
"""
FORKS = {
    "after fork": "work('master'); in_child(drop, worker); in_child(drop, worker)",
    "before fork": "work('master'); drop(); in_child(worker); in_child(worker)",
    "grandchildren": "in_child(drop, worker, lambda: in_child(worker)); work('master')",
}


@pytest.fixture
def reachable():
    """The path of a recording that any user can get to. The working directory is root's alone."""
    os.chmod(".", 0o700)
    directory = Path(tempfile.mkdtemp(dir=session_directory()))
    directory.chmod(0o755)
    return directory / "rec"


@functools.cache
def worker_program():
    """A C program that any user can run. It makes one call, and then runs its arguments."""
    shutil.copy(PACKAGE / "lib/libperfzone.so", session_directory())
    source = f"""
        #include <perfzone.h>
        #include <string.h>
        #include <sys/wait.h>
        #include <unistd.h>
        static void work(const char *name) {{ pz_end(pz_begin(name)); }}
        int main(int count, char **arguments)
        {{
            if (count == 1)
                return work("worker"), 0;
            if (fork())
                return wait(NULL), work("master"), 0;
            if (setgid({NOBODY}) || setuid({NOBODY}))
                return 1;
            if (!strcmp(arguments[1], "exec"))
                execl(arguments[0], arguments[0], NULL);
            work("worker");
        }}
    """
    library = [f"-L{session_directory()}", f"-Wl,-rpath,{session_directory()}", "-lperfzone"]
    program = shutil.copy(compiled(source, *library, link=False), session_directory() / "worker")
    os.chmod(program, 0o755)
    return str(program)


def calls(path):
    return {name: node["calls"] for name, node in flat(pz.load(path)).items()}


def assert_tidy(path):
    """Nothing is left open to other users."""
    assert all(file.is_file() and not file.stat().st_mode & 0o022 for file in Path(path).iterdir())


@pytest.mark.parametrize("start", ["run", "variable"])
@pytest.mark.parametrize("order", FORKS)
def test_forked_workers_are_recorded_even_where_they_cannot_see_the_path(order, start):
    os.chmod(".", 0o700)
    source = f"{PRELUDE}    {FORKS[order]}"
    if start == "run":
        perfzone("run", "-o", "rec", script(source))
    else:
        assert not python(source, env={"PERFZONE_OUTPUT": "rec"}).stderr
    assert calls("rec") == {"master": 1, "worker": 2}
    assert not warnings_of(pz.load("rec"))
    is_root_at_end = start == "run" or order != "before fork"
    if is_root_at_end:
        assert_tidy("rec")

    min(Path("rec").rglob("*.pzr"), key=lambda file: -int(file.stem.split("-")[-1], 16)).unlink()
    assert "1 process whose file is missing" in warnings_of(pz.load("rec"))[0]


def test_a_block_of_pz_record_has_its_workers_as_they_run():
    result = python(f"""{PRELUDE}
    with pz.record("rec") as rec:
        in_child(drop, worker)
        print(rec.report().as_dict()["calls"])
    """)
    assert (result.stdout, calls("rec")) == ("1\n", {"worker": 1})
    assert_tidy("rec")


@pytest.mark.parametrize("start", ["run", "variable"])
def test_a_program_that_is_started_as_another_user(reachable, start):
    source = f"""{PRELUDE}
    work("master")
    subprocess.run([{worker_program()!r}], user={NOBODY}, env=dict(os.environ), check=True)
    """
    if start == "run":
        perfzone("run", "-o", reachable, script(source))
    else:
        python(source, env={"PERFZONE_OUTPUT": str(reachable)})
    assert calls(reachable) == {"master": 1, "worker": 1}
    assert not warnings_of(pz.load(reachable))
    assert_tidy(reachable)
    next(file for file in reachable.glob("*.pzr") if b"worker\0" in file.read_bytes()).unlink()
    assert "1 process whose file is missing" in warnings_of(pz.load(reachable))[0]


def test_a_wrapper_that_drops_privileges_before_anything_is_recorded(reachable):
    wrapper = f"import os, sys; os.setuid({NOBODY}); os.execv(sys.argv[1], sys.argv[1:])"
    perfzone("run", "-o", reachable, "--", sys.executable, "-c", wrapper, worker_program())
    assert calls(reachable) == {"worker": 1}
    assert_tidy(reachable)


@pytest.mark.parametrize("how", ["fork", "exec"])
def test_a_c_server_that_forks_before_its_first_zone(reachable, how):
    run([worker_program(), how], env={"PERFZONE_OUTPUT": str(reachable)})
    assert calls(reachable) == {"master": 1, "worker": 1}
    assert_tidy(reachable)


def test_a_program_that_cannot_reach_the_recording_is_reported():
    os.chmod(".", 0o700)
    result = run([worker_program(), "exec"], env={"PERFZONE_OUTPUT": "rec"})
    assert "not recording" in result.stderr
    (warning,) = warnings_of(pz.load("rec"))
    assert "(Permission denied), which could not record" in warning
    perfzone("check", "rec", "master: calls == 1", status=3)


def test_a_user_outside_the_run_can_neither_find_nor_write_anything(reachable):
    search = f"find {reachable} -writable; ls {reachable}/.dropbox-*; cat {reachable}/perfzone.*"
    with pz.record(reachable):
        (inner,) = reachable.glob(".dropbox-*/*")
        assert inner.stat().st_mode & stat.S_IWOTH
        outsider = {"user": NOBODY, "group": NOBODY, "extra_groups": [], "cwd": "/", "env": {}}
        found = subprocess.run(["sh", "-c", search], capture_output=True, text=True, **outsider)
        assert found.stdout.startswith("file=")
        assert inner.name not in found.stdout + found.stderr
    assert_tidy(reachable)


@needs("gunicorn")
def test_gunicorns_workers_under_another_user():
    script(
        """
        def application(environment, start_response):
            with pz.zone("request"):
                start_response("200 OK", [])
            return [b"%d" % os.getuid()]
        """,
        "site_of_one_page.py",
    )
    # A worker may be unable to read Python's own library, so the master loads all that it needs.
    Path("settings.py").write_text("import encodings.idna, encodings.latin_1, email.utils\n")
    with socket.create_server(("127.0.0.1", 0)) as listener:
        options = ["-u", "nobody", "-w", "2", "--preload", "-c", "settings.py"]
        options += ["--no-control-socket", "-b", f"fd://{listener.fileno()}", "site_of_one_page"]
        command = [*PERFZONE, "run", "-o", "rec", "-m", "gunicorn", *options]
        with subprocess.Popen(command, pass_fds=[listener.fileno()]) as server:
            try:
                url = f"http://127.0.0.1:{listener.getsockname()[1]}"
                opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
                for _ in range(10):
                    assert int(opener.open(url, timeout=60).read()) == NOBODY
                wait_for(lambda: calls("rec") == {"request": 10})
            finally:
                server.send_signal(signal.SIGTERM)
    assert calls("rec") == {"request": 10}
    assert not warnings_of(pz.load("rec"))
    assert_tidy("rec")
