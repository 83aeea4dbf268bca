"""Shows whether a recording is paused, and each of its running processes."""

import os
from collections.abc import Iterator, Sequence

from rich.text import Text

from perfzone._base.text import counted, printable, shorten
from perfzone._base.wall_times import wall_time
from perfzone.queries.status import Status
from perfzone.recording.labels import full_label
from perfzone.render.columns import PROCESSES
from perfzone.render.table import Legend, table_width
from perfzone.render.text import paragraph, warning_lines

_LEAST_COMMAND_WIDTH = 20


def status_lines(name: str, status: Status) -> Iterator[Text]:
    state = "paused" if status.is_paused else "recording"
    since = f" since {wall_time(status.latest.wall_ns)}" if status.latest else ""
    name = printable(name)
    if status.is_running or status.unseen:
        yield from paragraph(f"{name} is {state}{since}", "bold")
    else:
        yield from paragraph(f"{name} has no running process that has begun a zone", "bold")
    if not (status.processes or status.unseen):
        if status.is_running:
            yield from paragraph("The program is running, but no process of it has begun a zone.")
        later = "be paused" if status.is_paused else "record"
        yield from paragraph(f"A process joins at its first zone. Any that does will {later}.")

    yield from _process_lines(status)
    if any(each.state == "idle" for each in status.processes):
        verb = "pause" if status.is_paused else "resume"
        yield from paragraph(
            f"An idle process has begun no call since then, and will {verb} before its next.", "dim"
        )
    if status.unseen:
        unseen = counted(status.unseen, "process")
        yield from paragraph(f"Not shown: {unseen} whose file is in its --local-dir.", "dim")
    yield from warning_lines(status.warnings)


def _command(words: Sequence[str]) -> str:
    """The directories of the interpreter and of its script would leave no room for the rest."""
    start = [os.path.basename(word) if os.path.isabs(word) else word for word in words[:2]]
    return printable(" ".join([*start, *words[2:]]))


def _process_lines(status: Status) -> Iterator[Text]:
    if not status.processes:
        return
    processes = [each.process for each in status.processes]
    rows = [("process", *PROCESSES)]
    for each in status.processes:
        label = printable(full_label(each.process, processes))
        rows.append((label, each.state, _command(each.process.command)))
    label_width = max(len(label) for label, *_ in rows)
    for at, (label, state, command) in enumerate(rows):
        start = f"  {label:{label_width}}  {state:11}  "
        room = max(table_width() - len(start), _LEAST_COMMAND_WIDTH)
        yield Text(start + shorten(command, room), "" if at else "bold")
    yield from Legend().define(PROCESSES, PROCESSES)
