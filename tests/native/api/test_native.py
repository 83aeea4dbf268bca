"""perfzone.h, from programs that have no Python in them."""

import os
import re
import shutil
from pathlib import Path

import pytest
from helpers import (
    MS,
    PACKAGE,
    compiled,
    error_line,
    flat,
    outline,
    perfzone,
    recorded,
    row,
    rows,
    run,
)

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
    header = "".join(file.read_text() for file in PACKAGE.glob("include/perfzone/*.h"))
    header += (PACKAGE / "include/perfzone.h").read_text()
    declared = set(re.findall(r"^PZ_API_ .*?(pz_\w+)\(", header, re.MULTILINE))
    declared |= set(re.findall(r"void (hooks_\w+)\(", (PACKAGE / "include/hooks_c.h").read_text()))
    declared |= {f"iree_hal_executable_library_call_hook_{side}" for side in ("begin", "end")}
    public = {name for name in names if not name.startswith(("pz_private_", "_ZN5Hooks"))}
    assert public == declared | {"pz_roi_begin", "pz_roi_end"}


EVERYTHING = """\
    #include <perfzone.h>
    #include <stdio.h>
    #include <stdlib.h>
    #include <sys/mman.h>

    static void touch(int pages)
    {
        char *memory = (char *)mmap(0, pages * 65536, 3, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
        madvise(memory, pages * 65536, MADV_NOHUGEPAGE);
        for (int page = 0; page < pages; page++)
            ((volatile char *)memory)[page * 65536] = 1;
    }

    static void print_frames(pz_side side, size_t last)
    {
        pz_frame_tree *tree = pz_read_frames(side, last);
        for (size_t at = 0; tree && at < tree->row_count; at++)
            printf("%zu %d %s %g\\n", tree->frames, tree->rows[at].depth, tree->rows[at].name,
                   side == PZ_GPU_ZONES ? tree->rows[at].ms : tree->rows[at].calls);
        free(tree);
    }

    int main(int count, char **arguments)
    {
        if (pz_start_recording(count > 1 ? arguments[1] : NULL, "minor-faults"))
            return 1;
        pz_set_thread_name("engine");
        pz_set_frame_history(2);
        pz_set_attr_int("level", 3), pz_set_attr_float("scale", 0.5);
        pz_set_attr_bool("demo", true), pz_set_attr_text("map", "cave");
        for (int step = 0; step < 4; step++) {
            int64_t frame = pz_frame(), start = pz_now_ns();
            pz_set_enabled(PZ_GPU_ZONES, step != 3);
            PZ_ZONE("step");
            pz_tag_int("step", step), pz_tag_float("load", 1.5), pz_tag_text("kind", "a");
            pz_tag_bool("on", pz_is_enabled(PZ_GPU_ZONES)), pz_remove_attr("map");
            pz_count("edges", 2), pz_count("edges", 3);
            pz_add_gpu_zone("blur", start, start + 1000000, frame, 1, NULL, PZ_CPU_CLOCK);
            pz_add_gpu_zone("post", start, start + 2000000, PZ_CURRENT_FRAME, 0, 0, PZ_CPU_CLOCK);
        }
        pz_frame();
        print_frames(PZ_CPU_ZONES, 1), print_frames(PZ_GPU_ZONES, 0);
        pz_clear_frame_history();
        print_frames(PZ_CPU_ZONES, 0);
        pz_stop_recording();
        pz_end(pz_begin("after"));

        pz_counter_group *group = pz_counter_group_open("faults=page-faults,not-really-an-event");
        for (int pages = 100; pages <= 200; pages += 100) {
            pz_counter_group_start(group);
            touch(pages);
            pz_counter_group_stop(group);
        }
        for (size_t at = 0; at <= pz_counter_group_size(group); at++) {
            pz_counted counted = pz_counter_group_read(group, at);
            printf("%s=%ld\\n", counted.problem ? "none" : counted.label, (long)counted.value);
        }
        pz_counter_group_close(group);
        return pz_frame_index() == 99;
    }
"""


@pytest.mark.parametrize("name", ["program.c", "program.cpp"])
def test_a_program_with_no_python_uses_the_whole_header(name):
    program = compiled(EVERYTHING, "-pedantic", name=name)
    *frames, faults, dummy, beyond = run([program]).stdout.splitlines()
    assert frames == ["1 0 engine 1", "1 1 step 1", "1 0 Queue 2", "1 1 post 2", "1 2 blur 1"]
    assert 200 <= int(faults.removeprefix("faults=")) < 300
    assert (dummy, beyond) == ("not-really-an-event=42", "none=-1")
    assert sorted(os.listdir()) == ["program", name]

    run([program, "rec"])
    rec = pz.load("rec")
    first, *_, last = rows(rec, "step")
    assert {key[4:]: value for key, value in first.items() if key.startswith("tag.")} == {
        "level": 3,
        "scale": 0.5,
        "demo": True,
        "map": "cave",
        "step": 0,
        "load": 1.5,
        "kind": "a",
        "on": True,
        "edges": 5,
    }
    assert (last["tag.map"], last["tag.on"], last["frame"], last["thread"]) == (
        None,
        False,
        3,
        "engine",
    )
    assert last["minor-faults"] is not None
    assert {name: node["calls"] for name, node in flat(rec).items()} == {
        "step": 4,
        "post": 3,
        "blur": 3,
    }


@pytest.mark.parametrize("name", ["program.c", "program.cpp"])
def test_the_whole_header_can_be_compiled_away(name):
    program = compiled(EVERYTHING, "-pedantic", "-DPERFZONE_DISABLE", name=name, link=False)
    assert run([program, "rec"]).stdout == "none=-1\n"
    assert not os.path.exists("rec")


@pytest.mark.parametrize(
    ("mistake", "words"),
    [
        ("pz_tag_int(NULL, 1)", "pz_tag was given a null or empty key"),
        ('pz_tag_text("key", NULL)', "pz_tag was given a null or empty text"),
        ('pz_set_attr_int("", 1)', "pz_set_attr was given a null or empty key"),
        ('pz_set_thread_name("")', "pz_set_thread_name was given a null or empty name"),
        ('pz_add_gpu_zone("g", 2, 1, 0, 0, 0, PZ_DEVICE_CLOCK)', "'g' ends before it starts"),
        ("pz_set_frame_history(0)", "1 to 1000000 frames, not 0"),
        ('pz_counter_group_start(pz_counter_group_open("cyles"))', "there is no event 'cyles'"),
        ('pz_stop_recording(); pz_start_recording(".", 0)', "already holds other files"),
    ],
)
def test_a_mistake_prints_one_message_and_the_program_goes_on(mistake, words):
    program = compiled(f"""
    #include <perfzone.h>
    int main(void)
    {{
        pz_start_recording(0, 0);
        for (int again = 0; again < 3; again++) {{
            pz_call call = pz_begin("zone");
            pz_end(call);
            {mistake};
        }}
        return 7;
    }}""")
    assert words in error_line(run([program], status=7))


def test_an_inline_function_has_the_same_zones_in_every_file():
    header = (
        '#include <perfzone.h>\n%s\ninline void f() { {PZ_ZONE("load");} {PZ_ZONE("solve");} }\n'
    )
    Path("other.cpp").write_text(header % 'void unused() { PZ_ZONE("x"); }' + "void g() { f(); }")
    source = header % "void g();" + "int main() { f(), g(); }"
    run([compiled(source, "other.cpp", "-O2", name="main.cpp")], env={"PERFZONE_OUTPUT": "rec"})
    assert outline(pz.load("rec")) == ["load", "solve"] * 2
