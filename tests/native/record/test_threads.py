"""Threads of every kind, and zones that end where they should not."""

import sys
import sysconfig
import textwrap
import threading
from pathlib import Path

import pytest
from helpers import MS, compiled, flat, outline, python, recorded, row, rows, run, spin, warnings_of

import perfzone as pz


def on_thread(function, *arguments, **options):
    thread = threading.Thread(target=function, args=arguments, **options)
    thread.start()
    thread.join()


MISTAKES = {
    "twice": "z.__enter__(); z.__exit__(None, None, None); z.__exit__(None, None, None)",
    "out of order": (
        "y.__enter__(); z.__enter__(); y.__exit__(None, None, None); z.__exit__(None, None, None)"
    ),
    "on another thread": (
        "z.__enter__(); t = Thread(target=z.__exit__, args=[None] * 3); t.start(); t.join()"
    ),
    "never": "t = Thread(target=z.__enter__); t.start(); t.join()",
}


@pytest.mark.parametrize("mistake", MISTAKES)
def test_a_zone_that_ends_wrongly_gets_one_warning_and_recording_goes_on(mistake):
    rec = recorded(f"""
        from threading import Thread
        z, y = pz.zone("culprit"), pz.zone("other")
        for _ in range(1 if {mistake == "never"} else 3):
            {MISTAKES[mistake]}
        with pz.zone("after"):
            pass
    """)
    (warning,) = warnings_of(rec)
    assert "culprit" in warning
    assert outline(rec)[-1] == "after"
    for call in rows(rec, "culprit"):
        assert call["status"] == ("unfinished" if mistake == "never" else "ok")
        assert (call["page-faults"] is not None) == (mistake == "twice")


def test_every_thread_has_its_own_track():
    go = threading.Event()

    def work():
        go.wait()
        with pz.zone("work"):
            pass

    older = threading.Thread(target=work, name="older")
    older.start()
    with pz.record() as rec:
        go.set()
        older.join()
        for _ in range(8):  # one after another, so that their identifiers are reused
            on_thread(work, name="same")
    threads = rec.report(by_thread=True).as_dict()["threads"]
    assert [thread["name"] for thread in threads] == ["older"] + ["same"] * 8
    assert [thread["zones"][0]["calls"] for thread in threads] == [1] * 9


def test_a_native_thread_can_call_into_python():
    compiled(
        """
        #include <pthread.h>
        void on_native_thread(void *(*callback)(void *))
        {
            pthread_t thread;
            pthread_create(&thread, 0, callback, 0);
            pthread_join(thread, 0);
        }
        """,
        *("-shared", "-fPIC"),
        link=False,
    )
    rec = recorded("""
        import ctypes
        callback = ctypes.CFUNCTYPE(ctypes.c_void_p, ctypes.c_void_p)(pz.zone("back")(lambda _: 0))
        with pz.zone("main"):
            ctypes.CDLL("./program").on_native_thread(callback)
    """)
    assert outline(rec) == ["main", "back"]
    assert row(rec, "back")["tid"] != row(rec, "main")["tid"]


def test_a_generator_that_moves_between_threads_keeps_only_its_own_steps():
    @pz.zone("travels")
    def travels():
        for _ in range(4):
            spun_ns.append(spin(3))
            yield

    spun_ns = []
    with pz.record() as rec:
        generator = travels()
        for _ in range(5):
            on_thread(next, generator, None)
            spin(10)
    assert 11 * MS <= row(rec, "travels")["task-clock"] <= sum(spun_ns) + 20 * MS


def test_threads_share_a_zone_while_recordings_start_and_stop():
    result = python("""
        import threading
        shared, done = pz.zone("shared", n=1), []
        @pz.zone
        def steps():
            yield
        def work():
            while not done:
                with shared, pz.zone("inner"):
                    pz.count("n")
                    list(steps())
        sys.setswitchinterval(1e-4)
        threads = [threading.Thread(target=work) for _ in range(8)]
        for thread in threads:
            thread.start()
        for number in range(30):
            with pz.record(f"rec{number}", max_size="1M"):
                pz.set_attrs(number=number)
                time.sleep(0.01)
        done.append(True)
        print(getattr(sys, "_is_gil_enabled", lambda: True)())
    """)
    assert result.stdout == f"{not sysconfig.get_config_var('Py_GIL_DISABLED')}\n"
    recordings = [pz.load(path) for path in Path().glob("rec*")]
    assert sum(rec.report().as_dict()["calls"] for rec in recordings) > 100
    for rec in recordings:
        assert set(flat(rec)) <= {"shared", "inner", "steps"}
        assert not [
            text for text in warnings_of(rec) if "inside" not in text and "outgrown" not in text
        ]


