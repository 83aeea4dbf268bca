"""Runs programs that mark their work with NVTX or ITT."""

import importlib.util
import textwrap
from pathlib import Path

from helpers import compiled, flat, needs, perfzone

import perfzone as pz


def needs_nvtx_header(test):
    if not importlib.util.find_spec("nvidia"):
        return needs("nvidia")(test)
    return needs("nvidia.nvtx")(test)


def include_flag(package):
    (directory,) = importlib.util.find_spec(package).submodule_search_locations
    return f"-isystem{directory}/include"


def with_nvtx_header(source, *flags, **options):
    return compiled(source, include_flag("nvidia.nvtx"), *flags, "-ldl", **options)


def annotated(*command, **options):
    perfzone("run", "--annotations", "-o", "rec", "--", *command, **options)
    return pz.load("rec")


def annotated_script(source):
    """The script is as given, and so knows nothing of perfzone unless it says so."""
    Path("program.py").write_text(textwrap.dedent(source))
    perfzone("run", "--annotations", "-o", "rec", "program.py")
    return pz.load("rec")


def tags_of(call):
    return {
        key[4:]: value for key, value in call.items() if key[:4] == "tag." and value is not None
    }


def place_of(recording, name):
    (location,) = flat(recording)[name]["locations"]
    return f"{Path(location['file']).name}:{location['line']}"


def has_only_wall_time(call):
    missing = (call["active_ns"], call["task-clock"])
    return call["status"] == "ok" and call["duration_ns"] > 0 and missing == (None, None)
