"""Reads what a report needs, which is much more if tags are to choose or group its calls."""

from collections.abc import Iterable, Mapping

from perfzone.analysis.model import Profile
from perfzone.analysis.profile import build_profile
from perfzone.recording.directory import Progress, Source, ignore_progress
from perfzone.recording.summary import read_summary


def read_profile(
    source: Source,
    by_thread: bool,
    where: str | Iterable[str] | Mapping[str, object] | None,
    by: str | None,
    per: str | None,
    progress: Progress = ignore_progress,
) -> Profile:
    """Raises ValueError if the options conflict, or name a tag or a value that no call has."""
    profile = _read_tables(source, by_thread, where, by, per, progress)
    ranks = {process.rank for process in profile.processes} - {None}
    if len(ranks) < 2 or profile.costliest_tail is None:
        return profile
    # This is imported late because it loads NumPy, which a plain report must not.
    from perfzone.queries.job_tails import with_waits_traced

    return with_waits_traced(source, profile, progress)


def _read_tables(
    source: Source,
    by_thread: bool,
    where: str | Iterable[str] | Mapping[str, object] | None,
    by: str | None,
    per: str | None,
    progress: Progress,
) -> Profile:
    if not where and by is None and per is None:
        return build_profile(read_summary(source, by_thread, progress))
    if by_thread:
        raise ValueError("a report is either by thread, or chosen and grouped by tags")
    # These are imported late because they load NumPy and PyArrow, which a plain report must not.
    from perfzone.analysis.slicing import Slicing
    from perfzone.queries.slices import sliced_profile

    return sliced_profile(source, Slicing.of(where, by, per), progress)
