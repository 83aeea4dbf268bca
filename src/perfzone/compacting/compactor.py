"""Decides when to take and when to fold, so that the directory stays within its limits.

Taking only adds to the newest segment of the log, and folding only removes older ones and replaces
the index. So the two can run side by side, as they do in `serving.py`.
"""

from __future__ import annotations

from pathlib import Path
from typing import Self

from perfzone._base.text import byte_size, counted
from perfzone._base.units import SECOND_NS
from perfzone.compacting import limits as sharing
from perfzone.compacting.limits import MOST_RECENT_FILES, MOST_RECENT_SIZE, Limits, Plan, Usage
from perfzone.compacting.listing import Listing
from perfzone.compacting.log import Log
from perfzone.compacting.taking import Taker
from perfzone.compacting.tidying import tidy
from perfzone.recording.roster import ROSTERS, SAMPLES_SUFFIX, SEGMENT_SUFFIX, SUFFIX
from perfzone.recording.service_names import INDEX_NAMES, RECENT, segment_name

_TIDY_EVERY_NS = 5 * SECOND_NS
_BRIDGE_EVERY_NS = SECOND_NS
_LONGEST_BETWEEN_EXPIRIES_NS = 3600 * SECOND_NS
_SEGMENTS_IN_A_FOLD = 4  # at most, if they are full. What is kept of them needs room meanwhile.
_LARGEST_ROSTER_BYTES = 32 << 10


