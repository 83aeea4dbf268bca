"""perfzone.h, from programs that have no Python in them."""

import os
import shutil

import pytest
from helpers import MS, PACKAGE, compiled, flat, outline, perfzone, recorded, row, rows, run

import perfzone as pz

PROGRAM = """\
    #include <perfzone.h>
    #include <stdio.h>
    #include <unistd.h>

    static int step(int number)
    {
        PZ_ZONE("step");
        if (number)
            return 1;
        char name[16];
        snprintf(name, sizeof name, "made %d", number);
        pz_call call = pz_begin(name);
        name[0] = '?';
        usleep(5000);
        pz_end(call);
        return 0;
    }

    int main(void)
    {
        PZ_ZONE("main");
        return step(0) + step(1) - 1;
    }
"""


@pytest.mark.parametrize("name", ["program.c", "program.cpp"])
def test_scoped_and_explicit_zones(name):
    if name.endswith(".cpp") and not shutil.which("c++"):
        pytest.skip("there is no C++ compiler")
    report = perfzone("run", "-o", "rec", "--", compiled(PROGRAM, name=name)).stderr
    rec = pz.load("rec")
    assert outline(rec) == ["main", "main/step", "main/step/made 0", "main/step"]
    assert row(rec, "made 0")["duration_ns"] >= 5 * MS
    assert row(rec, "made 0")["context-switches"] >= 1
    assert f"{name}:7" in report
    assert f"{name}:12" in report


def test_nothing_is_created_without_a_recording():
    assert not run([compiled(PROGRAM)]).stderr
    assert sorted(os.listdir()) == ["program", "program.c"]


def test_the_marks_can_be_compiled_away():
    run([compiled(PROGRAM, "-DPERFZONE_DISABLE", link=False)], env={"PERFZONE_OUTPUT": "rec"})
    assert not os.path.exists("rec")


def test_native_zones_nest_under_python_ones():
    compiled(PROGRAM, "-shared", "-fPIC")
    rec = recorded("import ctypes\nwith pz.zone('python'):\n    ctypes.CDLL('./program').main()")
    assert outline(rec)[:3] == ["python", "python/main", "python/main/step"]


def test_native_threads_lose_no_call():
    program = compiled("""
        #define _GNU_SOURCE
        #include <perfzone.h>
        #include <pthread.h>
        static void *work(void *unused)
        {
            pthread_setname_np(pthread_self(), "worker");
            for (int at = 0; at < 50000; at++) {
                PZ_ZONE("outer");
                PZ_ZONE("inner");
            }
            return unused;
        }
        int main(void)
        {
            pthread_t threads[8];
            for (int at = 0; at < 8; at++)
                pthread_create(&threads[at], 0, work, 0);
            for (int at = 0; at < 8; at++)
                pthread_join(threads[at], 0);
        }
    """)
    run([program], env={"PERFZONE_OUTPUT": "rec"})
    threads = pz.load("rec").report(by_thread=True).as_dict()["threads"]
    assert len({thread["tid"] for thread in threads}) == 8
    for thread in threads:
        (outer,) = thread["zones"]
        assert (thread["name"], outer["calls"]) == ("worker", 50_000)
        assert outer["children"][0]["calls"] == 50_000


def test_bad_names_do_no_harm_and_errno_is_kept():
    program = compiled(r"""
        #include <errno.h>
        #include <perfzone.h>
        int main(void)
        {
            errno = 42;
            pz_end(pz_begin(0));
            pz_end(pz_begin(""));
            pz_end(pz_begin("bad \xff"));
            for (int at = 0; at < 100000; at++)
                pz_end(pz_begin("bad \xfe"));
            return errno != 42;
        }
    """)
    assert "null or empty name" in run([program], env={"PERFZONE_OUTPUT": "rec"}).stderr
    assert set(flat(pz.load("rec"))) == {"bad \\xff", "bad \\xfe"}
    assert len(rows(pz.load("rec"), "bad \\xff")) == 1


@pytest.mark.unsanitized
def test_the_library_exports_only_its_own_names():
    listing = run(["nm", "--dynamic", "--defined-only", PACKAGE / "lib/libperfzone.so"]).stdout
    names = {line.split()[-1] for line in listing.splitlines()}
    public = {name for name in names if not name.startswith("pz_private_")}
    assert public == {"pz_begin", "pz_begin_at", "pz_begin_site", "pz_end"}
