"""Which calls a user asks for: the options --where, --since and --until.

This module holds and checks them, and loads no NumPy. `choosing.py` applies them to rows, and
`queries/narrowing.py` to a whole recording.
"""

from __future__ import annotations

import re
from collections.abc import Container, Iterable, Mapping
from dataclasses import dataclass, replace
from datetime import datetime, timedelta
from typing import NamedTuple

from perfzone._base.service_names import ID, TRACE_ID
from perfzone.analysis.moments import Moment, find_span, parse_moment
from perfzone.recording.directory import Source
from perfzone.recording.names import as_typed
from perfzone.recording.periods import Period, read_period

Where = str | Iterable[str] | Mapping[str, object] | None
When = str | datetime | timedelta | None

_IDS = (ID, TRACE_ID)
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
    period: Period | None = None  # those two in one recording, once `with_period` has found them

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

    @property
    def is_by_id(self) -> bool:
        """Whether it asks for one request, task or trace."""
        comparisons = (condition.comparison(_IDS) for condition in self.where)
        return any(
            key in _IDS and operator == "=" and "*" not in value
            for key, operator, value in comparisons
        )

    def __bool__(self) -> bool:
        return bool(self.where) or self.has_times


EVERY_CALL = Choice()


def with_period(choice: Choice, source: Source, *, with_kept_rows: bool = True) -> Choice:
    """Finds the times in a recording. A command that chooses more than once does this first, so
    that "10m" of a running program is the same span each time."""
    if choice.period or not choice.has_times:
        return choice
    period = read_period(
        source,
        lambda recorded: find_span(choice.since, choice.until, recorded),
        with_kept_rows=with_kept_rows,
    )
    return replace(choice, period=period)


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
