"""The pure build: on macOS and Windows by simulation, and really installed on PyPy."""

import functools
import json
import shutil
import sys
import tomllib
import zipfile
from pathlib import Path

import pytest
from helpers import PACKAGE, ROOT, error_line, needs, run, script, session_directory
from packaging.requirements import Requirement

import perfzone as pz

pytestmark = pytest.mark.unsanitized

HERE = Path(__file__).parent
ON_A_MAC = "recording and reading need Linux; this is macOS, where marks do nothing"
ON_WINDOWS = "recording and reading need Linux; this is Windows, where marks do nothing"
ON_PYPY = "recording and reading need CPython on Linux; this is PyPy, where marks do nothing"

PROGRAM = """
with pz.zone("x"):
    print("ran")
for ask in (pz.record, lambda: pz.load("rec")):
    try:
        ask()
    except pz.RecordingError as error:
        print(error)
"""
TESTS = """
import perfzone as pz
import pytest

@pytest.mark.perfzone(events="instructions")
def test_asks_for_nothing(perfzone):
    with pz.zone("x"):
        pass

def test_asks_for_a_measurement(perfzone):
    perfzone.check("x: calls == 1")

def test_fails_before_it_asks(perfzone):
    assert pz.frame() == "wrong"
    perfzone.report()
"""
NOTEBOOK = """
from IPython.core.interactiveshell import InteractiveShell
shell = InteractiveShell.instance()
shell.run_cell("%load_ext perfzone").raise_error()
print(shell.run_cell_magic("perfzone", "rec --auto -e ipc", "x = 2\\nx * 21"), shell.user_ns["x"])
"""
BUILD_WHEEL = """
import os, sys
from scikit_build_core import build
destination = os.getcwd()
os.chdir(sys.argv[1])
assert build.get_requires_for_build_wheel() == []
build.build_wheel(destination)
"""
BUILD_SDIST = "import sys; from scikit_build_core import build; build.build_sdist(sys.argv[1])"
TYPED_PROGRAM = """
import perfzone as pz

@pz.zone
def double(number: int) -> int:
    return 2 * number

double("mistake")
pz.zone("x", tag=["mistake"])
"""
SKIPPED_BY_MYPY = "follow_imports = skip\nfollow_imports_for_stubs = true\n"
ONLY_OUR_PLUGIN = {"PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1", "PYTEST_PLUGINS": "pytest_perfzone"}


@functools.cache
def pure_site():
    """A directory with the installed package, less all that is compiled."""
    site = session_directory() / "pure"
    compiled = shutil.ignore_patterns("*.so", "lib", "include")
    shutil.copytree(PACKAGE, site / "perfzone", ignore=compiled)
    return site


def pretending(platform, machine="x86_64"):
    """Gives a function that runs a module of the working directory, or an installed one."""

    def run_module(*arguments, env=None, **options):
        env = {"PYTHONPATH": f"{pure_site()}:.", **(env or {})}
        command = [sys.executable, HERE / "elsewhere.py", platform, machine, *arguments]
        return run(command, env=env, **options)

    return run_module


@functools.cache
def real_outcomes(*arguments):
    return json.loads(run([sys.executable, HERE / "cases.py", *arguments]).stdout)


def check_the_cases(run_module, *arguments):
    real = real_outcomes(*arguments)
    assert [case for case, outcome in real["results"].items() if outcome[0] != "gives"] == []
    mistakes_in_the_table = ("gives", "NameError", "SyntaxError", "AttributeError")
    assert [
        case for case, (kind, *_) in real["errors"].items() if kind in mistakes_in_the_table
    ] == []
    assert set(real["combinations"].values()) == {
        "gives",
        "TypeError",
        "ValueError",
        "OverflowError",
    }
    pure = json.loads(run_module("cases", *arguments).stdout)
    for table in real:
        assert pure[table] == real[table]


def check_asking_for_a_recording(run_module, reason):
    script(PROGRAM)
    variables = {"PERFZONE_OUTPUT": "rec", "PERFZONE_EVENTS_FILE": "none.csv"}
    asked = run_module("program", env=variables)
    assert asked.stdout.splitlines() == ["ran", reason, reason]
    assert asked.stderr == f"perfzone: {reason}\n"
    assert not Path("rec").exists()
    command = run_module("perfzone", "run", "program.py", env=variables, status=2)
    assert error_line(command) == f"perfzone: {reason}"


