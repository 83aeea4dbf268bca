"""Says when --requests, --otel, --annotations or --torch has hooked nothing.

Each Python process notes, under the option's name, the stages that it has reached: "started" as it
takes the option up, "hooked" once it has loaded a library that the option works on, and "used" at
the first call. --otel also notes "installed" if it finds any instrumentation.
"""

from collections.abc import Iterator, Sequence

from perfzone.recording.process import Process, distinct_notes

NO_RANGE = (
    "no NVTX range or ITT task reached perfzone. The program may have none, or have been built "
    "without them. pz.record is too late for a library that has already marked one"
)

# For each option, what to say if nothing was hooked, and if the hooks were never used.
_IDLE_OPTIONS = {
    "requests": (
        "no process loaded Django, Flask, Starlette or FastAPI; for another framework, wrap the "
        "application in pz.WSGIMiddleware or pz.ASGIMiddleware",
        "no request reached Django, Flask, Starlette or FastAPI during the recording",
    ),
    "otel": (
        "no process loaded OpenTelemetry or a library that it instruments",
        "no span began during the recording",
    ),
    "annotations": (NO_RANGE, NO_RANGE),
    "torch": ("no process imported PyTorch", "no process imported PyTorch"),
}
_NOT_INSTALLED = (
    "OpenTelemetry's instrumentations are not installed for the program's Python; run pip install "
    "'perfzone[otel]'"
)


def describe_idle_options(processes: Sequence[Process]) -> Iterator[str]:
    notes = distinct_notes(processes)
    for option, (unhooked, unused) in _IDLE_OPTIONS.items():
        if (option, "started") in notes and (option, "used") not in notes:
            cause = unused if (option, "hooked") in notes else unhooked
            if option == "otel" and (option, "installed") not in notes:
                cause = _NOT_INSTALLED
            yield f"--{option} recorded nothing: {cause}"
