"""The code is in layers, each of which uses only those below it, and no files form a cycle."""

import ast
import re
import shutil
from pathlib import Path

import pytest
from helpers import ROOT
from layers import c_includes, c_symbols, cycle, python_imports, python_modules, upward_uses

from perfzone import cli

SOURCE = ROOT / "src/perfzone"
NATIVE = ROOT / "native"

# Both lists have the lowest layer first. docs/architecture.md says what each is for.
PYTHON_LAYERS = [
    "_replay.pyi",
    "_meters.pyi",
    "_marks.pyi",
    "_base",
    "_pure",
    "recording",
    "recording/kept",
    "analysis/stats",
    "analysis",
    "analysis/withheld",
    "analysis/lines",
    "analysis/frames",
    "analysis/ranks",
    "analysis/compare",
    "analysis/compare/by_tag",
    "analysis/explain",
    "analysis/show",
    "analysis/page",
    "queries",
    "counting",
    "render/samples",
    "render",
    "render/json",
    "render/html",
    "instrument",
    "instrument/startup",
    "integrations",
    "integrations/gpu",
    "integrations/otel",
    "integrations/pytorch",
    "integrations/web",
    "session",
    "attaching",
    "noting",
    "compacting",
    "_api",
    "plugins",
    "__init__.py",
    "cli/support",
    "cli",
    "__main__.py",
]
C_LAYERS = [
    "include/perfzone",
    "include",
    "include/ernie/util",
    "support",
    "format",
    "events",
    "allocations",
    "malloc",
    "counters",
    "replay",
    "statistics",
    "export",
    "slices",
    "sampler",
    "record/private.h",
    "record/base",
    "record/storage",
    "record/meters",
    "record/buffer",
    "record/timing",
    "record/threads",
    "record/calls",
    "record/control",
    "api",
    "hooks",
    "iree",
    "annotations",
    "python",
    "python/marks",
    "python/meters",
    "python/replay",
    "python/stacks",
]


def test_no_python_import_points_upward():
    graph = python_imports(SOURCE)
    assert "recording/directory.py" in graph["_api/reading.py"]  # which is inside a function
    assert "integrations/tasks.py" in graph["session/lifecycle.py"]  # which is named in a string
    assert upward_uses(graph, PYTHON_LAYERS) == []


def test_no_python_modules_form_a_cycle():
    assert cycle(python_imports(SOURCE, with_types=False)) == []


def test_the_statistics_import_nothing_else_but_their_c():
    for user, used in python_imports(SOURCE).items():
        if user.startswith("analysis/stats/"):
            assert all(path.startswith(("analysis/stats/", "_replay")) for path in used), user


def test_no_extension_imports_a_module_of_the_package():
    modules = {name for name, path in python_modules(SOURCE).items() if path.endswith(".py")}
    for file in (NATIVE / "python").rglob("*.[ch]"):
        assert not modules & set(re.findall(r'"(perfzone\.[\w.]+)"', file.read_text())), file


def test_no_include_points_upward_or_forms_a_cycle():
    graph = c_includes(NATIVE)
    assert "format/checksum.h" in graph["replay/reader.c"]
    assert upward_uses(graph, C_LAYERS) == []
    assert cycle(graph) == []


@pytest.mark.extras  # It compiles all the C, which is too slow for `make test`.
def test_no_symbol_points_upward_or_forms_a_cycle(tmp_path):
    graph = c_symbols(NATIVE, tmp_path)
    assert "format/checksum.c" in graph["replay/reader.c"]
    assert upward_uses(graph, C_LAYERS) == []
    assert cycle(graph) == []


@pytest.mark.parametrize(
    "planted",
    [
        "import perfzone.render.text",
        "def later():\n    from perfzone.render import text",
        "from ..render.text import paragraph",
        "if TYPE_CHECKING:\n    from perfzone.render.text import paragraph",
        "importlib.import_module('perfzone.render.text')",
    ],
)
def test_a_planted_import_is_found(planted):
    for path, text in {"recording/reader.py": planted, "render/text.py": ""}.items():
        Path(path).parent.mkdir()
        Path(path).write_text(text)
    found = upward_uses(python_imports(Path()), PYTHON_LAYERS)
    assert found == ["recording/reader.py uses render/text.py"]


@pytest.mark.unsanitized
def test_a_planted_call_is_found_though_it_includes_nothing(tmp_path):
    native = tmp_path / "native"
    shutil.copytree(NATIVE / "include", native / "include")
    planted = {
        "support/low.c": "void high(void); void low(void) { high(); }",
        "replay/high.c": "void low(void); void high(void) { low(); }",
    }
    for path, text in planted.items():
        (native / path).parent.mkdir()
        (native / path).write_text(text)
    graph = c_symbols(native, tmp_path)
    assert upward_uses(graph, C_LAYERS) == ["support/low.c uses replay/high.c"]
    assert set(cycle(graph)) == set(planted)


def test_a_new_directory_must_be_given_a_place():
    with pytest.raises(AssertionError, match="is in no layer"):
        upward_uses({"sampler/stacks.py": set()}, PYTHON_LAYERS)


def test_each_module_of_cli_is_one_command():
    assert {file.stem for file in (SOURCE / "cli").glob("*.py")} == {"__init__", *cli._COMMANDS}


def test_each_source_file_opens_with_what_it_is_for():
    for file in [*SOURCE.rglob("*.py"), *SOURCE.rglob("*.pyi")]:
        assert ast.get_docstring(ast.parse(file.read_text())), file
    for file in NATIVE.rglob("*.[ch]"):
        assert file.read_text().startswith("/* "), file


def test_the_architecture_page_lists_the_layers_in_this_order():
    page = (ROOT / "docs/architecture.md").read_text()
    listed = re.findall(r"^\| `(native|src/perfzone)/([^`]+)`", page, re.MULTILINE)
    for root, layers in (("native", C_LAYERS), ("src/perfzone", PYTHON_LAYERS)):
        rows = [layer for parent, layer in listed if parent == root]
        assert rows == [layer for layer in layers if layer in rows]
        directories = {layer.split("/")[0] for layer in layers if "." not in layer}
        assert directories <= {row.split("/")[0] for row in rows}
