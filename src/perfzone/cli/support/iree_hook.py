"""What `perfzone run --iree` adds to a run: IREE's own variables, and a preloaded library."""

import os

from perfzone.cli.support.installed import iree_library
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


def iree_variables() -> dict[str, str]:
    library = iree_library()
    if " " not in str(library):
        return {"LD_PRELOAD": _appended("LD_PRELOAD", str(library))}
    # LD_PRELOAD is split at spaces, so the loader must find this library by its name alone.
    return {
        "LD_PRELOAD": _appended("LD_PRELOAD", library.name),
        "LD_LIBRARY_PATH": _appended("LD_LIBRARY_PATH", str(library.parent)),
    }


def _appended(variable: str, item: str) -> str:
    present = os.environ.get(variable)
    return f"{present}:{item}" if present else item
