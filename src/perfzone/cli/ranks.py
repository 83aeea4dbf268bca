"""`perfzone ranks` compares the processes of a job, and names the one that the others wait for."""

from pathlib import Path
from typing import Annotated, Literal

from cyclopts import Parameter

from perfzone.cli.support.choice_flags import NO_FLAGS, ChoiceFlags
from perfzone.cli.support.team import is_leader, is_needed
from perfzone.cli.support.terminal import UsageError, find_recording, progress_bar, write_result
from perfzone.queries.narrowing import narrow
from perfzone.render.json.ranks import ranks_as_dict


def ranks(
    *recordings: Path,
    format: Literal["text", "json"] | None = None,
    output: Annotated[Path | None, Parameter(alias="-o", allow_leading_hyphen=True)] = None,
    wait: list[str] | None = None,
    threads: bool = False,
    choosing: ChoiceFlags = NO_FLAGS,
) -> None:
    """Show the imbalance between processes or threads, and which one the others wait for.

    Parameters
    ----------
    recordings
        A recording's directory or .pzz file. Several are read as one, and so is a directory of
        them. Default: the newest one here.
    format
        Default: json if the output file ends in .json, or else text.
    output
        Write to this file.
    wait
        A zone in which ranks wait for each other: a name, a short name or wildcards. Repeatable.
        Default: found from the times.
    threads
        Compare the threads of each process instead.

    Examples
    --------
    Compare the processes of a job:
        perfzone ranks job.pz
    Compare the threads of a program:
        perfzone ranks app.pz --threads
    """
    from perfzone.queries.ranks import read_imbalance
    from perfzone.render.ranks import ranks_lines

    choice = choosing.choice()
    source = find_recording(recordings)
    # Under an MPI launcher, every rank may help to read, but only the leader prints.
    if not is_needed(source, can_share=not choice):
        return
    try:
        with progress_bar("Reading") as progress:
            imbalance = read_imbalance(narrow(source, choice), wait, progress, of_threads=threads)
    except ValueError as error:
        raise UsageError(error) from None
    if is_leader():
        write_result(
            format, output, lambda: ranks_as_dict(imbalance), lambda: ranks_lines(imbalance)
        )
