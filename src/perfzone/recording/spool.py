"""Puts data aside: in memory while there is little of it, and then in a temporary file."""

from __future__ import annotations

import os
import tempfile
import threading
import weakref
from collections.abc import Callable
from typing import IO, TYPE_CHECKING, Final

from perfzone._base.errors import RecordingError

# PyArrow is imported late, as a reader of stack samples needs it only if they are very many.
if TYPE_CHECKING:
    import pyarrow as pa

MEMORY_BYTES = 8 << 20
_CODEC: Final = "zstd"


class Spool:
    """Each `put` returns a function that gives the data back, any number of times.

    Any thread may use it. The file has no name, and goes with the last of those functions.
    """

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._held_bytes = 0
        self._file: IO[bytes] | None = None

    def put(self, data: bytes) -> Callable[[], bytes]:
        with self._lock:
            if self._held_bytes + len(data) <= MEMORY_BYTES or not self._open():
                self._held_bytes += len(data)
                return lambda: data
        import pyarrow as pa

        packed = pa.compress(data, _CODEC, asbytes=True)
        offset, size, packed_size = self._append(packed), len(data), len(packed)
        return lambda: self._read(offset, packed_size, size)

    def put_table(self, table: pa.Table) -> Callable[[], pa.Table]:
        """If the table is a slice, this lets go of the rest."""
        import pyarrow as pa

        sink = pa.BufferOutputStream()
        with pa.ipc.new_stream(sink, table.schema) as writer:
            writer.write_table(table)
        load = self.put(sink.getvalue().to_pybytes())
        return lambda: pa.ipc.open_stream(load()).read_all()

    def _open(self) -> bool:
        """Returns false if the system has no place for temporary files."""
        if not self._file:
            try:
                self._file = tempfile.TemporaryFile(buffering=0)  # noqa: SIM115
            except FileNotFoundError:
                return False
            weakref.finalize(self, self._file.close)
        return True

    def _append(self, data: bytes) -> int:
        assert self._file
        with self._lock:
            offset, rest = self._file.tell(), memoryview(data)
            try:
                while rest:
                    rest = rest[self._file.write(rest) :]
            except OSError as error:
                raise RecordingError(
                    f"cannot write a temporary file in {tempfile.gettempdir()}: {error.strerror}; "
                    "set TMPDIR to a directory with more room"
                ) from None
        return offset

    def _read(self, offset: int, packed_size: int, size: int) -> bytes:
        import pyarrow as pa

        assert self._file
        packed = os.pread(self._file.fileno(), packed_size, offset)
        return pa.decompress(packed, size, _CODEC, asbytes=True)
