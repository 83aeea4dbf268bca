"""`perfzone pack` writes a recording as one compressed file."""

import os
import sys
from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

from perfzone.cli.support.terminal import (
    UsageError,
    check_writable,
    complain,
    find_recording,
    output_file,
    progress_bar,
)
from perfzone.recording.packing import write_pack
from perfzone.recording.roster import PACK_SUFFIX

PLACEHOLDERS = {"recording": "[REC]"}


def pack(
    recording: Path | None = None,
    /,
    *,
    output: Annotated[Path | None, Parameter(alias="-o", allow_leading_hyphen=True)] = None,
) -> None:
    """Write a recording as one compressed file, which every reading command opens.

    Parameters
    ----------
    recording
        The recording's directory, which stays as it is. Default: the newest one here.
    output
        The file to write, or - for standard output. Default: the recording's name with .pzz, here.

    Examples
    --------
    Make app.pzz, to attach to an issue or copy to another machine:
        perfzone pack app.pz
    """
    source = find_recording([recording] if recording else [])
    if len(source.recordings()) > 1:
        raise UsageError(
            f"{recording} has {len(source.recordings())} recordings; pack each of them, and "
            "readers will take a directory of the packs"
        )
    if output is None:
        name = source.path.resolve().name.removesuffix(".pz").removesuffix(PACK_SUFFIX)
        output = Path(name + PACK_SUFFIX)
    check_writable(output)
    is_to_stdout = str(output) == "-"
    if is_to_stdout and sys.stdout.isatty():
        raise UsageError("a pack is not text; give -o FILE, or send standard output to a file")
    if output.exists() and os.path.samefile(output, source.path):
        raise UsageError(f"{output} is the recording itself; give another name with -o")

    with output_file(output) as file, progress_bar("Packing") as progress:
        warnings = write_pack(source, file, progress)
    for warning in warnings:
        complain(warning)
    if not is_to_stdout:
        complain(f"wrote {output}")
