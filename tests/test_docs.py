"""Runs the examples of each page, in order, among stand-ins for the user's own files and names."""

import contextlib
import os
import re
import shutil
import sys
from pathlib import Path

import pytest
import servers
from helpers import ROOT, needs, outline, perfzone, rows, run

import perfzone as pz

PAGES = ["README.md", *sorted(str(page.relative_to(ROOT)) for page in ROOT.glob("docs/**/*.md"))]
# Each guide has a test of its own, which checks what it finds. So have the pages of COMPILER_OF.
GUIDES = [f"docs/{job}.md" for job in ("script", "service", "loop", "cluster", "cpp", "ci")]
COMPILER_OF = {"docs/reference/rust.md": "rustc", "docs/reference/fortran.md": "gfortran"}
# The examples need no screen or control socket, and PyTorch's threads would spin on a busy machine.
SETTINGS = {
    "SDL_VIDEODRIVER": "dummy",
    "GUNICORN_CMD_ARGS": "--no-control-socket",
    "OMP_NUM_THREADS": "1",
}

SCRIPT = """
import perfzone as pz
def main(work=1000):
    for number in range(30):
        pz.frame()
        with pz.zone("parse", route="ab"[number % 2]), pz.zone("solve"):
            sum(range(work))
if __name__ == "__main__":
    main()
"""
FILES = {
    **dict.fromkeys(("script.py", "solver.py", "train.py", "old.py", "src/module.py"), SCRIPT),
    "new.py": SCRIPT.replace("work=1000", "work=100_000"),
}
NAMES = """
import ast, itertools, os
from time import perf_counter_ns
import perfzone as pz
from script import main

class Loop:
    checks = itertools.count()
    def __bool__(self):
        return bool((next(self.checks) + 1) % 4)

class Queue:
    name, mark, read = "Queue", staticmethod(pz.now_ns), staticmethod(int)

running, on, work, draw_text, calls = Loop(), Queue(), main, print, []
tokens, tree, path = 3, ast.parse("x = 1"), "x.py"
source, text, start_ns, end_ns, index = "x = 1", "text", 0, 100, 0
with pz.record() as rec:
    main()
"""


def blocks(page):
    return re.findall(r"^```(\w*) ?(.*)\n((?s:.*?))^```", (ROOT / page).read_text(), re.MULTILINE)


def commands(language, text):
    lines = text.splitlines()
    typed = [line[2:] for line in lines if line.startswith("$ ")] if language != "sh" else lines
    return [command for command in typed if not command.startswith("pip install")]


def with_tools_on_the_path():
    return {"PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}"}


def set_stage(text):
    Path("examples").symlink_to(ROOT / "examples")
    Path("src").mkdir()
    for name, source in FILES.items():
        Path(name).write_text(source)
    if re.search(r'(report|check) run\.pz|load\("run\.pz', text):
        perfzone("run", "-o", "run.pz", "script.py")
    if "old-runs" in text:
        for side in ("old", "new"):
            perfzone("run", "-o", f"{side}-runs/1", f"{side}.py")


def apply_diff(file, diff):
    """The lines that the diff keeps or removes must be in the file together, and only once."""

    def side(mark):
        lines = [line for line in diff.splitlines() if line[:1] in ("", " ", mark)]
        return "".join(f"{line[1:]}\n" for line in lines)

    source = Path(file).read_text()
    assert source.count(side("-")) == 1, diff
    Path(file).write_text(source.replace(side("-"), side("+")))


def run_command(command, env):
    result = run(["bash", "-c", command], env=env, status=None, timeout=600)
    # A gate may fail or lack a counter. Bad usage is 2, and a crash has a traceback.
    verdicts = (0, 1, 3) if re.match("perfzone (check|compare)", command) else (0,)
    assert result.returncode in verdicts, (command, result.stderr)
    assert "Traceback" not in result.stderr, (command, result.stderr)
    return result


@contextlib.contextmanager
def serving(command, port, env):
    with servers.running(["bash", "-c", f"exec {command}"], env=os.environ | env) as server:
        servers.wait_until(lambda: servers.is_listening(port), server)
        yield
    assert server.returncode == 0


