"""Tells from a tag's name whether it is the size of a call's input, and in what unit."""

import re

_UNITS = frozenset(
    [
        "bytes",
        "characters",
        "chars",
        "columns",
        "documents",
        "edges",
        "elements",
        "files",
        "images",
        "items",
        "lines",
        "messages",
        "nodes",
        "objects",
        "particles",
        "pixels",
        "points",
        "records",
        "rows",
        "samples",
        "tokens",
        "words",
    ]
)
_MEASURES = frozenset(("size", "length", "len"))
_OF_OUTPUTS = frozenset(
    [
        "out",
        "output",
        "response",
        "result",
        "results",
        "returned",
        "written",
        "sent",
        "generated",
        "completion",
        "queue",
        "pool",
        "heap",
        "cache",
    ]
)
# With one of these words a name is no size, as in "rows_id", "lines_status" or "items_failed".
_OF_OTHER_THINGS = frozenset(
    [
        "id",
        "ids",
        "index",
        "offset",
        "code",
        "status",
        "type",
        "kind",
        "version",
        "time",
        "timestamp",
        "at",
        "ns",
        "us",
        "ms",
        "seconds",
        "per",
        "rate",
        "ratio",
        "percent",
        "retries",
        "retried",
        "failed",
        "dropped",
        "skipped",
        "free",
        "left",
        "remaining",
        "limit",
    ]
)


def is_unit(key: str) -> bool:
    """Whether the name can follow a number, as in "1,000 tokens"."""
    return key in _UNITS


def is_input_size(key: str) -> bool:
    words = set(re.findall("[a-z]+", key.lower()))
    return bool(words & (_UNITS | _MEASURES)) and not words & (_OF_OUTPUTS | _OF_OTHER_THINGS)


def per_item(key: str) -> str:
    """For example, "per token"."""
    return f"per {key.removesuffix('s')}" if is_unit(key) else f"per unit of {key}"
