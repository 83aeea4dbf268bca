"""Installed with `pip install --no-deps`, perfzone records, and says what reading lacks."""

import functools
import os
import sys
import sysconfig
import tomllib
from pathlib import Path

import pytest
from helpers import (
    PACKAGE,
    ROOT,
    error_line,
    flat,
    outline,
    rows,
    run,
    script,
    session_directory,
    support_program,
)
from live_sampling import processes_in
from machines import scripted
from simulator_markers import MARKERS

import perfzone as pz

pytestmark = pytest.mark.unsanitized

PROGRAM = """
import gc

def work():
    time.sleep(0.001)

for _ in range(3):
    with pz.zone("step"):
        work()
with pz.zone("collect"):
    gc.collect()
"""
UNMARKED = "import time\ndef work():\n    time.sleep(0.001)\nwork()"
DEPENDENCIES = "cyclopts", "numpy", "pyarrow", "rich"
ADVICE = "or record here with PERFZONE_OUTPUT=DIR and read DIR elsewhere"


def make_environment(directory, installed):
    """A Python that has links to these installed files and packages, and nothing else."""
    run([sys.executable, "-m", "venv", "--without-pip", directory])
    site = Path(sysconfig.get_path("platlib", "venv", {"platbase": directory}))
    for path in installed:
        (site / path.name).symlink_to(path)
    return Path(directory, "bin/python").absolute()


def python_without(*packages):
    """A Python that has all that this one has, but for those."""
    kept = [path for path in PACKAGE.parent.iterdir() if path.name not in packages]
    return make_environment("partial", kept)


@functools.cache
def bare_python():
    installed = [PACKAGE, PACKAGE.with_suffix(".pth"), *PACKAGE.parent.glob("_perfzone_stacks.*")]
    python = make_environment(session_directory() / "bare", installed)
    for dependency in DEPENDENCIES:
        run([python, "-c", f"import {dependency}"], status=1)
    return python


def record(source=PROGRAM, **variables):
    """Record in the bare environment, which must have nothing to say, and read in the full one."""
    variables = {"PERFZONE_OUTPUT": "rec", **variables}
    assert run([bare_python(), script(source)], env=variables).stderr == ""
    return pz.load("rec")


def said(**variables):
    """The one line that the variables cause. The program must still be recorded."""
    result = run([bare_python(), script(PROGRAM)], env={"PERFZONE_OUTPUT": "rec", **variables})
    assert flat(pz.load("rec"))["step"]["calls"] == 3
    return error_line(result)


def test_every_variable_is_tested_here():
    surface = tomllib.loads((ROOT / "tests/surface.toml").read_text())["variables"]["read"]
    variables = [name for name in surface.split() if name.startswith("PERFZONE_")]
    assert [name for name in variables if name not in Path(__file__).read_text()] == []


def test_only_the_launcher_takes_notes_of_the_machine():
    assert flat(record(PERFZONE_NO_MACHINE="0"))["step"]["calls"] == 3
    assert not list(Path("rec").glob("*.pzm"))


@pytest.mark.parametrize(
    ("variable", "value"),
    [
        ("PERFZONE_MAX_TOTAL", "64M"),
        ("PERFZONE_KEEP", "7d"),
        ("PERFZONE_HISTORY_BY", "customer"),
        ("PERFZONE_APPEND", "1"),
    ],
)
def test_the_service_mode_needs_the_command(variable, value):
    assert f"{variable} needs `perfzone run`" in said(**{variable: value})


def test_restarts_with_one_run_id_share_a_directory():
    record(PERFZONE_RUN_ID="shop")
    assert flat(record(PERFZONE_RUN_ID="shop"))["step"]["calls"] == 6


def test_a_program_can_begin_paused():
    assert "step" not in flat(record(PERFZONE_PAUSED="1"))


def test_the_output_alone():
    assert outline(record(PERFZONE_OUTPUT="rec")) == ["step", "step", "step", "collect"]


def test_stacks():
    source = """
        import glob
        while not glob.glob("rec/*.pzs"):
            with pz.zone("wait"):
                time.sleep(0.01)
        assert not {"dataclasses", "typing"} & set(sys.modules)
    """
    record(source, PERFZONE_STACKS="500")
    assert [process.rate for process in processes_in()] == [500]


def test_events_from_a_list_and_from_a_file():
    Path("events.csv").write_text("minor,minor-faults\n")
    step = flat(record(PERFZONE_EVENTS="cpu-clock", PERFZONE_EVENTS_FILE="events.csv"))["step"]
    assert step["counters"]["cpu-clock"]["status"] == step["counters"]["minor"]["status"] == "exact"


