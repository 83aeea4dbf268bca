"""Imports and includes run one way."""

import ast
import collections
import graphlib
import re

from helpers import ROOT

LAYERS = ["recording", "analysis", "render", "cli"]


def imports_of(file, modules):
    def inside(node):
        if isinstance(node, ast.ImportFrom):
            for alias in node.names:
                whole = f"{node.module}.{alias.name}"
                yield whole if whole in modules else node.module
        elif not (isinstance(node, ast.If) and ast.unparse(node.test) == "TYPE_CHECKING"):
            for child in ast.iter_child_nodes(node):
                yield from inside(child)

    # The package itself is loaded before any of its modules.
    return set(inside(ast.parse(file.read_text()))) & modules.keys() - {"perfzone"}


def test_no_module_imports_one_that_depends_on_it():
    files = (ROOT / "src/perfzone").rglob("*.py")
    parts = {file: file.relative_to(ROOT / "src").with_suffix("").parts for file in files}
    modules = {".".join(parts[file]).removesuffix(".__init__"): file for file in parts}
    graph = {name: imports_of(file, modules) for name, file in modules.items()}
    assert "perfzone.recording.directory" in graph["perfzone._api.reading"]
    graphlib.TopologicalSorter(graph).prepare()

    def layer(name):
        return LAYERS.index(top) if (top := name.split(".")[1]) in LAYERS else None

    for name in graph.keys() - {"perfzone"}:
        if layer(name) is not None:
            assert all((layer(other) or 0) <= layer(name) for other in graph[name]), name


def test_no_directory_of_c_includes_one_that_depends_on_it():
    graph = collections.defaultdict(set)
    for file in (ROOT / "native").rglob("*.[ch]"):
        own = file.parent.relative_to(ROOT / "native").as_posix()
        graph[own] |= set(re.findall(r'#include "([\w/]+)/\w+\.h"', file.read_text())) - {own}
    assert "format" in graph["replay"]
    graphlib.TopologicalSorter(graph).prepare()
