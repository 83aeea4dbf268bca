"""The report as JSON. docs/reading.md describes its keys."""

import json
from typing import Any

from perfzone.analysis.model import Profile

SCHEMA = 1


def report_as_dict(profile: Profile) -> dict[str, Any]:
    report = {"schema": SCHEMA, **_plain(profile)}
    if profile.threads is None:
        del report["threads"]
    return report


def report_as_json(profile: Profile) -> str:
    return json.dumps(report_as_dict(profile), indent=2, allow_nan=False)


def _plain(value: Any) -> Any:
    """Like dataclasses.asdict, but with lists for tuples, as a JSON reader would have them."""
    if value is None or isinstance(value, int | float | str):
        return value
    if isinstance(value, tuple):
        return [_plain(item) for item in value]
    return {key: _plain(item) for key, item in getattr(value, "__dict__", value).items()}
