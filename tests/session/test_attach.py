"""`perfzone attach` records a running program, and leaves it as it was."""

import contextlib
import os
import re
import shutil
import signal
import sys
import tempfile
from pathlib import Path

import pytest
from helpers import (
    PERFZONE,
    error_line,
    flat,
    perfzone,
    rows,
    run,
    session_directory,
    wait_for,
    warnings_of,
)
from live_sampling import finish, processes_in, started
from puppets import puppet

import perfzone as pz

__test__ = sys.version_info >= (3, 14)  # test_attach_refusals.py is for every Python.

UNEDITED = """
import gc, json

def work(calls=1):
    for _ in range(calls):
        json.dumps([])
    time.sleep(0.001)

def state():
    "All that attaching must give back."
    constants = [repr(each.__code__.co_consts) for each in (work, json.dumps)]
    descriptors = sorted(os.listdir("/proc/self/fd"))
    return constants, dict(os.environ), len(gc.callbacks), descriptors, sys.path, sorted(globals())
"""


@contextlib.contextmanager
def attached(*arguments, output="rec", env=None):
    with started([*PERFZONE, "attach", "-o", output, *arguments], env) as command:
        said = ""
        while "attached to" not in said:
            said += (line := command.stderr.readline())
            assert line, said
        yield command


def interrupt(command, number=signal.SIGINT):
    command.send_signal(number)
    return finish(command)[0]


def calls(path="rec"):
    return {name: node["calls"] for name, node in flat(pz.load(path)).items()}


def refusal(program, *flags, **options):
    line = error_line(perfzone("attach", program.pid, "-o", "refused", *flags, status=2, **options))
    assert not Path("refused").exists()
    return line


def scripts_of(directory):
    """Those that are left in /tmp for this test's recordings."""
    found = []
    for script in Path("/tmp").glob("perfzone-*.py"):
        with contextlib.suppress(OSError):
            found += [script] if str(Path(directory).absolute()) in script.read_text() else []
    return found


def test_loaded_functions_are_recorded_and_given_back_and_it_can_be_done_again():
    with puppet(UNEDITED) as program:
        before = program("work(), state()")
        with attached(program.pid, "--zone", "json:dumps", "-e", "minor-faults") as command:
            program("work(7)")
            report = interrupt(command)
        assert program("work(), state()") == before
        with attached(program.pid, "--auto", output="again") as command:
            program("work(), work()")
            interrupt(command, signal.SIGTERM)
        assert program("work(), state()") == before
        assert not program.finish()
    assert (calls(), calls("again")) == ({"json:dumps": 7}, {"program:work": 2})
    assert "7 calls of 1 zone" in report
    assert "\nRecorded in rec\n" in report
    assert "minor-faults" in pz.load("rec").report().as_dict()["events"]
    assert not warnings_of(pz.load("rec"))
    assert not scripts_of(".")


def test_it_ends_after_a_time_and_calls_that_are_open_then_are_no_fault():
    source = """
        import threading, perfzone as pz
        def hold():
            with pz.zone("held"):
                threading.Event().wait()
    """
    with puppet(source) as program:
        assert "Recorded in program-" in perfzone("attach", program.pid, "--seconds", "1ms").stdout
        with attached(program.pid) as command:
            program("threading.Thread(target=hold, daemon=True).start()")
            wait_for(lambda: "held" in flat(pz.load("rec")))
            report = interrupt(command)
        assert not program.finish()
    assert "Unfinished" in report
    assert not warnings_of(pz.load("rec"))


def test_it_ends_with_the_program_and_samples_its_stacks():
    flags = "--zone", "json:dumbs", "--stacks", "500"
    with puppet(UNEDITED) as program, attached(program.pid, *flags) as command:
        wait_for(lambda: any(len(each.samples) for each in processes_in()))
        assert not program.finish()
        report = finish(command)[0]
    assert "json:dumps" in report  # which it suggests


