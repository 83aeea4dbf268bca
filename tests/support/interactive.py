"""Runs a command on a terminal of its own, as a person would."""

import os
import select
import subprocess
import sys
import time

from helpers import TIMEOUT_SECONDS

# This makes the standard input the controlling terminal, and then becomes the command.
LOG_IN = "import os, sys; os.login_tty(0); os.execvp(sys.argv[1], sys.argv[1:])"
SHELL = ["bash", "--norc", "--noprofile", "+o", "history"]
PROMPT = "ready> "


def on_terminal(command, typed=(), env=None):
    """Type each line at a shell's prompt, and return all that was shown, with single spaces."""
    ours, theirs = os.openpty()
    variables = {**os.environ, "PS1": PROMPT, "NO_COLOR": "1", "TERM": "dumb", **(env or {})}
    command = [sys.executable, "-c", LOG_IN, *map(str, command)]
    with open(ours, "r+b", 0) as terminal:
        process = subprocess.Popen(command, stdin=theirs, env=variables)
        os.close(theirs)
        try:
            shown = converse(terminal, list(typed))
            assert process.wait(TIMEOUT_SECONDS) == 0, shown
        finally:
            process.kill()
            process.wait()
    return " ".join(shown.split())


def converse(terminal, lines):
    deadline = time.monotonic() + TIMEOUT_SECONDS
    shown = ""
    answered = 0
    while True:
        assert select.select([terminal], [], [], max(deadline - time.monotonic(), 0))[0], shown
        try:
            received = terminal.read(4096)
        except OSError:  # This is how Linux says that the other side has closed.
            received = b""
        if not received:
            return shown
        shown += received.decode(errors="replace")
        if answered < min(shown.count(PROMPT), len(lines)):
            terminal.write(f"{lines[answered]}\n".encode())
            answered += 1
