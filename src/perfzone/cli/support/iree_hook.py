"""What `perfzone run --iree` takes from IREE's own variables."""

import os

from perfzone.session.option_kinds import is_on
from perfzone.session.options import DECLARED

LIST_EVENTS = "IREE_HOOK_LIST_EVENT_TYPES"
IREE_EVENTS = "IREE_HOOK_PERF_EVENT_TYPES"


def is_wanted(flag: bool) -> bool:
    """Whether the flag or its variable asks for IREE's workgroups."""
    return flag or is_on(os.environ.get("PERFZONE_IREE", ""))


def with_iree_events(events: list[str] | None) -> str:
    """The events of -e or of its variable, followed by those of IREE's variable."""
    own = events or [os.environ.get(DECLARED["events"].variable, "")]
    return ",".join(filter(None, [*own, os.environ.get(IREE_EVENTS)]))
