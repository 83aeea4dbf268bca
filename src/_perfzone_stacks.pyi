"""How a Python deals with the stack sampler. It is in native/python/stacks/module.c."""

CHECK: int
FLUSH: int
FINISH: int
STOP: int

# These three go by _PERFZONE_SAMPLER, and do nothing without it.
def enrol_at_start() -> None: ...  # before any of the program has run
def enrol() -> int: ...  # later, perhaps waiting a second; it gives the layout's address
def flush() -> None: ...  # It waits for two seconds at most.

# The answer is 0 or an errno, or None if there is none in time.
def ask(sampler: str, request: int, timeout_ms: int, /) -> int | None: ...
