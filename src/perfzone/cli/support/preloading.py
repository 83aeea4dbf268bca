"""What `perfzone run --iree` adds to a run."""

import os

from perfzone.cli.config import IREE_HOOK
from perfzone.session.options import EVENTS, Settings

LIST_EVENTS, IREE_EVENTS = "IREE_HOOK_LIST_EVENT_TYPES", "IREE_HOOK_PERF_EVENT_TYPES"


def with_iree_events(events: list[str] | None) -> str:
    own = events or [os.environ.get(EVENTS, "")]
    return ",".join(filter(None, [*own, os.environ.get(IREE_EVENTS)]))


def iree_variables() -> Settings:
    """LD_PRELOAD is split at spaces, so the library is found by name in a path that has any."""
    if " " not in str(IREE_HOOK):
        return _added_to("LD_PRELOAD", str(IREE_HOOK))
    return _added_to("LD_PRELOAD", IREE_HOOK.name) | _added_to(
        "LD_LIBRARY_PATH", str(IREE_HOOK.parent)
    )


def _added_to(variable: str, item: str) -> Settings:
    return {variable: ":".join(filter(None, [os.environ.get(variable), item]))}