class Compactor:
    """Times are by the wall clock. The methods raise OSError, and can then be called again."""

    def __init__(self, directory: Path, limits: Limits) -> None:
        """The caller must be the only one who takes. Also raises NotImplementedError."""
        self._directory = directory
        self._limits = limits
        self._log = Log(directory, limits)
        self._taker = Taker(self._log, limits)
        self._listing = Listing(directory)
        self._tidied_ns = 0
        self._last_fold: tuple[int, Plan] | None = None  # its time and its plan

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self._taker.close()

    def step(self, now_ns: int) -> None:
        """Does all that is due at that time, in this process."""
        # This is imported late because it loads NumPy, which only the process that folds needs.
        from perfzone.compacting.folds import fold

        while True:
            has_more = self.take(now_ns)
            if plan := self.begin_fold(now_ns):
                fold(self._directory, self._limits, plan, now_ns)
                self.has_folded(plan, now_ns)
            elif not has_more:
                return

    @property
    def has_live_files(self) -> bool:
        return bool(self._taker.live)

    def is_due(self, *, looks_closely: bool) -> bool:
        """Whether there is anything to take. A killed process shows only to a close look."""
        if self._listing.is_outdated() or self._taker.has_blocks_to_take():
            return True
        return looks_closely and self._taker.has_other_work()

    def take(self, now_ns: int) -> bool:
        """Returns whether there is more to take at once."""
        self._listing = Listing(self._directory)
        self._follow_log()
        if abs(now_ns - self._tidied_ns) >= _TIDY_EVERY_NS:
            self._tidied_ns = now_ns
            self._taker.unreadable.clear()
            tidy(self._listing, self._limits, now_ns)
            self._taker.finish_vanished(self._listing, now_ns)
        usage = self._usage()
        is_full = usage.recent > sharing.share_out(self._limits, usage).full_bytes
        has_more = self._taker.take(self._listing, now_ns, is_full=is_full)
        self._log.seal_if_due(now_ns)
        rosters = self._listing.ending_in(Path(ROSTERS).suffix)
        if any(roster.size > _LARGEST_ROSTER_BYTES for roster in rosters):
            self._log.empty_rosters(now_ns)
        return has_more

    def _follow_log(self) -> None:
        recent = self._log.recent
        if recent.is_outdated():
            recent.follow_index()
        listed = (segment_name(RECENT, number) in self._listing.files for number in recent.segments)
        if not all(listed):  # Somebody has removed one.
            self._log.read_again()

    def _usage(self) -> Usage:
        live = set(self._taker.live)
        sizes = dict.fromkeys(("old", "live", "going"), 0)
        for name, listed in self._listing.files.items():
            if name in live:
                sizes["live"] += listed.size
            elif name.endswith((SUFFIX, SAMPLES_SUFFIX)) and name not in self._taker.unreadable:
                sizes["going"] += listed.size
            elif name.endswith(SEGMENT_SUFFIX) and name not in INDEX_NAMES:
                sizes["going" if RECENT in name else "old"] += listed.size
        return Usage(
            recent=sum(_on_disk(each.end) for each in self._log.recent.segments.values()),
            old=sizes["old"],
            live=sizes["live"],
            other=self._listing.total_bytes - sum(sizes.values()),
            processes=sum(name.endswith(SUFFIX) for name in live),
            free=self._listing.free_bytes,
        )

    def begin_fold(self, now_ns: int) -> Plan | None:
        """The fold that is due after the last `take`, if any. It stays due until `has_folded`."""
        if plan := self._plan(now_ns):
            self._last_fold = None
        return plan

    def _plan(self, now_ns: int) -> Plan | None:
        usage = self._usage()
        shares = sharing.share_out(self._limits, usage)
        is_hurried = (
            usage.recent > shares.full_bytes or self._count_files() > 1.5 * MOST_RECENT_FILES
        )
        plan = Plan(
            self._last_to_fold(usage, shares.recent_bytes, now_ns), shares.old_bytes, is_hurried
        )
        recent = self._log.recent
        if plan.through > recent.index.folded:
            return plan
        if not self._last_fold:  # One may have been cut short, and have left files to sweep up.
            return plan if usage.old or recent.index.folded or recent.has_gaps() else None
        last_ns, last_plan = self._last_fold
        since_ns = abs(now_ns - last_ns)
        is_squeezed = usage.old > plan.old_bytes and plan.old_bytes < last_plan.old_bytes
        if is_squeezed or (since_ns >= _BRIDGE_EVERY_NS and recent.has_gaps()):
            return plan
        if (keep_ns := self._limits.keep_ns) and (usage.old or recent.index.losses):
            interval_ns = min(max(keep_ns // 16, SECOND_NS), _LONGEST_BETWEEN_EXPIRIES_NS)
            return plan if since_ns >= interval_ns else None
        return None

    def has_folded(self, plan: Plan, now_ns: int) -> None:
        self._last_fold = now_ns, plan

    def _last_to_fold(self, usage: Usage, room: int, now_ns: int) -> int:
        recent, limits = self._log.recent, self._limits
        segments = list(recent.segments.items())
        # By each measure, this is how much is to go.
        excess_bytes = _excess(usage.recent, room, min(limits.total_bytes // 16, room // 2))
        excess_files = _excess(self._count_files(), MOST_RECENT_FILES, MOST_RECENT_FILES // 4)
        excess_size = sum(each.size for _, each in segments) - MOST_RECENT_SIZE
        through = recent.index.folded
        folded_bytes = files = size = 0
        for number, segment in segments[:-1]:
            is_expired = limits.keep_ns and now_ns - segment.last_ns > limits.keep_ns
            is_over = folded_bytes < excess_bytes or files < excess_files or size < excess_size
            is_enough = folded_bytes >= _SEGMENTS_IN_A_FOLD * limits.segment_bytes
            if is_enough or files > MOST_RECENT_FILES or not (is_over or is_expired):
                break
            through = number
            folded_bytes += _on_disk(segment.end)
            files += segment.files
            size += segment.size
        return through

    def _count_files(self) -> int:
        return sum(segment.files for segment in self._log.recent.segments.values())

    def describe_crowding(self) -> str | None:
        """A warning, if what cannot be compacted leaves too little of the bound for the rest."""
        usage, limits = self._usage(), self._limits
        needed = sharing.needed_total(usage)
        if needed <= limits.total_bytes:
            return None
        if usage.other > usage.live:
            cause = f"files that cannot be compacted take {byte_size(usage.other)}"
            other_fix = f", or move them out of {self._directory}"
        else:
            processes = counted(usage.processes, "running process")
            cause = f"the files of {processes} take {byte_size(usage.live)}"
            can_shrink = limits.process_bytes > sharing.MIB
            other_fix = ", or set --max-size 1M" if can_shrink else ""
        return (
            f"the recording may outgrow its --max-total of {byte_size(limits.total_bytes)}, as "
            f"{cause}; raise it to {-(-needed * 3 // 2 // sharing.MIB)}M or more{other_fix}"
        )


def _on_disk(size: int) -> int:
    return size + -size % 4096


def _excess(amount: int, most: int, margin: int) -> int:
    """It includes a margin, since a few segments fold at less cost together than one at a time."""
    return amount - most + margin if amount > most else 0
