"""The wheel, built from the sdist: its tag, its contents, and its use from Python, C and C++.

The demo is also run from a wheel that pip builds from a git URL.
"""

import os
import platform
import re
import shlex
import sys
import sysconfig
import tomllib
from pathlib import Path

import pytest
from helpers import PACKAGE, ROOT, outline, run, script
from toolchains import package_of, wheel

import perfzone as pz

WITH_TOOLS = {"PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}"}
WITHOUT_TOOLS = {"PATH": ""}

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


def environment_with(package, root):
    """A new virtual environment, which borrows only the dependencies from this one."""
    run([sys.executable, "-m", "venv", "--without-pip", root])
    pip = sys.executable, "-m", "pip", "--python", root / "bin/python"
    run([*pip, "install", "--no-deps", "--no-index", package], env=WITHOUT_TOOLS)
    (packages,) = root.glob("lib/python*/site-packages")
    (packages / "borrowed.pth").write_text(sysconfig.get_path("purelib"))
    return root


@pytest.fixture(scope="module")
def environment(tmp_path_factory):
    return environment_with(wheel(), tmp_path_factory.mktemp("environment"))


@pytest.fixture
def installed(environment):
    """Runs the installed command, with no compiler or anything else on the PATH."""
    return lambda *arguments: run([environment / "bin/perfzone", *arguments], env=WITHOUT_TOOLS)


def test_auditwheel_finds_that_it_needs_no_more_than_glibc_2_28():
    assert wheel().name.endswith(f"-manylinux_2_28_{platform.machine()}.whl")
    words = run(["auditwheel", "show", wheel()], env=WITH_TOOLS).stdout.split()
    assert int(words[words.index("tag:") + 1].split("_")[2]) <= 28
    assert not list(package_of("wheel").parent.glob("*.libs"))  # It had no library to bundle.


def test_it_looks_for_libraries_only_inside_itself():
    libraries = package_of("wheel").rglob("*.so")
    paths = re.findall(r"R(?:UN)?PATH.*\[(.*)\]", run(["readelf", "-d", *libraries]).stdout)
    assert sorted(paths) == ["$ORIGIN", "$ORIGIN", "$ORIGIN/lib", "$ORIGIN/lib"]


def test_it_ships_its_types_headers_and_licence():
    package = package_of("wheel")
    libraries = "lib/libperfzone_iree.so", "lib/libperfzone.a", "lib/pkgconfig/perfzone-static.pc"
    for shipped in ("py.typed", "_marks.pyi", "include/perfzone.h", *libraries):
        assert (package / shipped).is_file()
    assert list(package.parent.glob("*.dist-info/licenses/LICENSE"))


def test_it_finds_its_thread_local_variables_as_quickly_as_a_native_build():
    """CMake leaves out, without a word, the flags that a compiler refuses."""
    for package in PACKAGE, package_of("wheel"):
        assert "TLSDESC" in run(["readelf", "-rW", package / "lib/libperfzone.so"]).stdout


def check_the_demo(environment):
    """Runs the README's two commands, on a part of the standard library."""
    assert list(environment.glob("lib/python*/site-packages/perfzone/demo.py"))
    command, sources = environment / "bin/perfzone", Path(sysconfig.get_path("stdlib"), "encodings")
    files = len(list(sources.glob("*.py")))
    record = [command, "run", "-o", "demo.pz", "-m", "perfzone.demo", sources]
    assert run(record, env=WITHOUT_TOOLS).stdout == f"Compiled {files} files\n"
    assert len(pz.load("demo.pz").calls("compile")) == files
    assert "compile" in run([command, "explain", "demo.pz", "compile"], env=WITHOUT_TOOLS).stdout


def test_the_demo_runs_outside_the_checkout(environment):
    check_the_demo(environment)


def test_the_demo_runs_from_a_git_url(tmp_path):
    # A new repository has the files as they are now, whether or not they have been committed.
    repository, no_settings = tmp_path / "perfzone.git", {"GIT_CONFIG_GLOBAL": os.devnull}
    git = "git", f"--git-dir={repository}", f"--work-tree={ROOT}"
    author = "-c", "user.name=Test", "-c", "user.email=test@example.org"
    run(["git", "init", "--bare", repository], env=no_settings)
    run([*git, "add", "--all"], env=no_settings)
    run([*git, *author, "commit", "--message", "Copy the checkout"], env=no_settings)

    # This is how pip builds a package that it installs. It compiles sooner without optimisation.
    options = "--no-deps", "--no-index", "--no-build-isolation", "-C", "cmake.build-type=Debug"
    build = [sys.executable, "-m", "pip", "wheel", "--no-cache-dir", *options]
    run([*build, f"git+{repository.as_uri()}"], env=WITH_TOOLS, timeout=1200)
    (built,) = Path().glob("perfzone-*.whl")
    check_the_demo(environment_with(built, tmp_path / "environment"))


def test_a_program_loads_the_installed_library(installed, environment):
    program = script("with pz.zone('x'):\n    print(open('/proc/self/maps').read())")
    (library,) = environment.glob("lib/python*/site-packages/perfzone/lib/libperfzone.so")
    assert str(library) in installed("run", program).stdout


def test_its_sampler_runs(installed):
    assert "ok stacks the sampler has read" in " ".join(installed("doctor").stdout.split())


def test_libraries_build_against_it_by_its_flags_pkg_config_and_cmake(installed):
    def config(*options):
        return installed("config", *options).stdout.strip()

    where = {"PKG_CONFIG_PATH": config("--pkg-config-dir")}
    ways = {
        "config": config("--cflags", "--libs"),
        "pkg": run(["pkg-config", "--cflags", "--libs", "perfzone"], env=where).stdout,
    }
    strict = "-Wall", "-Wextra", "-pedantic", "-Werror", "-shared", "-fPIC"
    for ending, compiler in (("c", "cc"), ("cpp", "c++")):
        Path(f"work.{ending}").write_text(LIBRARY)
        for way, flags in ways.items():
            output = f"libby_{way}_{ending}.so"
            run([compiler, *strict, f"work.{ending}", *shlex.split(flags), "-o", output])
    Path("CMakeLists.txt").write_text(PROJECT)
    run(["cmake", "-G", "Ninja", f"-Dperfzone_DIR={config('--cmake-dir')}", "."], env=WITH_TOOLS)
    run(["cmake", "--build", "."], env=WITH_TOOLS)

    program = script("""
    import ctypes, glob
    for library in glob.glob("./libby_*.so"):
        with pz.zone("python"):
            ctypes.CDLL(library).work()
    """)
    installed("run", "-o", "rec", program)
    assert outline(pz.load("rec")) == ["python", "python/native"] * 6


def test_cibuildwheel_would_build_for_the_pythons_that_record():
    options = "--print-build-identifiers", "--platform", "linux", "--archs", "all"
    result = run(["cibuildwheel", *options], env=WITH_TOOLS, cwd=ROOT)
    assert set(result.stdout.split()) == {
        f"cp{python}-{system}_{machine}"
        for python in ("311", "312", "313", "314", "314t", "315", "315t")
        for system in ("manylinux", "musllinux")
        for machine in ("x86_64", "aarch64")
    }


def test_the_wheel_passes_the_test_that_cibuildwheel_would_run(environment):
    settings = tomllib.loads((ROOT / "pyproject.toml").read_text())["tool"]["cibuildwheel"]
    command = settings["test-command"].format(project=shlex.quote(str(ROOT)))
    result = run(["/bin/sh", "-c", command], env={"PATH": str(environment / "bin")})
    assert "tokenize" in result.stderr