def check_the_fixture(run_module, reason):
    Path("test_them.py").write_text(TESTS)
    printed = run_module("pytest", "-rs", "--assert=plain", env=ONLY_OUR_PLUGIN, status=1).stdout
    assert "1 failed, 1 passed, 1 skipped" in printed
    assert reason in printed


def test_every_case_has_the_same_outcome_in_both_builds():
    shutil.copy(HERE / "cases.py", ".")
    check_the_cases(pretending("darwin"), "numpy")


def test_the_cases_cover_every_public_name():
    surface = tomllib.loads((ROOT / "tests/surface.toml").read_text())["python_names"]
    functions = {name for name in surface if name.islower()}
    cases = (HERE / "cases.py").read_text()
    assert {name for name in functions if f"pz.{name}(" not in cases} == set()


@pytest.mark.parametrize("lazy_imports", ["normal", "all"])  # Python 3.15 has this choice.
def test_asking_for_a_recording_gives_one_line(monkeypatch, lazy_imports):
    monkeypatch.setenv("PYTHON_LAZY_IMPORTS", lazy_imports)
    check_asking_for_a_recording(pretending("win32"), ON_WINDOWS)


def test_a_gpu_zone_needs_no_device_and_no_count_is_made_up():
    script("""
    for device in ("cuda", "cuda:1", "mps", "wgpu"):
        with pz.gpu_zone("x", device):
            pass
    with pz.Counters("ipc") as counters:
        pass
    print(counters["cycles"], counters.ratios()["ipc"], counters.status(0))
    result = pz.bench(int, expect="context-switches == 0")
    print(result["instructions"], result.elapsed_ns, result.kept)
    try:
        pz.Counters(strict=True)
    except OSError as error:
        print(error.strerror)
    """)
    result = pretending("win32")("program")
    reason = f"no event can be counted: {ON_WINDOWS}"
    assert result.stdout.splitlines() == ["None None missing", "None None 0", reason]
    assert result.stderr.count(f"RuntimeWarning: {reason}") == 2


def test_the_pure_build_on_a_machine_that_could_record_says_to_install_again():
    line = error_line(pretending("linux")("perfzone", "report", status=2))
    assert "no recorder for this Python" in line
    assert "install it again" in line


@pytest.mark.parametrize(
    "difference",
    [
        {},
        {"platform_machine": "aarch64"},
        {"platform_machine": "ppc64le"},
        {"sys_platform": "darwin"},
        {"sys_platform": "win32"},
        {"implementation_name": "pypy"},
        {"python_version": "3.9"},
        {"python_version": "3.10"},
    ],
    ids=str,
)
def test_the_dependencies_come_only_with_the_recorder(difference):
    machine = {
        "sys_platform": "linux",
        "platform_machine": "x86_64",
        "implementation_name": "cpython",
        "python_version": "3.11",
        **difference,
    }
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    wanted = {Requirement(text).marker.evaluate(machine) for text in project["dependencies"]}
    assert wanted == {difference in ({}, {"platform_machine": "aarch64"})}


@pytest.mark.parametrize(
    ("platform", "machine", "host"),
    [
        ("darwin", "arm64", "macosx-14.0-arm64"),
        ("win32", "AMD64", "win-amd64"),
        ("linux", "ppc64le", "linux-ppc64le"),
    ],
)
def test_the_build_needs_no_tools_and_its_wheel_stays_on_its_platform(platform, machine, host):
    Path("backend.py").write_text(BUILD_WHEEL)
    variables = {"PATH": "", "_PYTHON_HOST_PLATFORM": host}
    pretending(platform, machine)("backend", ROOT, env=variables)
    (wheel,) = Path().glob("*.whl")
    assert wheel.stem.endswith(host.replace("-", "_").replace(".", "_"))
    files = zipfile.ZipFile(wheel).namelist()
    assert not [file for file in files if file.endswith((".so", ".a"))]
    shipped = "perfzone.pth", "perfzone/py.typed", "perfzone/_marks.pyi", "perfzone/_pure/marks.py"
    assert set(shipped) <= set(files)


