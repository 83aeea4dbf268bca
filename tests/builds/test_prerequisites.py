"""A build that lacks something says what to install."""

import os
import shutil
import sys
from pathlib import Path

import pytest
from helpers import ROOT, error_line, run
from toolchains import package_of


def path_with(*programs):
    Path("bin").mkdir()
    for program in programs:
        Path("bin", program).symlink_to(shutil.which(program))
    return {"PATH": os.path.abspath("bin")}


@pytest.mark.parametrize(
    ("command", "advice"),
    [
        (["tools/manylinux-compiler", 14], "Install micromamba"),
        (["tools/musl-compiler"], "musl-tools"),
    ],
)
def test_a_missing_compiler_is_named(command, advice):
    shutil.copytree(ROOT / "tools", "tools")  # This copy has no compiler beside it yet.
    result = run(command, env=path_with("bash", "dirname", "realpath", "uname"), status=1)
    (line,) = result.stderr.splitlines()
    assert advice in line


def test_a_python_that_cannot_record_is_refused_before_anything_is_installed():
    venv = Path("venv").absolute()
    result = run(["make", "-C", ROOT, "wheel", "PYTHON=pypy3", f"VENV={venv}"], status=2)
    assert "This needs CPython 3.11 or later" in result.stderr
    assert not venv.exists()


def test_missing_kernel_headers_are_named():
    """Debian's musl-gcc sees none, like the compiler of a new Alpine system."""
    tools = {"PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}", "CC": "musl-gcc"}
    result = run(["cmake", "-G", "Ninja", "-S", ROOT, "-B", "objects"], env=tools, status=1)
    assert "linux-headers on Alpine" in " ".join(result.stderr.split())


@pytest.mark.parametrize("arguments", [("config", "--iree-hook"), ("run", "--iree", "--", "true")])
def test_a_build_without_the_hook_for_iree_says_so(arguments):
    assert not (package_of("musl") / "lib/libperfzone_iree.so").exists()
    # No Python here runs on musl, so the wheel's copy is taken away.
    shutil.copytree(package_of("wheel"), "perfzone", ignore=shutil.ignore_patterns("*_iree.so"))
    result = run([sys.executable, "-m", "perfzone", *arguments], status=2)
    assert "IREE's hook needs glibc" in error_line(result)
