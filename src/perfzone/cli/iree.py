"""The command `perfzone iree`, which prints and writes what IREE's own call hook does."""

import os
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import TextIO

from rich.text import Text

from perfzone._base.text import printable
from perfzone.analysis.choice import EVERY_CALL, Choice
from perfzone.cli.support.choice_flags import NO_FLAGS, ChoiceFlags
from perfzone.cli.support.terminal import UsageError, complain, find_recording, progress_bar, show
from perfzone.queries.narrowing import narrow
from perfzone.queries.workgroups import Workgroups


def iree(*recordings: Path, choosing: ChoiceFlags = NO_FLAGS) -> None:
    """Print the statistics of IREE's workgroups, as its call hook does.

    It follows IREE_HOOK_OUTPUT_CSV, IREE_HOOK_BUCKET_COUNT, IREE_HOOK_NO_PROBABILITY_TABLE,
    IREE_HOOK_GAMMA, IREE_HOOK_FILTER_NAME and IREE_HOOK_PERF_EVENT_TYPES.

    Parameters
    ----------
    recordings
        A recording's directory or .pzz file. Several are read as one, and so is a directory of
        them. Default: the newest one here.

    Examples
    --------
    For a recording that `perfzone run --iree -o model.pz` has made:
        perfzone iree model.pz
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
    with progress_bar("Reading") as progress:
        workgroups = Workgroups(source, only, progress)
    if choice and not workgroups:
        complain("no workgroup is among the chosen calls")
        return
    reported = workgroups.report()
    if workgroups:
        show((Text(printable(line)) for line in reported.text.splitlines()), stream)
        if workgroups.why_incomplete:
            complain(f"{workgroups.why_incomplete}; `perfzone report` has the details")
    for note in reported.notes:
        complain(note)
    if reported.csv_problem:
        raise UsageError(reported.csv_problem)
