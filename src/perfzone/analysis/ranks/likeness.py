"""Sorts members into groups that do the same work, since only those can be compared.

A trainer that sleeps while its loaders work is in a zone for longer than any of them, but it holds
up nobody.
"""

from __future__ import annotations

import collections
from collections.abc import Iterable, Sequence, Set

from perfzone.analysis.ranks.members import Member

# Two members are alike if the shares of their time that they have in common add up to this. So one
# may have much else to do, as a main thread has, provided that the other has not.
_LEAST_SUM_OF_SHARES = 0.9
# A member has a zone in common with another if it has this fraction of the other's calls or time
# there. A trainer that looks at one item of its data is not thereby a loader.
_LEAST_FRACTION = 0.1


def group_by_work(
    members: Iterable[Member], zones: Set[str], waits: Set[str]
) -> list[list[Member]]:
    """Only those zones count. Members with a wait in common are alike, whatever else they do."""
    groups: list[list[Member]] = []
    for member in members:
        for group in groups:
            if _are_alike(member, group[0], zones, waits):
                group.append(member)
                break
        else:
            groups.append([member])
    return groups


def group_by_lifetime(threads: Sequence[Member]) -> list[list[Member]]:
    """Each group's threads all had calls at one time. A later thread was not waited for."""
    spans_ns = {thread: _span_ns(thread) for thread in threads}
    groups: list[list[Member]] = []
    first_end_ns = 0
    for thread in sorted(threads, key=spans_ns.__getitem__):
        start_ns, end_ns = spans_ns[thread]
        if groups and start_ns <= first_end_ns:
            groups[-1].append(thread)
            first_end_ns = min(first_end_ns, end_ns)
        else:
            groups.append([thread])
            first_end_ns = end_ns
    return [sorted(group, key=lambda thread: thread.number) for group in groups]


def _span_ns(member: Member) -> tuple[int, int]:
    """From its first sampled call to its last. With no samples, that may be any time."""
    samples = [sample.unpack() for sample in member.samples.values() if sample.packed]
    starts_ns = [int(calls["start_ns"].min()) for calls in samples]
    ends_ns = [int((calls["start_ns"] + calls["duration_ns"]).max()) for calls in samples]
    return min(starts_ns, default=0), max(ends_ns, default=2**63)


def _are_alike(one: Member, other: Member, zones: Set[str], waits: Set[str]) -> bool:
    shared = one.calls.keys() & other.calls.keys() & zones
    if not shared:
        return False
    if not shared.isdisjoint(waits):
        return True
    shares = (
        _share_in_common(one, other, shared, zones),
        _share_in_common(other, one, shared, zones),
    )
    return sum(shares) >= _LEAST_SUM_OF_SHARES


def _share_in_common(member: Member, other: Member, shared: Set[str], zones: Set[str]) -> float:
    """How much of the member's time is in zones that the other has too.

    It is the lesser of two measures. By outermost zones alone, all that runs inside a `main` would
    be alike, and by self time alone so would all that uses the same library.
    """
    common = {
        name
        for name in shared
        if other.calls[name] >= _LEAST_FRACTION * member.calls[name]
        or other.total_ns[name] >= _LEAST_FRACTION * member.total_ns[name]
    }
    return min(_share(member.outermost_ns, common, zones), _share(member.self_ns, common, zones))


def _share(times_ns: collections.Counter[str], part: Set[str], whole: Set[str]) -> float:
    whole_ns = sum(ns for name, ns in times_ns.items() if name in whole)
    return sum(times_ns[name] for name in part) / whole_ns if whole_ns else 1
