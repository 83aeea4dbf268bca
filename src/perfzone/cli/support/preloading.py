"""The libraries that a command has its program load first: for IREE, and to count malloc."""

import os
from pathlib import Path
from typing import TYPE_CHECKING

from perfzone._base.resource_names import ALLOCATED_BYTES, ALLOCATIONS
from perfzone.cli.support.installed import MALLOC_LIBRARY, iree_library

if TYPE_CHECKING:
    from perfzone._meters import RawPlan


def preload_variables(plan: "RawPlan", *, iree: bool) -> dict[str, str]:
    """What the program's environment needs for these events, and for IREE if that is wanted."""
    variables: dict[str, str] = {}
    if iree:
        _append(variables, "LD_PRELOAD", _entry_for(iree_library(), variables))
    if any(event["name"] in (ALLOCATED_BYTES, ALLOCATIONS) for event in plan["events"]):
        # This must come before any other malloc, to which it forwards. AddressSanitizer refuses to
        # come second unless it is told otherwise.
        _prepend(variables, "LD_PRELOAD", _entry_for(MALLOC_LIBRARY, variables))
        _prepend(variables, "ASAN_OPTIONS", "verify_asan_link_order=0")
    return variables


def _entry_for(library: Path, variables: dict[str, str]) -> str:
    """LD_PRELOAD is split at spaces. If the path has one, this makes the name alone enough."""
    if " " not in str(library):
        return str(library)
    _append(variables, "LD_LIBRARY_PATH", str(library.parent))
    return library.name


def _append(variables: dict[str, str], variable: str, item: str) -> None:
    present = variables.get(variable, os.environ.get(variable))
    variables[variable] = f"{present}:{item}" if present else item


def _prepend(variables: dict[str, str], variable: str, item: str) -> None:
    present = variables.get(variable, os.environ.get(variable))
    variables[variable] = f"{item}:{present}" if present else item
