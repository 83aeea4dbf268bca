"""Finds the ratios that a set of events gives, such as instructions per cycle.

A ratio is given only if its two events were in the same group, and so were counted over the same
instants.
"""

import re
from collections.abc import Iterable, Iterator
from typing import NamedTuple


class _Ratio(NamedTuple):
    denominator: str
    name: str


_CACHES = ("L1-dcache", "L1-icache", "LLC", "dTLB", "iTLB", "branch", "node")
_ACCESSES = (("load", "loads"), ("store", "stores"), ("prefetch", "prefetches"))
_TOPDOWN_METRICS = (
    *("retiring", "bad-spec", "fe-bound", "be-bound"),
    *("heavy-ops", "br-mispredict", "fetch-lat", "mem-bound"),
)
_RATIOS_BY_NUMERATOR = {
    "instructions": _Ratio("cycles", "ipc"),
    "cache-misses": _Ratio("cache-references", "cache-miss-rate"),
    "branch-misses": _Ratio("branches", "branch-miss-rate"),
    **{
        f"{cache}-{access}-misses": _Ratio(f"{cache}-{accesses}", f"{cache}-{access}-miss-rate")
        for cache in _CACHES
        for access, accesses in _ACCESSES
    },
    **{f"topdown-{name}": _Ratio("slots", f"topdown-{name}-rate") for name in _TOPDOWN_METRICS},
}
# As in perf, a TLB's miss rate is its misses over its loads. But the event that the kernel takes
# for the loads is not always every access. These are the exceptions in the tables of its
# arch/x86/events, by a word of the processor's name and by the ratio.
_TLB_MEANINGS = {
    ("AMD", "dTLB-load-miss-rate"): (
        "On AMD's Zen cores, dTLB-loads counts only misses of the first-level TLB, so "
        "dTLB-load-miss-rate is that of the second level."
    ),
    ("AMD", "iTLB-load-miss-rate"): (
        "On AMD's Zen cores, iTLB-loads counts only hits in the second-level TLB, so "
        "iTLB-load-miss-rate is misses for each such hit, and can pass 100%."
    ),
    ("Intel", "iTLB-load-miss-rate"): (
        "On Intel's cores from Sandy Bridge to Skylake, iTLB-loads counts only hits in the "
        "second-level TLB, so iTLB-load-miss-rate can pass 100%. On Atoms it counts instructions."
    ),
}
# Splits a name such as cpu_core/cycles/:k into its PMU, its event and its modifiers.
_FULL_NAME = re.compile(r"(\w+/)?(.*?)(/?(?::uk|:k)?)", re.DOTALL)


class CountedEvent(NamedTuple):
    """An event, as far as it matters for finding ratios."""

    label: str
    name: str  # in full, as in cpu_core/cycles/:k
    group: int  # 0 if it was not counted


def find_ratios(events: Iterable[CountedEvent]) -> dict[str, tuple[str, str]]:
    """For each ratio that these events give, the labels of its numerator and its denominator."""
    labels = {(event.name, event.group): event.label for event in events if event.group}
    labels_by_ratio = {}
    for (full_name, group), numerator_label in labels.items():
        match = _FULL_NAME.fullmatch(full_name)
        if not match:
            continue
        pmu, event, modifiers = match.groups("")
        known = _RATIOS_BY_NUMERATOR.get(event)
        if not known:
            continue
        # The denominator must be of the same PMU and have the same modifiers.
        if denominator_label := labels.get((f"{pmu}{known.denominator}{modifiers}", group)):
            labels_by_ratio[f"{pmu}{known.name}{modifiers}"] = numerator_label, denominator_label
    return labels_by_ratio


def describe_tlb_rates(ratios: Iterable[str], processor: str) -> Iterator[str]:
    """A note for each of these ratios that is not, on this processor, a share of all accesses."""
    names = list(ratios)
    for (vendor, rate), meaning in _TLB_MEANINGS.items():
        if vendor in processor and any(rate in name for name in names):
            yield meaning


def ratio(numerator: int | None, denominator: int | None) -> float | None:
    if numerator is None or not denominator:
        return None
    return numerator / denominator
