"""Says what a user may have meant by a name that is not there."""

import difflib
from collections.abc import Iterable, Mapping, Sequence

from perfzone._base.text import list_some, shorten

_MAX_NAMES_LISTED = 8
_MAX_NAME_WIDTH = 80
_MAX_SUGGESTIONS = 3
_MIN_SIMILARITY = 0.6


def similar_names(name: str, meanings: Mapping[str, Sequence[str]]) -> list[str]:
    """The names that may have been meant. `meanings` gives those that each spelling stands for."""
    close = difflib.get_close_matches(name, meanings, _MAX_SUGGESTIONS, _MIN_SIMILARITY)
    meant = dict.fromkeys(each for spelling in close for each in meanings[spelling])
    return list(meant)[:_MAX_SUGGESTIONS]


def suggest_names(name: str, known: Iterable[str], similar: Sequence[str] = ()) -> str:
    """The end of an error message: the known names that resemble `name`, or else a list of all.

    A caller that has found the `similar` ones already can give them.
    """
    names = list(known)
    if similar := similar or similar_names(name, {each: [each] for each in names}):
        return f"did you mean {' or '.join(map(repr, similar))}?"
    verb = "is" if len(names) == 1 else "are"
    listed = list_some([repr(shorten(each, _MAX_NAME_WIDTH)) for each in names], _MAX_NAMES_LISTED)
    return f"there {verb} {listed or 'none'}"
