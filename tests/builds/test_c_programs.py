"""Known answers from C programs, with every build of the library and on every C library."""

import importlib.metadata
import json
import platform
import shutil
from collections import Counter
from pathlib import Path

import pytest
from helpers import MS, assert_in_some_run, outline, row, rows, run
from machines import WITHOUT_PERF
from toolchains import BUILD, DYNAMIC, HERE, STATIC, Toolchain, package_of, workload

import perfzone as pz

# These are as in workload.c.
PAGES = 100
CALLS = 20_000

on_each_toolchain = pytest.mark.parametrize("toolchain", DYNAMIC + STATIC, ids=str)
with_and_without_perf = pytest.mark.parametrize("perf", ["perf allowed", "perf refused"])


def record(*command, perf="perf allowed", events="", **variables):
    if perf == "perf refused":
        command = *WITHOUT_PERF, *command
    result = run(command, env={"PERFZONE_OUTPUT": "rec", "PERFZONE_EVENTS": events, **variables})
    return pz.load("rec"), result


@pytest.mark.parametrize("toolchain", DYNAMIC, ids=str)
def test_each_program_runs_on_the_c_library_that_it_is_meant_to(toolchain):
    Path("maps.c").write_text("""
        #include <perfzone.h>
        #include <stdio.h>
        int main(void)
        {
            PZ_ZONE("zone");
            FILE *maps = fopen("/proc/self/maps", "r");
            for (int byte; (byte = fgetc(maps)) != EOF;)
                putchar(byte);
        }
    """)
    maps = run([toolchain.compile("maps.c", "./maps")]).stdout
    assert f"{toolchain.build}/perfzone/lib/libperfzone.so" in maps
    assert ("linux-musl/libc.so" in maps) == (toolchain.system == "musl")
    assert ("libc-2.28.so" in maps) == (toolchain.system == "glibc 2.28")


def test_a_build_by_cmake_alone_is_optimised_and_knows_its_version():
    assert "CMAKE_BUILD_TYPE:STRING=Release" in (BUILD / "musl/objects/CMakeCache.txt").read_text()
    description = (package_of("musl") / "lib/pkgconfig/perfzone.pc").read_text()
    assert f"Version: {importlib.metadata.version('perfzone')}\n" in description


@on_each_toolchain
@with_and_without_perf
def test_faults_switches_and_times_are_right(toolchain, perf):
    def check_all_but_faults():
        shutil.rmtree("rec", ignore_errors=True)
        recording, result = record(workload(toolchain), "counts", perf=perf, events="page-faults")
        last = {call["name"]: call for call in rows(recording)}
        sleep, spin, tags = last["sleep"], last["spin"], last["tags"]
        assert 20 * MS <= sleep["duration_ns"] <= tags["tag.around_sleep_ns"] * 1.001
        assert sleep["context-switches"] >= 1
        assert sleep["task-clock"] <= tags["tag.cpu_around_sleep_ns"] + MS
        assert 19 * MS <= spin["task-clock"] <= spin["duration_ns"]
        assert (tags["tag.half"], tags["tag.word"]) == (0.5, "naïve")
        assert not result.stderr
        return last["fresh"]["page-faults"], last["again"]["page-faults"]

    assert_in_some_run(check_all_but_faults, (PAGES, 0))


@on_each_toolchain
def test_every_call_of_every_thread_is_kept(toolchain):
    recording, result = record(workload(toolchain), "threads")
    totals = recording.calls("call").group_by("thread").aggregate([("tag.sum", "sum")])
    sums = {total["thread"]: total["tag.sum_sum"] for total in totals.to_pylist()}
    assert sums == dict.fromkeys("abcd", sum(range(CALLS)))
    assert not result.stderr


@on_each_toolchain
def test_a_thread_forks_one_child_that_starts_threads_and_one_that_is_killed(toolchain):
    recording, _ = record(workload(toolchain), "fork")
    calls = recording.calls().select(["name", "pid"]).to_pylist()
    names = Counter(call["name"] for call in calls)
    assert names == {"forking": 1, "thread": 4, "call": 4 * CALLS, "before the kill": 1}
    assert len({call["pid"] for call in calls}) == 3