def test_the_scope():
    source = """
    import concurrent.futures, mmap
    def touch():
        pages = mmap.mmap(-1, 100 * mmap.PAGESIZE)
        pages.madvise(mmap.MADV_NOHUGEPAGE)
        pages[:: mmap.PAGESIZE] = bytes(100)
    with concurrent.futures.ThreadPoolExecutor() as pool, pz.zone("step"):
        pool.submit(touch).result()
    """
    (call,) = rows(record(source, PERFZONE_SCOPE="process", PERFZONE_EVENTS="minor-faults"))
    assert call["others.minor-faults"] >= 100


def test_the_counter_sample():
    source = "for _ in range(1000):\n    with pz.zone('step'): pass"
    calls = rows(record(source, PERFZONE_EVENTS="minor-faults", PERFZONE_COUNTER_SAMPLE="10"))
    assert len(calls) == 1000
    assert 0 < sum(call["minor-faults"] is not None for call in calls) < 500


@pytest.mark.parametrize(("method", "source"), [("register", "register"), ("syscall", "perf read")])
def test_the_way_of_reading(method, source):
    recording = record(PERFZONE_EVENTS="instructions", PERFZONE_READ=method, **scripted())
    (process,) = recording.report().as_dict()["processes"]
    assert process["sources"]["instructions"] == [source]


@pytest.mark.parametrize(("size", "has_ratio"), [("2", True), ("1", False)])
def test_the_group_size(size, has_ratio):
    recording = record(PERFZONE_EVENTS="ipc", PERFZONE_GROUP_SIZE=size, **scripted())
    assert bool(flat(recording)["step"]["ratios"]) == has_ratio


@pytest.mark.parametrize(
    ("variable", "text", "zone"),
    [("PERFZONE_AUTO", "1", "unmarked:work"), ("PERFZONE_ZONE", "__main__:w*", "__main__:work")],
)
def test_zones_in_a_program_that_does_not_import_perfzone(variable, text, zone):
    Path("unmarked.py").write_text(UNMARKED)
    result = run([bare_python(), "unmarked.py"], env={"PERFZONE_OUTPUT": "rec", variable: text})
    assert result.stderr == ""
    assert outline(pz.load("rec")) == [zone]


def test_requests_of_a_framework_that_is_not_loaded():
    assert "--requests recorded nothing" in str(record(PERFZONE_REQUESTS="1").report())


def test_torch():
    assert "--torch recorded nothing" in str(record(PERFZONE_TORCH="1").report())


def test_annotations_of_a_program_that_has_none_and_ranges_for_no_tool():
    variables = {"PERFZONE_OUTPUT": "rec", "PERFZONE_ANNOTATIONS": "1", "PERFZONE_NVTX": "1"}
    run([bare_python(), script(PROGRAM)], env=variables)
    report = str(pz.load("rec").report())
    assert "--annotations recorded nothing" in report
    assert "no zone is sent" in report


def test_spans_without_opentelemetry():
    run([bare_python(), script(PROGRAM)], env={"PERFZONE_OUTPUT": "rec", "PERFZONE_OTEL": "1"})
    report = str(pz.load("rec").report())
    assert "4 calls of 2 zones" in report
    assert "--otel" in report


def test_capturing_the_url_in_the_middleware():
    source = """
    application = pz.WSGIMiddleware(lambda environ, start: start("200 OK", []) or [])
    environ = {"REQUEST_METHOD": "GET", "PATH_INFO": "/items", "QUERY_STRING": "page=2"}
    application(environ, lambda status, headers: None).close()
    """
    (call,) = rows(record(source, PERFZONE_CAPTURE="url"))
    assert call["tag.url"] == "/items?page=2"


@pytest.mark.parametrize(("text", "has_collection"), [("", True), ("1", False)])
def test_collections(text, has_collection):
    assert ("collect/gc" in outline(record(PERFZONE_NO_GC=text))) == has_collection


def test_only_some_zones():
    assert outline(record(PERFZONE_ONLY="co*")) == ["collect"]


def test_skipping_the_start():
    assert not flat(record(PERFZONE_SKIP_START="3600s"))


def test_the_size_limit():
    source = "for _ in range(200_000):\n    with pz.zone('step'): pass"
    assert flat(record(source, PERFZONE_MAX_SIZE="1M"))["step"]["calls"] == 200_000
    (file,) = Path("rec").glob("*.pzr")
    assert file.stat().st_size <= 2**20


def test_runs_that_share_an_id():
    record(PERFZONE_RUN_ID="job")
    assert flat(record(PERFZONE_RUN_ID="job"))["step"]["calls"] == 6


def test_the_local_directory():
    Path("local").mkdir()
    source = """
    import glob
    with pz.zone("step"):
        assert glob.glob("local/**/*.pzr", recursive=True)
    """
    assert outline(record(source, PERFZONE_LOCAL_DIR=os.path.abspath("local"))) == ["step"]


