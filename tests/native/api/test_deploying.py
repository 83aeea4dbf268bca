"""Programs that are built with CMake or pkg-config, installed, and moved away from perfzone."""

import json
import os
import shlex
import shutil
import sys
from pathlib import Path

import pytest
from helpers import PACKAGE, ROOT, compiled, error_line, outline, perfzone, run

import perfzone as pz

pytestmark = pytest.mark.unsanitized

WITH_TOOLS = {"PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}"}
PROGRAM = (ROOT / "tests/support/one_region.cpp").read_text()
PROJECT = """
cmake_minimum_required(VERSION 3.21)
project(user CXX)
find_package(perfzone REQUIRED)
add_library(main OBJECT program.cpp)
target_link_libraries(main PRIVATE perfzone::perfzone)
foreach(name in_place carried built_in all_static)
  add_executable(${name} $<TARGET_OBJECTS:main>)
  install(TARGETS ${name})
endforeach()

target_link_libraries(in_place perfzone::perfzone)

target_link_libraries(carried perfzone::perfzone)
set_target_properties(carried PROPERTIES INSTALL_RPATH "$ORIGIN/../lib")
install(IMPORTED_RUNTIME_ARTIFACTS perfzone::perfzone DESTINATION lib)

target_link_libraries(built_in perfzone::static)
target_link_libraries(all_static perfzone::static -static)
"""


def assert_records_alone(program):
    variables = {"PATH": "", "PERFZONE_OUTPUT": "rec", "HOOKS_FILENAME": "rec.json"}
    assert not run([program], env=variables).stderr
    assert outline(pz.load("rec")) == ["main", "main/search"]
    assert json.loads(Path("rec.json").read_text())["num_traversed_edges"] == [3]
    shutil.rmtree("rec")
    os.remove("rec.json")


def test_installed_programs_start_here_and_where_perfzone_is_not():
    package = Path("a package").absolute()
    for part in "include", "lib":
        shutil.copytree(PACKAGE / part, package / part)
    Path("program.cpp").write_text(PROGRAM)
    Path("CMakeLists.txt").write_text(PROJECT)
    found_by = f"-Dperfzone_DIR={package}/lib/cmake/perfzone"
    run(["cmake", "-B", "objects", "-G", "Ninja", found_by], env=WITH_TOOLS)
    run(["cmake", "--build", "objects"], env=WITH_TOOLS)
    run(["cmake", "--install", "objects", "--prefix", "prefix"], env=WITH_TOOLS)
    shutil.rmtree("objects")

    assert_records_alone("prefix/bin/in_place")
    perfzone("run", "-o", "run", "--", "prefix/bin/in_place")
    assert outline(pz.load("run")) == ["main", "main/search"]

    shutil.rmtree(package)
    os.rename("prefix", "board")
    assert_records_alone("board/bin/carried")
    shutil.rmtree("board/lib")
    assert_records_alone("board/bin/built_in")
    assert_records_alone("board/bin/all_static")


def assert_needs_no_file_of_perfzones(flags):
    Path("program.cpp").write_text(PROGRAM)
    run(["c++", "program.cpp", *shlex.split(flags), "-o", "program"])
    assert "perfzone" not in run(["readelf", "-d", "program"]).stdout
    assert_records_alone("./program")


@pytest.mark.parametrize("kind", ["", "-static-pie"])
def test_the_static_flags_build_perfzone_in(kind):
    flags = perfzone("config", "--cflags", "--libs", "--static").stdout
    assert_needs_no_file_of_perfzones(f"{kind} {flags}")


def test_static_is_about_the_libraries():
    assert "goes with --libs" in error_line(perfzone("config", "--cflags", "--static", status=2))


@pytest.mark.extras
@pytest.mark.skipif(not shutil.which("pkg-config"), reason="pkg-config is not on the PATH")
@pytest.mark.parametrize(
    ("kind", "query"),
    [("", "perfzone-static"), ("-static-pie", "perfzone-static"), ("-static", "--static perfzone")],
)
def test_so_do_those_of_pkg_config(kind, query):
    where = {"PKG_CONFIG_PATH": perfzone("config", "--pkg-config-dir").stdout.strip()}
    flags = run(["pkg-config", "--cflags", "--libs", *query.split()], env=where).stdout
    assert_needs_no_file_of_perfzones(f"{kind} {flags}")


EVERY_FUNCTION = """
#include <hooks_c.h>
int main(void)
{
    uint64_t edges = 0;
    void (*end)(void) = hooks_region_end;
    hooks_set_attr_i64("a", -1), hooks_set_attr_u64("b", 1), hooks_set_attr_f64("c", 0.5);
    hooks_set_stat_i64("d", -1), hooks_set_stat_u64("e", 1), hooks_set_stat_f64("f", 0.5);
    hooks_set_attr_str("g", "text"), hooks_set_stat_str("h", "text");
    hooks_region_begin("search");
    hooks_traverse_edges(edges++);
    end();
    return edges != 1;
}
"""


@pytest.mark.parametrize(
    ("source", "name", "standard"),
    [(EVERY_FUNCTION, "program.c", "c99"), (PROGRAM, "program.cpp", "c++11")],
    ids=["functions", "class"],
)
def test_dynographs_headers_can_be_compiled_away(source, name, standard):
    strict = f"-std={standard}", "-Wpedantic", "-Wconversion", "-Wshadow"
    program = compiled(source, *strict, "-DPERFZONE_DISABLE", name=name, link=False)
    result = run([program], env={"HOOKS_FILENAME": "lines", "PERFZONE_OUTPUT": "rec"})
    assert not result.stdout + result.stderr
    assert sorted(os.listdir()) == ["program", name]