def test_if_the_command_is_killed_the_program_and_its_forks_detach_by_themselves():
    source = f"""{UNEDITED}
def fork():
    "The child makes its first call only when it is told to."
    global child, telling
    told, telling = os.pipe()
    if not (child := os.fork()):
        os.read(told, 1)
        work(), work()
        os._exit(len(json.dumps.__code__.co_consts))
    os.close(told)

def join():
    os.write(telling, b"."), os.close(telling)
    return os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])

child = telling = None
"""
    with puppet(source) as program:
        before = program("work(), state()")
        constants = program("len(json.dumps.__code__.co_consts)")
        with attached(program.pid, "--zone", "json:dumps", "--stacks", "100") as command:
            program("work(3), fork()")
            command.kill()
            command.wait()
        program("time.sleep(0.11), work(5)")
        assert program("join()") == constants
        assert program("work(), state()") == before
        wait_for(lambda: not any(each.header.is_live for each in processes_in()))
        assert calls() == {"json:dumps": 3}
        assert len(list(Path("rec").glob("*.pzr"))) == 1
        assert not program.finish()


def test_it_can_be_done_again_before_the_program_has_noticed_a_kill():
    with puppet(UNEDITED) as program:
        with attached(program.pid, "--zone", "json:dumps") as command:
            command.kill()
        shutil.rmtree("rec")
        with attached(program.pid, "--zone", "program:work") as command:
            program("work()")
            interrupt(command)
        program.finish()
    assert calls() == {"program:work": 1}


def test_several_processes_and_ctl():
    with puppet(UNEDITED) as first, puppet(UNEDITED, name="other.py") as second:
        with attached(first.pid, second.pid, "--zone", "json:dumps", "--paused") as command:
            first("work(100)")
            perfzone("ctl", "rec", "start")
            first("work(1)"), second("work(2)")
            assert "is already recording; `perfzone report" in refusal(second)
            interrupt(command)
        assert not first.finish() + second.finish()
    assert calls() == {"json:dumps": 3}


def test_the_requests_of_a_running_loop():
    source = """
        import asyncio, fastapi, select
        from starlette.applications import Starlette
        app = fastapi.FastAPI()

        @app.get("/items/{id}")
        async def item(id: int):
            await asyncio.sleep(0)

        async def ask(path):
            async def ignore(*message):
                pass
            scope = {"type": "http", "method": "GET", "path": path, "headers": []}
            await app(scope | {"query_string": b""}, ignore, ignore)

        async def main():
            await ask("/items/0")
            print(os.getpid(), flush=True)
            while True:
                await asyncio.sleep(0.005)
                if select.select([0], [], [], 0)[0]:
                    if not (path := os.read(0, 99).decode().strip()):
                        return
                    await asyncio.gather(ask(path), ask("/none"))
                    print(hasattr(Starlette.__call__, "__wrapped__"), flush=True)
    """
    with puppet(source, main="asyncio.run(main())") as program:
        with attached(program.pid, "--requests") as command:
            assert program("/items/1")
            interrupt(command)
        wait_for(lambda: not program("/items/2"))
        assert not program.finish()
    found = {(each["tag.route"], each["tag.status"]) for each in rows(pz.load("rec"), "request")}
    assert found == {("/items/{id}", 200), ("(unmatched)", 404)}


def test_a_main_thread_that_never_reaches_a_safe_point_is_left_alone():
    with puppet(UNEDITED) as program:
        program.send("print(0, flush=True) or os.read(0, 9) and 1")
        program.process.stdout.readline()
        wait_for(lambda: Path(f"/proc/{program.pid}/syscall").read_text().split()[1:2] == ["0x0"])
        line = refusal(program, "--timeout", "50ms")
        assert "has not answered in 50" in line
        assert program("wake") == 1
        assert not program("'perfzone' in sys.modules")
        assert not program.finish()
    assert not scripts_of(".")


