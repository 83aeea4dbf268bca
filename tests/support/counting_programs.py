"""Builds C and C++ programs that count the work of known_counts.h."""

import contextlib
import functools
import tempfile
from pathlib import Path

from helpers import ROOT, compiled, session_directory


@functools.cache
def built(source, *flags, name="program.cpp"):
    """Each program is compiled once, however many tests run it."""
    directory = tempfile.mkdtemp(dir=session_directory())
    known = ["-D_GNU_SOURCE=1", "-include", ROOT / "tests/support/known_counts.h"]
    with contextlib.chdir(directory):
        return Path(directory, compiled(source, *known, *flags, "-ldl", name=name))
