"""Waits for a CPU after a wake-up, against the run delay that the program reads for itself."""

import errno
import json
import platform
import textwrap

import pytest
from helpers import compiled, python, row, rows, run, warnings_of
from machines import USERS, refusing_perf

import perfzone as pz

PREAD = {"x86_64": 17, "aarch64": 67}[platform.machine()]
SLACK_NS = 250_000  # for quick wake-ups, and for the time that the readings take

# A batch thread does not take the CPU from its rival as it wakes, and so has to wait.
SLEEPER = """
    import json, threading
    os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])
    parent = os.getpid()
    if not os.fork():
        while os.getppid() == parent:
            pass
        os._exit(0)
    os.sched_setscheduler(0, os.SCHED_BATCH, os.sched_param(0))

    def run_delay_ns():
        with open("/proc/thread-self/schedstat") as file:
            return int(file.read().split()[1])

    def nap_until_delayed():
        '''Prints the run delay inside each call, and that around it.'''
        delays = []
        while sum(inside > 1e6 for inside, _ in delays) < 12:
            time.sleep(0.001)  # This wake-up is no call's.
            before = run_delay_ns()
            with pz.zone("nap"):
                start = run_delay_ns()
                time.sleep(0.001)
                inside = run_delay_ns() - start
            delays.append((inside, run_delay_ns() - before))
        print(json.dumps(delays), flush=True)

    def borrowed():
        paths = {int(fd): f"/proc/self/fd/{fd}" for fd in os.listdir("/proc/self/fd")}
        return [fd for fd, path in paths.items() if os.path.realpath(path).endswith("schedstat")]

    def park(count):
        '''Starts threads that have a zone, and then wait until the result is set.'''
        ready, done = threading.Barrier(count + 1), threading.Event()
        def wait():
            with pz.zone("parked"):
                ready.wait()
            done.wait()
        for _ in range(count):
            threading.Thread(target=wait).start()
        ready.wait()
        return done
"""


def run_sleeper(source, setting=""):
    return python("".join(map(textwrap.dedent, (SLEEPER, setting, source)))).stdout


def check_naps(printed):
    """A busy machine can strike inside a probe, which may cost that call some of its wait."""
    calls = rows(pz.load("rec"), "nap")
    assert all(0 <= c["preempted_ns"] <= c["duration_ns"] - c["task-clock"] for c in calls)
    are_right = [
        inside_ns - SLACK_NS <= call["preempted_ns"] <= around_ns + SLACK_NS
        for call, (inside_ns, around_ns) in zip(calls, json.loads(printed), strict=True)
        if inside_ns > 1e6
    ]
    assert sum(are_right) >= 8, (calls, printed)


@pytest.mark.parametrize("user", ["this user", "perf refused"])
def test_a_wait_after_a_wake_up_is_the_calls_run_delay(user):
    check_naps(run_sleeper('with pz.record("rec"): nap_until_delayed()', USERS[user]))
    assert warnings_of(pz.load("rec")) == []


def test_any_number_of_threads_are_measured_with_the_same_descriptors():
    source = """
        with pz.record("rec"):
            before = borrowed()
            done = park(50)
            assert borrowed() == before and 0 < len(before) < 50
            late = threading.Thread(target=nap_until_delayed)
            late.start(), late.join(), done.set()
        assert borrowed() == []
    """
    check_naps(run_sleeper(source))


def test_a_program_may_close_the_descriptors_and_reuse_their_numbers():
    source = """
        with open("own", "w") as file:
            file.write("1 2 3\\n")
        own = os.open("own", os.O_RDONLY)
        with pz.record("rec"):
            with pz.zone("first"):
                taken = [os.dup2(own, fd) for fd in borrowed()]
            park(2).set()
            nap_until_delayed()
        assert taken and all(os.path.sameopenfile(fd, own) for fd in taken)
        assert os.read(own, 9) == b"1 2 3\\n"
    """
    check_naps(run_sleeper(source))


def test_a_forked_child_has_its_own_run_delay():
    source = """
        with pz.record("rec"), pz.zone("parent"):
            if not (child := os.fork()):
                assert borrowed() == []
                nap_until_delayed()
                os._exit(0)
            assert os.waitpid(child, 0)[1] == 0
    """
    check_naps(run_sleeper(source))


def test_without_the_run_delay_preemption_is_still_seen_and_the_report_says_so():
    source = f"""
        import ctypes
        with pz.record("rec"):
            with pz.zone("first"):
                exec({textwrap.dedent(refusing_perf(errno.EACCES, PREAD))!r})
            with pz.zone("sleeps"):
                time.sleep(0.1)
            with pz.zone("computes"):
                start = run_delay_ns()
                while run_delay_ns() < start + 2e7:
                    pass
    """
    run_sleeper(source)
    rec = pz.load("rec")
    assert row(rec, "computes")["preempted_ns"] > 1e7
    assert row(rec, "sleeps")["preempted_ns"] < row(rec, "sleeps")["duration_ns"] - 5e7
    (warning,) = warnings_of(rec)
    assert "schedstat: Permission denied" in warning
    assert "after a wake-up" in warning


@pytest.mark.unsanitized
def test_the_recorders_own_wake_ups_are_no_calls():
    """The recorder calls this pwrite to copy a block."""
    program = compiled(
        """
        #include <perfzone.h>
        #include <sched.h>
        #include <stdio.h>
        #include <unistd.h>

        static long run_delay_ns(void)
        {
            long ns = 0;
            FILE *file = fopen("/proc/thread-self/schedstat", "r");
            return fscanf(file, "%*d %ld", &ns) && !fclose(file) ? ns : 0;
        }

        static volatile int armed;
        static volatile long recorders_ns;

        ssize_t pwrite(int fd, const void *bytes, size_t size, off_t offset)
        {
            for (int naps = 0; armed && (naps < 30 || recorders_ns < 50000000); naps++) {
                long before_ns = run_delay_ns();
                usleep(1000);
                recorders_ns += run_delay_ns() - before_ns;
            }
            armed = 0;
            return lseek(fd, offset, SEEK_SET) < 0 ? -1 : write(fd, bytes, size);
        }

        int main(void)
        {
            cpu_set_t one;
            CPU_ZERO(&one);
            CPU_SET(sched_getcpu(), &one);
            sched_setaffinity(0, sizeof one, &one);
            pid_t parent = getpid();
            if (!fork()) {
                while (getppid() == parent)
                    continue;
                _exit(0);
            }
            sched_setscheduler(0, SCHED_BATCH, &(struct sched_param){0});
            pz_call outer = pz_begin("outer");
            for (armed = 1; armed;) {
                PZ_ZONE("inner");
            }
            pz_end(outer);
            printf("%ld", recorders_ns);
        }""",
        "-D_GNU_SOURCE",
    )
    recorders_ns = int(run([program], env={"PERFZONE_OUTPUT": "rec"}).stdout)
    outer = row(pz.load("rec"), "outer")
    assert outer["stall_ns"] > recorders_ns
    assert outer["preempted_ns"] < outer["duration_ns"] - outer["stall_ns"] + recorders_ns / 2
