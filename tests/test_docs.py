"""Runs the examples of each page, in order, among stand-ins for the user's own files and names."""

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
SERVICE_PAGE = "docs/services.md"  # It starts a server, so it has a test of its own.
# So have these, as each needs a compiler.
COMPILER_OF = {"docs/reference/rust.md": "rustc", "docs/reference/fortran.md": "gfortran"}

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


def run_examples(page):
    set_stage((ROOT / page).read_text())
    tools, program = with_tools_on_the_path(), [NAMES]
    for language, file, text in blocks(page):
        if file:
            Path(file).write_text(text)
        elif language == "python":
            program.append(text)
        elif language in ("sh", "console"):
            for command in commands(language, text):
                result = run(["bash", "-c", command], env=tools, status=None, timeout=600)
                # A gate may fail or lack a counter. Bad usage is 2, and a crash has a traceback.
                verdicts = (0, 1, 3) if re.match("perfzone (check|compare)", command) else (0,)
                assert result.returncode in verdicts, (command, result.stderr)
                assert "Traceback" not in result.stderr, (command, result.stderr)
    run([sys.executable, "-c", "\n".join(program)])


@needs("torch")
@pytest.mark.parametrize(
    "page", [page for page in PAGES if blocks(page) and page not in (SERVICE_PAGE, *COMPILER_OF)]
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


@needs("gunicorn")
def test_the_page_on_a_slow_service_leads_to_its_verdict():
    port, typed = servers.free_port(), []
    for language, file, text in blocks(SERVICE_PAGE):
        if file:
            Path(file).write_text(text)
        elif language in ("sh", "console"):
            typed += commands(language, text.replace(":8000", f":{port}"))
    serve, *rest = typed
    env = with_tools_on_the_path() | {"GUNICORN_CMD_ARGS": "--no-control-socket"}
    printed = {}
    with servers.running(["bash", "-c", f"exec {serve}"], env=os.environ | env) as server:
        servers.wait_until(lambda: servers.is_listening(port), server)
        for command in rest:
            output = run(["bash", "-c", command], env=env).stdout
            printed[command.split()[1]] = " ".join(output.split())
    assert server.returncode == 0
    statement = "SELECT max(price) FROM prices WHERE product = ?"
    assert "GET /orders/<int:order>" in printed["report"]
    assert statement in printed["explain"]
    assert "id=abc123" in printed["show"]
    assert "query SELECT max(price)" in printed["show"]


@pytest.mark.parametrize("page", PAGES)
def test_the_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", (ROOT / page).read_text()):
        target = (ROOT / page).parent / path if path else ROOT / page
        assert target.exists(), path
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", h.lower()).replace(" ", "-") for h in headings]
