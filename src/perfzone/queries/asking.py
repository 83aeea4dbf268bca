"""What `explain` is being asked: which zone, and how a command would ask the same again."""

from __future__ import annotations

from pathlib import Path

from perfzone._base.service_names import REQUEST, TASK
from perfzone.analysis.commands import from_here
from perfzone.analysis.explain.next_steps import Asked
from perfzone.analysis.grouping import Slicing
from perfzone.analysis.model import Node, Profile
from perfzone.analysis.naming import UnknownZoneError, find_zone
from perfzone.analysis.profile import costliest_node
from perfzone.queries.insides import Background
from perfzone.queries.job_tails import with_waits_traced
from perfzone.queries.lines import advise_on_zone
from perfzone.recording.directory import WHOLE_RECORDING, Source, ignore_progress


def zone_to_explain(name: str | None, source: Source, profile: Profile) -> Node:
    """With no name it is a service's requests or tasks, or else the costliest tail."""
    try:
        if name is not None:
            return find_zone(name, profile.flat, in_part=True)
        own = [zone for zone in profile.flat if not zone.automatic]
        if not own:
            raise UnknownZoneError("the recording has no zones to explain")
    except UnknownZoneError as error:
        if advice := advise_on_zone(source, profile):
            raise UnknownZoneError(f"{error}; {advice}") from None
        if name is None:
            raise UnknownZoneError(
                f"{error}; mark some with @pz.zone, or record with `perfzone run --auto`"
            ) from None
        raise
    for served in REQUEST, TASK:
        if zone := next((each for each in own if each.name == served and each.tail_ns), None):
            return zone
    if len({process.rank for process in profile.processes} - {None}) > 1:
        profile = with_waits_traced(source, profile, ignore_progress)
    return costliest_node(profile) or max(own, key=lambda zone: zone.total_ns or 0)


def as_asked(background: Background, zone: Node, slicing: Slicing) -> Asked:
    choice, profile = slicing.choice, background.profile
    return Asked(
        recording=_paths_of(background.source),
        zone=zone,
        zones=profile.flat,
        noun=zone.name if zone.name in (REQUEST, TASK) else "call",
        where=tuple(condition.text for condition in choice.where),
        span=choice.period.span if choice.period else None,
        per=slicing.per,
        has_samples=any(each.has_samples for each in background.stacks),
        has_ranks=len(profile.processes) > 1,
    )


def _paths_of(source: Source) -> list[Path] | None:
    """As a command takes them. One that is in memory, or is a part of a directory, has none."""
    if not source.names and (source.window != WHOLE_RECORDING or not source.path.is_dir()):
        return None
    return [from_here(path) for path in source.names or [source.path]]
