"""The counter groups of perfzone.h, and the class over them in perfzone.hpp."""

import errno
import os
import textwrap
import warnings

import pytest
from counting_programs import built
from helpers import MS, compiled, needs_perf, run
from machines import HYBRID, WITHOUT_PERF, scripted

import perfzone as pz

START = r"""
    #include <perfzone.h>
    #include <pthread.h>
    #include <linux/perf_event.h>

    static pz_counter_group *group;

    static inline void create(const char *events, const char *validation)
    {
        group = pz_counter_group_create(events, validation, 0, -1, PZ_DEFAULT_SCOPE);
    }

    static inline void show(pz_counted count)
    {
        if (count.problem)
            printf("%s=%ld: %s\n", count.label, (long)count.value, count.problem);
        else if (count.coverage < 1)
            printf("%s=about %ld\n", count.label, (long)count.value);
        else
            printf("%s=%ld\n", count.label, (long)count.value);
    }

    static inline void show_all(void)
    {
        for (size_t at = 0; at < pz_counter_group_size(group); at++)
            show(pz_counter_group_read(group, at));
    }

    #define show_first() printf("%ld\n", (long)pz_counter_group_read(group, 0).value)

    #define COUNT(work) (pz_counter_group_start(group), (work), pz_counter_group_stop(group))
"""


def printed(body, *arguments, functions="", launcher=(), env=None):
    """Run `body` as main, which must print nothing on standard error."""
    main = "int main(int count, char **arguments) { (void)count, (void)arguments;\n%s}"
    source = textwrap.dedent(START) + functions + main % body
    result = run([*launcher, built(source, name="program.c"), *arguments], env=env)
    assert not result.stderr
    return result.stdout.splitlines()


def values(lines):
    return {label: int(value) for label, value in (line.split("=") for line in lines)}


@pytest.mark.parametrize("launcher", [(), WITHOUT_PERF], ids=["as it is", "perf refused"])
def test_the_defaults_are_pythons_and_what_is_missing_says_why(launcher):
    body = r"""
        create(NULL, NULL);
        COUNT(touch(100));
        const char *problem = pz_counter_group_problem(group);
        printf("%d %s\n", pz_counter_group_error(group), problem ? problem : "");
        show_all();
    """
    summary, *counts = printed(body, launcher=launcher)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        assert [line.partition("=")[0] for line in counts] == list(pz.Counters())
    assert values(counts[5:])["taskClock"] > 0
    missing = [line.partition("=")[0] for line in counts if "=-1: " in line]
    assert summary.startswith("0 ")
    assert all(label in summary for label in missing)
    assert "instructions" in missing or not launcher


@needs_perf
def test_counts_by_label_and_the_time_between_any_starts_and_stops():
    body = r"""
        char events[100];
        snprintf(events, sizeof events, "pokes=%s,faults=page-faults", watch(0));
        create(events, NULL);
        show(pz_counter_group_find(group, "pokes"));
        pz_counter_group_stop(group), pz_counter_group_update(group);
        printf("%ld\n", (long)pz_counter_group_elapsed_ns(group));

        pz_counter_group_start(group), poke(100, 0);
        int64_t before_ns = pz_now_ns();
        pz_counter_group_start(group), poke(3, 0);
        show(pz_counter_group_find(group, "pokes"));
        pz_counter_group_update(group), poke(4, 0), show_first();
        usleep(2000), touch(1000);
        pz_counter_group_stop(group);
        int64_t around_ns = pz_now_ns() - before_ns;
        poke(100, 0), pz_counter_group_stop(group), pz_counter_group_update(group);
        show_all();
        printf("elapsed=%ld\n", (long)pz_counter_group_elapsed_ns(group));
        printf("around=%ld\n", (long)around_ns);
        show(pz_counter_group_find(group, "poke")), show(pz_counter_group_find(group, NULL));
    """
    *early, pokes, faults, elapsed, around, unknown, null = printed(body)
    assert early == [
        "pokes=-1: counting has not been started",
        "-1",
        "pokes=-1: counting has not been stopped",
        "3",
    ]
    found = values([pokes, faults, elapsed, around])
    assert found["pokes"] == 7
    assert 1000 <= found["faults"] < 2000
    assert 2 * MS <= found["elapsed"] <= found["around"]
    assert unknown == null == "=-1: the group has no such event"