def run_examples(page):
    """Gives the result of each command, in order. A server runs until another takes its place."""
    set_stage((ROOT / page).read_text())
    env, port = with_tools_on_the_path() | SETTINGS, servers.free_port()
    program, results = [NAMES], []
    with contextlib.ExitStack() as server:
        for language, file, text in blocks(page):
            if language == "diff":
                apply_diff(file, text)
            elif file:
                Path(file).write_text(text)
            elif language == "python":
                program.append(text)
            elif language in ("sh", "console"):
                for command in commands(language, text.replace(":8000", f":{port}")):
                    if "-- gunicorn" in command:
                        server.close()
                        server.enter_context(serving(command, port, env))
                    else:
                        results.append(run_command(command, env))
    run([sys.executable, "-c", "\n".join(program)])
    return results


def printed(results, words):
    """What each command with those words in it printed, as one line."""
    chosen = [result for result in results if words in result.args[-1]]
    return [" ".join(f"{result.stdout} {result.stderr}".split()) for result in chosen]


@needs("torch")
@pytest.mark.parametrize(
    "page", [page for page in PAGES if blocks(page) and page not in (*GUIDES, *COMPILER_OF)]
)
def test_the_examples_run(page):
    run_examples(page)


@pytest.mark.extras
@pytest.mark.parametrize(("page", "compiler"), COMPILER_OF.items())
def test_the_page_of_another_language_records_its_zones(page, compiler):
    if not shutil.which(compiler):
        pytest.skip(f"{compiler} is not on the PATH")
    run_examples(page)
    recording = pz.load("program.pz")
    assert outline(recording) == ["solve", *["solve/step"] * 100]
    assert [call["tag.rows"] for call in rows(recording, "step")] == list(range(100))


@pytest.mark.extras
def test_the_guide_to_a_script_finds_the_line_and_its_fix_keeps_the_answer(monkeypatch):
    monkeypatch.delenv("PERFZONE_STACKS")  # The tests otherwise run with no sampler.
    results = run_examples("docs/script.md")
    assert "if word not in seen:" in printed(results, "-o lines.pz")[0]
    (answer,) = {result.stdout for result in results if "words.py" in result.args[-1]}
    assert answer.startswith("The index has")


@needs("gunicorn")
def test_the_guide_to_a_service_finds_the_queries_and_its_fix_leaves_one():
    results = run_examples("docs/service.md")
    assert "GET /orders/<int:order>" in printed(results, "report")[0]
    verdict = " ".join(pz.load("before.pz").explain("request").as_dict()["verdict"])
    assert "SELECT sum(price) FROM prices WHERE product = ?" in verdict
    (shown,) = printed(results, "show")
    assert "id=abc123" in shown
    assert "query SELECT sum(price)" in shown
    fixed = pz.load("after.pz")
    selects = [call for call in rows(fixed, "query") if "SELECT" in call["tag.statement"]]
    assert len(selects) == len(fixed.calls("request")) == 1000


@needs("pygame")
@needs("torch")
def test_the_guide_to_a_loop_records_every_frame_and_the_large_shapes():
    run_examples("docs/loop.md")
    assert len(pz.load("before.pz").frames().times_ms()) == 240
    assert len(pz.load("after.pz").frames().times_ms()) == 240
    shapes = pz.load("slow.pz").calls("aten::addmm")["tag.shapes"].to_pylist()
    assert sum("20000x256" in each for each in shapes) == 10


@needs("mpi4py")
def test_the_guide_to_a_cluster_compares_the_ranks_and_its_fix_keeps_the_answer():
    results = run_examples("docs/cluster.md")
    assert all("2 ranks" in text for text in printed(results, "perfzone ranks"))
    (answer,) = {result.stdout for result in results if "mpiexec" in result.args[-1]}
    assert answer.startswith("Found")


@pytest.mark.extras
def test_the_guide_to_cpp_records_both_threads_before_and_after_its_fix():
    run_examples("docs/cpp.md")
    for recording in pz.load("before.pz"), pz.load("after.pz"):
        assert len(recording.calls("reload")) == 13
        assert rows(recording, "quote")[0]["tag.product"] == 0


@pytest.mark.extras
def test_the_guide_to_ci_does_not_pass_the_slowdown_and_passes_the_count_of_bytes():
    results = run_examples("docs/ci.md")
    slower, _, by_bytes = (each.returncode for each in results if "compare" in each.args[-1])
    assert slower != 0
    assert by_bytes == 0


@pytest.mark.parametrize("page", PAGES)
def test_the_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", (ROOT / page).read_text()):
        target = (ROOT / page).parent / path if path else ROOT / page
        assert target.exists(), path
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", h.lower()).replace(" ", "-") for h in headings]