@pytest.mark.parametrize("mode", ["mapped", "buffered"])
def test_the_way_of_writing(mode):
    source = """
    with pz.zone("step"):
        pz.tag(is_mapped=".pzr" in open("/proc/self/maps").read())
    """
    (call,) = rows(record(source, PERFZONE_WRITE=mode))
    assert call["tag.is_mapped"] == (mode == "mapped")


def test_a_simulators_markers():
    program = script("""
    import signal
    zones = pz.zone("other"), pz.zone("step")
    signal.raise_signal(signal.SIGUSR1)  # The tracer looks between these two signals.
    with zones[0], zones[1]:
        pass
    signal.raise_signal(signal.SIGUSR1)
    """)
    variables = {"PERFZONE_OUTPUT": "rec", "PERFZONE_SIMULATOR": "sniper", "PERFZONE_ROI": "step"}
    variables["PERFZONE_EVENTS"] = "none"  # Each of its steps would be a switch to count.
    result = run([support_program("marker_tracer.c"), bare_python(), program], env=variables)
    begin, end = MARKERS["sniper"]
    assert result.stdout.splitlines() == begin + end


def test_strict_warns_and_leaves_the_programs_status_alone():
    uncountable = "mem:0x1001/8:w"  # No CPU can watch a word that is not aligned.
    assert f"cannot count {uncountable}" in said(PERFZONE_EVENTS=uncountable, PERFZONE_STRICT="1")


def test_passes_need_the_command():
    assert "PERFZONE_PASSES needs `perfzone run`" in said(PERFZONE_PASSES="auto")


def test_iree_needs_the_library_that_its_line_names():
    library = said(PERFZONE_IREE="1").partition("set LD_PRELOAD=")[2]
    assert Path(library).is_file()
    Path("rec").rename("first")
    assert "step" in flat(record(PERFZONE_IREE="1", LD_PRELOAD=library))


def test_a_block_with_tasks_children_frames_and_gpu_zones():
    script("""
    import asyncio, multiprocessing, types

    @pz.zone
    async def task():
        await asyncio.sleep(0)

    @pz.zone
    def child():
        pass

    if __name__ == "__main__":
        timer = types.SimpleNamespace(name="Queue", mark=pz.now_ns, read=int)
        with pz.record("rec", events="minor-faults") as rec:
            pz.frame()
            asyncio.run(task())
            process = multiprocessing.get_context("spawn").Process(target=child)
            process.start(), process.join()
            with pz.gpu_zone("draw", timer):
                pass
            pz.frame()
            print("task" in [row.name for row in rec.frames().rows()])
        print(pz.bench(int, "minor-faults", repeat=2).status("minor-faults"))
    """)
    result = run([bare_python(), "program.py"])
    assert (result.stdout, result.stderr) == ("True\nexact\n", "")
    assert sorted(outline(pz.load("rec"))) == ["child", "draw", "task"]


@pytest.mark.parametrize("command", ["--help", "run program.py", "report rec"])
def test_the_command_names_all_that_it_lacks(command):
    result = run([bare_python(), "-m", "perfzone", *command.split()], status=2)
    assert error_line(result) == (
        "perfzone: this command needs packages that are not installed; "
        f"`pip install cyclopts numpy pyarrow rich`, {ADVICE}"
    )


def test_each_way_of_reading_names_all_that_it_lacks():
    record()
    script("""
    rec = pz.load("rec")
    for read in sys.argv[1:]:
        try:
            eval(read)
        except ModuleNotFoundError as error:
            print(error)
    """)
    ways = "calls()", "explain('step')", "report().as_dict()", "report(lines=True)", "_repr_html_()"
    reads = [*(f"rec.{way}" for way in ways), "str(rec.report())", "rec.report()._repr_html_()"]
    line = (
        "reading a recording needs packages that are not installed; "
        f"`pip install numpy pyarrow rich`, {ADVICE}"
    )
    assert run([bare_python(), "program.py", *reads]).stdout.splitlines() == [line] * len(reads)


def test_with_cyclopts_and_rich_the_command_runs_and_reports():
    command = [python_without("numpy", "pyarrow"), "-m", "perfzone"]
    assert "4 calls of 2 zones" in run([*command, "run", "-o", "rec", script(PROGRAM)]).stderr
    for reading in ("explain rec step", "compare rec rec", "iree rec", "export rec -o calls.csv"):
        result = run([*command, *reading.split()], status=2)
        assert "`pip install numpy pyarrow`" in error_line(result)
    assert not Path("calls.csv").exists()


def test_the_fixture_names_all_that_it_lacks_and_other_tests_run():
    Path("test_them.py").write_text("def test_plain(): pass\ndef test_recorded(perfzone): pass")
    only_our_plugin = {"PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1", "PYTEST_PLUGINS": "pytest_perfzone"}
    result = run([python_without(*DEPENDENCIES), "-m", "pytest"], env=only_our_plugin, status=1)
    assert "1 passed, 1 error" in result.stdout
    assert "`pip install numpy pyarrow rich`" in result.stdout
