"""Every public header compiles without a warning, and hides none of a program's own."""

import shutil
from pathlib import Path

import pytest
from helpers import PACKAGE, WITHOUT_SANITIZER, run

INCLUDE = PACKAGE / "include"
STRICT = ["-Wall", "-Wextra", "-Wpedantic", "-Wconversion", "-Wshadow", "-Werror"]
C_HEADERS = ["perfzone.h", "hooks_c.h", "dynograph_edge_count.h"]

# Macros and templates are checked only where they are used.
C_USES = """
    void step(void) { PZ_FUNCTION_ZONE(); PZ_ZONE("step"); }
"""
CPP_USES = """
    int main()
    {
        perfzone::Zone zone(std::vector<char>(3, 'z'));
        perfzone::tag("a", 1), perfzone::tag("b", 1u), perfzone::tag("c", 1.5f);
        perfzone::tag("d", true), perfzone::tag("e", PZ_MEAN), perfzone::tag("f", "text");
        perfzone::Counters counters;
        counters.repeat(step), counters.repeat([] { return 1; }, 3, PZ_MEAN);
        return counters[0].value > counters["cpuCycle"].value;
    }
"""


def cpp_headers(standard):
    """The files in perfzone/, and perfzone_disabled.h, are parts of the others."""
    left_out = ["perfzone", "perfzone_disabled.h"]
    if standard != "c++20":
        left_out.append("ernie")  # Its original needs C++20 too.
    files = (file.relative_to(INCLUDE) for file in sorted(INCLUDE.rglob("*.h*")))
    return [file for file in files if file.parts[0] not in left_out]


@pytest.mark.unsanitized
@pytest.mark.parametrize("switch", ["-UPERFZONE_DISABLE", "-DPERFZONE_DISABLE"])
@pytest.mark.parametrize("standard", ["c99", "c11", "c++11", "c++20"])
@pytest.mark.parametrize("compiler", ["cc", pytest.param("clang", marks=pytest.mark.extras)])
def test_the_headers_give_no_warning(compiler, standard, switch):
    if not shutil.which(compiler):
        pytest.skip(f"there is no {compiler}")
    if "++" in standard:
        headers, uses = cpp_headers(standard), C_USES + CPP_USES
        language = ["-xc++", "-fno-exceptions", "-fno-rtti", "-DPERFZONE_WITHOUT_LLVM"]
    else:
        headers, uses, language = C_HEADERS, C_USES, ["-xc"]
    source = "".join(f"#include <{header}>\n" for header in headers) + uses
    options = [*language, f"-std={standard}", *STRICT, switch, f"-I{INCLUDE}", "-fsyntax-only"]
    assert not run([compiler, *options, "-"], input=source, env=WITHOUT_SANITIZER).stderr


@pytest.mark.unsanitized
@pytest.mark.parametrize("option", ["-I", "-isystem"])
@pytest.mark.parametrize("compiler", ["cc", pytest.param("clang", marks=pytest.mark.extras)])
def test_a_programs_own_header_is_used_though_ours_is_first_on_the_path(compiler, option):
    if not shutil.which(compiler):
        pytest.skip(f"there is no {compiler}")
    # hooks.h and hooks_c.h have always taken the place of DynoGraph's.
    names = [
        file for file in cpp_headers("c++20") if not str(file).startswith(("perfzone", "hooks"))
    ]
    for number, name in enumerate(names):
        Path("own", name).parent.mkdir(parents=True, exist_ok=True)
        Path("own", name).write_text(f"own_{number}\n")
    source = "".join(f'#include "{name}"\n' for name in names)
    options = ["-xc++", "-std=c++11", *STRICT, f"-I{INCLUDE}", option, "own", "-E", "-P"]
    result = run([compiler, *options, "-"], input=source, env=WITHOUT_SANITIZER)
    assert result.stdout.split() == [f"own_{number}" for number in range(len(names))]
    assert Path("PerfHelper.h") in names


@pytest.mark.unsanitized
def test_two_copies_of_our_headers_may_be_on_the_path():
    shutil.copytree(INCLUDE, "copy")
    source = """
        #include <Utils/ThreadPerf.hpp>
        #include <Utils/ThreadPerf.hpp>
        INTELLI::ConfigMapPtr results = INTELLI::ThreadPerf().resultToConfigMap();
    """
    options = ["-xc++", *STRICT, f"-I{INCLUDE}", "-Icopy", "-fsyntax-only"]
    assert not run(["cc", *options, "-"], input=source, env=WITHOUT_SANITIZER).stderr


@pytest.mark.unsanitized
def test_llvm_exegesis_gets_its_configuration_through_perf_helper():
    """Its snippets reset and stop the counters only under HAVE_LIBPFM."""
    Path("build/llvm/Config").mkdir(parents=True)
    Path("build/llvm/Config/config.h").write_text("#define HAVE_LIBPFM 1\n")
    options = ["-xc++", f"-I{INCLUDE}", "-Ibuild", "-E", "-dM"]
    result = run(["cc", *options, "-"], input='#include "PerfHelper.h"', env=WITHOUT_SANITIZER)
    assert "#define HAVE_LIBPFM 1" in result.stdout
