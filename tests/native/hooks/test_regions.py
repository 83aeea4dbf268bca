"""DynoGraph's hooks, from programs that know nothing of perfzone."""

import json
import os
import sys
from pathlib import Path

import pytest
from helpers import (
    PERFZONE,
    ROOT,
    compiled,
    error_line,
    mpiexec,
    needs,
    outline,
    perfzone,
    rows,
    run,
    strict_json,
)

import perfzone as pz

OPENMP = """
#include <hooks_c.h>
#include <omp.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

int main(void)
{
    int rank = getenv("PMI_RANK") ? atoi(getenv("PMI_RANK")) : 0;
    hooks_set_attr_str("graph", "a \\"b\\"\\n");
    hooks_set_attr_f64("scale", 2), hooks_set_attr_u64("seed", -1);
    hooks_set_attr_i64("rank", rank), hooks_set_attr_i64("time_ms", -1);
    for (int trial = 0; trial < 3; trial++) {
        hooks_set_attr_i64("trial", trial);
        hooks_traverse_edges(999);
        hooks_region_begin("search");
#pragma omp parallel
        {
            int pages = 300 * (1 + omp_get_thread_num());
            char *memory = mmap(0, pages * 65536, 3, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
            madvise(memory, pages * 65536, MADV_NOHUGEPAGE);
            for (int page = 0; page < pages; page++) {
                ((volatile char *)memory)[page * 65536] = 1;
                hooks_traverse_edges(trial < 2);
            }
        }
        usleep(2000);
        if (trial == 0 && rank < 2)
            hooks_set_stat_i64("found", 5);
        hooks_region_end();
    }
}
"""
FAULTS, CLOCK, MINOR = (
    "PERF_COUNT_SW_PAGE_FAULTS",
    "PERF_COUNT_SW_TASK_CLOCK",
    "PERF_COUNT_SW_PAGE_FAULTS_MIN",
)
SETTINGS = {
    "OMP_NUM_THREADS": "2",
    "OMP_WAIT_POLICY": "passive",
    "HOOKS_FILENAME": "lines",
    "PERF_EVENT_NAMES": f"{FAULTS} {CLOCK} {MINOR}",
    "PERF_GROUP_SIZE": "2",
}


def lines_in(file):
    return [strict_json(line) for line in Path(file).read_text().splitlines()]


