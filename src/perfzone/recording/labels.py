"""Names a process, in the same words wherever one is shown."""

from collections.abc import Sequence
from typing import NamedTuple, Protocol


class Identity(Protocol):
    """What tells a process from the others. A process has it, and so does a report's row."""

    @property
    def host(self) -> str: ...
    @property
    def pid(self) -> int: ...
    @property
    def rank(self) -> int | None: ...


class ProcessId(NamedTuple):
    """The identity alone, as a row of the table of calls gives it."""

    host: str
    pid: int
    rank: int | None

    @staticmethod
    def of(process: Identity) -> "ProcessId":
        return ProcessId(process.host, process.pid, process.rank)


def process_label(process: Identity, with_host: bool) -> str:
    """A phrase such as "process 41" or "rank 3 (process 41 on node7)"."""
    label = f"process {process.pid}"
    if with_host:
        label += f" on {process.host}"
    return label if process.rank is None else f"rank {process.rank} ({label})"


def label_among(process: Identity, processes: Sequence[Identity]) -> str | None:
    """What tells a process from the rest of its recording, or None if it is the only one."""
    if len(processes) < 2 and process.rank is None:
        return None
    return full_label(process, processes)


def full_label(process: Identity, processes: Sequence[Identity]) -> str:
    """For a call that is listed. It has the host if the recording has several."""
    return process_label(process, any(other.host != process.host for other in processes))
