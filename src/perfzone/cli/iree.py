"""perfzone iree"""

import math
import os
import sys
from collections.abc import Callable
from pathlib import Path
from typing import TextIO, TypeVar

from rich.text import Text

from perfzone.cli.support.preloading import IREE_EVENTS
from perfzone.cli.support.terminal import (
    UsageError,
    complain,
    find_recording,
    output_file,
    progress_bar,
    show,
)
from perfzone.queries.explain import MOST_BUCKETS
from perfzone.queries.workgroups import Workgroups
from perfzone.render.export import write_csv
from perfzone.render.workgroups import file_names, workgroup_lines

_Number = TypeVar("_Number", int, float)


def iree(recording: Path | None = None, /) -> None:
    """Print the statistics of IREE's workgroups, as its call hook does.

    It follows IREE_HOOK_OUTPUT_CSV, IREE_HOOK_BUCKET_COUNT, IREE_HOOK_NO_PROBABILITY_TABLE,
    IREE_HOOK_GAMMA, IREE_HOOK_FILTER_NAME and IREE_HOOK_PERF_EVENT_TYPES.

    Parameters
    ----------
    recording
        The recording's directory. Default: the newest one here.
    """
    print_statistics(recording, sys.stdout)


def print_statistics(recording: Path | None, stream: TextIO) -> None:
    source, only = find_recording(recording), os.environ.get("IREE_HOOK_FILTER_NAME") or None
    buckets = _setting("BUCKET_COUNT", int, 16, MOST_BUCKETS)
    gamma, tables = (
        _setting("GAMMA", float, 0.5, 100),
        "IREE_HOOK_NO_PROBABILITY_TABLE" not in os.environ,
    )
    with progress_bar("Reading") as progress:
        labels = [label.strip() for label in os.environ.get(IREE_EVENTS, "").split(",")]
        workgroups = Workgroups(source, only, labels, buckets, progress)
    threads = list(workgroups.statistics(tables))
    if not threads:
        complain(
            f"no workgroup is named {only!r}; leave IREE_HOOK_FILTER_NAME out to see the names"
            if only
            else "no workgroup of IREE's was recorded; compile the module with "
            "--iree-llvmcpu-link-embedded=false, or the run time with its call hook"
        )
        return
    show(map(Text, workgroup_lines(workgroups.dispatches(), threads, gamma)), stream)
    if workgroups.incomplete:
        complain(f"{workgroups.incomplete}; `perfzone report` has the details")
    if not workgroups.is_whole:
        complain("the size limit was reached, so this covers only the newest workgroups")
    if directory := os.environ.get("IREE_HOOK_OUTPUT_CSV"):
        if not os.path.isdir(directory):
            raise UsageError(f"IREE_HOOK_OUTPUT_CSV is {directory}, which is no directory; make it")
        for name, table in zip(file_names(threads), workgroups.tables(), strict=True):
            with output_file(Path(directory, name)) as file:
                write_csv(table, file, lambda _: None)


def _setting(name: str, kind: Callable[[str], _Number], default: _Number, most: int) -> _Number:
    text = os.environ.get(f"IREE_HOOK_{name}")
    try:
        number = kind(text) if text else default
        if math.isfinite(number) and 0 < number <= most:
            return number
    except (ValueError, OverflowError):
        pass
    complain(
        f"IREE_HOOK_{name} is a number above 0 and up to {most}, not {text!r}; using {default}"
    )
    return default
