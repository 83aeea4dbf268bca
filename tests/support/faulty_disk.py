"""Makes the compactor's changes to the disk fail, or kills it, at a chosen one of them.

As a program, it takes a directory and the names of its live files. For each change in turn it
copies the directory, and compacts the copy in a process that gets SIGKILL at that change.
"""

import collections
import contextlib
import errno
import itertools
import os
import re
import signal
import sys
from unittest import mock

import service_directory

CHANGES = ("open", "write", "ftruncate", "rename", "unlink")


def _changes_anything(name, arguments):
    if name == "open":
        return bool(arguments[1] & os.O_CREAT)
    return name != "unlink" or os.path.lexists(arguments[0])


@contextlib.contextmanager
def watching(before, names=CHANGES):
    """Calls `before` with the name, the real function and the arguments of each change."""

    def watched(name, function):
        def call(*arguments, **keywords):
            if _changes_anything(name, arguments):
                before(name, function, arguments)
            return function(*arguments, **keywords)

        return call

    with contextlib.ExitStack() as stack:
        for name in names:
            stack.enter_context(mock.patch(f"os.{name}", watched(name, getattr(os, name))))
        yield


def _write_half(name, function, arguments):
    if name == "write":
        function(arguments[0], arguments[1][: len(arguments[1]) // 2])


def _finder(number):
    """Gives a function that is true of the change with that number. Like changes to like files can
    be many, so only the first two have numbers."""
    count, seen = itertools.count(), collections.Counter()

    def is_chosen(name, arguments):
        file = arguments[0]
        path = os.readlink(f"/proc/self/fd/{file}") if isinstance(file, int) else file
        kind = name, re.sub(r"-\d.*\.", ".", os.path.basename(path))
        seen[kind] += 1
        return seen[kind] <= 2 and next(count) == number

    return is_chosen


def full_from(number):
    """From that change on, whatever needs room fails. The first write to fail is half made."""
    is_chosen, is_full = _finder(number), False

    def before(name, function, arguments):
        nonlocal is_full
        if not is_full and is_chosen(name, arguments):
            is_full = True
            _write_half(name, function, arguments)
        if is_full:
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    return watching(before, ("open", "write", "rename"))


def killed_at(number):
    is_chosen = _finder(number)

    def before(name, function, arguments):
        if is_chosen(name, arguments):
            _write_half(name, function, arguments)
            os.kill(os.getpid(), signal.SIGKILL)

    return watching(before)


def without_syncs():
    """They show only after a power cut, and would take most of a test's time."""
    return mock.patch("os.fsync")


@contextlib.contextmanager
def in_miniature():
    """The recent tier has room for about four blocks."""
    with without_syncs(), service_directory.recent_tier_of(size=250_000):
        yield


def kill_at_each_change(directory, *live):
    import perfzone.compacting.folds  # noqa: F401 (so that no child has to)

    for number in itertools.count():
        copy = service_directory.copy(directory, f"killed-{number}")
        with service_directory.as_live(copy, live), in_miniature():
            if not (pid := os.fork()):
                with killed_at(number):
                    service_directory.step(copy, service_directory.ROOMY)
                os._exit(0)
            status = os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1])
        if status != -signal.SIGKILL:
            sys.exit(status)


if __name__ == "__main__":
    kill_at_each_change(*sys.argv[1:])
