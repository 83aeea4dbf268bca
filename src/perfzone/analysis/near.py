"""Says what a user may have meant by a name that is not there."""

import difflib
from collections.abc import Iterable

from perfzone._base.text import some

_NAMES_LISTED = 8


def hint(name: str, known: Iterable[str]) -> str:
    names = list(known)
    if near := difflib.get_close_matches(name, names, cutoff=0.6):
        return f"did you mean {' or '.join(map(repr, near))}?"
    listed = some(list(map(repr, names)), _NAMES_LISTED)
    return f"there {'is' if len(names) == 1 else 'are'} {listed or 'none'}"
