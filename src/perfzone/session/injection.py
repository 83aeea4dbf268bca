"""Has NVTX and ITT load perfzone's library as their tool, through their own variables."""

import atexit
import os
import sys

from perfzone import _marks

_VARIABLES = {"NVTX": "NVTX_INJECTION64_PATH", "ITT": "INTEL_LIBITTNOTIFY64"}
_LIBRARY = "libperfzone_annotations.so"


def receiving_variables() -> dict[str, str]:
    """What makes a program send its ranges to perfzone. A tool that is there already is left."""
    path = os.path.join(os.path.dirname(_marks.__file__), "lib", _LIBRARY)
    return {variable: path for variable in _VARIABLES.values() if not os.environ.get(variable)}


def describe_other_tools() -> list[str]:
    """A warning for each interface whose ranges go to another tool."""
    tools = {name: os.environ.get(variable) for name, variable in _VARIABLES.items()}
    return [
        f"--annotations leaves {name}'s ranges to the tool that {_VARIABLES[name]} names ({tool}); "
        "unset that variable to record them"
        for name, tool in tools.items()
        if tool and os.path.basename(tool) != _LIBRARY
    ]


def receive_ranges() -> None:
    """Keep the ranges that native code reports in the asyncio task or greenlet that began them."""
    atexit.register(uninstall)  # The hooks cannot follow Python as it is torn down.
    _marks.receive_ranges(True)


def install() -> None:
    """The variables must have been set."""
    receive_ranges()
    _marks.note("annotations", "started")
    warnings = describe_other_tools()
    if _is_too_late_for_nvtx_package():
        warnings.append(
            "the nvtx package was used before the recording began, and has switched itself off; "
            "start the program with `perfzone run --annotations`"
        )
    for warning in warnings:
        _marks.warn(os.fsencode(warning))


def uninstall() -> None:
    atexit.unregister(uninstall)
    _marks.receive_ranges(False)


def _is_too_late_for_nvtx_package() -> bool:
    if os.environ.get("NVTX_DISABLE"):
        return False
    get_domain = getattr(sys.modules.get("nvtx"), "get_domain", None)
    return get_domain is not None and type(get_domain()).__name__ == "DummyDomain"
