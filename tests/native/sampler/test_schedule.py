"""The rate that the sampler chooses, with scripted clocks and on scripted machines."""

import functools
import os
import shutil
from pathlib import Path

import pytest
from helpers import ROOT, compiled, run, session_directory

# The arguments are the chosen rate, a tick's cost in ns, whether it displaces the program, and a
# `cpu.stat` in which the throttles rise. It prints the rate, and the range of the intervals.
DRIVER = """
    #include <fcntl.h>
    #include <stdio.h>
    #include <stdlib.h>
    #include "sampler/schedule.h"

    static int64_t now_ns = 1000000000, cpu_ns;
    int64_t pz_system_monotonic_ns(void) { return now_ns; }
    int64_t pz_system_thread_cpu_ns(void) { return cpu_ns; }

    /* The machine's files are in the working directory. */
    int __wrap_open(const char *path, int flags) { return openat(AT_FDCWD, path + 1, flags); }

    static void throttle(const char *path, int count)
    {
        FILE *file = *path ? fopen(path, "w") : NULL;
        if (file) {
            fprintf(file, "nr_periods 9\\nnr_throttled %d\\n", count);
            fclose(file);
        }
    }

    int main(int count, char **arguments)
    {
        enum { SETTLING = 1000, COUNTED = 4000 };
        int64_t total_ns = 0, least_ns = INT64_MAX, most_ns = 0;
        pz_schedule_start(strtoull(arguments[1], NULL, 10));
        pz_schedule_resume(now_ns);
        for (int i = 0; i < SETTLING + COUNTED; i++) {
            if (i % 50 == 0)
                throttle(arguments[4], i);
            now_ns = pz_schedule_next_ns();
            struct pz_tick tick = pz_schedule_begin_tick(now_ns);
            cpu_ns += atoi(arguments[2]);
            tick.has_displaced = atoi(arguments[3]);
            pz_schedule_end_tick(&tick);
            if (i >= SETTLING) {
                total_ns += tick.weight_ns;
                least_ns = tick.weight_ns < least_ns ? tick.weight_ns : least_ns;
                most_ns = tick.weight_ns > most_ns ? tick.weight_ns : most_ns;
            }
        }
        printf("%f %f", 1e9 * COUNTED / total_ns, (double)most_ns / least_ns);
        return count != 5;
    }
"""
QUOTAS = {
    "version 2": ("0::/job/step", "sys/fs/cgroup/job/cpu.max", "50000 100000"),
    "version 1": ("3:cpu,cpuacct:/docker/1", "sys/fs/cgroup/cpu/cpu.cfs_quota_us", "50000"),
}


@functools.cache
def driver():
    names = ["sampler/schedule", "sampler/load"]
    names += ["support/text", "support/own_io", "support/own_io_ledgers"]
    sources = [ROOT / "native" / f"{name}.c" for name in names]
    flags = "-D_GNU_SOURCE", "-U_FORTIFY_SOURCE", f"-I{ROOT}/native", "-Wl,--wrap=open"
    return shutil.copy(
        compiled(DRIVER, *flags, *sources, link=False), session_directory() / "schedule"
    )


def write(path, text):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    Path(path).write_text(f"{text}\n")


def rate(*, chosen=0, cost_us=100, displaces=False, is_crowded=False, throttled=""):
    if is_crowded:  # The idle time never grows.
        write("proc/stat", f"cpu  9 0 9 500 0\ncpu{min(os.sched_getaffinity(0))} 9 0 9 500 0")
    printed = run([driver(), chosen, cost_us * 1000, int(displaces), throttled]).stdout
    found, jitter = map(float, printed.split())
    assert 2.5 < jitter < 3.1
    return pytest.approx(found, rel=0.05)


def test_with_an_idle_core_it_is_a_thousand_a_second_or_three_tenths_of_that_core():
    assert rate() == 1000
    assert rate(cost_us=1000) == 300


def test_time_that_something_else_wants_is_kept_to_a_hundredth_of_a_core():
    assert rate(displaces=True) == 100
    assert rate(is_crowded=True) == 100


def test_a_chosen_rate_holds_up_to_half_a_core():
    assert rate(chosen=3000, displaces=True) == 3000
    assert rate(chosen=3000, cost_us=1000) == 500


@pytest.mark.parametrize("version", QUOTAS)
def test_a_quota_counts_only_while_it_runs_out(version):
    cgroup, file, quota = QUOTAS[version]
    statistics = Path(file).with_name("cpu.stat")
    write("proc/self/cgroup", cgroup)
    write(file, quota)
    write(statistics, "nr_throttled 7")
    assert rate() == 1000
    assert rate(throttled=statistics) == 100
