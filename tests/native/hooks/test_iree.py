"""IREE's call hook: under real IREE, and called as a run time that has it would."""

import json
import os
import re
import shlex
import sys
from pathlib import Path

import pytest
from helpers import PACKAGE, error_line, flat, needs, outline, perfzone, python, rows, run, script
from iree_runtime import csv_rows, preloaded, runtime

import perfzone as pz

TOOLS = Path(sys.executable).parent
PRODUCT = """
func.func @product(%a: tensor<256x256xf32>, %b: tensor<256x256xf32>) -> tensor<256x256xf32> {
  %zero = arith.constant dense<0.0> : tensor<256x256xf32>
  %c = linalg.matmul ins(%a, %b : tensor<256x256xf32>, tensor<256x256xf32>)
                     outs(%zero : tensor<256x256xf32>) -> tensor<256x256xf32>
  return %c : tensor<256x256xf32>
}
"""
DISPATCH = "product_dispatch_0_matmul_256x256x256_f32"

pytestmark = pytest.mark.unsanitized


def product_command(*, embedded=False):
    Path("product.mlir").write_text(PRODUCT)
    target = "--iree-hal-target-device=local", "--iree-hal-local-target-device-backends=llvm-cpu"
    linking = (
        "--iree-llvmcpu-target-cpu=generic",
        f"--iree-llvmcpu-link-embedded={str(embedded).lower()}",
    )
    run([TOOLS / "iree-compile", "product.mlir", *target, *linking, "-o", "product.vmfb"])
    inputs = "--input=256x256xf32=1", "--input=256x256xf32=2"
    return [TOOLS / "iree-run-module", "--module=product.vmfb", "--device=local-task", *inputs]


@needs("iree")
def test_a_real_matrix_product_shows_its_dispatch_statistics_and_csv():
    Path("csv").mkdir()
    settings = {
        "IREE_HOOK_OUTPUT_CSV": "csv",
        "IREE_HOOK_PERF_EVENT_TYPES": "page-faults,cpu-clock",
    }
    result = perfzone("run", "-o", "rec", "--iree", "--", *product_command(), env=settings)
    calls = rows(pz.load("rec"))
    assert "256x256xf32=[512 512" in result.stdout
    assert len(calls) > 1
    assert {call["name"] for call in calls} == {DISPATCH}
    assert f"  {DISPATCH}: {len(calls)} workgroups in " in result.stdout
    assert sum(
        map(int, re.findall(r"^  (\d+) matching calls", result.stdout, re.MULTILINE))
    ) == len(calls)
    assert re.search(
        r"^  correlation of duration_us vs. cpu-clock: \S+$", result.stdout, re.MULTILINE
    )
    assert list(csv_rows()[0]) == [
        "thread",
        "cpu",
        "node",
        "duration_us",
        "page-faults",
        "cpu-clock",
    ]
    assert sorted(
        (round(float(row["duration_us"]) * 1000), int(row["cpu-clock"])) for row in csv_rows()
    ) == sorted((call["duration_ns"], call["cpu-clock"]) for call in calls)


@needs("iree")
def test_real_iree_preloaded_by_hand_prints_at_exit_and_leaves_nothing():
    Path("csv").mkdir()
    printed = run(product_command(), env=preloaded(OUTPUT_CSV="csv")).stdout
    assert f"  {DISPATCH}: {len(csv_rows())} workgroups in " in printed
    assert "Statistics for thread " in printed
    assert not [name for name in os.listdir("tmp") if not name.startswith("iree_dylib")]


@needs("iree")
def test_irees_python_run_time_has_its_workgroups_recorded():
    product_command()
    program = script("""
    import iree.runtime, numpy
    module = iree.runtime.load_vm_flatbuffer_file("product.vmfb", driver="local-sync")
    ones = numpy.ones((256, 256), numpy.float32)
    with pz.zone("infer"):
        print(module.product(ones, ones).to_host()[0, 0])
    """)
    printed = perfzone("run", "-o", "rec", "--iree", program).stdout
    infer, *workgroups = outline(pz.load("rec"))
    assert (infer, set(workgroups)) == ("infer", {f"infer/{DISPATCH}"})
    assert printed.startswith(f"256.0\nDispatches:\n  {DISPATCH}: {len(workgroups)} workgroups in ")


@needs("iree")
def test_an_embedded_module_is_explained():
    result = perfzone("run", "--iree", "--", *product_command(embedded=True))
    assert "--iree-llvmcpu-link-embedded=false" in result.stderr


def test_every_library_version_gives_its_names_or_else_an_ordinal():
    known = "for (int version = 3; version <= 6; version++) workgroup(version, 1, version % 2, 0)"
    program = runtime(
        f"{known}; workgroup(5, 0, 1, 0), workgroup(7, 1, 0, 0), workgroup(6, 1, 2, 0)"
    )
    perfzone("run", "-o", "rec", "--iree", "--", program, status=7)
    names = ["second", "first", "second", "first", "module#1", "module#0", "module#2"]
    assert pz.load("rec").calls()["name"].to_pylist() == names


