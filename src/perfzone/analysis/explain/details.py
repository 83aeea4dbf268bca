"""Words a cause that is one sort of a service's calls, such as the queries of one statement.

Such calls have a *detail*: the value of their zone's tag in service_names.DETAIL_TAGS.
"""

from __future__ import annotations

import re
from typing import NamedTuple

from perfzone._base.service_names import HTTP, QUERY, REDIS, RPC
from perfzone._base.text import approx_duration, shorten
from perfzone.analysis.explain.gap import TIMES_AS_OFTEN, rounded_count
from perfzone.analysis.explain.model import NAME_WIDTH

_DETAIL_WIDTH = 120
_COLUMNS = re.compile(r"^(SELECT\s+)[^()]{20,}?(\s+FROM\s)", re.IGNORECASE)
_RARE = 0.1  # A typical call that makes fewer of them than this makes none.

# For each zone, what one and several of its calls are, and what follows the comparison.
_NOUNS = {
    QUERY: ("query", "queries of this shape", ": `{}`"),
    REDIS: ("Redis command", "Redis commands of this shape", ": `{}`"),
    HTTP: ("call to {}", "calls to {}", ""),
    RPC: ("call of {}", "calls of {}", ""),
}


class Figures(NamedTuple):
    """The calls of one sort, in the mean slow call that they slowed or in the mean typical one."""

    calls: float
    total_ns: float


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
    count, usual_count = rounded_count(slow.calls), rounded_count(typical.calls)
    each_ns = slow.total_ns / slow.calls if slow.calls else 0
    usual_each_ns = typical.total_ns / typical.calls if typical.calls else 0
    is_one = slow.calls < TIMES_AS_OFTEN
    subject = f"one {one}" if is_one else f"{count} {several}"

    if typical.calls < _RARE and is_one:
        return f"{subject} of {approx_duration(each_ns)}, which a typical {noun} lacks{ending}"
    from_count_ns = (slow.calls - typical.calls) * each_ns
    from_length_ns = (each_ns - usual_each_ns) * slow.calls
    is_more_often = slow.calls >= TIMES_AS_OFTEN * typical.calls
    lengths = f"{approx_duration(each_ns)}{'' if is_one else ' each'}"
    usual_length = approx_duration(usual_each_ns)
    if not is_more_often:
        verb = "takes" if is_one else "take"
        return f"{subject}, which {verb} {lengths} in a slow {noun}, against {usual_length}{ending}"
    words = f"{subject} in a slow {noun}, against {usual_count}"
    if typical.calls >= _RARE and from_length_ns > from_count_ns / 2:
        words += f", taking {lengths} against {usual_length}"
    return words + ending
