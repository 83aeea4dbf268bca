"""The stack sampler as a process: who starts it, whom it follows, and how it ends."""

import os
import signal
import sys
import textwrap
from pathlib import Path

import pytest
from helpers import (
    PERFZONE,
    STACKS,
    compiled,
    error_line,
    flat,
    perfzone,
    python,
    run,
    script,
    wait_for,
)
from live_sampling import (
    finish,
    functions_of,
    processes_in,
    sampled,
    samplers,
    started,
    states_in,
    under_run,
    wait_until_seen,
)

import perfzone as pz
from perfzone._marks import PUBLIC_API_ONLY
from perfzone.session.options import Options
from perfzone.session.sampler import chosen_rate

__test__ = not PUBLIC_API_ONLY  # Such a build reads no Python stacks.

HELD = """
    def held():
        with pz.zone("held"):
            os.read(0, 1)
    held()
    print("done")
"""
SHOW_SAMPLER = ["--", "sh", "-c", 'echo "[$_PERFZONE_SAMPLER]"']


def test_run_samples_each_process_and_thread_by_default_and_leaves_nothing_behind():
    Path("program.py").write_text(
        textwrap.dedent("""
            import os, subprocess, sys, threading
            def in_thread(): os.read(0, 1)
            def in_fork(): os.read(0, 1)
            def in_main(): os.read(0, 1)
            def python(name):
                return [sys.executable, "-c", f"import os\\ndef {name}(): os.read(0, 1)\\n{name}()"]
            if not os.fork():
                in_fork()
                os._exit(0)
            if not os.fork():
                os.execv(sys.executable, python("after_exec"))
            child = subprocess.Popen(python("in_subprocess"))
            threading.Thread(target=in_thread).start()
            in_main()
            child.wait(), os.wait(), os.wait()
            print("perfzone" in sys.modules)
        """)
    )
    names = {"in_main", "in_thread", "in_fork", "after_exec", "in_subprocess"}
    with under_run("program.py") as launcher:
        processes = wait_until_seen(*names)
        assert len(samplers()) == 1
        assert finish(launcher)[0] == "False\n"
    wait_for(lambda: not samplers())
    assert not list(Path("rec").glob("*.pzr"))
    found = [
        sorted(names & {frame.function for state in states for frame in state.stack})
        for states in (process.states(process.samples)[0] for process in processes)
    ]
    expected = [["after_exec"], ["in_fork"], ["in_main", "in_thread"], ["in_subprocess"]]
    assert sorted(filter(None, found)) == expected


def test_samples_after_an_exec_go_in_a_file_of_their_own():
    source = """
        def before(): os.read(0, 1)
        before()
        source = "import os\\ndef after(): os.read(0, 1)\\nafter()"
        os.execv(sys.executable, [sys.executable, "-c", source])
    """
    with sampled(source) as program:
        wait_until_seen("before")
        print(file=program.stdin, flush=True)
        first, second = wait_until_seen("after")
        finish(program)
    assert first.pid == second.pid == program.pid
    assert not any("after" in functions_of(each.stack) for each in first.states(first.samples)[0])
    assert not first.is_live


@pytest.mark.parametrize(
    ("flags", "variable", "is_on"),
    [
        (["--no-stacks"], "500", False),
        ([], "off", False),
        (["--simulator", "gem5"], "500", False),
        (["--stacks", "500"], "0", True),
    ],
)
def test_a_flag_overrides_the_variable_and_an_outer_runs_sampler(flags, variable, is_on):
    outer = "0" * 32
    env = {"PERFZONE_STACKS": variable, "_PERFZONE_SAMPLER": outer}
    shown = perfzone("run", *flags, *SHOW_SAMPLER, env=env).stdout
    assert outer not in shown
    assert (shown != "[]\n") == is_on


def test_compare_and_the_fixture_start_no_sampler():
    command = f"{sys.executable} " + script("with pz.zone('a'): time.sleep(0.02)")
    sides = "--base", command, "--head", command
    perfzone("compare", *sides, "--runs", "2", "--keep", "kept", env=STACKS, status=None)
    assert list(Path("kept").rglob("*.pzr"))
    assert not list(Path("kept").rglob("*.pzs"))
    source = "def test(perfzone): assert not os.getenv('_PERFZONE_SAMPLER')"
    plugins = {"PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1", "PYTEST_PLUGINS": "pytest_perfzone"}
    run([sys.executable, "-m", "pytest", script(source, "test_it.py")], env=STACKS | plugins)


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        (["--stacks", "fast"], "'fast' is not a rate"),
        (["--stacks", "1e9"], "from 1 to 10,000"),
        (["--stacks", "100", "--no-stacks"], "give just one"),
        (["--stacks", "100", "--simulator", "gem5"], "leave out --stacks"),
    ],
)
def test_a_bad_choice_is_refused_before_anything_runs(flags, words):
    assert words in error_line(perfzone("run", *flags, *SHOW_SAMPLER, status=2))
    assert not os.listdir()


