"""What `perfzone run --simulator` adds to a run."""

import contextlib
import os
import re
import shutil
import sys
import tempfile
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Literal, cast, get_args

from perfzone.analysis.model import Profile
from perfzone.analysis.naming import describe_misfits
from perfzone.cli.support.option_flags import read_variable
from perfzone.session.option_kinds import as_utf8_variable
from perfzone.session.options import Options

Simulator = Literal["gem5", "sniper", "sde", "pin", "callgrind"]

_SIMULATOR = "PERFZONE_SIMULATOR"
_ROI = "PERFZONE_ROI"

# The caches are fixed, or Valgrind would copy the host's.
_VALGRIND = (
    *("valgrind", "--quiet", "--tool=callgrind", "--instr-atstart=no", "--trace-children=yes"),
    *("--cache-sim=yes", "--branch-sim=yes", "--vgdb=no"),
    *("--I1=32768,8,64", "--D1=32768,8,64", "--LL=8388608,16,64"),
)
_HOST_CACHE_WARNING = re.compile(r"warning: .*cache")
_FOR_REPEATABLE_COUNTS = {"PYTHONHASHSEED": "0", "OPENBLAS_NUM_THREADS": "1"}


def chosen(flag: Simulator | None) -> Simulator | None:
    """The simulator of the flag, or else of its variable."""
    named = flag or read_variable(_SIMULATOR, get_args(Simulator))
    return cast(Simulator, named) if named else None


def variables(
    simulator: Simulator | None, roi: list[str] | None, options: Options
) -> dict[str, str]:
    """The variables for the recorder. Raises ValueError for options that cannot go together."""
    if roi and not simulator:
        raise ValueError("--roi names zones for a simulator; add --simulator")
    if simulator == "callgrind" and not shutil.which("valgrind"):
        raise ValueError("--simulator callgrind needs valgrind on the PATH; install it")
    if simulator == "callgrind" and options.events:
        raise ValueError("under Callgrind, -e would count Valgrind itself; leave it out")
    if not simulator:
        # A variable that says "off" is no name that the recorder knows.
        return {_SIMULATOR: ""} if _SIMULATOR in os.environ else {}
    patterns = as_utf8_variable(",".join(roi)) if roi else os.environ.get(_ROI, "")
    return {_SIMULATOR: simulator, _ROI: patterns}


@contextlib.contextmanager
def launching(
    simulator: Simulator | None, program: tuple[str, ...]
) -> Iterator[tuple[tuple[str, ...], dict[str, str]]]:
    """Gives the command to run and more variables for it. Afterwards, prints Valgrind's log."""
    if simulator != "callgrind":
        yield program, {}
        return
    with tempfile.TemporaryDirectory(prefix="perfzone-") as directory:
        dumps = os.path.join(directory, "dump")
        defaults = {key: os.environ.get(key, text) for key, text in _FOR_REPEATABLE_COUNTS.items()}
        stem = dumps.replace("%", "%%")  # Valgrind expands %p to each process's id.
        files = f"--callgrind-out-file={stem}.%p", f"--log-file={stem}-log.%p"
        yield (*_VALGRIND, *files, *program), {**defaults, "_PERFZONE_CALLGRIND": dumps}
        for log in sorted(Path(directory).glob("dump-log.*")):
            lines = log.read_text(errors="replace").splitlines(keepends=True)
            sys.stderr.writelines(line for line in lines if not _HOST_CACHE_WARNING.search(line))


def with_unmatched_roi(profile: Profile, variables: dict[str, str]) -> Profile:
    """The profile, with a warning for each pattern of --roi that gave the simulator no region."""
    patterns = variables.get(_ROI)
    if patterns is None:
        return profile
    # With no pattern, the regions are DynoGraph's, which are the zones that have no location.
    if not patterns and any(not node.locations for node in profile.flat if not node.automatic):
        return profile
    if patterns:
        warnings = tuple(describe_misfits("--roi", patterns, profile.flat))
    else:
        warnings = ("no region was marked for the simulator; add --roi ZONE",)
    return replace(profile, warnings=(*profile.warnings, *warnings))
