"""Says which of a killed process's open calls had allocated most."""

from collections.abc import Iterator, Sequence

from perfzone._base.text import list_some
from perfzone.recording.process import Process
from perfzone.recording.summary import Summary


def describe_open_calls(
    processes: Sequence[Process], summary: Summary, capacity_bytes: float
) -> Iterator[str]:
    innermost = [
        thread.open_calls[-1].zone
        for each in processes
        for thread in each.threads.values()
        if thread.open_calls
    ]
    if innermost:
        yield (
            f"memory ran out inside {list_some(list(dict.fromkeys(innermost)))}; "
            "record with -e memory to see which open call had allocated most"
        )
