"""The variables through which NVTX and ITT load a tool, and perfzone's library for them."""

import os

from perfzone import _marks

VARIABLES = {"NVTX": "NVTX_INJECTION64_PATH", "ITT": "INTEL_LIBITTNOTIFY64"}
LIBRARY = os.path.join(os.path.dirname(_marks.__file__), "lib", "libperfzone_annotations.so")


def receiving_variables() -> dict[str, str]:
    """What makes a program send its ranges to perfzone. A tool that is there already is left."""
    return {variable: LIBRARY for variable in VARIABLES.values() if not os.environ.get(variable)}
