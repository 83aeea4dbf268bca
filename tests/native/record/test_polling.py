"""The default counters of short calls in quick succession, with perf refused by seccomp."""

import collections
import shutil
import statistics
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

import pytest
from helpers import assert_in_some_run, compiled, flat, perfzone, row, rows, run, session_directory
from machines import WITHOUT_PERF

import perfzone as pz

pytestmark = pytest.mark.unsanitized  # shadow memory has page faults of its own

CALLS = 30_000
PROGRAM = (
    f"#define CALLS {CALLS}\n"
    + r"""
#define _GNU_SOURCE
#include <fcntl.h>
#include <glob.h>
#include <perfzone.h>
#include <pthread.h>
#include <sched.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <time.h>
#include <unistd.h>

static char *fresh;
static int there[2], back[2];

static void work(void)
{
    int64_t until_ns = pz_now_ns() + 2000;
    while (pz_now_ns() < until_ns) {}
}

static void touch_two_pages(void)
{
    for (int page = 0; page < 2; page++, fresh += getpagesize())
        *(volatile char *)fresh = 1;
}

static void sleep_a_little(void) { nanosleep(&(struct timespec){.tv_nsec = 300000}, NULL); }

/* The other thread shares this one's CPU, so its answer takes a switch, and a quick one. */
static void ask_other_thread(void)
{
    char byte = 0;
    if (write(there[1], &byte, 1) != 1 || read(back[0], &byte, 1) != 1)
        abort();
}

static void *answer(void *unused)
{
    char byte;
    while (read(there[0], &byte, 1) == 1 && write(back[1], &byte, 1) == 1) {}
    return unused;
}

static _Atomic int write_backs;

static void *write_back(void *unused)
{
    glob_t found;
    if (glob("*/rec/*.pzr", 0, NULL, &found))
        abort();
    int file = open(found.gl_pathv[0], O_RDONLY);
    for (; write_backs < 20; write_backs++)
        if (usleep(1000) || fdatasync(file))
            abort();
    return unused;
}

static int64_t count_switches(void)
{
    struct rusage usage;
    getrusage(RUSAGE_THREAD, &usage);
    return usage.ru_nvcsw + usage.ru_nivcsw;
}

static void (*rare)(void);

static void make_calls(int calls)
{
    for (int call = 1; call <= calls; call++) {
        if (call % 1000 == 500) {
            PZ_ZONE("rare");
            rare();
        } else {
            PZ_ZONE("plain");
            work();
        }
    }
}

static void *in_parents(void *unused)
{
    for (int parent = 0; parent < CALLS / 1000; parent++) {
        PZ_ZONE("parent");
        make_calls(1000);
    }
    return unused;
}

static void *then_exit(void *unused)
{
    make_calls(CALLS);
    return unused;
}

static void *then_idle(void *unused)
{
    in_parents(NULL);
    if (write(back[1], "", 1) == 1)
        pause();
    return unused;
}

int main(int count, char **words)
{
    size_t bytes = (size_t)getpagesize() * 1000;
    fresh = mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    madvise(fresh, bytes, MADV_NOHUGEPAGE);
    cpu_set_t one_cpu, all_cpus;
    sched_getaffinity(0, sizeof all_cpus, &all_cpus);
    CPU_ZERO(&one_cpu);
    CPU_SET(sched_getcpu(), &one_cpu);
    sched_setaffinity(0, sizeof one_cpu, &one_cpu);
    pthread_t thread;
    if (count != 3 || pipe(there) || pipe(back) || pthread_create(&thread, NULL, answer, NULL))
        return 2;

    const char *names[] = {"work", "faults", "sleep", "ask"};
    void (*functions[])(void) = {work, touch_two_pages, sleep_a_little, ask_other_thread};
    for (int at = 0; at < 4; at++)
        if (!strcmp(words[1], names[at]))
            rare = functions[at];

    /* The first use of any code can fault. */
    pz_set_enabled(PZ_CPU_ZONES, false);
    make_calls(500);
    pz_set_enabled(PZ_CPU_ZONES, true);
    pz_end(pz_begin("first"));

    char byte;
    if (!strcmp(words[2], "exit"))
        return pthread_create(&thread, NULL, then_exit, NULL) || pthread_join(thread, NULL);
    if (!strcmp(words[2], "idle"))
        return pthread_create(&thread, NULL, then_idle, NULL) || read(back[0], &byte, 1) != 1;
    if (!strcmp(words[2], "write-back")) {
        sched_setaffinity(0, sizeof all_cpus, &all_cpus);
        if (pthread_create(&thread, NULL, write_back, NULL))
            return 2;
        PZ_ZONE("all");
        while (write_backs < 20)
            make_calls(100);
        return 0;
    }
    int64_t before = count_switches();
    pz_call all = pz_begin("all");
    in_parents(NULL);
    pz_end(all);
    int64_t switches = count_switches() - before;
    PZ_ZONE("kernel");
    pz_tag_int("switches", switches);
}
"""
)


