"""Which calls a user asks for: the options --where, --since and --until.

This module only holds and checks them, so it loads no NumPy. `choosing.py` applies them to rows,
and `queries/narrowing.py` to a whole recording.
"""

from __future__ import annotations

import re
from collections.abc import Container, Iterable, Mapping
from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import NamedTuple

from perfzone.analysis.moments import Moment, parse_moment
from perfzone.recording.names import as_typed

Where = str | Iterable[str] | Mapping[str, object] | None
When = str | datetime | timedelta | None

_OPERATOR = re.compile(r"[=!<>]=|[=<>]")


class Comparison(NamedTuple):
    key: str
    operator: str  # =, !=, <, <=, > or >=
    value: str


@dataclass(frozen=True)
class Condition:
    """One --where. Where its key ends depends on the recording, as a key may hold an operator."""

    text: str
    exact: Comparison | None = None  # for an item of a mapping, whose value has no wildcards

    def comparison(self, keys: Container[str]) -> Comparison:
        """The first reading that has one of those keys, or else the most usual one."""
        if self.exact:
            return self.exact
        key, equals, value = self.text.partition("=")
        if equals and key in keys:
            return Comparison(key, "=", value)
        readings = [
            Comparison(
                self.text[: found.start()].strip(),
                "=" if found[0] == "==" else found[0],
                self.text[found.end() :].strip(),
            )
            for found in _OPERATOR.finditer(self.text, 1)
        ]
        return next((each for each in readings if each.key in keys), readings[0])


@dataclass(frozen=True)
class Choice:
    """It is false if it leaves no call out."""

    where: tuple[Condition, ...] = ()
    since: Moment | None = None
    until: Moment | None = None

    @staticmethod
    def of(where: Where = None, since: When = None, until: When = None) -> Choice:
        """Raises ValueError or TypeError for an option that is wrong whatever the recording has."""
        if isinstance(where, Mapping):
            conditions = [_exact_condition(key, value) for key, value in where.items()]
        else:
            texts = [where] if isinstance(where, str) else where or ()
            conditions = [_parse_condition(text) for text in texts]
        return Choice(
            tuple(conditions),
            None if since is None else parse_moment(since),
            None if until is None else parse_moment(until),
        )

    @property
    def has_times(self) -> bool:
        return self.since is not None or self.until is not None

    def __bool__(self) -> bool:
        return bool(self.where) or self.has_times


EVERY_CALL = Choice()


def _exact_condition(key: object, value: object) -> Condition:
    exact = Comparison(as_typed(str(key)), "=", as_typed(str(value)))
    return Condition("".join(exact), exact)


def _parse_condition(text: str) -> Condition:
    if not isinstance(text, str):
        raise TypeError(f"a condition must be a str, not {type(text).__name__}")
    if not _OPERATOR.search(text, 1):
        raise ValueError(
            f"{text!r} is not a condition; write TAG=VALUE, or a comparison such as "
            "'status>=500' in quotes, since the shell takes < and > for itself"
        )
    return Condition(as_typed(text))
