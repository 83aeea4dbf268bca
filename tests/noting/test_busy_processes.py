"""The notes of busy processes, and the evidence of an out-of-memory kill, on a fake /proc."""

import os
import shutil

import pytest
from fake_kernel import EXITING, FIRST_PID, LAUNCHER, MIB, MS, SIGNALED, FakeKernel

from perfzone.noting.budget import Budget
from perfzone.noting.process_files import recognisable_name
from perfzone.recording.machine import BusyProcess, BusyThread

PAGES_IN_MIB = MIB // os.sysconf("SC_PAGE_SIZE")


@pytest.fixture
def kernel():
    fake = FakeKernel()
    yield fake
    fake.files.close()


def busy(period):
    return {each.name: (each.cpu_ns // MS, each.is_own) for each in period.processes}


def test_a_rival_is_named_and_the_run_s_own_are_told_from_it(kernel):
    kernel.group("pod", cpu_max="50000 100000")
    kernel.group("other")
    rival = kernel.spawn(
        "/usr/bin/python3 /home/a/train.py --token x", membership="0::/other", nice=5
    )
    kernel.work(rival, 9000)
    kernel.observe()
    program = kernel.spawn("python app.py", LAUNCHER)
    worker = kernel.spawn("worker", kernel.spawn("sh", program))
    sampler = kernel.spawn("perfzone-sampler", LAUNCHER)
    for pid, ms in ((program, 50), (worker, 40), (sampler, 30), (LAUNCHER, 30)):
        kernel.work(pid, ms)
    kernel.work(rival, 200, cpu=1)
    period = kernel.note()
    assert period.processes == (
        BusyProcess(rival, "python3 train.py", 200 * MS, (1,), nice=5),
        BusyProcess(program, "python app.py", 50 * MS, (0,), is_own=True, shares_quota=True),
        BusyProcess(worker, "worker", 40 * MS, (0,), is_own=True, shares_quota=True),
    )
    assert period.unseen_ns == 0


def test_all_processes_are_read_only_when_the_watched_leave_time_over(kernel):
    idle = [kernel.spawn() for _ in range(50)]
    kernel.observe()
    program = kernel.spawn("app", LAUNCHER)

    def reads_when_busy(*pids):
        for pid in pids:
            kernel.work(pid, 100)
        before = kernel.clock_reads
        assert len(kernel.note().processes) == len(pids)
        return kernel.clock_reads - before

    assert reads_when_busy(program) == 2
    assert reads_when_busy(program, idle[7]) > 50
    assert reads_when_busy(program, idle[7]) == 3


def test_a_scan_that_was_put_off_gives_a_period_only_its_share(kernel):
    rival = kernel.spawn("rival")
    kernel.observe()
    kernel.budget.spend(400 * MS)
    kernel.work(rival, 200)
    period = kernel.note()
    assert (period.processes, period.unseen_ns) == ((), 200 * MS)
    kernel.work(rival, 100)
    assert busy(kernel.note()) == {"rival": (100, False)}


def test_hidden_and_short_lived_strangers_are_unseen_but_the_run_s_own_are_not(kernel):
    kernel.observe()
    program = kernel.spawn("make", LAUNCHER)
    seen = kernel.spawn("cc", program)
    kernel.work(seen, 100)
    hidden = kernel.spawn("hidden")
    kernel.work(hidden, 70)
    shutil.rmtree(kernel.root / f"proc/{hidden}")
    assert kernel.note().unseen_ns == 70 * MS

    kernel.end(seen)
    kernel.work(None, 150 + 80)  # by children of the program, and by strangers
    kernel.work(program, 10)
    kernel.change(program, children_ticks=10 + 15)
    assert kernel.note().unseen_ns == 80 * MS


def test_a_crowd_is_folded_by_name(kernel):
    kernel.observe()
    for _ in range(20):
        kernel.work(kernel.spawn("cc1"), 20)
    (folded,) = kernel.note().processes
    assert (folded.name, folded.processes, folded.cpu_ns) == ("cc1", 20, 400 * MS)


def test_the_threads_of_a_process_give_its_cpus(kernel):
    kernel.observe()
    program = kernel.spawn("app", LAUNCHER, threads=2)
    for ticks in (5, 15):
        kernel.write_stat(f"/proc/{program}/task/{program}", program, ticks=3, cpu=0)
        kernel.write_stat(f"/proc/{program}/task/77", 77, ticks=ticks, cpu=1)
        kernel.work(program, 100)
        kernel.budget = Budget(1, kernel.now_ns)
        (found,) = kernel.note().processes
    assert (found.cpus, found.threads) == ((1,), (BusyThread(77, 100 * MS, 1),))


def test_another_rank_s_program_is_the_run_s_own(kernel):
    launcher = kernel.spawn("perfzone")
    program = kernel.spawn("app", launcher)
    kernel.observe()
    kernel.work(program, 100)
    assert busy(kernel.note()) == {"app": (100, False)}
    kernel.observer.processes.add_launcher(launcher)
    kernel.work(program, 100)
    kernel.work(launcher, 100)
    assert busy(kernel.note()) == {"app": (100, True)}


def test_a_name_may_hold_what_ends_the_field(kernel):
    kernel.observe()
    kernel.work(kernel.spawn("x", command="a) R 1 (\nb"), 100)
    assert busy(kernel.note()) == {"a) R 1 (\nb": (100, False)}


@pytest.mark.parametrize(
    ("command", "line", "name"),
    [
        ("python3", "/v/bin/python3.12|-u|-W|ignore|/a/train.py|hunter2", "python3.12 train.py"),
        ("python", "python|-m|http.server|8000", "python -m http.server"),
        ("python", "python|-c|connect('hunter2')|x.py", "python"),
        ("bash", "bash|-lc|PASSWORD=hunter2 ./x.sh", "bash"),
        ("python", "python|hunter2", "python"),
        ("gunicorn", "/v/python|/v/bin/gunicorn|--key|hunter2", "python gunicorn"),
        ("java", "java|-Dpassword=/hunter2.jar|-jar|/o/shop.jar", "java shop.jar"),
        ("mysql", "mysql|-phunter2", "mysql"),
        ("postgres", "postgres: alice db /hunter2", "postgres"),
        ("systemd-journal", "/lib/systemd-journald", "systemd-journald"),
        ("kswapd0", "", "kswapd0"),
    ],
)
def test_a_name_has_no_argument_but_the_script(command, line, name):
    assert recognisable_name(command, line.replace("|", "\0").encode() + b"\0") == name


def count_kills(kernel, machine, group, at_limit=0):
    kernel.vmstat["oom_kill"] = machine
    kernel.group("pod/app", memory_events_local={"max": 0, "oom": 0, "oom_kill": group})
    kernel.group("pod", memory_events_local={"max": 0, "oom": at_limit, "oom_kill": 0})


@pytest.fixture
def worker(kernel):
    """A process of the run, in a group whose other member has the first pid."""
    neighbour = kernel.spawn("neighbour")
    kernel.spawn("elsewhere", membership="0::/other")
    kernel.group("pod", memory_max=100 * MIB)
    kernel.group("pod/app", cgroup_procs=neighbour)
    count_kills(kernel, 5, 2)
    kernel.observe()
    pid = kernel.spawn("python app.py", LAUNCHER, pages=60 * PAGES_IN_MIB)
    kernel.work(pid, 100)
    kernel.note()
    return pid


def test_a_kill_in_the_group_is_noted_with_those_who_ended(kernel, worker):
    count_kills(kernel, 7, 3, at_limit=1)
    kernel.end(worker)
    kernel.end(FIRST_PID + 2)
    replacement = kernel.spawn("python app.py", LAUNCHER)
    kernel.note()
    ((pid, name, resident_bytes, was_killed, _),) = kernel.kill.ended
    assert (pid, name, resident_bytes, was_killed) == (worker, "python app.py", 60 * MIB, None)
    assert (kernel.kill.kills, kernel.kill.strangers, kernel.kill.limit_bytes) == (1, 0, 100 * MIB)
    assert kernel.kill.newborn == (replacement,)


def test_a_kill_in_another_group_is_not_noted(kernel, worker):
    count_kills(kernel, 6, 2)
    kernel.end(worker)
    kernel.note()
    assert kernel.kill is None


def test_a_neighbour_that_ended_too_is_counted(kernel, worker):
    count_kills(kernel, 6, 3)
    kernel.end(FIRST_PID + 1)
    kernel.note()
    assert (kernel.kill.ended, kernel.kill.strangers, kernel.kill.limit_bytes) == ((), 1, None)


@pytest.mark.parametrize(
    ("flags", "exit_code", "was_killed"),
    [
        (EXITING | SIGNALED, 9, True),
        (EXITING | SIGNALED, 15, False),
        (EXITING, 256, False),
        (SIGNALED, 0, None),
    ],
)
def test_a_process_that_is_still_dying_shows_its_signal(
    kernel, worker, flags, exit_code, was_killed
):
    count_kills(kernel, 6, 3)
    kernel.work(worker, 10)
    kernel.change(worker, flags=flags, exit_code=exit_code)
    kernel.note()
    assert [each.was_killed for each in kernel.kill.ended] == [was_killed]
    count_kills(kernel, 7, 4)
    kernel.note()
    assert kernel.kill.ended == ()  # It is a zombie by now, and no victim of this kill.


def test_once_the_group_is_removed_the_machine_s_count_serves(kernel, worker):
    kernel.vmstat["oom_kill"] += 1
    kernel.end(worker)
    kernel.group("pod/app", memory_events_local="")
    kernel.note()
    assert [each.pid for each in kernel.kill.ended] == [worker]
