"""The runner of `make bench` leaves no benchmark out, and tells a miss from a crash."""

import re
from pathlib import Path

import run
from helpers import ROOT

SCRIPTS = {
    "meets": "sys.exit(judge(('small', 1, 2)))",
    "misses": "sys.exit(judge(('small', 1, 2), ('large', 3, 2)))",
    "crashes": "judge(('large', 3, 2)); sys.exit('the server has gone')",
}


def test_every_script_with_a_target_is_run():
    listed = {command.split()[0] for command in run.BENCHMARKS.values()}
    present = {script.name: script.read_text() for script in run.SCRIPTS.glob("*.py")}
    judging = {name for name, text in present.items() if re.search(r"(?<!def )\bjudge\(", text)}
    assert judging <= listed <= present.keys()


def test_the_docs_name_every_benchmark():
    text = "".join((ROOT / f"docs/{page}.md").read_text() for page in ("speed", "accuracy"))
    assert [name for name in run.BENCHMARKS if f"`{name}`" not in text] == []


def test_a_miss_and_a_crash_are_listed_apart(monkeypatch):
    for name, body in SCRIPTS.items():
        Path(f"{name}.py").write_text(f"import sys\nfrom measuring import judge\n{body}")
    monkeypatch.setenv("PYTHONPATH", str(run.SCRIPTS), prepend=":")
    monkeypatch.setattr(run, "SCRIPTS", Path.cwd())
    monkeypatch.setattr(run, "OUTPUT", Path.cwd())
    monkeypatch.setattr(run, "BENCHMARKS", {name: f"{name}.py" for name in SCRIPTS})

    results = run.Runner([]).run_all(list(SCRIPTS), at_once=3)
    assert [each.outcome for each in results] == ["met", "missed", "crashed"]
    missed, crashed = "\n".join(run.summarize(results)).split("\n\n")[1:]
    assert missed == "Targets missed:\n  misses\n    large: 3, target 2"
    assert crashed.endswith("the server has gone\n    Its exit status was 1.")
    assert "small: 1, target 2 met" in Path("misses.txt").read_text()
