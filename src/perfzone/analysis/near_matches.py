"""Says what a user may have meant by a name that is not there."""

import difflib
from collections.abc import Iterable

from perfzone._base.text import list_some

_MAX_NAMES_LISTED = 8
_MIN_SIMILARITY = 0.6


def suggest_names(name: str, known: Iterable[str]) -> str:
    """The end of an error message: the known names that resemble `name`, or else a list of all."""
    names = list(known)
    if similar := difflib.get_close_matches(name, names, cutoff=_MIN_SIMILARITY):
        return f"did you mean {' or '.join(map(repr, similar))}?"
    verb = "is" if len(names) == 1 else "are"
    listed = list_some([repr(each) for each in names], _MAX_NAMES_LISTED)
    return f"there {verb} {listed or 'none'}"
