"""Names a process, in the same words wherever one is shown."""

from collections.abc import Sequence

from perfzone.recording.process import Process


def process_label(process: Process, with_host: bool) -> str:
    """A phrase such as "process 41" or "rank 3 (process 41 on node7)"."""
    label = f"process {process.pid}"
    if with_host:
        label += f" on {process.host}"
    return label if process.rank is None else f"rank {process.rank} ({label})"


def label_among(process: Process, processes: Sequence[Process]) -> str | None:
    """What tells a process from the rest of its recording, or None if it is the only one."""
    if len(processes) < 2 and process.rank is None:
        return None
    return process_label(process, any(other.host != process.host for other in processes))
