"""Reports, explanations and frames as JSON. The page of the docs on each describes its keys."""

import math
from typing import Any

from perfzone.analysis.frames.findings import Findings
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


def frames_as_dict(findings: Findings, brief: bool) -> dict[str, Any]:
    """`brief` leaves exactly what ernie's profiler writes."""

    def bare(node: dict[str, Any]) -> dict[str, Any]:
        del node["counters"]
        return {**node, "children": list(map(bare, node["children"]))}

    whole = as_dict(findings)
    if not brief:
        return whole
    return {
        side: {**whole[side], "zones": list(map(bare, whole[side]["zones"]))}
        for side in ("cpu", "gpu")
    }


def _plain(value: Any) -> Any:
    """Like dataclasses.asdict, but with lists for tuples, as a JSON reader would have them."""
    if isinstance(value, float):
        return float(value) if math.isfinite(value) else None
    if value is None or isinstance(value, int | str):
        return value
    if isinstance(value, tuple | list):
        return [_plain(item) for item in value]
    return {key: _plain(item) for key, item in getattr(value, "__dict__", value).items()}
