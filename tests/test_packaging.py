"""The sdist and the wheel, installed and used from Python, C, C++, pkg-config and CMake."""

import os
import shlex
import shutil
import sys
from pathlib import Path

import pytest
from helpers import ROOT, outline, run, script

import perfzone as pz

LIBRARY = """
#include <perfzone.h>
#ifdef __cplusplus
#include <hooks.h>
extern "C"
#endif
void work(void) { PZ_ZONE("native"); }
"""
PROJECT = """
cmake_minimum_required(VERSION 3.20)
project(user C CXX)
find_package(perfzone 0.1 REQUIRED)
foreach(ending c cpp)
  add_library(by_cmake_${ending} SHARED work.${ending})
  target_compile_options(by_cmake_${ending} PRIVATE -Wall -Wextra -pedantic -Werror)
  target_link_libraries(by_cmake_${ending} PRIVATE perfzone::perfzone)
endforeach()
"""


@pytest.mark.extras
def test_a_wheel_built_from_the_sdist_works_where_it_is_installed():
    tools = {"PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}"}
    run(
        [sys.executable, "-m", "build", "--no-isolation", "-o", "dist", ROOT],
        env=tools,
        timeout=280,
    )
    run(["auditwheel", "repair", "-w", "repaired", *Path("dist").glob("*.whl")], env=tools)
    (wheel,) = Path("repaired").glob("*manylinux*.whl")
    run([sys.executable, "-m", "pip", "install", "--no-deps", "--no-index", "-t", "site", wheel])
    for shipped in ("py.typed", "_marks.pyi", "include/perfzone.h"):
        assert Path("site/perfzone", shipped).is_file()
    assert list(Path("site").glob("*.dist-info/licenses/LICENSE"))

    program = script("with pz.zone('x'):\n    print(open('/proc/self/maps').read())")
    result = run(["site/bin/perfzone", "run", program], env={"PYTHONPATH": "site", "PATH": ""})
    assert os.path.abspath("site/perfzone/lib/libperfzone.so") in result.stdout
    assert "1 call of 1 zone" in result.stderr

    def config(*options):
        return run(
            ["site/bin/perfzone", "config", *options], env={"PYTHONPATH": "site"}
        ).stdout.strip()

    ways = {"config": config("--cflags", "--libs")}
    if shutil.which("pkg-config"):
        where = {"PKG_CONFIG_PATH": config("--pkg-config-dir")}
        ways["pkg"] = run(["pkg-config", "--cflags", "--libs", "perfzone"], env=where).stdout
    for ending, compiler in (("c", "cc"), ("cpp", "c++")):
        Path(f"work.{ending}").write_text(LIBRARY)
        for way, flags in ways.items():
            strict = "-Wall", "-Wextra", "-pedantic", "-Werror", "-shared", "-fPIC"
            run(
                [
                    compiler,
                    *strict,
                    f"work.{ending}",
                    *shlex.split(flags),
                    "-o",
                    f"libby_{way}_{ending}.so",
                ]
            )
    Path("CMakeLists.txt").write_text(PROJECT)
    run(["cmake", "-G", "Ninja", f"-Dperfzone_DIR={config('--cmake-dir')}", "."], env=tools)
    run(["cmake", "--build", "."], env=tools)

    program = script("""
    import ctypes, glob
    for library in glob.glob("./libby_*.so"):
        with pz.zone("python"):
            ctypes.CDLL(library).work()
    """)
    run(["site/bin/perfzone", "run", "-o", "rec", program], env={"PYTHONPATH": "site"})
    assert outline(pz.load("rec")) == ["python", "python/native"] * (2 + 2 * len(ways))