@needs_perf
def test_a_chosen_cpu_counts_only_what_happens_there():
    body = """
        int here = atoi(arguments[1]), there = atoi(arguments[2]);
        group = pz_counter_group_create(watch(0), NULL, 0, here, PZ_DEFAULT_SCOPE);
        COUNT((move_to(here), poke(5, 0), move_to(there), poke(70, 0)));
        show_first();
    """
    cpus = sorted(os.sched_getaffinity(0))
    assert printed(body, cpus[0], cpus[-1]) == ["5" if len(cpus) > 1 else "75"]


POKING_THREAD = """
    static void *poke_ten(void *unused) { return poke(10, 0), unused; }
    static void poke_on_two_threads(void)
    {
        pthread_t thread;
        poke(1, 0);
        pthread_create(&thread, 0, poke_ten, 0), pthread_join(thread, 0);
    }
"""


@needs_perf
@pytest.mark.parametrize(("scope", "pokes"), [(0, 11), (1, 1), (2, 11)])
def test_another_process_is_counted_by_its_pid_and_then_is_gone(scope, pokes):
    body = """
        int go[2];
        char byte = 0;
        pid_t child = pipe(go) ? -1 : fork();
        if (!child) {
            if (read(go[0], &byte, 1) == 1)
                poke_on_two_threads();
            _exit(0);
        }
        group = pz_counter_group_create(watch(0), NULL, child, -1, atoi(arguments[1]));
        pz_counter_group *late = pz_counter_group_create("cs", NULL, child, -1, PZ_DEFAULT_SCOPE);
        COUNT((poke(500, 0), write(go[1], &byte, 1) == 1 && wait(NULL)));
        show_first();
        group = late;
        COUNT(poke(1, 0));
        show_all();
    """
    counted, late = printed(body, scope, functions=POKING_THREAD)
    assert int(counted) == pokes
    assert late.startswith("cs=-1: there is no process ")


@needs_perf
def test_a_forked_child_has_no_counts_until_it_starts_and_leaves_its_parents_alone():
    body = """
        create(watch(0), NULL);
        pz_counter_group_start(group), poke(2, 0);
        if (!fork()) {
            poke(50, 0), pz_counter_group_stop(group), show_first();
            COUNT(poke(7, 0)), show_first();
            pz_counter_group_close(group);
            return 0;
        }
        wait(NULL), poke(1, 0), pz_counter_group_stop(group), show_first();
    """
    assert printed(body) == ["-1", "7", "3"]


@needs_perf
@pytest.mark.skipif(os.stat("/proc/1").st_uid == os.geteuid() != 0, reason="process 1 is ours")
def test_a_process_that_is_not_ours_has_missing_counts():
    body = """
        if (!geteuid() && setuid(65534))
            return 1;
        group = pz_counter_group_create("task-clock", NULL, 1, -1, PZ_DEFAULT_SCOPE);
        COUNT(poke(1, 0));
        puts(pz_counter_group_problem(group)), show_all();
    """
    problem, count = printed(body)
    reason = problem.removeprefix("cannot count task-clock: ")
    assert "may not inspect process 1" in reason or "perf_event_paranoid is" in reason
    assert count == f"task-clock=-1: {reason}"


USE_EVERY_FUNCTION = r"""
    if (count > 1)
        group = pz_counter_group_create(arguments[1], arguments[2], atoi(arguments[3]),
                                        atoi(arguments[4]), atoi(arguments[5]));
    pz_counter_group_start(group), pz_counter_group_update(group);
    int descriptor = pz_counter_group_share(group);
    pz_counter_group_stop(group);
    pz_counter_group_repeat(group, say, NULL, 2, PZ_MEAN);
    printf("\n%d\n%zu %ld %d\n", pz_counter_group_error(group), pz_counter_group_size(group),
           (long)pz_counter_group_elapsed_ns(group), descriptor);
    puts(pz_counter_group_problem(group)), puts(pz_counter_group_describe(group, 0).problem);
    show(pz_counter_group_read(group, 0)), show(pz_counter_group_find(group, "cs"));
    pz_counter_group_close(group);
"""
SAY = 'static void say(void *unused) { (void)unused, printf("ran "); }'


