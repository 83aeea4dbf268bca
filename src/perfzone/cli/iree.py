"""The command `perfzone iree`, which prints and writes what IREE's own call hook does."""

import math
import os
import sys
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TextIO, TypeVar

from rich.text import Text

from perfzone.analysis.choice import EVERY_CALL, Choice
from perfzone.analysis.explain.model import ThreadStatistics
from perfzone.cli.support.choice_flags import NO_FLAGS, ChoiceFlags
from perfzone.cli.support.iree_hook import IREE_EVENTS
from perfzone.cli.support.terminal import (
    UsageError,
    complain,
    find_recording,
    output_file,
    progress_bar,
    show,
)
from perfzone.queries.explain import MOST_BUCKETS
from perfzone.queries.narrowing import narrow
from perfzone.queries.workgroups import Workgroups
from perfzone.render.csv import write_csv
from perfzone.render.statistics import DEFAULT_GAMMA
from perfzone.render.workgroups import file_names, workgroup_lines

_Number = TypeVar("_Number", int, float)


def iree(*recordings: Path, choosing: ChoiceFlags = NO_FLAGS) -> None:
    """Print the statistics of IREE's workgroups, as its call hook does.

    It follows IREE_HOOK_OUTPUT_CSV, IREE_HOOK_BUCKET_COUNT, IREE_HOOK_NO_PROBABILITY_TABLE,
    IREE_HOOK_GAMMA, IREE_HOOK_FILTER_NAME and IREE_HOOK_PERF_EVENT_TYPES.

    Parameters
    ----------
    recordings
        Directories or packs, or a directory of those. Default: the newest one here.
    """
    print_statistics(recordings, sys.stdout, choosing.choice())


def print_statistics(
    recordings: Sequence[Path], stream: TextIO, choice: Choice = EVERY_CALL
) -> None:
    """Also writes the CSV files, if the environment asks for them."""
    try:
        source = narrow(find_recording(recordings), choice)
    except ValueError as error:
        raise UsageError(error) from None
    only = os.environ.get("IREE_HOOK_FILTER_NAME") or None
    buckets = _number_setting("IREE_HOOK_BUCKET_COUNT", int, default=16, most=MOST_BUCKETS)
    gamma = _number_setting("IREE_HOOK_GAMMA", float, default=DEFAULT_GAMMA, most=100)
    with_tables = "IREE_HOOK_NO_PROBABILITY_TABLE" not in os.environ
    labels = [label.strip() for label in os.environ.get(IREE_EVENTS, "").split(",")]

    with progress_bar("Reading") as progress:
        workgroups = Workgroups(source, only, labels, buckets, progress)
    threads = list(workgroups.statistics(with_tables))
    if not threads:
        complain("no workgroup is among the chosen calls" if choice else _why_no_workgroups(only))
        return
    show(map(Text, workgroup_lines(workgroups.dispatches(), threads, gamma)), stream)
    if workgroups.why_incomplete:
        complain(f"{workgroups.why_incomplete}; `perfzone report` has the details")
    if workgroups.reached_size_limit:
        complain("the size limit was reached, so this covers only the newest workgroups")
    if directory := os.environ.get("IREE_HOOK_OUTPUT_CSV"):
        _write_csv_files(directory, workgroups, threads)


def _why_no_workgroups(only: str | None) -> str:
    if only:
        return f"no workgroup is named {only!r}; leave IREE_HOOK_FILTER_NAME out to see the names"
    return (
        "no workgroup of IREE's was recorded; compile the module with "
        "--iree-llvmcpu-link-embedded=false, or the run time with its call hook"
    )


def _write_csv_files(
    directory: str, workgroups: Workgroups, threads: Sequence[ThreadStatistics]
) -> None:
    if not os.path.isdir(directory):
        raise UsageError(f"IREE_HOOK_OUTPUT_CSV is {directory}, which is no directory; make it")
    for name, table in zip(file_names(threads), workgroups.tables(), strict=True):
        with output_file(Path(directory, name)) as file:
            write_csv(table.schema, [table], file)


def _number_setting(
    variable: str, parse: Callable[[str], _Number], *, default: _Number, most: int
) -> _Number:
    """Reads a positive number from the environment. A bad one gets a warning, and the default."""
    text = os.environ.get(variable)
    try:
        number = parse(text) if text else default
        if math.isfinite(number) and 0 < number <= most:
            return number
    except (ValueError, OverflowError):
        pass
    complain(f"{variable} is a number above 0 and up to {most}, not {text!r}; using {default}")
    return default