def test_the_ways_to_give_a_rate(monkeypatch):
    for given, rate in {True: 0, 250: 250, "1": 1, "2k": 2000, "50Hz": 50, 99.9: 100}.items():
        assert chosen_rate(Options.choose(stacks=given)) == rate
    monkeypatch.setenv("PERFZONE_STACKS", "1")  # In the variable, this only switches it on.
    assert chosen_rate(Options.choose()) == 0
    with pytest.raises(ValueError, match="is not a rate"), pz.record("rec", stacks=-5):
        pass
    with pytest.raises(ValueError, match="need a directory"):
        pz.record(in_memory=True, stacks=True)
    assert not os.listdir()


def test_record_gives_the_program_no_child_thread_or_descriptor():
    source = """
        import perfzone._api.record_block
        from perfzone.recording.stack_files import has_stacks
        def holdings():
            try:
                children = os.waitpid(-1, os.WNOHANG)
            except ChildProcessError:
                children = None
            return children, len(os.listdir("/proc/self/task")), len(os.listdir("/proc/self/fd"))
        environment = dict(os.environ)
        with pz.record("plain"):
            plain = holdings()
        with pz.record("rec", stacks=True) as recording:
            while not has_stacks(recording._source):
                time.sleep(0.001)
            assert holdings() == plain == (None, 1, plain[2])
        assert dict(os.environ) == environment
        print("done", flush=True)
        os.read(0, 1)
    """
    with started([sys.executable, script(source)]) as program:
        assert program.stdout.readline() == "done\n", program.stderr.read()
        (process,) = processes_in()
        assert len(process.samples)
        assert not process.is_live
        wait_for(lambda: not samplers())
        finish(program)
    assert not list(Path("plain").glob("*.pzs"))


def test_a_block_inside_a_sampled_run_uses_its_sampler():
    source = """
        from perfzone.recording.stack_files import has_stacks
        sampler = os.environ["_PERFZONE_SAMPLER"]
        with pz.record("part", stacks=True) as recording:
            assert os.environ["_PERFZONE_SAMPLER"] == sampler
            def inside(): os.read(0, 1)
            inside()
        assert os.environ["_PERFZONE_SAMPLER"] == sampler
    """
    with sampled(source) as program:
        wait_until_seen("inside")
        finish(program)
    assert any("inside" in functions_of(state.stack) for state in states_in("part"))


def test_a_worker_of_an_older_fork_server_is_sampled():
    source = """
        import multiprocessing
        def in_worker(): open("fifo").read()
        if __name__ == "__main__":
            def run(target):
                worker = multiprocessing.get_context("forkserver").Process(target=target)
                worker.start(), worker.join()
            run(int)
            with pz.record("rec", stacks=1000):
                run(in_worker)
    """
    os.mkfifo("fifo")
    with started([sys.executable, script(source)]) as program:
        wait_until_seen("in_worker")
        Path("fifo").write_text("")
        finish(program)


def test_the_program_does_not_notice_that_its_sampler_is_killed():
    with under_run(script(HELD)) as launcher:
        wait_until_seen("held")
        os.kill(*samplers(), signal.SIGKILL)
        output, errors = finish(launcher)
    assert output == "done\n"
    assert "the stack sampler was killed by signal 9" in errors
    assert flat(pz.load("rec"))["held"]["calls"] == 1


def test_a_stopped_sampler_holds_up_no_fork_and_the_time_is_not_said_to_be_watched():
    source = """
        def before(): os.read(0, 1)
        def after(): os.read(0, 1)
        before()
        if not os.fork():
            os._exit(0)
        os.wait()
        time.sleep(0.15)
        print(time.monotonic_ns(), flush=True)
        after()
    """
    with sampled(source) as program:
        wait_until_seen("before")
        (sampler,) = samplers()
        os.kill(sampler, signal.SIGSTOP)
        try:
            wait_for(lambda: ") T " in Path(f"/proc/{sampler}/stat").read_text())
            print(file=program.stdin, flush=True)
            stopped_ns = int(program.stdout.readline())
        finally:
            os.kill(sampler, signal.SIGCONT)
        wait_until_seen("after")
        finish(program)
    (process,) = processes_in()
    assert not process.is_watched(process.pid, stopped_ns - 1, stopped_ns)


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGKILL])
def test_samples_survive_a_signal_to_the_whole_group(number):
    with under_run(script(HELD)) as launcher:
        wait_until_seen("held")
        os.killpg(launcher.pid, number)
        finish(launcher, status=-number)
    wait_for(lambda: not samplers())
    (process,) = wait_until_seen("held")
    assert process.header.status.is_closed


