"""Says what this installation lacks: the recorder, or the packages that read a recording."""

from __future__ import annotations

import functools
import importlib.util
import sys

_READING_PACKAGES = ("numpy", "pyarrow", "rich")
_COMMAND_PACKAGES = ("cyclopts", *_READING_PACKAGES)
_SYSTEM_NAMES = {"darwin": "macOS", "win32": "Windows"}


def why_no_recorder() -> str | None:
    """One line on why this is the pure build, or None if the extension has been loaded."""
    if not getattr(sys.modules["perfzone._marks"], "IS_PURE", False):
        return None
    import platform

    if sys.platform != "linux":
        needed, found = "Linux", _SYSTEM_NAMES.get(sys.platform, sys.platform)
    elif platform.machine() not in ("x86_64", "aarch64"):
        needed, found = "Linux on x86-64 or arm64", platform.machine()
    elif sys.implementation.name != "cpython":
        needed, found = "CPython on Linux", platform.python_implementation()
    elif sys.version_info < (3, 11):  # noqa: UP036
        needed, found = "Python 3.11 or later on Linux", f"Python {platform.python_version()}"
    else:
        return (
            "this copy of perfzone has no recorder for this Python, so marks do nothing; install "
            "it again with this Python, from the source or from a Linux wheel"
        )
    return f"recording and reading need {needed}; this is {found}, where marks do nothing"


@functools.cache
def say_once(message: str) -> None:
    """Print a line on the standard error stream, if the program has one that works."""
    try:
        sys.stderr.write(f"perfzone: {message}\n")
    except (AttributeError, OSError, ValueError):
        return


def describe_missing_packages(error: BaseException | None, *, for_command: bool) -> str | None:
    """If the error comes of installing without the dependencies, name all that are missing."""
    packages = _COMMAND_PACKAGES if for_command else _READING_PACKAGES
    if not isinstance(error, ModuleNotFoundError):
        return None
    failed = (error.name or "").partition(".")[0]
    if failed == "backports":
        return "a compressed recording needs one more package; `pip install backports.zstd`"
    missing = [package for package in packages if not importlib.util.find_spec(package)]
    if failed not in missing:
        return None
    user = "this command" if for_command else "reading a recording"
    return (
        f"{user} needs packages that are not installed; `pip install {' '.join(missing)}`, "
        "or record here with PERFZONE_OUTPUT=DIR and read DIR elsewhere"
    )
