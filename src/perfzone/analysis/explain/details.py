"""Words a cause that is one sort of a service's calls, such as the queries of one statement.

Such calls have a *detail*: the value of their zone's tag in service_names.DETAIL_TAGS.
"""

from __future__ import annotations

import re
from typing import NamedTuple

from perfzone._base.service_names import HTTP, QUERY, REDIS, RPC
from perfzone._base.text import approx_duration, shorten
from perfzone.analysis.explain.gap import TIMES_AS_OFTEN
from perfzone.analysis.explain.model import NAME_WIDTH

_DETAIL_WIDTH = 120
_COLUMNS = re.compile(r"^(SELECT\s+)[^()]{20,}?(\s+FROM\s)", re.IGNORECASE)
_MUCH_LONGER = 2

# For each zone, what one and several of its calls are, and what follows the comparison.
_NOUNS = {
    QUERY: ("query", "queries of this shape", ": `{}`"),
    REDIS: ("Redis command", "Redis commands of this shape", ": `{}`"),
    HTTP: ("call to {}", "calls to {}", ""),
    RPC: ("call of {}", "calls of {}", ""),
}


class Figures(NamedTuple):
    """The calls of one sort, in a slow call that they slowed or in a typical one."""

    calls: float
    mean_ns: float


def short_detail(detail: str, width: int = _DETAIL_WIDTH) -> str:
    """A long statement loses its list of plain columns first."""
    if len(detail) > NAME_WIDTH:
        detail = _COLUMNS.sub(r"\1…\2", detail)
    return shorten(" ".join(detail.split()), width)


def describe_detail(zone: str, detail: str, slow: Figures, typical: Figures, noun: str) -> str:
    """Says whether there were more of them, or they were slower. `noun` names a slow call."""
    name = shorten(zone, NAME_WIDTH).replace("{", "{{").replace("}", "}}")
    forms = _NOUNS.get(zone, (f"call of {name} for {{}}", f"calls of {name} for {{}}", ""))
    one, several, ending = (form.format(short_detail(detail)) for form in forms)
    is_one = slow.calls <= 1
    subject = f"one {one}" if is_one else f"{slow.calls:,.0f} {several}"
    length = approx_duration(slow.mean_ns) + ("" if is_one else " each")
    usual_length = approx_duration(typical.mean_ns)

    if is_one and not typical.calls:
        return f"{subject}, which takes {length} and which a typical {noun} lacks{ending}"
    if slow.calls <= TIMES_AS_OFTEN * typical.calls:
        verb = "takes" if is_one else "take"
        return f"{subject}, which {verb} {length} in a slow {noun}, against {usual_length}{ending}"
    words = f"{subject} in a slow {noun}, against {typical.calls:,.0f}"
    if typical.calls and slow.mean_ns > _MUCH_LONGER * typical.mean_ns:
        words += f", taking {length} against {usual_length}"
    return words + ending
