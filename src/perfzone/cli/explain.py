"""The command `perfzone explain`, which says why a zone's slow calls were slow."""

import os
from pathlib import Path
from typing import Annotated, Literal

from cyclopts import Parameter

from perfzone.cli.support.choice_flags import NO_FLAGS, ChoiceFlags
from perfzone.cli.support.terminal import (
    UsageError,
    find_recording,
    has_recording_suffix,
    names_recording,
    progress_bar,
    write_result,
)
from perfzone.render.json.explanation import explanation_as_dict

FLAG_GROUPS = {
    "What to compare": "--tail --by --per",
    "How much to show": "--brief --statistics",
    "The statistics, which each of these also turns on": "--by-thread --buckets --no-tables",
}


def explain(
    *arguments: Annotated[str, Parameter(name="[REC] [ZONE]")],
    tail: str | None = None,
    choosing: ChoiceFlags = NO_FLAGS,
    by: str | None = None,
    per: str | None = None,
    brief: bool = False,
    statistics: bool = False,
    by_thread: bool = False,
    buckets: int = 16,
    no_tables: bool = False,
    format: Literal["text", "json"] | None = None,
    output: Annotated[Path | None, Parameter(alias="-o", allow_leading_hyphen=True)] = None,
) -> None:
    """Say why a zone's slow calls were slow.

    It sets the slowest calls against typical ones. The answer fits one screen: the cause, the
    evidence for it, and a command to try next.

    Parameters
    ----------
    arguments
        The recordings (default: the newest one here), and then the zone (default: the one whose
        slow calls cost most).
    tail
        The share of calls that count as slow, such as 5%. Default: 1%, but at least ten calls.
    by
        Also explain the calls of each value of this tag.
    per
        Explain the time for each item of this tag or event, such as read-bytes, not for each call.
    brief
        Every sentence of the verdict, however many there are, and none of the statistics.
    statistics
        Everything: the whole verdict, a histogram, the slowest calls, and IREE's tables of how
        each counter and tag varies with the duration.
    by_thread
        The statistics of each thread apart.
    buckets
        Into how many equal parts the statistics divide the calls.
    no_tables
        Leave out the tables of conditional probability.
    format
        Default: json if the output file ends in .json, or else text.
    output
        Write to this file.

    Examples
    --------
    Let perfzone choose the zone whose slow calls cost most:
        perfzone explain app.pz
    Explain the zone parse:
        perfzone explain app.pz parse
    Explain the requests of each route apart:
        perfzone explain app.pz request --by route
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
        lambda: explanation_lines(
            explained,
            brief=brief,
            statistics=statistics or request.shapes_statistics,
            recording=source.names,
        ),
    )


def _recordings_and_zone(arguments: tuple[str, ...]) -> tuple[list[Path], str | None]:
    """The last argument is the zone, unless it names a recording."""
    if not arguments or _ends_with_recording(arguments):
        return [Path(each) for each in arguments], None
    *paths, zone = arguments
    if len(paths) > 1 and not os.path.exists(paths[-1]):
        raise UsageError(
            f"explain takes recordings and then one zone, and there is no recording at {paths[-1]}"
        )
    return [Path(path) for path in paths], zone


def _ends_with_recording(arguments: tuple[str, ...]) -> bool:
    *others, last = arguments
    if not others:
        return names_recording(last)
    # A zone may be named like a recording that is here, such as `train`, or like one that is not.
    return has_recording_suffix(last) and os.path.exists(last)
