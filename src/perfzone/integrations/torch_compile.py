"""Lets torch.compile trace through perfzone's calls, as if they were not there.

Its tracer, Dynamo, cannot follow a function written in C, so each gets a stand-in in Python.
"""

import contextlib
import importlib
from typing import Any

from perfzone import _marks


def _no_zone(name: Any, /, **tags: Any) -> Any:
    """Stands in for pz.zone, whose argument may also be a function to decorate."""
    return contextlib.nullcontext() if isinstance(name, str) else name


def _do_nothing(*args: Any, **kwargs: Any) -> None:
    """Stands in for a function that only records."""


def _pass_through(zone: Any, result: Any = None, /) -> Any:
    """Stands in for a function that gives back, or wraps, its second argument."""
    return result


def install() -> None:
    substitute = importlib.import_module("torch._dynamo.decorators").substitute_in_graph
    stand_ins: dict[Any, Any] = {
        _marks.zone: _no_zone,
        _marks.end: _pass_through,
        _marks.steps: _pass_through,
        _marks.begin: _do_nothing,
        _marks.begin_body: _do_nothing,
        _marks.keep_body: _do_nothing,
        _marks.tag: _do_nothing,
        _marks.count: _do_nothing,
        _marks.set_attrs: _do_nothing,
    }
    for function, stand_in in stand_ins.items():
        substitute(function, skip_signature_check=True)(stand_in)
    _allow_trampoline_constants(stand_ins)


def _allow_trampoline_constants(stand_ins: dict[Any, Any]) -> None:
    """A trampoline has its zone and helpers as constants, where Dynamo allows only literals."""
    variables = importlib.import_module("torch._dynamo.variables")
    create = variables.ConstantVariable.create
    by_id = {id(function): stand_in for function, stand_in in stand_ins.items()}

    def create_or_stand_in(value: Any, **options: Any) -> Any:
        if id(value) in by_id:
            return variables.UserFunctionVariable(by_id[id(value)])
        return create(None if type(value) is _marks.Zone else value, **options)

    variables.ConstantVariable.create = staticmethod(create_or_stand_in)
