"""Points a job's report at what causes its waits, where their tail would be the costliest."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from perfzone.analysis.model import Node, Profile
from perfzone.analysis.naming import spelling
from perfzone.analysis.profile import costliest_node
from perfzone.analysis.ranks.delays import Delays
from perfzone.analysis.tails import slow_count
from perfzone.recording.directory import Progress, Source
from perfzone.recording.paces import read_rank_samples

# A zone's tail may be that of a wait inside it, if the wait's is at least this fraction of it.
_MIN_SHARE_OF_TAIL = 0.25
_MAX_SUSPECTS = 4


def with_waits_traced(source: Source, profile: Profile, progress: Progress) -> Profile:
    """A copy whose costliest tail is the cause of the waits or none, if it was one of waits."""
    zones = {node.name: node for node in profile.flat if not (node.gpu or node.automatic)}
    costliest = costliest_node(profile)
    if costliest is None or costliest.gpu:
        return profile

    names = set(_names_within(profile.zones, costliest.name))
    least_ns = _MIN_SHARE_OF_TAIL * (costliest.tail_ns or 0)
    suspects = [
        node for node in zones.values() if node.name in names and (node.tail_ns or 0) >= least_ns
    ]
    suspects.sort(key=lambda node: -(node.tail_ns or 0))

    delays = Delays(read_rank_samples(source, progress))
    for node in suspects[:_MAX_SUSPECTS]:
        if tail := delays.waiting_tail(node.name, node.p50_ns or 0, slow_count(node.calls)):
            cause = zones.get(tail.slow_zone) if tail.slow_zone else None
            spelled = spelling(cause, profile.flat) if cause else None
            return replace(profile, costliest_tail=spelled, waiting_tail=tail)
    return profile


def _names_within(nodes: Sequence[Node], name: str, is_inside: bool = False) -> Iterator[str]:
    """That name, and those of the zones that run inside the zone."""
    for node in nodes:
        is_within = (is_inside and not node.spawned) or node.name == name
        if is_within:
            yield node.name
        yield from _names_within(node.children, name, is_within)