@pytest.mark.parametrize(
    ("arguments", "number", "words"),
    [
        (("cs,cyles", "", 0, -1, 0), errno.ENOENT, "there is no event 'cyles'"),
        (("cs", "cyles", 0, -1, 0), errno.ENOENT, "there is no event 'cyles'"),
        (("a=cs", "a=faults", 0, -1, 0), errno.EINVAL, "the label 'a' is given to both"),
        (("cs", "", 2**22 + 5, -1, 0), errno.ESRCH, "there is no process 4194309"),
        (("cs", "", -7, -1, 0), errno.ESRCH, "there is no process -7"),
        (("cs", "", -1, -1, 0), errno.EINVAL, "only on one CPU"),
        (("cs", "", 0, 99999, 0), errno.EINVAL, "there is no CPU 99999; give 0 to"),
        (("cs", "", 0, -2, 0), errno.EINVAL, "there is no CPU -2"),
        (("cs", "", 0, -1, 9), errno.EINVAL, "9 is not a pz_counter_scope"),
        ((), errno.EINVAL, "there is no counter group"),
    ],
)
def test_a_failure_is_a_value_that_every_later_use_repeats(arguments, number, words):
    ran, error, rest, problem, *uses = printed(USE_EVERY_FUNCTION, *arguments, functions=SAY)
    assert (ran, int(error), rest) == ("ran ran ", number, "0 -1 -1")
    assert words in problem
    assert uses == [problem, f"=-1: {problem}", f"=-1: {problem}"]


def test_every_function_can_be_compiled_away_and_repeating_still_calls():
    source = f"{START}{SAY} int main(int count, char **arguments) {{ {USE_EVERY_FUNCTION} }}"
    headers = ["-include", "stdio.h", "-include", "stdlib.h"]
    output = run([compiled(source, *headers, "-DPERFZONE_DISABLE", link=False)]).stdout
    assert output.splitlines()[:4] == ["ran ran ", "0", "0 -1 -1", "perfzone was compiled out"]


def test_an_events_name_and_attributes():
    body = r"""
        create(arguments[1], NULL);
        for (size_t at = 0; at < pz_counter_group_size(group); at++) {
            pz_event_info info = pz_counter_group_describe(group, at);
            printf("%s %s %g%s", info.label, info.name, info.scale, info.unit);
            if (info.attr)
                printf(" %u %#llx %d %llu", info.attr->type, info.attr->config,
                       info.attr->exclude_kernel, info.attr->read_format);
            puts(info.problem ? " refused" : "");
        }
    """
    traffic = {"": "event=0x7", ".scale": "0.5", ".unit": "MiB"}
    sysfs = {f"cpu/events/traffic{ending}": text for ending, text in traffic.items()}
    events = "cpuCycle,l1d-cache-load-misses,mine=r20d1,traffic,"
    events += "not-really-an-event,cpu_atom/event=1/"
    assert printed(body, events, env=scripted(sysfs=sysfs)) == [
        "cpuCycle cycles 1 0 0 1 0",
        "l1d-cache-load-misses L1-dcache-load-misses 1 3 0x10000 1 0",
        "mine r20d1 1 4 0x20d1 1 0",
        "traffic traffic 0.5MiB 4 0x7 1 0",
        "not-really-an-event not-really-an-event 1",
        "cpu_atom/event=1/ cpu_atom/event=1/ 1 refused",
    ]


VALIDATED = """
    create(arguments[1], arguments[2]);
    if (pz_counter_group_error(group))
        printf("%d\\n", pz_counter_group_error(group));
    COUNT(work(atoi(arguments[3])));
    show_all();
"""


@pytest.mark.parametrize("read", ["syscall", "register"])
def test_validation_events_are_exact_beside_the_main_one(read):
    env = {**scripted(counters=3), "PERFZONE_READ": read}
    lines = printed(VALIDATED, "cycles", "instructions-retired,r8,task-clock", MS, env=env)
    expected = {"cycles": MS, "instructions-retired": 2 * MS, "r8": 2 * MS}
    assert values(lines[:3]) == pytest.approx(expected, abs=20)
    assert values(lines[3:]).keys() == {"task-clock"}


