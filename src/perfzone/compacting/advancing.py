"""Works out, in memory, what a fold adds to the history and what the index is to be after it."""

from __future__ import annotations

import collections
import contextlib
import heapq
import os
from collections.abc import Iterator, Sequence
from pathlib import Path

from perfzone import _replay
from perfzone.compacting import disk, keeping
from perfzone.compacting.limits import Limits, Plan
from perfzone.recording import pieces, stack_files
from perfzone.recording.directory import WHOLE_RECORDING, ignore_progress
from perfzone.recording.folders import Folder
from perfzone.recording.inventory import Identity
from perfzone.recording.moment import TAIL, Moment
from perfzone.recording.period_totals import Period, add_up
from perfzone.recording.pieces import Piece
from perfzone.recording.roster import SAMPLES_SUFFIX, SUFFIX
from perfzone.recording.sample_pieces import JoinedSamples
from perfzone.recording.service_index import Checkpoint, Loss
from perfzone.recording.unfolded import Fold, Unfolded, describe_short_history

_BRIEF_BLOCKS = 2
_MOST_BRIEF_IN_A_HURRY = 32
_HURRIED = (
    "at times processes came and went too quickly to keep old calls from all of them, so those are "
    "from the processes that had the slowest; every call is still in the totals"
)


class Advance:
    def __init__(self, moment: Moment, limits: Limits, plan: Plan, now_ns: int) -> None:
        self.periods: list[Period] = []
        self.kept: list[bytes] = []
        self._directory = moment.path
        self._recent = recent = moment.recent
        self._limits = limits
        self._through = plan.through
        self._is_hurried = plan.is_hurried
        self._brief: list[tuple[int, str, Fold]] = []  # each with the time of its slowest call
        self._now_ns = now_ns
        self._checkpoints = dict(recent.index.checkpoints)
        self._finished = set(recent.index.spent)
        self._losses = [*recent.index.losses, *self._losses_in_log()]
        self._samples_by_process = collections.defaultdict(list)
        for name in self._names(SAMPLES_SUFFIX):
            self._samples_by_process[_process_of(name)].append(name)

        for name in self._names(SUFFIX):
            self._fold_calls(name)
        self._keep_from_brief()
        carried = self._samples_to_carry()
        for name in self._names(SAMPLES_SUFFIX):
            if due := self._due(name):
                self._move_on(name, due[-1], Checkpoint(due[-1].cursor))
        self.index = recent.index._replace(
            folded=plan.through,
            checkpoints=self._checkpoints,
            carried=carried,
            spent=self._still_there(self._finished),
            losses=self._losses,
        )

    def _names(self, suffix: str) -> list[str]:
        return sorted(name for name in self._recent.pieces if name.endswith(suffix))

    def _due(self, name: str) -> list[Piece]:
        return [piece for piece in self._recent.pieces[name] if piece.segment <= self._through]

    def _losses_in_log(self) -> Iterator[Loss]:
        recent = self._recent
        yield from (loss for number, loss in recent.losses if number <= self._through)
        for number in [*recent.missing(), *recent.segments]:
            if number <= self._through and (text := recent.describe_damage(number)):
                yield Loss(text, self._now_ns)

    def _move_on(self, name: str, last: Piece, checkpoint: Checkpoint) -> None:
        if last.is_last:
            self._checkpoints.pop(name, None)
            self._finished.add(name)
        else:
            self._checkpoints[name] = checkpoint

    def _unfolded(self, name: str) -> Unfolded:
        return Unfolded(self._checkpoints.get(name), self._recent.pieces[name])

    def _fold_calls(self, name: str) -> None:
        """Readers bridge a gap in memory for as long as it is in the log, so none is left there."""
        logged = [piece for piece in self._recent.pieces[name] if piece.segment != TAIL]
        ends = [piece for piece in logged if piece.segment <= self._through or piece.is_gap]
        if not ends:
            return
        unfolded = self._unfolded(name)
        cursor = keeping.Cursor(*unfolded.checkpoint.kept_cursor)
        try:
            for fold in unfolded.fold_through(ends[-1], self._limits.tag):
                self.periods += fold.periods
                if self._is_hurried and _is_brief(fold):
                    self._brief.append((_slowest_ns(fold), name, fold))
                else:
                    cursor = self._keep(name, fold, cursor)
        except ValueError:
            unfolded.skip_through(ends[-1])
        if unfolded.is_history_short:
            self._losses.append(Loss(describe_short_history(name), self._now_ns))
        self._move_on(name, ends[-1], unfolded.checkpoint._replace(kept_cursor=cursor))

    def _keep(self, name: str, fold: Fold, cursor: keeping.Cursor) -> keeping.Cursor:
        try:
            samples = self._samples_of(name)
            file = samples[1] if samples else None
            segment, cursor = keeping.keep_calls(name, fold.before, fold.snapshot, cursor, file)
        except OSError:
            raise
        except Exception as error:  # The counts and the bound matter more than these calls.
            text = f"some old calls of {name} could not be kept ({error!r}), but are in the totals"
            self._losses.append(Loss(text, self._now_ns, is_remark=True))
        else:
            self.kept.append(segment)
        return cursor

    def _keep_from_brief(self) -> None:
        """Choosing a brief process's calls takes several times as long as counting them."""
        for _, name, fold in heapq.nlargest(_MOST_BRIEF_IN_A_HURRY, self._brief):
            self._keep(name, fold, keeping.Cursor())
        if len(self._brief) > _MOST_BRIEF_IN_A_HURRY:
            self._losses.append(Loss(_HURRIED, self._now_ns, is_remark=True))

    def _samples_of(self, name: str) -> tuple[str, JoinedSamples] | None:
        """The samples that belong with a file of calls, and their name. Raises ValueError."""
        found = []
        for candidate in self._samples_by_process.get(_process_of(name), ()):
            with contextlib.suppress(ValueError):
                file = pieces.join_samples(self._recent.pieces[candidate])
                header, _ = stack_files.read_header_of(file, self._directory / candidate)
                found.append((header, file))
        if not found:
            return None
        outline = self._unfolded(name).outline()
        raw, _ = _replay.describe((outline, WHOLE_RECORDING, None, ignore_progress, False, None))
        recorded = Identity.of(self._directory / name, raw).recorded
        match = stack_files.find_match(found, lambda pair: pair[0], recorded)
        return (match[0].path.name, match[1]) if match else None

    def _samples_to_carry(self) -> list[Piece]:
        """A block is taken only once it is full, so its calls' samples may be in older segments."""
        wanted: list[Piece] = []
        for name in self._names(SUFFIX):
            candidates = self._samples_by_process.get(_process_of(name), ())
            if name in self._finished or not any(map(self._due, candidates)):
                continue
            kept_cursor = self._checkpoints.get(name, Checkpoint()).kept_cursor
            from_ns = keeping.Cursor(*kept_cursor).until_ns
            with contextlib.suppress(ValueError):
                if samples := self._samples_of(name):
                    stored = [piece for piece in self._due(samples[0]) if piece.frames]
                    wanted += (piece for piece in stored if piece.samples().to_ns > from_ns)
        return _newest_within(wanted, self._limits.carried_bytes)

    def _still_there(self, names: set[str]) -> list[str]:
        """A draft of one may yet be renamed to it, so that is looked for first."""
        drafts = {name for name in names if os.path.lexists(disk.draft_of(self._directory / name))}
        present = {file.name for file in Folder(self._directory).files()}
        return sorted(names & (drafts | present))


def _is_brief(fold: Fold) -> bool:
    """Whether it is all of a process that made few calls."""
    is_all = fold.snapshot is None and not fold.before.snapshot
    return is_all and sum(bool(block.ordinal) for block in fold.before.blocks) <= _BRIEF_BLOCKS


def _slowest_ns(fold: Fold) -> int:
    return max((row.durations[2] for row in add_up(fold.periods).rows()), default=0)


def _process_of(name: str) -> str:
    """The host and the pid, which are in the names of both of a process's files."""
    return Path(name).stem.rpartition("-")[0]


def _newest_within(samples: Sequence[Piece], most_bytes: int) -> list[Piece]:
    """In the order in which they were taken. Two files of calls may have wanted the same one."""
    distinct = {(piece.fields["at"], piece.file, *piece.cursor): piece for piece in samples}
    kept = []
    for _, piece in sorted(distinct.items(), reverse=True):
        most_bytes -= sum(frame.size for frame in piece.frames)
        if most_bytes < 0:
            break
        kept.append(piece)
    return sorted(kept, key=lambda piece: (piece.file, piece.cursor, piece.is_last))
