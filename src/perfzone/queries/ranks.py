"""Compares a job's ranks: reads their zones, and then their frames if they have any."""

from collections.abc import Sequence

from perfzone.analysis.ranks.compare import Comparison
from perfzone.analysis.ranks.model import Imbalance
from perfzone.recording.directory import Progress, Source
from perfzone.recording.ranks import Paced, read_paces


def read_imbalance(source: Source, waits: Sequence[str] | None, progress: Progress) -> Imbalance:
    paces, warnings = read_paces(source, None, lambda done: progress(done / 2))
    comparison = Comparison(paces, waits)
    framed: list[Paced] = []
    if any(paced.process.frames for paced in paces):
        zones = comparison.waits or comparison.work
        framed, _ = read_paces(source, zones, lambda done: progress((1 + done) / 2))
    return comparison.result(framed, source.window, warnings)
