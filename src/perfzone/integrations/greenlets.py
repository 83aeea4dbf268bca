"""Makes the thread that loads greenlet notice that it is now in one.

Otherwise it would learn that only at its first switch, too late for a call that is open by then to
get its stack samples.
"""

import contextvars


def install() -> None:
    # Entering a context looks like a switch, so the next zone finds out what is running.
    contextvars.Context().run(int)
