"""Lets torch.compile trace through perfzone's calls, as if they were not there.

Its tracer, Dynamo, cannot follow a function written in C, so each gets a stand-in in Python.
"""

import contextlib
import importlib
import sys
from types import CodeType
from typing import Any

from perfzone import _marks
from perfzone.instrument import markers
from perfzone.instrument.monitoring import is_continuation


def _no_zone(name: Any, /, **tags: Any) -> Any:
    """Stands in for pz.zone, whose argument may also be a function to decorate."""
    return contextlib.nullcontext() if isinstance(name, str) else name


def _do_nothing(*args: Any, **kwargs: Any) -> None:
    """Stands in for a function that only records."""


def _call_without_zone(proxy: Any, /, *args: Any, **kwargs: Any) -> Any:
    """Stands in for the call of a proxy."""
    return proxy._pz_callee(*args, **kwargs)


def install() -> None:
    # Any optimizer loads Dynamo, so most programs that come here compile nothing, or have no marks.
    substitute = getattr(sys.modules.get("torch._dynamo.decorators"), "substitute_in_graph", None)
    if substitute is None:  # before PyTorch 2.5
        return
    stand_ins: dict[Any, Any] = {
        _marks.zone: _no_zone,
        _marks.tag: _do_nothing,
        _marks.count: _do_nothing,
        _marks.set_attrs: _do_nothing,
        _marks.Proxy.__call__: _call_without_zone,
    }
    for function, stand_in in stand_ins.items():
        substitute(function, skip_signature_check=True)(stand_in)
    if _marks.HAS_INLINE_MARKS:
        _hide_inline_marks()
        convert_frame = importlib.import_module("torch._dynamo.convert_frame")
        convert_frame.register_bytecode_hook(_mark_compiled_code)


def _hide_inline_marks() -> None:
    """Dynamo allows only literals as constants, so it is given ones on which marks do nothing."""
    variables = importlib.import_module("torch._dynamo.variables")
    create = variables.ConstantVariable.create
    mark_types = (_marks.Marker, getattr(_marks, "StepMark", None))

    def create_or_stand_in(value: Any, **options: Any) -> Any:
        is_mark = type(value) in mark_types
        return create(() if is_mark else value, **options)

    variables.ConstantVariable.create = staticmethod(create_or_stand_in)


def _mark_compiled_code(code: CodeType, compiled: CodeType) -> CodeType | None:
    """Keep the function that is compiled a zone, as a monitored one stays by itself."""
    marker = markers.marker_of(code)
    if marker is None or not marker.is_inline or is_continuation(code):
        return None
    return markers.add_marker(compiled, marker)