@on_each_toolchain
@pytest.mark.parametrize("events", ["", "cpu-clock,cycles"])
@with_and_without_perf
def test_a_stack_of_16_kib_is_enough(toolchain, perf, events):
    recording, _ = record(workload(toolchain), "small-stack", perf=perf, events=events)
    assert row(recording, "thread")["status"] == "ok"
    assert len(recording.calls("call")) == CALLS


@on_each_toolchain
def test_a_thread_with_the_default_stack_can_use_the_rest_of_the_interface(toolchain):
    result = run([workload(toolchain), "the-rest"], env={"HOOKS_FILENAME": "lines"})
    assert int(result.stdout) == PAGES
    assert outline(pz.load("rec")) == ["region"] * 2
    lines = [json.loads(line) for line in Path("lines").read_text().splitlines()]
    assert [(line["region_name"], line["share"]) for line in lines] == [("region", 0.25)] * 2


@pytest.mark.parametrize("toolchain", DYNAMIC, ids=str)
def test_a_plugin_records_on_threads_that_are_older_and_newer_than_it(toolchain):
    Path("plugin.c").write_text("""
        #include <perfzone.h>
        double add(double left, double right)
        {
            pz_set_attr_float("left", left);
            PZ_ZONE("add");
            pz_tag_float("right", right);
            return left + right;
        }
    """)
    toolchain.compile("plugin.c", "plugin.so", "-shared", "-fPIC")
    host = toolchain.compile(HERE / "plugin_host.c", "./host", with_perfzone=False)
    # This leaves glibc, like musl, with no spare room for thread-local variables.
    recording, _ = record(host, GLIBC_TUNABLES="glibc.rtld.optional_static_tls=0")
    calls = rows(recording)
    assert [(call["tag.left"], call["tag.right"]) for call in calls] == [(1.25, 2.5)] * 3
    assert len({call["tid"] for call in calls}) == 3


@on_each_toolchain
def test_the_preloaded_library_counts_malloc_unless_the_program_is_static(toolchain):
    Path("allocate.c").write_text("""
        #include <perfzone.h>
        #include <stdlib.h>
        void *volatile kept;
        int main(void)
        {
            PZ_ZONE("allocate");
            free(kept = calloc(10, 100));
            free(kept = aligned_alloc(64, 640));
        }
    """)
    library = package_of(toolchain.build) / "lib/libperfzone_malloc.so"
    program = toolchain.compile("allocate.c", "./allocate")
    recording, _ = record(program, events="memory", LD_PRELOAD=str(library))
    expected = None if toolchain.is_static else 1640
    assert row(recording, "allocate")["allocated-bytes"] == expected
    # A child may have another C library than the one that perfzone was built for.
    for other in DYNAMIC:
        plain = other.compile("allocate.c", "./plain", "-DPERFZONE_DISABLE")
        assert not run([plain], env={"LD_PRELOAD": str(library)}).stderr


@pytest.mark.skipif(platform.libc_ver() < ("glibc", "2.35"), reason="this glibc has no rseq area")
@pytest.mark.parametrize("is_static", [False, True])
def test_the_wheel_finds_the_rseq_area_of_a_newer_glibc(is_static):
    """Without that, every probe would make a system call where perf is refused."""
    Path("armed.c").write_text("""
        #include <perfzone.h>
        #include <stdio.h>
        #include <sys/rseq.h>
        int main(void)
        {
            volatile struct rseq *area = __builtin_thread_pointer() + __rseq_offset;
            bool armed = false;
            /* A switch just after the probe clears the word again. */
            for (int attempt = 0; attempt < 1000 && !armed; attempt++) {
                PZ_ZONE("zone");
                armed = area->rseq_cs;
            }
            puts(armed ? "armed" : "idle");
        }
    """)
    program = Toolchain("wheel", "this system", is_static).compile("armed.c", "./armed")
    assert run([program]).stdout == "idle\n"
    _, result = record(program, perf="perf refused")
    assert result.stdout == "armed\n"
