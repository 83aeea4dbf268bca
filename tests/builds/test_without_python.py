"""What a machine with no Python gets: the libraries that CMake builds and installs by itself."""

import json
import os
import shlex
import shutil
import sys
from pathlib import Path

import pytest
from helpers import ROOT, run
from iree_runtime import STATUS, csv_rows, preloaded, runtime, runtime_source
from toolchains import STATIC, package_of

WITH_TOOLS = {"PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}"}
PROGRAM = (ROOT / "tests/support/one_region.cpp").read_text()
PROJECT = """
cmake_minimum_required(VERSION 3.20)
project(user CXX)
find_package(perfzone 0.1 REQUIRED)
foreach(target perfzone static)
  add_executable(with_${target} program.cpp)
  target_link_libraries(with_${target} perfzone::${target})
  install(TARGETS with_${target})
endforeach()
"""


@pytest.mark.parametrize("build", ["no-python", "wheel"])
def test_the_prefix_serves_cmake_and_pkg_config_wherever_it_is_put(build):
    prefix = Path("moved").absolute()
    for part in "include", "lib":
        shutil.copytree(package_of(build) / part, prefix / "perfzone" / part)
    Path("program.cpp").write_text(PROGRAM)
    Path("CMakeLists.txt").write_text(PROJECT)
    run(["cmake", "-B", "objects", "-G", "Ninja", f"-DCMAKE_PREFIX_PATH={prefix}"], env=WITH_TOOLS)
    run(["cmake", "--build", "objects"], env=WITH_TOOLS)
    run(["cmake", "--install", "objects", "--prefix", "."], env=WITH_TOOLS)
    where = {"PKG_CONFIG_PATH": f"{prefix}/perfzone/lib/pkgconfig"}
    for package in "perfzone", "perfzone-static":
        flags = shlex.split(run(["pkg-config", "--cflags", "--libs", package], env=where).stdout)
        run(["c++", "program.cpp", *flags, "-o", f"bin/{package}"])
    lines = [json.loads(run([each], env={"PATH": ""}).stdout) for each in Path("bin").iterdir()]
    assert [line["num_traversed_edges"] for line in lines] == [[3]] * 4


def assert_reports_by_itself(program, environment):
    os.mkdir("csv")
    settings = {"IREE_HOOK_OUTPUT_CSV": "csv", "IREE_HOOK_PERF_EVENT_TYPES": "task-clock"}
    result = run([program], env=environment | settings, status=STATUS)
    assert result.stdout.count("a/worker:\n  8 matching calls") == 2
    assert result.stdout.count("conditional probability of duration_us 16-ile") == 2
    assert [row["thread"] for row in csv_rows()] == ["a/worker"] * 16
    assert not result.stderr
    assert not os.listdir("tmp")


def test_two_libraries_are_all_that_irees_hook_needs():
    assert sorted(os.listdir(package_of("no-python"))) == ["include", "lib"]
    os.makedirs("board/lib")
    for library in "libperfzone.so", "libperfzone_iree.so":
        shutil.copy(package_of("no-python") / "lib" / library, "board/lib")
    program = runtime("workers()")
    assert_reports_by_itself(program, preloaded("board"))
    assert "page-faults" in run([program], env=preloaded("board", LIST_EVENT_TYPES="1")).stdout


@pytest.mark.parametrize("toolchain", STATIC, ids=str)
def test_a_static_run_time_has_irees_hook_built_in(toolchain):
    Path("runtime.c").write_text(runtime_source("workers()"))
    wanted = "-Wl,-u,iree_hal_executable_library_call_hook_begin"
    program = toolchain.compile("runtime.c", "./runtime", wanted)
    assert_reports_by_itself(program, preloaded() | {"LD_PRELOAD": ""})