@pytest.mark.parametrize("exits", [40, pytest.param(200, marks=pytest.mark.extras)])
def test_threads_inside_zones_at_exit_never_change_the_status(exits):
    compiled(
        """
        #include <perfzone.h>
        #include <pthread.h>
        #include <semaphore.h>
        static sem_t begun;
        static void *work(void *unused)
        {
            PZ_ZONE("native");
            sem_post(&begun);
            for (;;) {
                PZ_ZONE("busy");
            }
            return unused;
        }
        void start(int waits)
        {
            pthread_t thread;
            sem_init(&begun, 0, 0);
            pthread_create(&thread, 0, work, 0);
            if (waits)
                sem_wait(&begun);
        }
        """,
        *("-shared", "-fPIC"),
    )
    Path("program.py").write_text(
        textwrap.dedent("""
        # Most of an exit would go on collecting the standard library's objects, each time.
        import ctypes, dataclasses, gc, os, pathlib, shutil, sys, tempfile, threading, time, typing
        gc.freeze()
        import perfzone as pz
        native = ctypes.CDLL("./program")
        def work():
            with pz.zone("daemon"):
                while True:
                    with pz.zone("busy"):
                        time.sleep(0)
        with pz.record("rec", max_size="1M"):
            pass
        statuses = []
        for number in range(int(sys.argv[1])):
            shutil.rmtree("rec")
            if not (pid := os.fork()):
                recording = pz.record("rec", max_size="1M", gc=True)
                recording.__enter__()
                ctypes.pythonapi.Py_IncRef(ctypes.py_object(recording))
                native.start(number % 2)  # It may also begin its zone during the exit.
                threading.Thread(target=work, daemon=True).start()
                time.sleep(number % 5 / 1000)
                sys.exit()
            statuses.append(os.waitpid(pid, 0)[1])
        print(statuses)
        """)
    )
    result = run([sys.executable, "program.py", exits], timeout=280)
    assert result.stdout == f"{[0] * exits}\n"
    assert not result.stderr
    assert any("inside native" in warning for warning in warnings_of(pz.load("rec")))


def test_many_threads_take_none_of_the_programs_descriptors():
    rec = recorded("""
        import resource, threading
        resource.setrlimit(resource.RLIMIT_NOFILE, (128, 128))
        barrier = threading.Barrier(201)
        def work():
            with pz.zone("work"):
                barrier.wait(), barrier.wait()
        for _ in range(200):
            threading.Thread(target=work).start()
        barrier.wait()
        try:
            files = [open(os.devnull) for _ in range(120)]
        finally:
            barrier.wait()
    """)
    assert flat(rec)["work"]["calls"] == 200
    assert flat(rec)["work"]["counters"]["page-faults"]["status"] == "exact"


@pytest.mark.unsanitized
def test_short_threads_leave_nothing_behind():
    rec = recorded("""
        import threading
        def usage():
            pages = int(open("/proc/self/statm").read().split()[1])
            return len(os.listdir("/proc/self/fd")), len(open("/proc/self/maps").readlines()), pages
        work = pz.zone("work")(lambda: None)
        for number in range(5000):
            thread = threading.Thread(target=work)
            thread.start()
            thread.join()
            if number == 100:
                before = usage()
        growth = [after - then for after, then in zip(usage(), before)]
        assert growth[0] == 0 and growth[1] < 40 and growth[2] < 1000, growth
    """)
    report = rec.report().as_dict()
    assert (report["calls"], report["thread_count"]) == (5000, 5001)
    assert sum(file.stat().st_size for file in Path("rec").iterdir()) < 2 << 20
