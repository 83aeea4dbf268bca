"""Decides whether a run has broken --strict."""

from perfzone.analysis.model import Profile
from perfzone.analysis.warnings import is_about_counters
from perfzone.recording.events import DEFAULT_EVENTS


def lacks_counters(profile: Profile) -> bool:
    if any(is_about_counters(warning) for warning in profile.warnings):
        return True
    for process in profile.processes:
        for event, sources in process.sources.items():
            if event in DEFAULT_EVENTS and not sources:
                return True
    return False
