"""The command `perfzone explain`, which says why a zone's slow calls were slow."""

import os
from pathlib import Path
from typing import Annotated, Literal

from cyclopts import Parameter

from perfzone.cli.support.choice_flags import NO_FLAGS, ChoiceFlags
from perfzone.cli.support.terminal import UsageError, find_recording, progress_bar, write_result
from perfzone.recording.finding import is_recording
from perfzone.render.json.explanation import explanation_as_dict


def explain(
    *arguments: Annotated[str, Parameter(name="[REC] ZONE")],
    tail: str | None = None,
    choosing: ChoiceFlags = NO_FLAGS,
    by: str | None = None,
    per: str | None = None,
    brief: bool = False,
    by_thread: bool = False,
    buckets: int = 16,
    no_tables: bool = False,
    format: Literal["text", "json"] | None = None,
    output: Annotated[Path | None, Parameter(alias="-o", allow_leading_hyphen=True)] = None,
) -> None:
    """Say why a zone's slow calls were slow.

    Parameters
    ----------
    arguments
        The recordings (default: the newest one here), and then the zone.
    tail
        The share of calls that count as slow, such as 5%. Default: 1%, but at least ten calls.
    by
        Also explain the calls of each value of this tag.
    per
        Explain the time for each item of this tag or event, such as read-bytes, not for each call.
    brief
        The verdict alone.
    by_thread
        The statistics of each thread.
    buckets
        For the n-ile means and the tables.
    no_tables
        Leave out the tables of conditional probability.
    format
        Default: json if the output file ends in .json, or else text.
    output
        Write to this file.
    """
    # These load NumPy and PyArrow, so they are imported only when the command is run.
    from perfzone.analysis.grouping import Slicing
    from perfzone.queries import explain
    from perfzone.render.explanation import explanation_lines

    recordings, zone = _recordings_and_zone(arguments)
    try:
        slicing = Slicing.of(choosing.choice(), by, per)
        request = explain.Request(
            zone,
            tail=explain.parse_tail(tail),
            buckets=buckets,
            tables=not no_tables,
            by_thread=by_thread,
            slicing=slicing,
        )
        source = find_recording(recordings)
        with progress_bar("Reading") as progress:
            explained = explain.explain(source, request, progress)
    except ValueError as error:
        raise UsageError(error) from None
    write_result(
        format,
        output,
        lambda: explanation_as_dict(explained),
        lambda: explanation_lines(explained, brief=brief, recording=source.names),
    )


def _recordings_and_zone(arguments: tuple[str, ...]) -> tuple[list[Path], str]:
    """The last argument is the zone, unless it is alone and names a recording."""
    if not arguments or (len(arguments) == 1 and is_recording(Path(arguments[0]))):
        raise UsageError(
            "explain takes a recording and one zone; `perfzone report` lists the zones"
        )
    *paths, zone = arguments
    if len(paths) > 1 and not os.path.exists(paths[-1]):
        raise UsageError(
            f"explain takes recordings and then one zone, and there is no recording at {paths[-1]}"
        )
    return [Path(path) for path in paths], zone
