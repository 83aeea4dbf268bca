"""The checks of native/python/marks and instrument/decorate.py, with the same errors."""

from __future__ import annotations

import functools
from typing import Any

_PLAIN_TYPES = (int, float, str)


def check_name(name: object, what: str) -> None:
    if not isinstance(name, str):
        raise TypeError(f"{what} must be a str, not {type(name).__name__}")
    if not name:
        raise ValueError(f"{what} must not be empty")


def check_values(values: dict[str, Any], what: str = "tag") -> None:
    for key, value in values.items():
        if not isinstance(value, _PLAIN_TYPES) and not isinstance(_item(value), _PLAIN_TYPES):
            raise TypeError(
                f"{what} {key!r} must be an int, float, str or bool, not {type(value).__name__}; "
                "convert it first"
            )


def check_amount(name: str, amount: object) -> None:
    number = amount if isinstance(amount, _PLAIN_TYPES) else _item(amount)
    if isinstance(number, float) or (isinstance(number, int) and -(2**63) <= number < 2**64):
        return
    error = OverflowError if isinstance(amount, int) else TypeError
    raise error(
        f"count {name!r} must be a float or an int of up to 64 bits, "
        f"not this {type(amount).__name__}"
    )


def _item(value: Any) -> object:
    """What a NumPy scalar stands for, unless it is a time. For anything else, None."""
    kind = type(value)
    names = [(base.__module__, base.__name__) for base in kind.__mro__]
    if ("numpy", "generic") in names and "time" not in kind.__name__:
        return value.item()
    return None


def check_decorated(target: object) -> None:
    if isinstance(target, (classmethod, staticmethod)):
        check_decorated(target.__func__)
    elif isinstance(target, property) and target.fget:
        check_decorated(target.fget)
    elif isinstance(target, functools.cached_property):
        check_decorated(target.func)
    elif isinstance(target, type):
        raise TypeError(f"a zone cannot decorate the class {target.__name__}; decorate its methods")
    elif not callable(target):
        raise TypeError(
            f"a zone decorates a function, not a {type(target).__name__}; "
            "put it directly above the `def`"
        )