def test_the_fixture_skips_only_a_test_that_asks_for_a_measurement():
    on_a_mac = pretending("darwin")
    check_the_fixture(on_a_mac, ON_A_MAC)
    strict = on_a_mac("pytest", "--perfzone-strict", env=ONLY_OUR_PLUGIN, status=1).stdout
    assert "2 failed, 1 passed" in strict


def test_an_unrelated_test_run_does_not_load_perfzone():
    test = "import sys\ndef test_it():\n    assert 'perfzone' not in sys.modules"
    Path("test_it.py").write_text(test)
    assert "1 passed" in pretending("darwin")("pytest", "-Werror", env=ONLY_OUR_PLUGIN).stdout


@needs("IPython")
def test_the_magic_runs_its_cell():
    script(NOTEBOOK)
    result = pretending("darwin")("program", env={"IPYTHONDIR": str(Path.cwd())})
    assert (result.stdout, result.stderr) == ("42 2\n", f"perfzone: {ON_A_MAC}\n")


@needs("torch")
def test_the_marks_compile_into_one_graph():
    program = script("""
    import torch
    assert pz._marks.IS_PURE
    @torch.compile(fullgraph=True, dynamic=True, backend="eager")
    @pz.zone
    def layer(x):
        with pz.zone("inner", rows=x.shape[0]):
            pz.tag(a=1), pz.count("b", x.numel()), pz.set_attrs(c=None)
            return x * 2
    print(int(layer(torch.ones(3)).sum()))
    """)
    assert run([sys.executable, program], env={"PYTHONPATH": str(pure_site())}).stdout == "6\n"


@needs("mypy")
def test_a_type_checker_sees_the_same_names_in_both_builds():
    revealed = "".join(f"reveal_type(pz.{name})\n" for name in pz.__all__)
    Path("typed.py").write_text(TYPED_PROGRAM + revealed)
    # Following the imports of these would take most of the time.
    Path("mypy.ini").write_text("[mypy]\n[mypy-numpy.*,pyarrow.*,rich.*]\n" + SKIPPED_BY_MYPY)
    mypy = [sys.executable, "-m", "mypy", "--strict", "typed.py"]
    real = run(mypy, status=1).stdout
    assert "Found 2 errors" in real
    elsewhere = [*mypy, "--platform=win32", "--python-version=3.10"]
    assert run(elsewhere, env={"PYTHONPATH": str(pure_site())}, status=1).stdout == real


@pytest.mark.extras
@pytest.mark.skipif(not shutil.which("pypy3"), reason="pypy3 is not on the PATH")
def test_the_sdist_installs_on_pypy_with_no_compiler():
    run([sys.executable, "-c", BUILD_SDIST, Path("dist").absolute()], cwd=ROOT)
    (sdist,) = Path("dist").iterdir()
    run(["pypy3", "-m", "venv", "pypy"])
    python = Path("pypy/bin/python").absolute()
    install = [python, "-m", "pip", "install", "--no-compile", "--no-cache-dir", sdist, "pytest"]
    run(install, env={"PATH": ""}, timeout=280)
    (site,) = Path("pypy/lib").glob("*/site-packages")
    (description,) = site.glob("perfzone-*.dist-info/WHEEL")
    assert "Tag: pp3" in description.read_text()
    assert not {"cyclopts", "numpy", "pyarrow", "rich"} & {each.name for each in site.iterdir()}

    def on_pypy(*arguments, **options):
        return run([python, "-m", *arguments], **options)

    shutil.copy(HERE / "cases.py", ".")
    check_the_cases(on_pypy)
    check_asking_for_a_recording(on_pypy, ON_PYPY)
    check_the_fixture(on_pypy, ON_PYPY)
    on_pypy("perfzone.session.options")  # The magic needs it, but IPython is slow to install.
    unmarked = run([python, "-c", "pass"], env={"PERFZONE_OUTPUT": "rec", "PERFZONE_AUTO": "1"})
    assert error_line(unmarked) == f"perfzone: {ON_PYPY}"
    assert error_line(run(["pypy/bin/perfzone"], status=2)) == f"perfzone: {ON_PYPY}"
