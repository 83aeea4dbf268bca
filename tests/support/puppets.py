"""Programs that run each line which a test sends them, and so are idle whenever it wants."""

import contextlib
import sys
import textwrap
from pathlib import Path

from live_sampling import finish, started

# Waiting in select() with a timeout gives the main thread safe points, as a server's loop does.
SERVE = """
def serve():
    import select
    print(os.getpid(), flush=True)
    while True:
        if select.select([0], [], [], 0.01)[0]:
            line = os.read(0, 65536)
            if not line:
                return
            print(repr(eval(line, globals())), flush=True)
"""


class Puppet:
    def __init__(self, process):
        self.process = process
        self.pid = int(self._answer())

    def _answer(self):
        line = self.process.stdout.readline()
        assert line, self.process.stderr.read()
        return line

    def send(self, expression):
        self.process.stdin.write(f"{expression}\n")
        self.process.stdin.flush()

    def __call__(self, expression):
        self.send(expression)
        return eval(self._answer())

    def finish(self):
        """Returns what it wrote to standard error."""
        return finish(self.process)[1]


@contextlib.contextmanager
def puppet(source="", *, launcher=(sys.executable,), env=None, name="program.py", main="serve()"):
    Path(name).write_text(f"import os, sys, time\n{textwrap.dedent(source)}\n{SERVE}\n{main}\n")
    with started([*launcher, name], env) as process:
        yield Puppet(process)
