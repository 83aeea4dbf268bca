"""What every JSON document has in common."""

import math
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from perfzone.recording.process import GpuLosses

Json = dict[str, Any]

SCHEMA = 1


def document(fields: Json) -> Json:
    """The fields after the schema's version, with the values that a JSON reader would get."""
    return {"schema": SCHEMA, **as_read(fields)}


def as_read(fields: Json) -> Json:
    return {key: _value_as_read(value) for key, value in fields.items()}


def gpu_losses(losses: "GpuLosses") -> Json:
    return {"unresolved": losses.unresolved, "skipped": losses.skipped, "late": losses.late}


def _value_as_read(value: Any) -> Any:
    """A copy with lists for tuples, and None for the numbers that JSON cannot hold."""
    if isinstance(value, float):
        return float(value) if math.isfinite(value) else None
    if isinstance(value, tuple | list):
        return [_value_as_read(item) for item in value]
    if isinstance(value, dict):
        return as_read(value)
    return value
