"""The command `perfzone show`, which prints the waterfall of one call."""

from pathlib import Path
from typing import Annotated, Literal

from cyclopts import Parameter

from perfzone.cli.support.choice_flags import NO_FLAGS, ChoiceFlags
from perfzone.cli.support.terminal import (
    UsageError,
    check_writable,
    find_recording,
    progress_bar,
    refuse_zone_among,
    write_result,
)

PLACEHOLDERS = {"--slowest": "ZONE"}


def show(
    *recordings: Path,
    slowest: Annotated[str | None, Parameter(allow_leading_hyphen=True)] = None,
    choosing: ChoiceFlags = NO_FLAGS,
    nth: int = 1,
    all: bool = False,
    format: Literal["text", "json"] | None = None,
    output: Annotated[Path | None, Parameter(alias="-o", allow_leading_hyphen=True)] = None,
) -> None:
    """Show one call close up: what it did and waited for, and what else ran meanwhile.

    Give `--where id=ID` for one request, or a trace's id. Of several calls, the slowest is shown.

    Parameters
    ----------
    recordings
        A recording's directory or .pzz file. Several are read as one, and so is a directory of
        them. Default: the newest one here.
    slowest
        The zone whose slowest call to show. Default: request or task, or else the zone whose slow
        calls cost most.
    nth
        2 shows the second slowest, and so on.
    all
        Give every call a row of its own, however many there are.
    format
        Default: json if the output file ends in .json, or else text.
    output
        Write to this file.

    Examples
    --------
    The slowest call of the zone parse:
        perfzone show app.pz --slowest parse
    One request, by its id:
        perfzone show app.pz --where id=7f3a
    """
    # These load NumPy and PyArrow, so they are imported only when the command is run.
    from perfzone.queries.show import read_close_up
    from perfzone.render.json.show import close_up_as_dict
    from perfzone.render.show import close_up_lines

    choice = choosing.choice()
    check_writable(output)
    refuse_zone_among(recordings, "write --slowest {}")
    source = find_recording(recordings)
    try:
        with progress_bar("Reading") as progress:
            found = read_close_up(source, slowest, choice, nth=nth, in_full=all, progress=progress)
    except ValueError as error:
        raise UsageError(error) from None
    write_result(format, output, lambda: close_up_as_dict(found), lambda: close_up_lines(found))
