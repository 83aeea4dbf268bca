"""Ratios of events. One is given only if its two events were counted over the same instants."""

import re
from collections.abc import Iterable
from typing import NamedTuple

# The event above the line, with the one below it and the ratio's name.
_RATIOS = {
    "instructions": ("cycles", "ipc"),
    "cache-misses": ("cache-references", "cache-miss-rate"),
    "branch-misses": ("branches", "branch-miss-rate"),
    **{
        f"{cache}-{one}-misses": (f"{cache}-{many}", f"{cache}-{one}-miss-rate")
        for cache in ("L1-dcache", "L1-icache", "LLC", "dTLB", "iTLB", "branch", "node")
        for one, many in (("load", "loads"), ("store", "stores"), ("prefetch", "prefetches"))
    },
}
_FULL_NAME = re.compile(r"(\w+/)?(.*?)(/?(?::uk|:k)?)", re.DOTALL)


class Counted(NamedTuple):
    label: str
    name: str  # in full, as in cpu_core/cycles/:k
    group: int  # 0 if it was not counted


def pairs(events: Iterable[Counted]) -> dict[str, tuple[str, str]]:
    """The labels above and below the line, for each ratio that these events give."""
    labels = {(event.name, event.group): event.label for event in events if event.group}
    found = {}
    for (name, group), above in labels.items():
        parts = _FULL_NAME.fullmatch(name)
        if parts and parts[2] in _RATIOS:
            divisor, ratio_name = (
                f"{parts[1] or ''}{stem}{parts[3]}" for stem in _RATIOS[parts[2]]
            )
            if below := labels.get((divisor, group)):
                found[ratio_name] = above, below
    return found


def ratio(above: int | None, below: int | None) -> float | None:
    return above / below if above is not None and below else None
