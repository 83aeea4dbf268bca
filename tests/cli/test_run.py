"""`perfzone run` leaves the program as it is under plain Python."""

import io
import os
import re
import signal
import subprocess
import sys
import tokenize
from pathlib import Path

import pytest
from helpers import (
    PERFZONE,
    ROOT,
    TIMEOUT_SECONDS,
    compiled,
    error_line,
    flat,
    outline,
    perfzone,
    row,
    run,
    script,
    wait_for,
)

import perfzone as pz
from perfzone import cli
from perfzone._marks import PUBLIC_API_ONLY

INTROSPECTIVE = """
    import pickle, signal
    @pz.zone
    def double(text):
        return text * 2
    print(pickle.loads(pickle.dumps(double))(sys.stdin.read()))
    print(sys.argv, __file__, __name__, sys.path[0], sys.modules["__main__"].double.__module__)
    print([signal.getsignal(number) for number in range(1, 32)])
    print(signal.pthread_sigmask(signal.SIG_BLOCK, []))
    print("to stderr", file=sys.stderr)
    sys.exit(3)
"""


@pytest.mark.parametrize("program", [["app/tool.py"], ["-m", "app.tool"], ["-mapp.tool"]])
def test_a_script_sees_what_it_would_under_plain_python(program):
    os.mkdir("app")
    script(INTROSPECTIVE, "app/tool.py")
    program = [*program, "-o", "theirs", "--help", "--", "--version", "a b", "", "-m"]
    plain = run([sys.executable, *program], input="ab", status=3)
    measured = perfzone("run", "-o", "rec", *program, input="ab", status=3)
    assert measured.stdout == plain.stdout
    assert measured.stderr.startswith(plain.stderr)
    assert "1 call of 1 zone" in measured.stderr


def test_an_uncaught_exception_prints_the_same_traceback():
    program = script("with pz.zone('x'):\n    1 / 0")
    plain = run([sys.executable, program], status=1)
    assert run([*PERFZONE, "run", program], status=1).stderr.startswith(plain.stderr)


def start(program):
    process = subprocess.Popen(
        [*PERFZONE, "run", "-o", "rec", program],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
        start_new_session=True,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    )
    assert process.stdout.readline() == "ready\n"
    return process


@pytest.mark.parametrize("send", [os.killpg, os.kill], ids=["to the group", "to perfzone alone"])
def test_ctrl_c_interrupts_the_program_and_then_there_is_a_report(send):
    # In short sleeps, as Python can miss a signal that comes just before one begins.
    waiting = "  while True: time.sleep(0.01)"
    process = start(script(f"with pz.zone('wait'):\n  print('ready', flush=True)\n{waiting}"))
    send(process.pid, signal.SIGINT)
    _, errors = process.communicate(timeout=TIMEOUT_SECONDS)
    assert process.returncode == -signal.SIGINT
    assert errors.count("Traceback") == 1
    assert errors.index("KeyboardInterrupt") < errors.index("1 call of 1 zone")
    assert row(pz.load("rec"), "wait")["error"] == "KeyboardInterrupt"


def test_each_signal_reaches_the_program_once():
    process = start(
        script("""
            import signal
            wanted = [signal.SIGINT, signal.SIGTERM]
            signal.pthread_sigmask(signal.SIG_BLOCK, wanted)
            print("ready", flush=True)
            while sys.stdin.readline():
                signal.sigwait(wanted)
                time.sleep(0.4)
                print("again" if signal.sigpending() else "once", flush=True)
        """)
    )
    status = Path(f"/proc/{process.pid}/status")
    for number in (signal.SIGINT, signal.SIGTERM):
        for send in (os.killpg, os.kill):
            print(file=process.stdin, flush=True)
            send(process.pid, number)
            assert process.stdout.readline() == "once\n"
            # The next signal would be merged with one that perfzone has yet to take.
            wait_for(lambda: re.search(r"^ShdPnd:\s*0+$", status.read_text(), re.MULTILINE))
    process.communicate(timeout=TIMEOUT_SECONDS)
    assert process.returncode == 0


def test_any_command_can_be_run():
    program = script("with pz.zone(sys.argv[1]):\n    pass")
    line = f"{sys.executable} {program} a; {sys.executable} {program} b; exit 5"
    assert "of 2 processes" in perfzone("run", "-o", "rec", "--", "sh", "-c", line, status=5).stderr
    assert outline(pz.load("rec")) == ["a", "b"]


@pytest.mark.parametrize("program", [["tool.py"], ["./tool.py"], ["-m", "tool"]])
def test_a_script_may_follow_the_dashes(program):
    os.chmod(script("print(sys.argv[1:])", "tool.py"), 0o755)
    assert perfzone("run", "--", *program, "--version").stdout == "['--version']\n"


def test_a_script_that_names_its_interpreter_is_run_by_that_after_the_dashes():
    Path("tool.py").write_text("#!/bin/sh\necho by the shell")
    os.chmod("tool.py", 0o755)
    assert perfzone("run", "--", "./tool.py").stdout == "by the shell\n"


