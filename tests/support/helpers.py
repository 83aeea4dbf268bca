"""Runs real programs for the tests, which each have an empty working directory."""

import atexit
import functools
import importlib.util
import json
import os
import shutil
import subprocess
import sys
import tempfile
import textwrap
import time
from pathlib import Path

import fork_server
import pytest

import perfzone as pz
from perfzone.counting.catalogue import problem_of

ROOT = Path(__file__).parents[2]
PACKAGE = Path(pz.__file__).parent
PERFZONE = [sys.executable, "-m", "perfzone"]
MS = 1_000_000
EVENTS = ("task-clock", "page-faults", "context-switches")
TIMEOUT_SECONDS = 120
WITHOUT_SANITIZER = {"LD_PRELOAD": ""}  # Its run time only slows a compiler down.
STACKS = {"PERFZONE_STACKS": "1000"}  # The tests have no sampler unless they give this as `env`.

# Nothing but perf can count this event, so no fallback can hide a refusal.
PERF_REFUSAL = problem_of("alignment-faults")
needs_perf = pytest.mark.skipif(bool(PERF_REFUSAL), reason=f"it needs perf events: {PERF_REFUSAL}")


def needs(library):
    missing = not importlib.util.find_spec(library)
    skip = pytest.mark.skipif(missing, reason=f"{library} is missing; `make test-extras` has it")
    return lambda test: pytest.mark.extras(skip(test))


def run(command, *, status=0, env=None, **options):
    """Run a command with `env` added to the environment. A `status` of None accepts any."""
    options = {"capture_output": True, "text": True, "timeout": TIMEOUT_SECONDS, **options}
    result = subprocess.run(list(map(str, command)), env={**os.environ, **(env or {})}, **options)
    return with_status(result, status)


def with_status(result, status):
    assert status is None or result.returncode == status, result.stderr
    return result


def perfzone(*arguments, status=0, env=None, **options):
    """Run a perfzone command, in a fork of a warm server if that makes no difference to it.

    A test about start-up, or about what a process inherits, uses `run([*PERFZONE, ...])`.
    """
    environment = {**os.environ, **(env or {})}
    # These two measure their own process, or one that is forked from it.
    measures_itself = arguments[:1] in [("stat",), ("doctor",)]
    if options or measures_itself or not fork_server.can_run_with(environment):
        return run([*PERFZONE, *arguments], status=status, env=env, **options)
    result = fork_server.run(list(map(str, arguments)), environment, TIMEOUT_SECONDS)
    return with_status(result, status)


def script(source, name="program.py"):
    Path(name).write_text("import os, sys, time\nimport perfzone as pz\n" + textwrap.dedent(source))
    return name


def python(source, **options):
    return run([sys.executable, script(source)], **options)


def recorded(source, *, env=None, **options):
    """Run a program that records from its import of perfzone."""
    python(source, env={"PERFZONE_OUTPUT": "rec", **(env or {})}, **options)
    return pz.load("rec")


def compiled(source, *flags, name="program.c", link=True):
    Path(name).write_text(textwrap.dedent(source))
    library = [f"-L{PACKAGE}/lib", f"-Wl,-rpath,{PACKAGE}/lib", "-lperfzone"] if link else []
    strict = ["-O1", "-Wall", "-Wextra", "-Werror", "-pthread", f"-I{PACKAGE}/include"]
    compiler = "c++" if name.endswith(".cpp") else "cc"
    run([compiler, name, *strict, *flags, *library, "-o", "program"], env=WITHOUT_SANITIZER)
    return "./program"


@functools.cache
def session_directory():
    """For what is made once and then used by many tests. Each pytest worker has its own."""
    directory = Path(tempfile.mkdtemp(prefix="perfzone-tests-"))
    directory.chmod(0o755)
    atexit.register(shutil.rmtree, directory)
    return directory


@functools.cache
def support_program(source, *flags):
    """Compile a C file of tests/support, which must not need perfzone, once for the session."""
    output = session_directory() / Path(source).stem
    strict = ["-O1", "-Wall", "-Wextra", "-Werror"]
    source = ROOT / "tests/support" / source
    run(["cc", *strict, *flags, source, "-o", output], env=WITHOUT_SANITIZER)
    return output


def with_recorder(source, *flags):
    """Build a program together with the recorder's sources, so that tests can reach inside it."""
    parts = ("format", "support", "events", "allocations", "counters", "record", "replay")
    sources = [file for part in parts for file in (ROOT / "native" / part).rglob("*.c")]
    options = ["-O0", "-D_GNU_SOURCE", '-DPZ_VERSION="0"', f"-I{ROOT}/native"]
    return compiled(source, *options, *sources, *flags, link=False)


def mpiexec(ranks):
    """The launcher of the mpich wheel, which is beside Python."""
    return [Path(sys.executable).with_name("mpiexec"), "-n", ranks]


def rows(recording, name=None):
    return recording.calls(name).to_pylist()


def row(recording, name):
    (only,) = rows(recording, name)
    return only


def outline(recording):
    """Each call as its path from the outermost one, in start order."""
    paths = {None: ""}
    for call in rows(recording):
        paths[call["call_id"]] = f"{paths[call['parent_id']]}/{call['name']}"
    return [path[1:] for path in paths.values() if path]


def flat(recording):
    return {node["name"]: node for node in recording.report().as_dict()["flat"]}


def warnings_of(recording, *, other_threads=False):
    """Apart from those that depend on the machine: it may refuse perf events, have a Python newer
    than perfzone knows, or be so slow that a library's helper threads do much of the work."""
    passed_over = ["getrusage", "only the public API"]
    if not other_threads:
        passed_over.append("which have no zones")
    warnings = recording.report().as_dict()["warnings"]
    return [text for text in warnings if not any(words in text for words in passed_over)]


def spin(ms):
    """Use at least this much CPU time, however busy the machine is, and return the ns used.

    A virtual machine may charge a thread for a pause of its host's, so it can be far more.
    """
    start = time.thread_time_ns()
    while (used_ns := time.thread_time_ns() - start) < ms * MS:
        pass
    return used_ns


def wait_for(condition, seconds=60):
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, "timed out"
        time.sleep(0.005)
    return result


def assert_in_some_run(measure, expected, runs=5):
    """For exact counts. The kernel can add a real fault to any one run, as when it moves a page,
    whereas a miscount would be in them all."""
    found = []
    while expected not in found:
        assert len(found) < runs, f"{expected} is not among {found}"
        found.append(measure())


def join_fully(thread):
    """`join` returns while the kernel is still taking the thread's counters apart."""
    thread.join()
    wait_for(lambda: not os.path.exists(f"/proc/self/task/{thread.native_id}"))


def strict_json(text):
    def refuse(what):
        raise ValueError(f"{what} is not strict JSON")

    def without_repeats(pairs):
        return dict(pairs) if len(dict(pairs)) == len(pairs) else refuse("a repeated key")

    return json.loads(text, parse_constant=refuse, object_pairs_hook=without_repeats)


def error_line(result):
    (line,) = result.stderr.splitlines()
    assert line.startswith("perfzone: ")
    assert not result.stdout
    return line
