"""Words a cause that is one sort of a service's calls, such as the queries of one statement.

Such calls have a *detail*: the value of their zone's tag in service_names.DETAIL_TAGS.
"""

from __future__ import annotations

import re
from typing import NamedTuple

from perfzone._base.service_names import HTTP, QUERY, REDIS, RPC
from perfzone._base.text import approx_duration, shorten
from perfzone.analysis.explain.gap import TIMES_AS_OFTEN, Words
from perfzone.analysis.explain.model import NAME_WIDTH
from perfzone.analysis.explain.phrases import how_many_times, number, short

_DETAIL_WIDTH = 120
_COLUMNS = re.compile(r"^(SELECT\s+)[^()]{20,}?(\s+FROM\s)", re.IGNORECASE)
_MUCH_LONGER = 2
_FEWEST_FOR_N_PLUS_ONE = 10


class _Sort(NamedTuple):
    """How the calls of one zone are spoken of. The detail goes in the braces."""

    verb: str  # what a slow call does
    one: str
    noun: str
    plural: str
    quotation: str = ""  # It ends the sentence, as it may be long.


_SORTS = {
    QUERY: _Sort("run", "this query", "query", "queries", ": `{}`"),
    REDIS: _Sort("send", "this Redis command", "command", "commands", ": `{}`"),
    HTTP: _Sort("call", "the service at {}", "call", "calls"),
    RPC: _Sort("call", "the remote method {}", "call", "calls"),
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


def describe_detail(zone: str, detail: str, slow: Figures, typical: Figures) -> Words:
    """Says whether there were more of them, or they were slower."""
    name = short(zone).replace("{", "{{").replace("}", "}}")
    sort = _SORTS.get(zone, _Sort("run", f"{name} for {{}}", "call", "calls"))
    one, quotation = (form.format(short_detail(detail)) for form in (sort.one, sort.quotation))
    length, usual_length = approx_duration(slow.mean_ns), approx_duration(typical.mean_ns)
    is_one = slow.calls <= 1
    place = f"in that {sort.noun}" if is_one else f"in those {sort.plural}"

    if is_one and not typical.calls:
        deed = f"{sort.verb} {one}, which typical ones do not{quotation}"
        return Words(deed, place, f"It takes {length}.")
    if slow.calls <= TIMES_AS_OFTEN * typical.calls:
        subject = "It takes" if is_one else f"Each of the {number(slow.calls)} takes"
        more = f"{subject} {length}, where {usual_length} is typical."
        return Words(f"wait longer for {one}{quotation}", place, more)

    deed = f"{sort.verb} {one} {how_many_times(slow.calls, typical.calls)}"
    if quotation and slow.calls >= max(_FEWEST_FOR_N_PLUS_ONE, _MUCH_LONGER * typical.calls):
        deed += " (an N+1 pattern)"
    more = f"Each takes {length}"
    if typical.calls and slow.mean_ns > _MUCH_LONGER * typical.mean_ns:
        more += f", where {usual_length} is typical"
    return Words(deed + quotation, place, f"{more}.")