def test_validation_events_that_would_be_in_another_group_are_refused():
    env = scripted(counters=2)
    assert printed(VALIDATED, "cycles", "instructions,r8", MS, env=env) == [str(errno.ENOSPC)]
    hybrid = scripted(HYBRID)
    refused = printed(VALIDATED, "cycles", "cpu_atom/event=8/", MS, env=hybrid)
    assert refused == [str(errno.ENOSPC)]


def test_without_validation_events_take_turns_and_are_marked():
    env = scripted(counters=1)
    assert all("=about " in line for line in printed(VALIDATED, "ipc", "", 10 * MS, env=env))
    _, never = sorted(printed(VALIDATED, "ipc", "", 100, env=env), key=len)
    assert "=-1: multiplexed, and never given a counter" in never


@needs_perf
def test_repeats_aggregate_the_events_and_sum_the_validation_events():
    uneven = """
        static void uneven(void *run)
        {
            static const int pokes[] = {5, 3, 9};
            poke(pokes[(*(int *)run)++ % 3], 0), poke(2, 1), usleep(1000);
        }
    """
    body = r"""
        create(watch(0), watch(1));
        int run = 0;
        for (pz_aggregate how = PZ_MINIMUM; how <= PZ_MEAN + 1; how++) {
            pz_counter_group_repeat(group, uneven, &run, 3, how);
            printf("%ld %ld %d\n", (long)pz_counter_group_read(group, 0).value,
                   (long)pz_counter_group_read(group, 1).value,
                   pz_counter_group_elapsed_ns(group) >= 1000000);
        }
        pz_counter_group_repeat(group, uneven, &run, 0, PZ_MEAN), show_first();
        COUNT(poke(4, 0)), show_first();
    """
    assert printed(body, functions=uneven) == ["3 6 1", "9 6 1", "5 6 1", "-1 -1 0", "-1", "4"]


def test_repeats_are_estimates_if_one_run_is_and_missing_if_one_is():
    starve = """
        /* Another profiler has all the counters for half of the second run, or for all of it. */
        static void starve(void *wholly)
        {
            static int runs;
            bool is_second = ++runs % 3 == 2;
            take_counters(is_second ? 6 : 0), work(1000);
            take_counters(is_second && wholly ? 6 : 0), work(1000);
        }
    """
    body = """
        create("cycles", NULL);
        pz_counter_group_repeat(group, starve, NULL, 3, PZ_MAXIMUM), show_all();
        pz_counter_group_repeat(group, starve, group, 3, PZ_MAXIMUM), show_all();
    """
    estimate, missing = printed(body, functions=starve, env=scripted())
    assert estimate.startswith("cycles=about 20")
    assert missing.startswith("cycles=-1: multiplexed, and never given a counter")


@needs_perf
def test_the_class_owns_its_group_and_can_be_moved():
    program = built(r"""
        #include <dirent.h>
        #include <perfzone.hpp>
        #include <vector>

        static int descriptors()
        {
            int count = 0;
            DIR *directory = opendir("/proc/self/fd");
            while (readdir(directory))
                count++;
            return closedir(directory), count;
        }

        int main()
        {
            int before = descriptors();
            {
                perfzone::CounterOptions options;
                options.validation = watch(1);
                perfzone::Counters first(std::string("pokes=") + watch(0), options), defaults;
                first.start();
                poke(3, 0);
                std::vector<perfzone::Counters> moved;
                moved.push_back(std::move(first));
                first.stop();
                poke(1, 0);
                defaults = std::move(moved[0]);
                defaults.stop();
                printf("%ld %ld %d ", (long)defaults["pokes"].value, (long)first[0].value,
                       defaults.elapsed_ns() > 0 && !defaults.error() && !defaults.problem());
                int run = 0;
                defaults.repeat([&] { poke(++run, 0), poke(1, 1); }, 4, PZ_MAXIMUM);
                printf("%ld %ld %s ", (long)defaults[0].value, (long)defaults[1].value,
                       defaults.describe(0).label);
            }
            printf("%zu %d", perfzone::Counters().size(), descriptors() - before);
        }
    """)
    assert run([program]).stdout == "4 -1 1 4 4 pokes 6 0"
