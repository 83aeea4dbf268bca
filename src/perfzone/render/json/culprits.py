"""The JSON of what the notes of the machine blame. docs/reference/machine.md describes its keys."""

from perfzone.analysis.withheld.model import Culprit
from perfzone.render.json.document import Json


def culprit_as_dict(culprit: Culprit | None) -> Json | None:
    if not culprit:
        return None
    return {
        "kind": culprit.kind,
        "evidence": culprit.evidence,
        "hosts": culprit.hosts,
        "limit": culprit.limit,
        "rivals": [{"name": rival.name, "pids": rival.pids} for rival in culprit.rivals],
    }
