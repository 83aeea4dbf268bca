"""What a source file's syntax says of a sampled frame: whether its line repeats, and in what."""

from __future__ import annotations

import ast
import functools
import warnings
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from perfzone.recording.stacks import Frame, Stacks

_COMPREHENSIONS = (ast.ListComp, ast.SetComp, ast.DictComp, ast.GeneratorExp)
_FUNCTIONS = (ast.FunctionDef, ast.AsyncFunctionDef)


class Context(NamedTuple):
    """Nothing is known of a line whose file is gone, has changed or cannot be parsed."""

    is_in_loop: bool = False
    is_coroutine: bool = False
    is_generator: bool = False
    is_class_body: bool = False


class Syntax:
    """Parses each file once, when it is first asked about."""

    def __init__(self, stacks: Sequence[Stacks]) -> None:
        self._stacks = stacks
        self._tree = functools.cache(self._parse)
        self.context = functools.cache(self._find_context)

    def _parse(self, file: str) -> ast.AST | None:
        lines = next(filter(None, (each.source_lines(file) for each in self._stacks)), None)
        if not lines:
            return None
        try:
            with warnings.catch_warnings(action="ignore"):
                return ast.parse("\n".join(lines))
        except (SyntaxError, ValueError, RecursionError, MemoryError):
            return None

    def _find_context(self, frame: Frame) -> Context:
        tree = self._tree(frame.file)
        if tree is None or frame.line is None:
            return Context()
        name = frame.function.rpartition(".")[2]
        context = Context()
        for node in _nodes_at(tree, frame.line):
            if isinstance(node, ast.ClassDef) and node.name == name:
                context = Context(is_class_body=True)
            elif isinstance(node, _FUNCTIONS) and node.name == name:
                context = Context(
                    is_coroutine=isinstance(node, ast.AsyncFunctionDef), is_generator=_yields(node)
                )
            elif _repeats(node, frame.line):
                context = context._replace(is_in_loop=True)
        return context


def _nodes_at(tree: ast.AST, line: int) -> Iterator[ast.AST]:
    """The nodes that may span the line, outermost first. Some kinds of node have no lines."""
    nodes = [tree]
    while nodes:
        yield from nodes
        nodes = [
            child
            for node in nodes
            for child in ast.iter_child_nodes(node)
            if getattr(child, "lineno", line) <= line <= getattr(child, "end_lineno", line)
        ]


def _yields(function: ast.AST) -> bool:
    return any(isinstance(node, ast.Yield | ast.YieldFrom) for node in ast.walk(function))


def _repeats(node: ast.AST, line: int) -> bool:
    """What a `for` statement goes over is worked out only once."""
    if isinstance(node, ast.For | ast.AsyncFor):
        return line >= node.body[0].lineno
    return isinstance(node, (ast.While, *_COMPREHENSIONS))
