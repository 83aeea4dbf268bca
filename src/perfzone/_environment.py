"""The environment variables through which other processes join a recording."""

import os
import sys

from perfzone import _marks

# In the order that the recorder takes and gives its options.
VARIABLES = (b"PERFZONE_OUTPUT", b"PERFZONE_RUN_ID", b"PERFZONE_EVENTS")


def _is_command_line() -> bool:
    if sys.argv[:1] == ["-m"]:  # the module is still being found
        return sys.orig_argv[-len(sys.argv)] in ("perfzone", "-mperfzone")
    return bool(sys.argv) and os.path.basename(sys.argv[0]) == "perfzone"


def join_recording() -> None:
    """Start the recording that PERFZONE_OUTPUT asks for."""
    if _is_command_line():
        _marks.stop()
    elif options := _marks.running():
        # The library has made the path absolute and chosen a run id, unknown to os.environ.
        os.environb.update(zip(VARIABLES[:2], options, strict=False))
