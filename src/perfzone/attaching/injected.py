"""The script that `perfzone attach` has a program run. remote.py adds a call of `answer` to a copy.

It cannot count on perfzone being there, and it may run long after the command has gone. Whatever
happens, it must print nothing and remove itself.
"""

import os
import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any


def answer(path: str, action: "Callable[..., tuple[str, str]]", *arguments: "Any") -> None:
    """Append the action's outcome and a detail to the script, which the command has open."""
    try:
        descriptor = os.open(path, os.O_WRONLY | os.O_APPEND | os.O_NOFOLLOW)
    except OSError:
        return
    try:
        os.unlink(path)
        outcome, detail = "failed", "a signal has interrupted it"
        try:
            outcome, detail = action(descriptor, *arguments)
        except OSError as error:
            outcome, detail = "cannot record", error.strerror or str(error)
        except Exception as error:
            outcome, detail = "failed", f"{type(error).__name__}: {error}"
        finally:
            os.write(descriptor, f"{outcome}\0{detail}\0".encode(errors="backslashreplace"))
    except OSError:
        return
    finally:
        os.close(descriptor)


def _is_awaited(descriptor: int) -> bool:
    """The command has a lock on the script for as long as it waits."""
    try:
        os.lockf(descriptor, os.F_TEST, 0)
    except (BlockingIOError, PermissionError):
        return True
    return False


def attach(
    descriptor: int, version: str, texts: dict[str, str], variables: dict[str, str]
) -> tuple[str, str]:
    if not _is_awaited(descriptor):
        return "too late", ""
    # Under `perfzone run`, the import alone would make the process join that recording.
    if "perfzone" not in sys.modules and os.environ.get("PERFZONE_OUTPUT"):
        return "recording", os.environ["PERFZONE_OUTPUT"]
    if not _is_visible(texts["output"]):
        return "out of reach", ""
    try:
        # The user may have installed it since the program last looked.
        __import__("importlib").invalidate_caches()
        found = __import__("perfzone").__version__
    except (ImportError, AttributeError):
        return "not installed", sys.executable
    if found != version:
        return "other version", found
    attached = __import__("perfzone.session.attached", fromlist=["begin"])
    if running := attached.begin(texts, variables):
        return "recording", running
    return "done", ""


def _is_visible(directory: str) -> bool:
    return os.access(os.path.join(directory, "perfzone.control"), os.R_OK, effective_ids=True)


def detach(descriptor: int, run_id: str) -> tuple[str, str]:
    if attached := sys.modules.get("perfzone.session.attached"):
        attached.end(run_id)
    return "done", ""
