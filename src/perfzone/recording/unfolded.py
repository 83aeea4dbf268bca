"""The calls of one process that are not yet in the history: its checkpoint, and its pieces."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

from perfzone.recording import folding
from perfzone.recording.contents import Block, Contents
from perfzone.recording.period_totals import Period
from perfzone.recording.pieces import Piece
from perfzone.recording.service_index import Checkpoint

_BLOCKS_IN_A_FOLD = 64


class Fold(NamedTuple):
    before: Contents  # the old checkpoint and all later blocks, or else a gap's own snapshot
    snapshot: bytes | None  # the new checkpoint's, or None if the process is over
    periods: Sequence[Period]


class Unfolded:
    """Folding changes only this object."""

    def __init__(self, checkpoint: Checkpoint | None, pieces: Sequence[Piece]) -> None:
        self.checkpoint = checkpoint or Checkpoint()
        self.is_history_short = False  # Calls have been lost from what was folded.
        self._pieces = pieces

    @property
    def _cursor(self) -> int:
        return int(self.checkpoint.cursor or 0)

    def last_gap(self) -> Piece | None:
        """The newest one that is still to be bridged."""
        gaps = [each for each in self._pieces if each.is_gap and each.cursor > self._cursor]
        return gaps[-1] if gaps else None

    def outline(self) -> Contents:
        """Raises ValueError if no piece has one that is whole."""
        for piece in reversed(self._pieces):
            outline: Contents | None = piece.outline()
            if outline:
                has_end = piece is self._pieces[-1] and (piece.is_last or piece.is_live)
                return outline if has_end else outline._replace(is_damaged=True)
        raise ValueError("it has been removed, or its start is in a damaged segment")

    def contents(self) -> Contents:
        """As far as the next gap. Raises what `outline` does."""
        outline = self.outline()
        blocks, is_whole = self._blocks()
        is_damaged = outline.is_damaged or not is_whole
        started = outline._replace(snapshot=self.checkpoint.snapshot, is_damaged=is_damaged)
        return started.with_blocks(blocks)

    def _pending(self) -> list[Piece]:
        return [
            piece
            for piece in self._pieces
            if piece.cursor > self._cursor or piece.is_last or piece.is_live
        ]

    def _blocks(self, through: Piece | None = None) -> tuple[list[Block], bool]:
        """Those before the next gap, and whether none is missing, up to that piece if given."""
        blocks: list[Block] = []
        is_whole = True
        cursor = self._cursor
        for piece in itertools.takewhile(lambda each: not each.is_gap, self._pending()):
            of_piece = piece.blocks()
            if of_piece is None or piece.fields.get("after", 0) > cursor:
                is_whole = is_whole and bool(through and piece.cursor > through.cursor)
            blocks += (each for each in of_piece or () if not 0 < each.ordinal <= cursor)
            cursor = piece.cursor
        return blocks, is_whole

    def fold_through(self, last: Piece, by: str | None) -> Iterator[Fold]:
        """Folds all up to the end of that piece. `by` is the chosen tag. Raises ValueError."""
        while self._cursor < last.cursor or last.is_last:
            pending = self._pending()
            if pending[0].is_gap:
                yield from self._bridge(pending[0])
                continue
            run = list(itertools.takewhile(lambda each: not each.is_gap, pending))
            is_final_run = any(piece is last for piece in run)
            yield from self._fold_run(last if is_final_run else run[-1], by)
            if is_final_run:
                return

    def skip_through(self, last: Piece) -> None:
        """Gives up on what cannot be folded."""
        self.is_history_short = True
        self._move_to(max(last.cursor, self._cursor), self.checkpoint.snapshot)

    def _fold_run(self, last: Piece, by: str | None) -> Iterator[Fold]:
        outline = self.outline()
        blocks, is_whole = self._blocks(last)
        self.is_history_short |= not is_whole
        # A fold notes in the history that a file is damaged, which only its last piece can say.
        outline = outline._replace(is_damaged=last.is_last and outline.is_damaged)
        blocks = [block._replace(read=self._checking(block.read)) for block in blocks]
        ordinals = sorted(block.ordinal for block in blocks if 0 < block.ordinal < last.cursor)
        stops = ordinals[_BLOCKS_IN_A_FOLD - 1 :: _BLOCKS_IN_A_FOLD]
        for through in [*stops, None if last.is_last else last.cursor]:
            before = outline._replace(snapshot=self.checkpoint.snapshot).with_blocks(blocks)
            folded = folding.fold(before, through, by)
            yield Fold(before, None if through is None else folded.checkpoint, folded.periods)
            if through is not None:
                self._move_to(through, folded.checkpoint)
                blocks = [block for block in blocks if not 0 < block.ordinal <= through]

    def _checking(self, read: Callable[[], tuple[bytes, bool]]) -> Callable[[], tuple[bytes, bool]]:
        def read_and_check() -> tuple[bytes, bool]:
            records, is_intact = read()
            if not is_intact:
                self.is_history_short = True
            return records, is_intact

        return read_and_check

    def _bridge(self, gap: Piece) -> Iterator[Fold]:
        snapshot = gap.snapshot()
        if snapshot is None:
            self.skip_through(gap)
            return
        before = self.outline()._replace(snapshot=self.checkpoint.snapshot)
        folded = folding.bridge(before, snapshot)
        if self.checkpoint.has_totals:
            yield Fold(before._replace(snapshot=snapshot), folded.checkpoint, folded.periods)
        else:  # The difference would include calls that the history has already.
            self.is_history_short = True
        self._move_to(gap.cursor, folded.checkpoint)
        self.checkpoint = self.checkpoint._replace(has_totals=True)

    def _move_to(self, cursor: int, snapshot: bytes) -> None:
        self.checkpoint = self.checkpoint._replace(cursor=cursor, snapshot=snapshot)


def describe_short_history(name: str) -> str:
    return f"a part of {name} was damaged or missing, so the history lacks some of its calls"
