"""Lets torch.compile trace through the marks, as if they were not there."""

import contextlib
import importlib
from typing import Any

from perfzone import _marks


def _zone(name: Any, /, **tags: Any) -> Any:
    return contextlib.nullcontext() if isinstance(name, str) else name


def _nothing(*args: Any, **kwargs: Any) -> None:
    """Stands for a mark."""


def _last(zone: Any, result: Any = None, /) -> Any:
    return result


def install() -> None:
    substitute = importlib.import_module("torch._dynamo.decorators").substitute_in_graph
    stand_ins: dict[Any, Any] = {
        _marks.zone: _zone,
        **dict.fromkeys((_marks.end, _marks.steps), _last),
        **dict.fromkeys((_marks.begin, _marks.begin_body, _marks.keep_body), _nothing),
        **dict.fromkeys((_marks.tag, _marks.count, _marks.set_attrs), _nothing),
    }
    for mark, stand_in in stand_ins.items():
        substitute(mark, skip_signature_check=True)(stand_in)
    _admit_constants(stand_ins)


def _admit_constants(stand_ins: dict[Any, Any]) -> None:
    """A trampoline has its zone and marks as constants, where Dynamo allows only literals."""
    variables = importlib.import_module("torch._dynamo.variables")
    create, by_id = variables.ConstantVariable.create, {id(k): v for k, v in stand_ins.items()}

    def create_or_stand_in(value: Any, **options: Any) -> Any:
        if id(value) in by_id:
            return variables.UserFunctionVariable(by_id[id(value)])
        return create(None if type(value) is _marks.Zone else value, **options)

    variables.ConstantVariable.create = staticmethod(create_or_stand_in)
