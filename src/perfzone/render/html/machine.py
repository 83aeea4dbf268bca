"""The lanes of the machine's notes. They are in the page once, and any view can draw them."""

from collections.abc import Iterator

from perfzone._base.text import counted
from perfzone.analysis.page.model import MachineStudy
from perfzone.render.html.blocks import Block, label, present, words


def machine_data(study: MachineStudy) -> list[Block]:
    """What assets/lanes.js draws for each host."""
    return [
        {
            "name": label(host.host) if study.hosts > 1 else None,
            "edges": host.edges_ns,
            "lanes": [lane._asdict() | {"name": label(lane.name)} for lane in host.lanes],
        }
        for host in study.shown
        if host.lanes
    ]


def has_lanes(study: MachineStudy) -> bool:
    return any(host.lanes for host in study.shown)


def with_lanes(study: MachineStudy, zone: int | None) -> list[Block]:
    """The calls of the zone at this place, if any, with the lanes and their notes under them."""
    chart = None
    if has_lanes(study):
        chart = {"kind": "lanes", "zone": zone}
    elif zone is not None:
        chart = {"kind": "callsOverTime", "zone": zone}
    return present(chart, words("note", *_notes(study)))


def _notes(study: MachineStudy) -> Iterator[str]:
    if not study.shown:
        return
    if not has_lanes(study):
        yield "The notes of the machine show nothing that competed with the run."
    elif any(host.has_peaks and host.lanes for host in study.shown):
        yield "A lane's steps are the peaks of several notes. --since and --until give more detail."
    if has_lanes(study) and (others := study.hosts - len(study.shown)):
        yield f"Not drawn: {counted(others, 'host')} on which less happened."
    missing = {source: why for host in study.shown for source, why in host.missing.items()}
    if missing:
        reasons = "; ".join(f"{source} ({why})" for source, why in missing.items())
        yield f"The machine did not offer: {reasons}."
