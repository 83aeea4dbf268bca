"""The builds that `make test-builds` has made, and the ways to link a C program with each."""

import functools
import zipfile
from pathlib import Path
from typing import NamedTuple

from helpers import ROOT, run, session_directory

HERE = Path(__file__).parent
BUILD = ROOT / "build"


def wheel():
    (path,) = BUILD.glob("wheel/*.whl")
    return path


@functools.cache
def package_of(build):
    if build != "wheel":
        return BUILD / build / "perfzone"
    with zipfile.ZipFile(wheel()) as archive:
        archive.extractall(session_directory() / "wheel")
    return session_directory() / "wheel/perfzone"


@functools.cache
def compiler_for(system):
    """A command that builds programs which run on that system's C library."""
    if system == "musl":
        return [run([ROOT / "tools/musl-compiler"]).stdout.strip()]
    if system == "glibc 2.28":
        compiler = run([ROOT / "tools/manylinux-compiler", 10]).stdout.strip()
        libraries = Path(run([compiler, "-print-sysroot"]).stdout.strip(), "lib64").resolve()
        (loader,) = libraries.glob("ld-linux-*")
        return [compiler, f"-Wl,--dynamic-linker={loader},-rpath,{libraries},--disable-new-dtags"]
    return ["cc"]


class Toolchain(NamedTuple):
    build: str
    system: str
    is_static: bool = False

    def __str__(self):
        return f"{self.build} on {self.system}{', static' if self.is_static else ''}"

    def compile(self, source, output, *flags, with_perfzone=True):
        command = [*compiler_for(self.system), "-O2", "-Wall", "-Wextra", "-Werror", *flags, source]
        if with_perfzone:
            package = package_of(self.build)
            command += [f"-I{package}/include", f"-L{package}/lib", f"-Wl,-rpath,{package}/lib"]
            command.append("-lperfzone")
        if self.is_static:
            command.append("-static")
        run([*command, "-lpthread", "-ldl", "-o", output])
        return output


DYNAMIC = [
    Toolchain("musl", "musl"),
    Toolchain("gcc-10", "glibc 2.28"),
    Toolchain("clang", "this system"),
    Toolchain("wheel", "this system"),
    Toolchain("wheel", "glibc 2.28"),
]
STATIC = [toolchain._replace(is_static=True) for toolchain in DYNAMIC]


@functools.cache
def workload(toolchain):
    return toolchain.compile(HERE / "workload.c", session_directory() / str(toolchain))