@pytest.mark.parametrize("option", [["--auto"], ["--zone", "app:work"]])
def test_there_is_a_warning_if_no_python_took_the_option_up(option):
    Path("app.py").write_text("import time\ndef work(): time.sleep(0.001)\nwork()")
    ignored = " ".join(
        perfzone("run", *option, "--", sys.executable, "-S", "app.py").stderr.split()
    )
    assert f"no Python process took up {option[0]}" in ignored
    assert "PYTHONPATH" in ignored
    assert "found no function" not in ignored
    taken = perfzone("run", *option, "app.py").stderr
    assert "app:work" in taken
    assert "took up" not in taken


def test_that_warning_also_comes_when_a_program_in_c_has_recorded():
    program = compiled('#include <perfzone.h>\nint main(void) { PZ_ZONE("x"); }')
    report = perfzone("run", "--zone", "app:work", "--", program).stderr
    assert "1 call of 1 zone" in report
    assert "no Python process took up" in report


def test_help_describes_every_command_without_loading_it():
    result = run(
        [sys.executable, "-X", "importtime", "-m", "perfzone", "--help"], env={"COLUMNS": "200"}
    )
    for title, summaries in cli._GROUPS.items():
        listed = result.stdout.partition(f"\n{title}:\n")[2].partition("\n\n")[0]
        assert dict(re.findall(r"^  (\w+) +(.*)", listed, re.MULTILINE)) == summaries
    assert "perfzone.analysis" not in result.stderr


def test_the_help_of_a_command_is_its_whole_docstring():
    text = " ".join(perfzone("check", "--help").stdout.split())
    assert "Test rules on a recording. Exit 1 if" in text


def test_each_run_gets_a_directory_and_report_reads_the_newest():
    program = script("with pz.zone(sys.argv[1]):\n    pass")
    for name in ("first", "second"):
        perfzone("run", program, name)
    assert len(list(Path().glob("program-*.pz"))) == 2
    assert "second" in perfzone("report").stdout


def test_a_run_with_no_zones_says_how_to_add_one_and_leaves_nothing():
    Path("plain.py").write_text("print('hello')")
    result = perfzone("run", "plain.py")
    assert result.stdout == "hello\n"
    assert 'with pz.zone("load"):' in result.stderr
    assert os.listdir() == ["plain.py"]


def test_options_have_variables():
    program = script("with pz.zone('x'):\n    pass")
    options = {"PERFZONE_OUTPUT": "a/b", "PERFZONE_EVENTS": "none", "PERFZONE_RUN_ID": "job"}
    run([*PERFZONE, "run", program], env=options)
    perfzone("run", "--run-id", "job", "--output=a/b", "-e", "none", program)
    assert len(list(Path("a/b").glob("*.pzr"))) == 2
    assert flat(pz.load("a/b"))["x"]["counters"] == {}


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["-o", "used", "program.py"], "already holds another recording"),
        (["-o", "full", "program.py"], "already holds other files"),
        (["-o", "/proc/no/way", "program.py"], "choose a directory you can write to"),
        (["-o", "program.py", "program.py"], "Not a directory"),
        (["-o", "", "program.py"], "needs a name"),
        (["-e", "nonsense", "program.py"], "no event 'nonsense'"),
        (["--frobnicate", "program.py"], "--frobnicate"),
        (["--max-totl", "5M", "program.py"], "has no option --max-totl"),
        (["--no-stacks", "--keep=7d", "missing.py"], "there is no script missing.py"),
        (["missing.py"], "there is no script missing.py"),
        (["true"], "perfzone run -- true"),
        (["--", "no-such-command"], "cannot run no-such-command"),
        (["--", "notes"], "it is not on the PATH, so write ./notes"),
        (["-m"], "needs the name of a module"),
        ([], "needs a program"),
    ],
)
def test_bad_usage_is_refused_before_the_program_starts(arguments, words):
    script("open('started', 'w')")
    with pz.record("used"):
        pass
    os.makedirs("full/of")
    Path("notes").touch()
    before = sorted(Path().rglob("*"))
    assert words in error_line(perfzone("run", *arguments, status=2))
    assert sorted(Path().rglob("*")) == before


def test_the_example_records_each_file_with_its_size():
    sources = sorted(Path(os.__file__).parent.glob("json/*.py"))
    perfzone("run", "-o", "rec", ROOT / "examples/stdlib.py", sources[0].parent)
    for stage in ("read", "tokenize"):
        sizes = pz.load("rec").calls(stage)["tag.bytes"].to_pylist()
        assert sizes == [source.stat().st_size for source in sources]
    tokens = [
        len(list(tokenize.tokenize(io.BytesIO(each.read_bytes()).readline))) for each in sources
    ]
    for stage in ("file", "parse", "compile"):
        assert pz.load("rec").calls(stage)["tag.tokens"].to_pylist() == tokens


def test_the_example_service_records_every_request():
    result = perfzone("run", "-o", "rec", ROOT / "examples/service.py", 400)
    assert result.stdout == "Served 400 requests\n"
    roots = {node["name"]: node for node in pz.load("rec").report().as_dict()["zones"]}
    request = roots["request"]
    children = {child["name"]: child["calls"] for child in request["children"]}
    assert (request["calls"], children) == (400, {"fetch_names": 400, "rank": 400})
    if PUBLIC_API_ONLY:
        assert request["active_ns"] is None
    else:
        assert request["active_ns"] <= request["total_ns"] - 400 * 900_000
