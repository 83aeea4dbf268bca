"""What perfzone.start calls. It is installed beside the package, as every Python imports it.

(PYTEST_DONT_REWRITE: pytest would otherwise warn that this was imported before it.)
"""

import os

_NEED_NO_EDIT = (
    "PERFZONE_ZONE",
    "PERFZONE_AUTO",
    "PERFZONE_REQUESTS",
    "PERFZONE_OTEL",
    "PERFZONE_ANNOTATIONS",
    "PERFZONE_TORCH",
)


def load() -> None:
    """Enrol with the stack sampler, and load perfzone for the options that need no edit."""
    if os.environ.get("_PERFZONE_SAMPLER"):
        __import__("_perfzone_stacks").enrol_at_start()
    if any(map(os.environ.get, _NEED_NO_EDIT)) and os.environ.get("PERFZONE_OUTPUT"):
        try:
            __import__("perfzone")
        except ImportError:
            return  # This is an isolated subinterpreter, or the installation is not whole.
