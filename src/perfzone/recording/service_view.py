"""A service's directory as its readers see it: one file of calls and one of samples for each
process that is not wholly in the history, and the history's segments."""

from __future__ import annotations

import contextlib
import hashlib
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

from perfzone._base.errors import RecordingError
from perfzone.recording import history, pieces
from perfzone.recording.contents import Contents, copies_covered
from perfzone.recording.directory import Remark
from perfzone.recording.folders import File, Folder, MemoryFile
from perfzone.recording.moment import Moment
from perfzone.recording.period_totals import Period
from perfzone.recording.roster import ROSTERS, SEGMENT_SUFFIX, SUFFIX, Roster, read_manifest
from perfzone.recording.service_index import Checkpoint
from perfzone.recording.service_names import HISTORY, HISTORY_TAG, KEPT, SERVICE
from perfzone.recording.unfolded import Unfolded, describe_short_history

_OWN_ROSTER = ROSTERS.replace("*", "compacted")


class ServiceView(Folder):
    def __init__(self, folder: Folder, earlier: ServiceView | None = None) -> None:
        """Raises RecordingError."""
        super().__init__(folder.path)
        try:
            self._manifest: dict[str, str] = read_manifest(folder) or {}
            if earlier and earlier._manifest == self._manifest:
                self._moment: Moment = earlier._moment.take_again()
            else:
                self._moment = Moment.take(folder)
        except (OSError, NotImplementedError) as error:
            cause = getattr(error, "strerror", error)
            raise RecordingError(f"cannot read {self.path}: {cause}") from None
        recent = self._moment.recent
        self._pieces = {self.path / name: each for name, each in recent.pieces.items()}
        self._unfolded = {
            self.path / name: Unfolded(
                recent.index.checkpoints.get(name), recent.pieces.get(name, ())
            )
            for name in {*recent.pieces, *recent.index.checkpoints}
            if name.endswith(SUFFIX)
        }
        self._bridged = self._bridge_gaps()
        in_place = [file for file in self._moment.files() if file.suffix != SEGMENT_SUFFIX]
        self._files = sorted({*in_place, *self._pieces, *self._unfolded, self.path / _OWN_ROSTER})

    def _bridge_gaps(self) -> list[File]:
        """Does in memory what the compactor has not yet done, and gives that part of history."""
        tag = self._manifest.get(HISTORY_TAG) or None
        periods: list[Period] = []
        for unfolded in self._unfolded.values():
            if gap := unfolded.last_gap():
                with contextlib.suppress(ValueError):  # Reading the file then reports it.
                    for fold in unfolded.fold_through(gap, tag):
                        periods += fold.periods
        return [MemoryFile(history.encode_segment(periods))] if periods else []

    def files(self) -> list[Path]:
        return self._files

    def open(self, file: Path) -> File:
        if file.name == _OWN_ROSTER:
            # The compactor empties the real ones, once it has accounted for their processes.
            lines = (f"file={each.name}" for each in self._files)
            return MemoryFile(
                "".join(f"{line}\n" for line in lines if Roster().add_line(line)).encode()
            )
        if file in self._pieces and file.suffix != SUFFIX:
            return pieces.join_samples(self._pieces[file])
        return self._moment.open(file)

    def calls(self, file: Path) -> bytes | Contents:
        if file in self._unfolded:
            return self._unfolded[file].contents()
        return self._moment.calls(file)

    def contents_after(self, file: Path, snapshot: bytes) -> Contents:
        """The pieces that the snapshot covers are not looked into."""
        through = copies_covered(snapshot)
        if file not in self._unfolded:
            return super().contents_after(file, snapshot)
        if not through or through < (self._unfolded[file].checkpoint.cursor or 0):
            return self._unfolded[file].contents()
        return Unfolded(Checkpoint(through, snapshot), self._pieces.get(file, ())).contents()

    def checkpoint(self, file: Path) -> bytes:
        return self._unfolded[file].checkpoint.snapshot if file in self._unfolded else b""

    def size(self, file: Path) -> int:
        if file in self._pieces or file in self._unfolded:
            return max(sum(piece.size for piece in self._pieces.get(file, ())), 1)
        return self._moment.size(file)

    def version(self, file: Path) -> object:
        if file in self._pieces or file in self._unfolded:
            return [piece.fields for piece in self._pieces.get(file, ())[-1:]]
        return self._moment.version(file)

    def subfolder(self, name: str) -> Folder | None:
        return self._moment.subfolder(name)

    def history(self) -> Sequence[File]:
        return [*self._moment.segments(HISTORY), *self._bridged]

    def history_by_name(self) -> Mapping[str, File | None]:
        """A service that is recorded anew at the same path numbers its segments anew."""
        service = self._manifest.get(SERVICE, "")
        stored = self._moment.segments_by_name(HISTORY).items()
        bridged = {hashlib.sha256(file.read_all()).hexdigest(): file for file in self._bridged}
        return {**{f"{service}/{name}": file for name, file in stored}, **bridged}

    def kept_calls(self) -> Sequence[File]:
        return self._moment.segments(KEPT)

    def packed_ns(self) -> int | None:
        return self._moment.folder.packed_ns()

    def warnings(self) -> Sequence[str]:
        return list(dict.fromkeys([*self._moment.warnings(), *self._losses()]))

    def _losses(self) -> Iterator[str]:
        recent = self._moment.recent
        yield from (
            Remark(text) if is_remark else text for text, _, is_remark in recent.index.losses
        )
        yield from (loss.text for _, loss in recent.losses)
        yield from map(describe_missing_segment, self._moment.missing())
        yield from filter(None, map(recent.describe_damage, [*recent.missing(), *recent.segments]))
        for file, unfolded in self._unfolded.items():
            if unfolded.is_history_short:
                yield describe_short_history(file.name)

    def marks(self) -> set[str]:
        """A copy that is much older has none of the same processes."""
        return super().marks() | set(filter(None, [self._manifest.get(SERVICE)]))

    def as_stored(self) -> Folder:
        return self._moment

    def as_it_stands(self) -> Folder:
        if self._moment.is_stored:
            return self
        return ServiceView(self._moment.folder, self)


def describe_missing_segment(name: str) -> str:
    return f"{name} is missing, so the recording lacks that part of its history"