def test_a_daemon_is_sampled_after_the_command_has_ended_and_the_sampler_ends_with_it():
    source = """
        def as_daemon(): open("fifo").read()
        def later(): open("fifo-2").read()
        if not os.fork():
            os.closerange(0, 3)
            as_daemon(), later()
            os._exit(0)
        with pz.zone("start"):
            os.read(0, 1)
    """
    os.mkfifo("fifo"), os.mkfifo("fifo-2")
    with under_run(script(source)) as launcher:
        wait_until_seen("as_daemon")
        finish(launcher)  # This would not end if the sampler had the launcher's pipes.
        Path("fifo").write_text("")
        wait_until_seen("later")
        Path("fifo-2").write_text("")
    wait_for(lambda: not samplers())


def test_a_process_without_the_token_is_not_sampled():
    source = """
        import subprocess
        name = os.environ["_PERFZONE_SAMPLER"]
        def start(function, token):
            source = f"import os\\ndef {function}(): os.read(0, 1)\\nprint()\\n{function}()"
            command = [sys.executable, "-uc", source]
            env = {**os.environ, "_PERFZONE_SAMPLER": name[:16] + token}
            child = subprocess.Popen(command, env=env, stdout=subprocess.PIPE)
            child.stdout.readline()
            return child
        children = start("stranger", "0" * 16), start("member", name[16:])
        for child in children:
            child.wait()
    """
    with sampled(source) as program:
        wait_until_seen("member")
        assert not any("stranger" in functions_of(state.stack) for state in states_in())
        finish(program)


def test_a_c_programs_threads_are_sampled_and_no_call_is_interrupted():
    program = compiled("""
        #include <perfzone.h>
        #include <pthread.h>
        #include <stdlib.h>
        #include <sys/epoll.h>
        #include <unistd.h>

        /* epoll_wait() fails with EINTR even if its thread is only stopped and continued. */
        static void *poll_for_ever(void *unused)
        {
            struct epoll_event event;
            int fd = epoll_create1(0);
            while (epoll_wait(fd, &event, 1, 2) == 0) {}
            exit(1);
            return unused;
        }

        int main(void)
        {
            pthread_t thread;
            char byte;
            pthread_create(&thread, NULL, poll_for_ever, NULL);
            return read(0, &byte, 1) != 0 || !pz_now_ns();
        }
    """)
    with under_run("--", program) as launcher:
        wait_for(lambda: {"poll", "pipe"} <= {state.waiting for state in states_in()})
        finish(launcher)


def test_each_attempt_of_a_job_has_its_own_samples():
    Path("job.sh").write_text(
        f"export TORCHELASTIC_RUN_ID=job RANK=0 WORLD_SIZE=1\n"
        f"TORCHELASTIC_RESTART_COUNT=0 {sys.executable} {script(HELD, 'first.py')} </dev/null\n"
        f"TORCHELASTIC_RESTART_COUNT=1 {sys.executable} {script(HELD, 'second.py')}\n"
    )
    with under_run("--", "sh", "job.sh") as launcher:
        (process,) = wait_until_seen("held", directory="rec/attempt-2")
        finish(launcher)
    assert process.command[-1] == "second.py"


def test_a_rank_on_another_host_starts_a_sampler_of_its_own():
    env = {"PERFZONE_OUTPUT": "rec", "_PERFZONE_SAMPLER": "0" * 32 + "@another host"}
    with started([sys.executable, script(HELD)], env | {"PERFZONE_STACKS": ""}) as program:
        wait_until_seen("held")
        finish(program)


def test_skip_start_leaves_the_warm_up_unsampled():
    env = {"PERFZONE_OUTPUT": "rec", "PERFZONE_SKIP_START": "1h", **STACKS}
    python("time.sleep(0.05)", env=env)
    wait_for(lambda: not samplers())
    assert not states_in()


def test_a_missing_sampler_costs_one_line():
    source = """
        from perfzone.session import sampler
        sampler.PROGRAM = "./missing"
        with pz.record("rec", stacks=True), pz.zone("work"):
            pass
    """
    assert "not sampled: cannot run ./missing" in error_line(python(source))
    assert flat(pz.load("rec"))["work"]["calls"] == 1


def test_the_doctor_takes_a_sample():
    assert "ok stacks the sampler has read" in " ".join(
        run([*PERFZONE, "doctor"], status=None).stdout.split()
    )
