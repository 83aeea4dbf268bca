"""Finds out, before a recording starts, which of its events this machine can count."""

import os
from typing import TYPE_CHECKING

from perfzone import _meters
from perfzone.counting.events import suggest_for_unknown_event
from perfzone.session.options import Options

if TYPE_CHECKING:
    from perfzone._meters import RawPlan


def plan_events(options: Options) -> "RawPlan":
    """The plan that each recorded process will make. Raises ValueError for an unknown event."""
    # A group size that is not a number is left for the recorder to refuse.
    group_size = int(options.group_size) if options.group_size.isdecimal() else 0
    with suggest_for_unknown_event():
        return _meters.plan_recording(
            os.fsencode(options.named_events), options.scope == "process", group_size
        )
