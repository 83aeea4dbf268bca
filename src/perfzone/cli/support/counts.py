"""The type of a flag that takes a count, which may be written as any other count may: 10k."""

from collections.abc import Sequence
from typing import Annotated

from cyclopts import Parameter, Token, convert

from perfzone._base.units import parse_count


def _to_count(_type: object, tokens: Sequence[Token]) -> int:
    """Cyclopts takes the rest, such as 0x10 or -1, and words the error."""
    (token,) = tokens
    count = parse_count(token.value)
    if count is None:
        count = int(convert(int, tokens))
    return count


Count = Annotated[int, Parameter(converter=_to_count)]