def test_a_main_thread_that_is_blocked_at_the_end_detaches_later():
    with puppet(UNEDITED) as program:
        before = program("work(), state()")
        with attached(program.pid, "--zone", "json:dumps") as command:
            program.send("work() or print(0, flush=True) or os.read(0, 9) and 1")
            program.process.stdout.readline()
            wait_for(
                lambda: Path(f"/proc/{program.pid}/syscall").read_text().split()[1:2] == ["0x0"]
            )
            command.send_signal(signal.SIGINT)
            assert "when its main thread next runs Python code" in finish(command)[1]
        program("wake")
        assert program("work(), state()") == before
        assert not program.finish()
    assert calls() == {"json:dumps": 1}


@pytest.mark.parametrize(
    ("flags", "source", "words"),
    [
        (["-X", "disable-remote-debug"], "", "has remote debugging off"),
        (["-S"], "", "cannot import perfzone; run `"),
        ([], "import perfzone; perfzone.__version__ = '0.0.1'", "has perfzone 0.0.1, and this is"),
        ([], "import perfzone; (r := perfzone.record(in_memory=True)).__enter__()", "in memory"),
        ([], "os.environ['PERFZONE_OUTPUT'] = 'first'", "`perfzone ctl first start`"),
    ],
)
def test_a_program_that_cannot_be_attached_to_goes_on(flags, source, words):
    with puppet(source, launcher=[sys.executable, *flags]) as program:
        assert words in refusal(program)
        assert program("1 + 1") == 2
        assert not program.finish()
    assert not scripts_of(".")


def test_the_commands_own_python_has_remote_debugging_off():
    with puppet() as program:
        line = refusal(program, env={"PYTHON_DISABLE_REMOTE_DEBUG": "1"}, cwd=".")
        assert "this command's own Python has remote debugging off" in line
        program.finish()


if os.geteuid() == 0:  # Only root can be several users.

    def test_root_attaches_to_another_users_program():
        os.chmod(".", 0o700)
        directory = Path(tempfile.mkdtemp(dir=session_directory()))
        directory.chmod(0o755)
        # That user may be unable to read this installation, so all is loaded beforehand.
        loading = "import importlib, select, perfzone.session.attached, _perfzone_stacks"
        source = f"{loading}\nimport perfzone as pz\nos.setgid(65534), os.setuid(65534)"
        with puppet(source) as program:
            assert "cannot reach" in refusal(program)
            with attached(program.pid, output=directory / "rec") as command:
                program("exec('with pz.zone(\"step\"): pass')")
                interrupt(command)
            assert not program.finish()
        assert calls(directory / "rec") == {"step": 1}
        assert not warnings_of(pz.load(directory / "rec"))
        assert all(file.is_file() for file in (directory / "rec").iterdir())

    def test_a_program_in_another_container():
        with puppet(launcher=["unshare", "--pid", "--fork", sys.executable]) as program:
            pid = program.process.pid
            program.pid = int(Path(f"/proc/{pid}/task/{pid}/children").read_text())
            assert "is in another container; run `perfzone attach 1` inside" in refusal(program)
            program.finish()

    def test_a_program_with_a_network_of_its_own_has_no_samples():
        with puppet(launcher=["unshare", "--net", sys.executable]) as program:
            said = perfzone("attach", program.pid, "--stacks", "100", "--seconds", "1ms").stderr
            assert f"the stacks of process {program.pid} are not sampled" in said
            assert not program.finish()

    def test_without_permission():
        with puppet() as program:
            command = ["setpriv", "--bounding-set=-sys_ptrace", *PERFZONE, "attach", program.pid]
            line = error_line(run(command, status=2))
            assert f"there is no permission to attach to process {program.pid}; " in line
            program.finish()


def test_the_example_in_its_help():
    (example,) = re.findall(r"^    perfzone (attach .*)", perfzone("attach", "-h").stdout, re.M)
    with puppet(UNEDITED) as program:
        words = example.replace("--seconds 10", "--seconds 1ms").replace("4107", str(program.pid))
        assert "Recorded in program-" in perfzone(*words.split()).stdout
