"""Reports and explanations as JSON. docs/reading.md and docs/explaining.md describe the keys."""

import math
from typing import Any

from perfzone.analysis.model import Profile

SCHEMA = 1


def as_dict(model: object) -> dict[str, Any]:
    return {"schema": SCHEMA, **_plain(model)}


def report_as_dict(profile: Profile) -> dict[str, Any]:
    optional = ("threads", "groups")
    return {
        key: value
        for key, value in as_dict(profile).items()
        if value is not None or key not in optional
    }


def _plain(value: Any) -> Any:
    """Like dataclasses.asdict, but with lists for tuples, as a JSON reader would have them."""
    if isinstance(value, float):
        return float(value) if math.isfinite(value) else None
    if value is None or isinstance(value, int | str):
        return value
    if isinstance(value, tuple):
        return [_plain(item) for item in value]
    return {key: _plain(item) for key, item in getattr(value, "__dict__", value).items()}