@pytest.fixture(params=["with rseq", "without rseq"])
def measure(request):
    def measure(rare, shape="all", *, on_disk=False, **variables):
        program = session_directory() / "polled"
        if not program.exists():
            shutil.copy(compiled(PROGRAM), program)
        if request.param == "without rseq":
            variables["GLIBC_TUNABLES"] = "glibc.pthread.rseq=0"
        # This avoids the disk, as a write-back that races with a poll can add a fault.
        with TemporaryDirectory(dir="." if on_disk else "/dev/shm") as directory:
            variables["PERFZONE_OUTPUT"] = f"{directory}/rec"
            run([*WITHOUT_PERF, program, rare, shape], env=variables)
            shutil.rmtree("rec", ignore_errors=True)
            return pz.load(shutil.copytree(f"{directory}/rec", "rec"))

    return measure


def counts(recording, name, event):
    return collections.Counter(recording.calls(name)[event].to_pylist())


def with_unplaced_faults(measure):
    """On a busy machine, quick switches can earn a short program a poll for every call."""
    for _ in range(20):
        recording = measure("faults")
        if counts(recording, "rare", "page-faults")[None]:
            return recording
    raise AssertionError("every call was polled")


def test_each_count_of_faults_is_true_or_null(measure):
    def faults():
        recording = with_unplaced_faults(measure)
        assert flat(recording)["rare"]["counters"]["page-faults"]["status"] != "exact"
        return {
            "wrong in plain": set(counts(recording, "plain", "page-faults")) - {0, None},
            "wrong in rare": set(counts(recording, "rare", "page-faults")) - {2, None},
            "parent": counts(recording, "parent", "page-faults"),
            "all": row(recording, "all")["page-faults"],
        }

    none_wrong = {"wrong in plain": set(), "wrong in rare": set()}
    totals = {"parent": {2: CALLS // 1000}, "all": 2 * CALLS // 1000}
    assert_in_some_run(faults, none_wrong | totals)


def test_faults_that_are_named_are_counted_in_every_call(measure):
    def faults():
        recording = measure("faults", PERFZONE_EVENTS="page-faults")
        return [set(counts(recording, name, "page-faults")) for name in ("plain", "rare")]

    assert_in_some_run(faults, [{0}, {2}])
    perfzone("check", "rec", "plain: page-faults <= 0")


def test_check_names_the_flag_that_gives_an_answer(measure):
    with_unplaced_faults(measure)
    result = perfzone("check", "rec", "rare: page-faults <= 2", status=None)
    assert result.returncode
    assert "-e page-faults" in " ".join(result.stdout.split())


def assert_agrees_with_the_kernel(recording):
    """The kernel's count also has the switches that came in the recorder's own work."""
    in_calls = sum(call["context-switches"] or 0 for call in rows(recording, "rare"))
    in_all = row(recording, "all")["context-switches"]
    assert in_calls <= in_all <= row(recording, "kernel")["tag.switches"]


def test_a_sleep_among_quick_calls_keeps_its_switch_and_its_cpu_time(measure):
    recording = measure("sleep")
    assert_agrees_with_the_kernel(recording)
    # Two switches in one span cannot be placed. A busy machine makes a few of those.
    sleeps = [call for call in rows(recording, "rare") if call["context-switches"] is not None]
    assert len(sleeps) > CALLS // 1000 - 8
    # A sleep can be over before it leaves the CPU, if the hypervisor pauses the machine.
    off_cpu_ns = [
        call["duration_ns"] - call["task-clock"] for call in sleeps if call["context-switches"]
    ]
    assert len(off_cpu_ns) > len(sleeps) - 8
    assert statistics.median(off_cpu_ns) > 200_000


def test_a_quick_switch_is_never_missed_in_silence(measure):
    recording = measure("ask")
    assert_agrees_with_the_kernel(recording)
    asked = counts(recording, "rare", "context-switches")
    assert 0 not in asked
    assert row(recording, "all")["context-switches"] >= CALLS // 1000
    assert asked[None] < 8


@pytest.mark.parametrize(("shape", "zone"), [("exit", "plain"), ("idle", "parent")])
def test_a_threads_last_calls_have_their_counts(measure, shape, zone):
    assert_in_some_run(lambda: rows(measure("work", shape), zone)[-1]["page-faults"], 0, runs=10)


def test_writing_the_file_back_to_disk_adds_no_faults(measure):
    """Each of the 20 write-backs makes at least one store fault. About one in ten races with a
    poll, and so gets into the count."""

    def keeps_most_out():
        return row(measure("work", "write-back", on_disk=True), "all")["page-faults"] < 10

    assert_in_some_run(keeps_most_out, True, runs=10)


A_TEST = """
import mmap
import perfzone as pz

def test_it(perfzone):
    pages = mmap.mmap(-1, 10 * mmap.PAGESIZE)
    for call in range(10_000):
        with pz.zone("x"):
            sum(range(100))
            pages[call // 1000 * mmap.PAGESIZE] = 1
    assert perfzone.calls("x")["page-faults"].null_count == 0
    perfzone.check("x: page-faults <= 100")
"""


def test_the_pytest_fixture_gets_a_count_for_every_call():
    Path("test_it.py").write_text(A_TEST)
    command = [sys.executable, "-m", "pytest", "-p", "pytest_perfzone", "test_it.py"]
    only_ours = {"PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"}
    assert "1 passed" in run([*WITHOUT_PERF, *command], env=only_ours).stdout