@pytest.mark.unsanitized
def test_two_threads_give_the_specified_lines_and_trials_rotate():
    Path("lines").write_text("{}\n")
    run([compiled(OPENMP, "-fopenmp")], env=SETTINGS)
    _, first, second, third = lines_in("lines")
    assert all(list(line) == sorted(line) for line in (first, second, third))
    for counts in (first.pop(FAULTS), second.pop(MINOR), third.pop(FAULTS)):
        assert [count // 100 for count in counts] == [3, 6]
    assert all(ns > 0 for line in (first, third) for ns in line.pop(CLOCK))
    assert all(2 <= line.pop("time_ms") < 60_000 for line in (first, second, third))
    common = {"MUX": False, "graph": 'a "b"\n', "rank": 0, "region_name": "search"}
    common |= {"scale": 2.0, "seed": 2**64 - 1}
    assert first == {**common, "trial": 0, "num_traversed_edges": [300, 600], "found": 5}
    assert second == {**common, "trial": 1, "num_traversed_edges": [300, 600]}
    assert third == {**common, "trial": 2}
    assert '"scale":2.0,' in Path("lines").read_text()


@pytest.mark.parametrize(("switch", "edges"), [("-D", [7]), ("-U", None)])
def test_the_benchmarks_macros_count_edges_if_they_are_enabled(switch, edges):
    source = """
        #include <dynograph_edge_count.h>
        #include <hooks_c.h>
        int main(void)
        {
            hooks_region_begin("search");
            DYNOGRAPH_EDGE_COUNT_TRAVERSE_EDGE();
            DYNOGRAPH_EDGE_COUNT_TRAVERSE_MULTIPLE_EDGES(6);
            hooks_region_end();
        }
    """
    run([compiled(source, f"{switch}ENABLE_DYNOGRAPH_EDGE_COUNT")], env={"HOOKS_FILENAME": "lines"})
    (line,) = lines_in("lines")
    assert line.get("num_traversed_edges") == edges


@pytest.mark.parametrize("pretty", [False, True])
def test_a_recording_exports_the_very_same_lines(pretty):
    settings = {**SETTINGS, "HOOKS_PRETTY_PRINT": str(int(pretty))}
    perfzone("run", "-o", "rec", "--", compiled(OPENMP, "-fopenmp"), env=settings)
    options = ["--pretty"] if pretty else []
    printed = perfzone("export", "rec", "--format", "regions", *options).stdout
    assert printed == Path("lines").read_text()
    assert printed.startswith('{\n  "MUX": false,\n' if pretty else '{"MUX":false,')
    assert [call["tag.num_traversed_edges"] for call in rows(pz.load("rec"))] == [900, 900, None]


@needs("mpi4py")
@pytest.mark.unsanitized
def test_under_four_ranks_every_key_is_an_array_by_rank():
    job = [*mpiexec(4), compiled(OPENMP, "-fopenmp")]
    run(job, env=SETTINGS)
    first, _, third = lines_in("lines")
    assert sorted(os.listdir()) == ["lines", "program", "program.c"]
    assert (first["rank"], first["found"]) == ([0, 1, 2, 3], [5, 5, None, None])
    assert (first["num_traversed_edges"], third["region_name"]) == (
        [[300, 600]] * 4,
        ["search"] * 4,
    )
    assert [[count // 100 for count in counts] for counts in first[FAULTS]] == [[3, 6]] * 4

    os.remove("lines")
    perfzone("run", "-o", "rec", "--", *job, env=SETTINGS)
    assert perfzone("export", "rec", "--format", "regions").stdout == Path("lines").read_text()


USE = """
int main()
{
    Hooks &hooks = Hooks::getInstance();
    hooks.set_attr("i", int64_t(-1)), hooks.set_attr("u", uint64_t(1)), hooks.set_attr("d", 0.5);
    hooks.set_attr("s", std::string(40, 's')), hooks.set_stat("S", std::string("t"));
    hooks.set_stat("I", int64_t(-2)), hooks.set_stat("U", uint64_t(2)), hooks.set_stat("D", 1e30);
    hooks.region_begin("insert");
    hooks.traverse_edges(7);
    hooks.region_end();
}
"""
DECLARED_ONLY = """
#include <cstdint>
#include <string>
using std::string;
struct Hooks {
    static Hooks &getInstance();
    void region_begin(string), region_end(), traverse_edges(uint64_t);
    void set_attr(string, int64_t), set_attr(string, uint64_t), set_attr(string, double);
    void set_stat(string, int64_t), set_stat(string, uint64_t), set_stat(string, double);
    void set_attr(string, string), set_stat(string, string);
};
"""


@pytest.mark.parametrize("header", ["#include <hooks.h>", DECLARED_ONLY], ids=["ours", "relinked"])
def test_the_class_works_from_our_header_or_by_relinking(header):
    result = run([compiled(header + USE, "-std=c++11", name="program.cpp")])
    line = json.loads(result.stdout)
    assert line.pop("time_ms") >= 0
    assert line == {
        "i": -1,
        "u": 1,
        "d": 0.5,
        "s": "s" * 40,
        "I": -2,
        "U": 2,
        "D": 1e30,
        "S": "t",
        "region_name": "insert",
        "num_traversed_edges": [7],
    }
    assert "HOOKS_FILENAME is not set" in result.stderr


@pytest.mark.parametrize(
    ("inside", "after", "settings", "words"),
    [
        ('hooks_region_begin("b"), hooks_region_end()', "", {}, "regions do not nest"),
        ("", "hooks_region_end()", {}, "no region open"),
        ("", 'hooks_region_begin(""), hooks_region_end()', {}, "null or empty name"),
        ("", "hooks_region_begin(0), hooks_region_end()", {}, "null or empty name"),
        ('hooks_set_attr_str("k", 0)', "", {}, "null or empty text"),
        ("", "", {"PERF_GROUP_SIZE": "0"}, "PERF_GROUP_SIZE is a number from 1"),
        ("", "", {"PERF_GROUP_SIZE": "four"}, "PERF_GROUP_SIZE is a number from 1"),
        ("", "", {"PERF_EVENT_NAMES": f"PERF_COUNT_HW_NO {CLOCK}"}, "no event 'PERF_COUNT_HW_NO'"),
    ],
)
def test_a_mistake_prints_one_message_and_the_lines_stay_right(inside, after, settings, words):
    program = compiled(f"""
    #include <hooks_c.h>
    int main(void)
    {{
        for (int again = 0; again < 2; again++) {{
            hooks_region_begin("a");
            {inside};
            hooks_traverse_edges(1);
            hooks_region_end();
            {after};
        }}
    }}""")
    assert words in error_line(run([program], env={"HOOKS_FILENAME": "lines", **settings}))
    lines = lines_in("lines")
    assert [(line["region_name"], line["num_traversed_edges"]) for line in lines] == [
        ("a", [1])
    ] * 2
    if "PERF_EVENT_NAMES" in settings:
        assert (lines[0]["PERF_COUNT_HW_NO"], lines[0][CLOCK][0] > 0) == ([None], True)


def test_a_file_that_cannot_be_written_does_not_stop_the_program():
    result = run([compiled(OPENMP, "-fopenmp")], env={"HOOKS_FILENAME": "nowhere/lines"})
    assert "nowhere/lines: No such file" in error_line(result)


def test_pythons_zones_export_as_regions():
    with pz.record("rec"):
        pz.set_attrs(trial=2)
        with pz.zone("outer", time_ms="mine"), pz.zone("inner"):
            pz.count("num_traversed_edges", 12)
        pz.set_attrs(trial=None)
    perfzone("export", "rec", "-o", "lines.jsonl")
    (inner, outer), calls = lines_in("lines.jsonl"), rows(pz.load("rec"))
    assert (inner["region_name"], inner["trial"], inner["num_traversed_edges"]) == (
        "inner",
        2,
        [12],
    )
    assert (outer["time_ms"], outer["task-clock"]) == (
        calls[0]["duration_ns"] / 1e6,
        [calls[0]["task-clock"]],
    )
    assert (outer["MUX"], "num_traversed_edges" in outer) == (False, False)


@pytest.mark.unsanitized
def test_the_search_example_counts_every_edge_on_both_threads_under_pythons_zones():
    settings = {**SETTINGS, "PERF_EVENT_NAMES": CLOCK}
    run(
        [*PERFZONE, "run", "-o", "rec", "--", sys.executable, ROOT / "examples/bfs.py", 20_000],
        env=settings,
    )
    assert {"trial/search", "trial/search/level"} < set(outline(pz.load("rec")))
    lines = lines_in("lines")
    assert [sum(line["num_traversed_edges"]) for line in lines] == [20_000 * 16] * 8
    assert all(len(line[CLOCK]) == 2 and None not in line[CLOCK] for line in lines)


@pytest.mark.unsanitized
def test_a_forked_child_does_not_wait_for_its_parents_team():
    source = """
    #include <hooks_c.h>
    #include <omp.h>
    #include <sys/wait.h>
    #include <unistd.h>
    static void region(const char *name) { hooks_region_begin(name), hooks_region_end(); }
    int main(void)
    {
        region("parent");
        if (!fork())
            alarm(20), region("child");
        wait(NULL);
        return omp_in_parallel();
    }"""
    run([compiled(source, "-fopenmp")], env=SETTINGS)
    parent, child = map(json.loads, Path("lines").read_text().splitlines())
    assert (parent[CLOCK].count(None), child[CLOCK].count(None)) == (0, 1)