def test_the_variables_shape_the_statistics_and_threads_of_one_name_keep_their_files():
    Path("csv").mkdir()
    program = runtime("workers()")
    settings = {
        "FILTER_NAME": "second",
        "BUCKET_COUNT": "2",
        "OUTPUT_CSV": "csv",
        "PERF_EVENT_TYPES": "cpu-clock",
    }
    result = run([program], env=preloaded(**settings), status=7)
    assert (
        result.stdout.count("Statistics for thread a/worker:\n  4 matching calls, of which:") == 2
    )
    assert len(re.findall(r"^    2-ile means: \S+ \S+$", result.stdout, re.MULTILINE)) == 4
    assert result.stdout.count("conditional probability of duration_us 2-ile") == 2
    assert sorted(os.listdir("csv")) == ["iree_hook_a_worker-2.csv", "iree_hook_a_worker.csv"]
    assert len(csv_rows()) == 8
    without = run([program], env=preloaded(**settings, NO_PROBABILITY_TABLE=""), status=7)
    assert "conditional" not in without.stdout


def test_the_warm_up_counts_from_each_threads_first_call():
    program = runtime("usleep(300000), workgroup(6, 1, 0, 300000), workgroup(6, 1, 1, 0)")
    perfzone(
        "run",
        "-o",
        "rec",
        "--iree",
        "--",
        program,
        env={"IREE_HOOK_SKIP_START_MS": "200.5"},
        status=7,
    )
    assert list(flat(pz.load("rec"))) == ["second"]


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("BUCKET_COUNT", "0"),
        ("BUCKET_COUNT", "2.5"),
        ("BUCKET_COUNT", "99999999999999999999"),
        ("GAMMA", "nan"),
        ("GAMMA", "0.5\x1b"),
        ("SKIP_START_MS", "soon"),
        ("SKIP_START_MS", "-1"),
        ("OUTPUT_CSV", "nowhere"),
    ],
)
def test_a_malformed_variable_gives_one_message_and_the_statistics(name, value):
    result = run([runtime("workers()")], env=preloaded(**{name: value}), status=7)
    assert result.stdout.count("8 matching calls") == 2
    assert result.stderr.count(f"perfzone: IREE_HOOK_{name} is ") == 1


def test_an_unknown_event_is_left_out_and_the_others_are_counted():
    environment = preloaded(PERF_EVENT_TYPES="page-faults,cyles, =,task-clock")
    result = run([runtime("workers()")], env=environment, status=7)
    series = re.findall(r"^  (\S+):$", result.stdout, re.MULTILINE)
    assert series == ["duration_us", "page-faults", "task-clock"] * 2
    assert result.stderr.count("of IREE_HOOK_PERF_EVENT_TYPES is left out") == 2
    assert "there is no event 'cyles'" in result.stderr


def test_the_static_library_gives_a_run_time_the_hook_with_no_preloading():
    library = shlex.split(perfzone("config", "--libs", "--static").stdout)
    wanted = "-Wl,-u,iree_hal_executable_library_call_hook_begin"
    program = runtime("workers()", "-static", wanted, *library)
    printed = run([program], env=preloaded() | {"LD_PRELOAD": ""}, status=7).stdout
    assert printed.count("8 matching calls") == 2


def test_with_nowhere_to_record_the_program_runs_on():
    result = run([runtime("workers()")], env=preloaded() | {"TMPDIR": "nowhere"}, status=7)
    assert "Set TMPDIR" in error_line(result)


def test_a_filter_that_matches_nothing_is_explained():
    result = run([runtime("workers()")], env=preloaded(FILTER_NAME="fir"), status=7)
    assert "no workgroup is named 'fir'" in error_line(result)
    assert not os.listdir("tmp")


def test_the_events_are_listed_at_once():
    result = run([runtime("")], env=preloaded(LIST_EVENT_TYPES="1"))
    listed = dict(line.split(None, 1) for line in result.stdout.partition("\n\n")[0].splitlines())
    countable = json.loads(perfzone("events", "--format", "json").stdout)["events"]
    assert listed["page-faults"] == "Page faults, minor and major"
    ours = {event["name"] for event in countable if event["kind"] not in ("libpfm4", "perf")}
    assert set(listed) == ours - {"allocated-bytes", "allocations"}  # Those need their own preload.


def test_other_look_ups_still_go_by_their_caller():
    """A library that wraps a function finds the next one, and not itself."""
    Path("wrapper.c").write_text("""
    #define _GNU_SOURCE
    #include <dlfcn.h>
    int getppid(void) { return dlsym(RTLD_NEXT, "getppid") == (void *)getppid ? -1 : 12345; }
    """)
    run(["cc", "-shared", "-fPIC", "wrapper.c", "-o", "wrapper.so"])
    libraries = f"{PACKAGE}/lib/libperfzone_iree.so:./wrapper.so"
    assert python("print(os.getppid())", env={"LD_PRELOAD": libraries}).stdout == "12345\n"


def test_the_hook_joins_a_recording_that_is_running():
    program = runtime(
        '__attribute__((weak)) void pz_begin(const char *); pz_begin("main");'
        'workgroup(6, 1, 0, 0); if (chdir("tmp")) return 1'
    )
    printed = run([program], env={**preloaded(), "PERFZONE_OUTPUT": "rec"}, status=7).stdout
    assert "first: 1 workgroup" in printed
    assert len(pz.load("rec").report().as_dict()["processes"]) == 1
