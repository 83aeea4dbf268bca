"""How a recording's files are listed and opened, so that its readers need not know where they are.

These classes are for a directory. A pack has subclasses, whose paths name no file on disk.
"""

from __future__ import annotations

import contextlib
import fcntl
import os
import re
import stat
import struct
import weakref
from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import BinaryIO, Self

from perfzone.recording.contents import Contents, copies_covered

DROPBOXES = ".dropbox-*"  # This is the name in native/format.
FLOCK = struct.Struct("hhqqi4x")
_OF_ONE_PROCESS = re.compile(r".*-\d+-\w+\.pz[rs]")  # a host, a pid and a time
_SEARCH_BYTES = 4096
_PIECE_BYTES = 1 << 18


class File(ABC):
    """An open file, which any thread can read at any offset."""

    @abstractmethod
    def size(self) -> int: ...

    @abstractmethod
    def read(self, offset: int, size: int) -> bytes:
        """Gives fewer bytes only at the end of the file."""

    @abstractmethod
    def has_writer(self) -> bool:
        """Whether the process that writes it is still doing so."""

    def read_all(self) -> bytes:
        return self.read(0, self.size())

    def pieces(self, start: int, end: int) -> Iterator[bytes]:
        for offset in range(start, end, _PIECE_BYTES):
            yield self.read(offset, min(_PIECE_BYTES, end - offset))

    def find(self, magic: bytes, offset: int, size: int) -> int:
        """Where those bytes first come from `offset` on, or `size` if they do not before that."""
        while offset < size:
            found = self.read(offset, _SEARCH_BYTES + len(magic)).find(magic)
            if found >= 0:
                return offset + found
            offset += _SEARCH_BYTES
        return size

    def is_replaced(self) -> bool:
        """Whether its name now belongs to another file."""
        return False

    def close(self) -> None:  # noqa: B027
        """Only a file that holds a descriptor has anything to do."""

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()


class DiskFile(File):
    def __init__(self, path: Path) -> None:
        """Raises OSError or ValueError."""
        self._path = path
        self._file = open_regular_file(path)

    def size(self) -> int:
        return os.fstat(self._file.fileno()).st_size

    def read(self, offset: int, size: int) -> bytes:
        return os.pread(self._file.fileno(), size, offset)

    def has_writer(self) -> bool:
        try:
            lock = fcntl.fcntl(self._file, fcntl.F_OFD_GETLK, FLOCK.pack(fcntl.F_RDLCK, 0, 0, 1, 0))
        except OSError:
            return False
        return bool(FLOCK.unpack(lock)[0] != fcntl.F_UNLCK)

    def is_replaced(self) -> bool:
        return not os.path.samestat(os.fstat(self._file.fileno()), os.stat(self._path))

    def close(self) -> None:
        self._file.close()


class MemoryFile(File):
    def __init__(self, data: bytes) -> None:
        self._data = data

    def size(self) -> int:
        return len(self._data)

    def read(self, offset: int, size: int) -> bytes:
        return self._data[offset : offset + size]

    def has_writer(self) -> bool:
        return False


class HeldFile(File):
    """A file that many share. It stays open until the last of them lets go of it."""

    def __init__(self, file: File) -> None:
        self._file = file
        weakref.finalize(self, file.close)

    def size(self) -> int:
        return self._file.size()

    def read(self, offset: int, size: int) -> bytes:
        return self._file.read(offset, size)

    def has_writer(self) -> bool:
        return self._file.has_writer()


def open_regular_file(path: Path | bytes) -> BinaryIO:
    """Opens a file, but never a device or a FIFO. Raises OSError or ValueError."""
    if stat.S_ISREG(os.stat(path).st_mode):
        descriptor = os.open(path, os.O_RDONLY | os.O_NONBLOCK | os.O_NOCTTY)
        if stat.S_ISREG(os.fstat(descriptor).st_mode):
            return open(descriptor, "rb")
        os.close(descriptor)
    raise ValueError("it is not a regular file")


class Folder:
    """The files of one recording. The methods raise OSError, or ValueError for a damaged file."""

    def __init__(self, path: Path) -> None:
        self.path = path

    def files(self) -> list[Path]:
        """In order of name."""
        paths = list(self.path.iterdir())
        # Only root can look into a drop box. For others, the roster names what is in there.
        for dropbox in [path for path in paths if path.match(DROPBOXES)]:
            with contextlib.suppress(OSError):
                paths += dropbox.glob("*/*")
        return sorted(paths)

    def with_suffix(self, suffix: str) -> list[Path]:
        return [file for file in self.files() if file.suffix == suffix]

    def open(self, file: Path) -> File:
        return DiskFile(file)

    def read(self, file: Path) -> bytes:
        with self.open(file) as opened:
            return opened.read_all()

    def calls(self, file: Path) -> bytes | Contents:
        """A file of calls, in the form that `_replay` takes."""
        return bytes(file)

    def contents(self, file: Path) -> Contents:
        """The same, always taken apart."""
        calls = self.calls(file)
        return calls if isinstance(calls, Contents) else Contents.of_file(file)

    def contents_after(self, file: Path, snapshot: bytes) -> Contents:
        """The same, going on from a snapshot of that process, unless the file has a later one."""
        contents = self.contents(file)
        through = copies_covered(snapshot)
        if not through or through < copies_covered(contents.snapshot):
            return contents
        blocks = tuple(block for block in contents.blocks if not 0 < block.ordinal <= through)
        return contents._replace(snapshot=snapshot, blocks=blocks)

    def checkpoint(self, file: Path) -> bytes:
        """The snapshot of those of a file's calls that are in the history, or nothing."""
        return b""

    def size(self, file: Path) -> int:
        """How much there is to read, in bytes that are not compressed."""
        return file.stat().st_size

    def version(self, file: Path) -> object:
        """A value that differs once the file has changed."""
        status = file.stat()
        return status.st_ino, status.st_size, status.st_ctime_ns

    def subfolder(self, name: str) -> Folder | None:
        return Folder(self.path / name) if os.path.isdir(self.path / name) else None

    def numbered(self, word: str) -> list[Folder]:
        """The recordings inside this one that are named `word`-2, `word`-3 and so on."""
        found: list[Folder] = []
        while folder := self.subfolder(f"{word}-{len(found) + 2}"):
            found.append(folder)
        return found

    def packed_ns(self) -> int | None:
        """By the wall clock, if it is in a pack. For a process that was running, that is now."""
        return None

    def warnings(self) -> Sequence[str]:
        """What is lost of the folder as a whole."""
        return ()

    def history(self) -> Sequence[File]:
        """The segments that have a service's totals by period."""
        return ()

    def history_by_name(self) -> Mapping[str, File | None]:
        """The same, with None for one that is missing. A name always means the same bytes."""
        return {}

    def kept_calls(self) -> Sequence[File]:
        """The segments that have the calls which a service has kept from those periods."""
        return ()

    def marks(self) -> set[str]:
        """Names of which a copy of the recording has some too, and another recording has none."""
        return {file.name for file in self.files() if _OF_ONE_PROCESS.fullmatch(file.name)}

    def with_task_calls(self) -> Folder:
        """A folder that makes rows gives them with the task calls, which replay cannot hide."""
        return self

    def as_stored(self) -> Folder:
        """The files to copy, which for a view are those that it is made from."""
        return self

    def as_it_stands(self) -> Folder:
        """A folder that shows one moment of a changing recording gives a newer one."""
        return self
