"""Compares a job's ranks: reads their zones, and then their frames if they have any."""

from collections.abc import Sequence
from dataclasses import replace

from perfzone.analysis.notes import describe_choice
from perfzone.analysis.ranks.compare import RankComparison
from perfzone.analysis.ranks.model import Imbalance
from perfzone.recording.directory import Progress, Source
from perfzone.recording.ranks import RankTimings, is_one_job, read_rank_timings
from perfzone.recording.stack_files import has_stacks


def read_imbalance(
    source: Source, waits: Sequence[str] | None, progress: Progress, *, of_threads: bool = False
) -> Imbalance:
    """`waits` names the zones in which ranks wait for each other. Without it, they are inferred."""
    recorded, warnings = read_rank_timings(
        source, None, lambda done: progress(done / 2), by_thread=of_threads
    )
    is_of_several = len(source.folders) > 1 and not of_threads
    if is_of_several and not is_one_job(each.process for each in recorded):
        raise ValueError(
            "these recordings are of different runs with the same rank numbers, which did not "
            "wait for each other; name the recordings of one run"
        )
    comparison = RankComparison(recorded, waits, source.window, of_threads=of_threads)
    group = comparison.main_group

    # Frames need a second reading, since the first decides which zones to add up in each frame.
    with_frames: list[RankTimings] = []
    # A frame that lacks some of its calls would seem to have been busy for another time.
    has_whole_frames = not (source.chosen and source.chosen.where)
    has_frames = not of_threads and any(process.frames for process in comparison.processes)
    if group and has_frames and has_whole_frames:
        zones = {comparison.keys[name] for name in group.waits or group.work}
        with_frames, _ = read_rank_timings(source, zones, lambda done: progress((1 + done) / 2))
    imbalance = comparison.result(with_frames, warnings)
    imbalance = replace(imbalance, notes=(*describe_choice(source.chosen), *imbalance.notes))

    # Of a team that shares the reading, only the first member shows the result.
    is_shown = not source.team or source.team.rank == 0
    if not group or not imbalance.straggler or not is_shown or not has_stacks(source):
        return imbalance
    # This is imported late because it loads PyArrow, which ranks with no samples do not need.
    from perfzone.queries.straggler_lines import with_straggler_lines

    zone = imbalance.straggler.zone
    return with_straggler_lines(
        imbalance,
        source,
        group.members,
        comparison.processes,
        zone=None if zone is None else comparison.keys[zone].name,
        waits={comparison.keys[name].name for name in group.waits},
    )
