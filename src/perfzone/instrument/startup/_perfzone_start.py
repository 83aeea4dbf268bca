"""What perfzone.start calls. It is installed beside the package, as every Python imports it.

(PYTEST_DONT_REWRITE: pytest would otherwise warn that this was imported before it.)
"""

import os


def load() -> None:
    """Enrol with the stack sampler, and load perfzone under --zone or --auto."""
    if os.environ.get("_PERFZONE_SAMPLER"):
        __import__("_perfzone_stacks").enrol_at_start()
    marks_functions = os.environ.get("PERFZONE_ZONE") or os.environ.get("PERFZONE_AUTO")
    if marks_functions and os.environ.get("PERFZONE_OUTPUT"):
        try:
            __import__("perfzone")
        except ImportError:
            return  # This is an isolated subinterpreter, or the installation is not whole.
