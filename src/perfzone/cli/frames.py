"""`perfzone frames` shows the average frame of a recording, and what grew in the slowest."""

from pathlib import Path
from typing import Annotated, Literal

from cyclopts import Parameter

from perfzone._api.reading import Frames
from perfzone.analysis.frames.rows import RowSelection
from perfzone.cli.support.choice_flags import NO_FLAGS, ChoiceFlags
from perfzone.cli.support.counts import Count
from perfzone.cli.support.terminal import UsageError, find_recording, progress_bar, write_result
from perfzone.queries.frames import find_frames, parse_budget

FLAG_GROUPS = {
    "Which frames": "--budget --last --pid",
    "The table's rows": "--depth --min-ms --sort --brief",
}


def frames(
    *recordings: Path,
    format: Literal["text", "json"] | None = None,
    output: Annotated[Path | None, Parameter(alias="-o", allow_leading_hyphen=True)] = None,
    last: Count | None = None,
    choosing: ChoiceFlags = NO_FLAGS,
    depth: int = 8,
    min_ms: str = "0",
    sort: str = "first",
    budget: str | None = None,
    pid: int | None = None,
    brief: bool = False,
) -> None:
    """Show the average frame, and what grew in the slowest.

    Parameters
    ----------
    recordings
        A recording's directory or .pzz file. Several are read as one, and so is a directory of
        them. Default: the newest one here.
    format
        Default: json if the output file ends in .json, or else text.
    output
        Write to this file.
    last
        Only the last so many frames.
    depth
        The deepest level to show. The threads are level 0.
    min_ms
        Hide zones that take less in the average frame: milliseconds, or a time such as 50us.
    sort
        By first (as first seen), total, calls or name.
    budget
        List the frames that took longer than this, such as 16.6ms or 60fps.
    pid
        The process whose frames to show. Default: the process that has most.
    brief
        Only the two trees, exactly as ernie's profiler writes them.

    Examples
    --------
    List the frames that are too slow for 60 a second:
        perfzone frames app.pz --budget 60fps
    """
    source = find_recording(recordings)
    try:
        selection = RowSelection(depth, min_ms, sort)
        budget_ns = parse_budget(budget)
        with progress_bar("Reading") as progress:
            totals = find_frames(source, None, last, pid, progress, choosing.choice())
    except ValueError as error:
        raise UsageError(error) from None
    result = Frames(source, totals, selection, budget_ns, brief)
    write_result(format, output, result.as_dict, result._lines)
