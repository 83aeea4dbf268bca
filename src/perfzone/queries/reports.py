"""Reads what a report needs, which is much more if tags are to choose or group its calls."""

from __future__ import annotations

from typing import TYPE_CHECKING

from perfzone.analysis.choice import EVERY_CALL, Choice, with_period
from perfzone.analysis.history_notes import describe_cut
from perfzone.analysis.model import Profile
from perfzone.analysis.profile import build_profile
from perfzone.queries.narrowing import narrow
from perfzone.queries.out_of_memory import with_open_allocations
from perfzone.queries.routes import with_routes
from perfzone.recording.directory import Progress, Source, ignore_progress
from perfzone.recording.stack_files import has_stacks
from perfzone.recording.summary import read_history, read_summary

if TYPE_CHECKING:
    from perfzone.analysis.lines.profile import LineProfile


def read_report(
    source: Source,
    *,
    lines: bool | str,
    by_thread: bool,
    choice: Choice,
    by: str | None,
    per: str | None,
    progress: Progress = ignore_progress,
) -> tuple[Profile, LineProfile | None]:
    """`lines` is True for those of the whole program, or else a zone's name.

    There are lines without it too, if the program has no zones.
    """
    if lines is False:
        profile = read_profile(source, by_thread, choice, by, per, progress)
        return profile, lines_in_place_of_zones(source, profile, choice)
    if not isinstance(lines, bool | str):
        raise TypeError(f"lines is True or a zone's name, not {type(lines).__name__}")
    if by_thread or by is not None or per is not None:
        raise ValueError(
            "lines make one table, so they take no --by, --per or --by-thread; "
            "--where chooses among a zone's calls"
        )
    # This is imported late because it loads NumPy, which a plain report must not.
    from perfzone.queries.lines import read_lines

    summary = read_summary(source, False, lambda done: progress(done / 2))
    profile = with_open_allocations(source, build_profile(summary))
    zone = None if lines is True else lines
    return profile, read_lines(
        source, summary, profile, zone, choice, lambda done: progress((1 + done) / 2)
    )


def read_profile(
    source: Source,
    by_thread: bool,
    choice: Choice,
    by: str | None,
    per: str | None,
    progress: Progress = ignore_progress,
    *,
    is_for_page: bool = False,
) -> Profile:
    """Raises ValueError if the options conflict, or name a tag or a value that no call has."""
    is_sliced = bool(choice.where) or by is not None or per is not None
    if by_thread and is_sliced:
        raise ValueError("a report is either by thread, or chosen and grouped by tags")
    history = read_history(source)
    if not history or by_thread:
        return _read_from_calls(source, by_thread, choice, by, per, progress)
    # These are imported late because a plain report has no time for them.
    from perfzone.queries.history import pick, profile_of
    from perfzone.queries.timelines import with_timeline

    choice = with_period(choice, source, with_kept_rows=bool(choice.where))
    if per is None and (picked := pick(source, history, choice, by, progress)):
        profile = with_open_allocations(source, profile_of(picked))
        return with_timeline(picked, profile, with_others=is_for_page)
    cut = describe_cut(history, choice.period.span if choice.period else None)
    try:
        profile = _read_from_calls(source, by_thread, choice, by, per, progress)
    except ValueError as error:
        if cut and cut not in str(error):
            raise ValueError(f"{cut}. Among those, {error}") from None
        raise
    if cut and not profile.calls:
        raise ValueError(f"{cut}. None of those is among the calls asked for")
    return profile


def _read_from_calls(
    source: Source,
    by_thread: bool,
    choice: Choice,
    by: str | None,
    per: str | None,
    progress: Progress,
) -> Profile:
    if choice.where or by is not None or per is not None:
        # These are imported late because a plain report has no time for them.
        from perfzone.analysis.grouping import Slicing
        from perfzone.queries.slices import sliced_profile

        profile, source = sliced_profile(source, Slicing.of(choice, by, per), progress)
    else:
        source = narrow(source, choice, progress)
        profile = build_profile(read_summary(source, by_thread, progress))
    profile = with_open_allocations(source, with_routes(source, profile, progress))
    ranks = {process.rank for process in profile.processes} - {None}
    if len(ranks) < 2 or profile.costliest_tail is None:
        return profile
    # This is imported late because it loads NumPy, which a plain report must not.
    from perfzone.queries.job_tails import with_waits_traced

    return with_waits_traced(source, profile, progress)


def lines_in_place_of_zones(
    source: Source, profile: Profile, choice: Choice = EVERY_CALL
) -> LineProfile | None:
    """The costliest lines of a program that has no zones, if it has enough samples."""
    if profile.has_own_zones or profile.where or profile.by or not has_stacks(source):
        return None
    if choice and build_profile(read_summary(source, by_thread=False)).has_own_zones:
        return None
    from perfzone.queries.lines import read_lines_if_enough

    return read_lines_if_enough(narrow(source, choice), profile)
