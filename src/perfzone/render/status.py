"""Shows whether a recording is paused, and each of its running processes."""

from collections.abc import Iterator

from rich.text import Text

from perfzone._base.text import counted, printable, shorten
from perfzone._base.wall_times import wall_time
from perfzone.queries.status import Status
from perfzone.recording.labels import full_label
from perfzone.render.table import WIDTH
from perfzone.render.text import paragraph, warning_lines


def status_lines(name: str, status: Status) -> Iterator[Text]:
    state = "paused" if status.is_paused else "recording"
    since = f" since {wall_time(status.latest.wall_ns)}" if status.latest else ""
    if status.processes or status.unseen:
        yield Text(f"{printable(name)} is {state}{since}", "bold")
    else:
        yield Text(f"{printable(name)} has no running process", "bold")
        later = "be paused" if status.is_paused else "record"
        yield from paragraph(f"A process joins at its first zone. Any that does will {later}.")

    processes = [each.process for each in status.processes]
    labels = [printable(full_label(process, processes)) for process in processes]
    width = max(map(len, labels), default=0)
    for label, each in zip(labels, status.processes, strict=True):
        line = f"  {label:{width}}  {each.state:11}  {printable(' '.join(each.process.command))}"
        yield Text(shorten(line, WIDTH))
    if any(each.state == "idle" for each in status.processes):
        verb = "pause" if status.is_paused else "resume"
        yield from paragraph(
            f"An idle process has begun no call since then, and will {verb} before its next.", "dim"
        )
    if status.unseen:
        unseen = counted(status.unseen, "process")
        yield from paragraph(f"Not shown: {unseen} whose file is in its --local-dir.", "dim")
    yield from warning_lines(status.warnings)
