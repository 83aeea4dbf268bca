"""The preloaded library counts malloc and its kin, in front of any other allocator."""

import os
import shlex
from pathlib import Path

import pytest
from helpers import compiled, perfzone, row, rows, run, warnings_of

import perfzone as pz

LIBRARY = "libperfzone_malloc.so"

PROGRAM = """
    #include <malloc.h>
    #include <perfzone.h>
    #include <cstdint>
    #include <cstdlib>
    #include <thread>

    void *volatile kept;
    #define CALL(name, statement) do { PZ_ZONE(name); statement; } while (0)

    int main()
    {
        void *block;
        CALL("parent", CALL("empty", pz_tag_int("size", 3)));
        CALL("malloc", free(kept = malloc(1000)));
        CALL("calloc", free(kept = calloc(10, 100)));
        CALL("realloc", free(kept = realloc(kept = malloc(400), 600)));
        CALL("aligned_alloc", free(kept = aligned_alloc(8, 1000)));
        CALL("memalign", free(kept = memalign(64, 1000)));
        CALL("posix_memalign", if (!posix_memalign(&block, 64, 1000)) free(block));
        CALL("new", delete[] static_cast<char *>(kept = new char[1000]));
        CALL("grown", free(kept = realloc(kept = realloc(kept = malloc(5000), 4500), 9500)));
        std::thread other([] { CALL("thread", free(kept = malloc(1000))); });
        other.join();
        volatile size_t too_much = PTRDIFF_MAX;
        if (getenv("FAILS"))
            CALL("failed", kept = malloc(too_much));
    }
"""
ONE_BLOCK = ["malloc", "calloc", "aligned_alloc", "memalign", "posix_memalign", "new", "thread"]
EXPECTED = {
    "parent": (0, 0),
    "empty": (0, 0),
    "realloc": (1000, 2),
    "grown": (10_000, 2),
    **dict.fromkeys(ONE_BLOCK, (1000, 1)),
}


def counts_of(recording):
    return {
        call["name"]: (call["allocated-bytes"], call["allocations"]) for call in rows(recording)
    }


def launched(program, env):
    perfzone("run", "-e", "memory", "-o", "rec", "--", program, env=env)
    return pz.load("rec")


@pytest.mark.unsanitized
def test_every_function_is_counted_once():
    recording = launched(compiled(PROGRAM, name="program.cpp"), {"FAILS": "1"})
    assert counts_of(recording) == EXPECTED | {"failed": (0, 0)}


def test_a_sanitizer_still_allocates_and_the_report_says_that_its_new_is_not_counted():
    program = compiled(PROGRAM, "-fsanitize=address", name="program.cpp")
    recording = launched(program, {"ASAN_OPTIONS": "detect_leaks=0"})
    assert counts_of(recording) == EXPECTED | {"new": (0, 0)}
    assert "C++'s new was not counted" in " ".join(recording.report().as_dict()["notes"])


SMALL_PROGRAM = """
    #include <perfzone.h>
    #include <stdlib.h>
    void *volatile kept;
    int main(void)
    {
        PZ_ZONE("malloc");
        free(kept = malloc(12345));
    }
"""
OTHER_ALLOCATOR = """
    #include <stddef.h>
    #include <unistd.h>
    void *__libc_malloc(size_t size);
    void *malloc(size_t size)
    {
        if (size == 12345 && write(1, "reached", 7) < 0)
            return NULL;
        return __libc_malloc(size);
    }
"""


@pytest.mark.unsanitized
def test_an_allocator_that_the_user_preloads_is_still_used():
    os.rename(compiled(OTHER_ALLOCATOR, "-shared", "-fPIC", link=False), "other.so")
    command = ["run", "-e", "allocated-bytes", "-o", "rec", "--", compiled(SMALL_PROGRAM)]
    assert perfzone(*command, env={"LD_PRELOAD": str(Path("other.so").absolute())}).stdout
    assert row(pz.load("rec"), "malloc")["allocated-bytes"] == 12345


@pytest.mark.unsanitized
@pytest.mark.parametrize("way", ["not preloaded", "its own malloc"])
def test_where_malloc_is_not_counted_the_counts_are_null(way):
    if way == "not preloaded":
        run([compiled(SMALL_PROGRAM)], env={"PERFZONE_OUTPUT": "rec", "PERFZONE_EVENTS": "memory"})
    else:
        launched(compiled(OTHER_ALLOCATOR + SMALL_PROGRAM), None)
    recording = pz.load("rec")
    assert counts_of(recording) == {"malloc": (None, None)}
    assert "start it with `perfzone run -e memory`" in warnings_of(recording)[0]


def test_it_is_preloaded_only_for_these_events_however_they_are_named():
    def is_preloaded(*flags, env=None):
        command = ["run", *flags, "--", "sh", "-c", "echo $LD_PRELOAD"]
        return LIBRARY in perfzone(*command, env=env).stdout

    Path("events.csv").write_text("blocks,allocations")
    assert is_preloaded("-e", "blocks=allocations")
    assert is_preloaded("--events-file", "events.csv")
    assert is_preloaded(env={"PERFZONE_EVENTS": "memory"})
    assert not is_preloaded("-e", "peak-rss-growth,io")


@pytest.mark.unsanitized
def test_compare_preloads_it_too():
    command = shlex.quote(compiled(SMALL_PROGRAM))
    sides = ["--base", command, "--head", command]
    perfzone("compare", *sides, "--runs", "5", "-e", "memory", "--keep", "runs", status=None)
    assert row(pz.load("runs/head/001.pz"), "malloc")["allocated-bytes"] == 12345
