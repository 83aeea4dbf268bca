"""Stands in for `perfzone run`, whose own packages the guest lacks: DIRECTORY EVENTS COMMAND..."""

import os
import sys

from perfzone import _marks
from perfzone.cli.support.machine_notes import run_with_notes
from perfzone.session.options import Options

directory, events, *command = sys.argv[1:]
output = os.path.abspath(directory)
options = Options.choose(output=output, run_id="guest", events=events or None, stacks=False)
_marks.claim(*options.for_recorder())
environment = os.environ | options.for_children() | _marks.ticket()
status = run_with_notes(command, environment, options, limits=None, started=lambda pid: None)
_marks.gather(*options.for_recorder())
print(status, file=open(f"{output}.status", "w"))  # noqa: SIM115
