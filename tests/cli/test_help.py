"""What --help says, whether its examples work, and the words for a mistake in a command line."""

import os
import re
import shlex
import sys
from pathlib import Path

import handmade
import handmade_service
import handmade_stragglers
import jobs
import pytest
from helpers import PERFZONE, WITHOUT_SANITIZER, error_line, needs, perfzone, run, script
from live_sampling import finish, started

import perfzone as pz
from perfzone import cli
from perfzone.cli.support.help_pages import command_help_lines, overview_lines

pytestmark = pytest.mark.unsanitized  # These are about words, and other tests cover the C.

NARROW = {"COLUMNS": "80"}
ON_PATH = {"PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}"}
PROGRAM = """
def step(ms):
    with pz.zone("parse"):
        time.sleep(ms / 1000)
for ms in (1, 1, 20):
    step(ms)
"""


def examples_in(lines):
    """They are the lines that are indented by exactly four."""
    return [line.plain.strip() for line in lines if re.match(r"    \S", line.plain)]


EXAMPLES = {name: examples_in(command_help_lines(cli._app(), name)) for name in cli._COMMANDS}
OWN_TESTS = ("attach", "serve", "config")  # That of attach is in test_attach.py.


def record_service(path, seed=1):
    calls = handmade_service.requests(seed, count=150, workers=1)
    for call in calls:
        call.inside = [("parse", {}, 1)]
    calls[0].tags["id"] = "7f3a"
    handmade_service.record(calls, path)


def prepare_for(example):
    """Makes the programs and the recordings that an example names."""
    command = example.split()[1]
    for name in ("app.py", "old.py", "new.py"):
        script(PROGRAM, name)
    if command in ("ctl", "frames"):
        with pz.record("app.pz"):
            for _ in range(3):
                pz.frame()
    elif "--lines" in example:
        handmade_stragglers.record(handmade_stragglers.slow_read, directory="app.pz")
    elif "job.pz" in example:
        jobs.write_job([[10, 40]] * 3)
        os.rename("rec", "job.pz")
    elif command == "iree":
        file = handmade.File()
        file.dispatches.add("matmul")
        file.thread().call("matmul", 1, 1000)
        file.write("model.pz/process.pzr")
    elif command == "compare":
        for seed, name in enumerate(("old.pz", "new.pz")):
            record_service(name, seed)
        for number in range(6):
            record_service(f"old-{number}.pz", number)
            record_service(f"new-{number}.pz", number)
    elif command != "run":
        record_service("app.pz")


@pytest.mark.parametrize(
    "example", [each for name in EXAMPLES if name not in OWN_TESTS for each in EXAMPLES[name]]
)
def test_an_example_works(example):
    prepare_for(example)
    program, *words = shlex.split(example)
    assert program == "perfzone"
    if "--base" in words:  # Fewer runs keep the test quick, and may leave the result undecided.
        result = perfzone(*words, "--runs", "2", env=ON_PATH, status=None)
        assert "From 2 runs of the base and 2 of the head" in result.stdout
    elif words == ["doctor"]:  # Its status says whether this machine passes its self-tests.
        assert "python" in perfzone(*words, status=None).stdout
    else:
        before = set(os.listdir())
        result = perfzone(*words, env=ON_PATH)
        assert result.stdout or result.stderr or set(os.listdir()) > before


def test_the_example_of_config_builds_a_program():
    Path("app.c").write_text("#include <perfzone.h>\nint main(void) { return !pz_now_ns(); }\n")
    (example,) = EXAMPLES["config"]
    command = shlex.join(["env", f"LD_PRELOAD={os.environ.get('LD_PRELOAD', '')}", *PERFZONE])
    run(["sh", "-c", example.replace("perfzone", command)], env=WITHOUT_SANITIZER)
    assert os.access("app", os.X_OK)


@needs("prometheus_client")
def test_the_example_of_serve_serves():
    record_service("app.pz")
    (example,) = EXAMPLES["serve"]
    with started([*PERFZONE, *example.replace("9464", "0").split()[1:]]) as server:
        assert re.search(r"serving http://127.0.0.1:\d+/metrics", server.stderr.readline())
        server.terminate()
        finish(server)


def test_the_commands_to_start_with_work_one_after_another():
    script(PROGRAM, "app.py")
    results = [perfzone(*each.split()[1:]) for each in examples_in(overview_lines(cli._GROUPS))]
    assert len(results) == 3
    assert "parse" in results[0].stderr
    assert "step" in results[1].stderr
    assert re.match("parse|app:step", results[2].stdout)


@pytest.mark.parametrize("name", cli._COMMANDS)
def test_a_commands_help_has_an_example_and_describes_each_flag_once(name):
    text = perfzone(name, "--help", env=NARROW).stdout
    assert text.startswith(f"Usage: perfzone {name} ")
    assert EXAMPLES[name]
    assert all(f"perfzone {name}" in example for example in EXAMPLES[name])
    assert max(map(len, text.splitlines())) <= 80
    app = cli._app()
    arguments = app[name].assemble_argument_collection(parse_docstring=True)
    flags = [each for each in arguments if each.name.startswith("--")]
    assert sorted(re.findall(r"^  (?:-\w, )?(--[\w-]+)", text, re.MULTILINE)) == sorted(
        each.name for each in flags
    )
    assert all(each.parameter.help for each in flags)


@pytest.mark.parametrize("name", cli._COMMANDS)
def test_no_group_is_long_or_names_a_flag_that_is_not_there(name):
    text = "\n".join(line.plain for line in command_help_lines(cli._app(), name))
    for section in text.split("\n\n"):
        assert len(re.findall(r"^  -", section, re.MULTILINE)) <= 7
    for flags in getattr(sys.modules[f"perfzone.cli.{name}"], "FLAG_GROUPS", {}).values():
        assert all(re.search(rf"^  (-\w, )?{flag}\b", text, re.MULTILINE) for flag in flags.split())


def test_a_switch_is_shown_with_no_value_and_a_choice_with_its_values():
    text = perfzone("run", "-h").stdout
    assert re.search(r"^Zones without edits:\n  --auto  +Make zones", text, re.MULTILINE)
    assert "  --scope thread|process" in text
    assert "  -o, --output DIR" in text


def test_the_other_ways_to_ask_for_help():
    assert perfzone().stdout == perfzone("help").stdout == perfzone("--help").stdout
    assert perfzone("help", "show").stdout == perfzone("show", "rec", "-h").stdout
    assert perfzone("--version").stdout == f"{pz.__version__}\n"


@pytest.mark.parametrize(
    ("words", "expected"),
    [
        ("explian", "there is no command 'explian'; did you mean explain?"),
        ("app.py --fast", "to record a program, type `perfzone run app.py --fast`"),
        ("app.pz", "to read a recording, type `perfzone report app.pz`"),
        ("zzz", "`perfzone --help` lists them"),
        ("run --aut app.py", "run has no option --aut; did you mean --auto?"),
        ("report --depth x", "--depth takes a whole number, not 'x'. See `perfzone report --help`"),
        ("report --depth", "--depth needs a value."),
        ("ctl app.pz", "ctl needs its ACTION."),
        ("pack app.pz other", "pack does not take other."),
        ("show app.pz parse", "if that is a zone, write --slowest parse"),
        ("report app.pz parse", "if that is a zone, `perfzone explain` takes it"),
        ("explain ap.pz", "there is no recording at ap.pz"),
    ],
)
def test_a_mistake_is_named_with_its_remedy(words, expected):
    record_service("app.pz")
    assert expected in error_line(perfzone(*words.split(), status=2))
