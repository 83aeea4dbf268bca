"""Reads the small files of /proc and of the control groups, as cheaply as Python can."""

import os
import re
import resource

_READ_BYTES = 1 << 16
# The kernel gives some long files a page at a time, so only a shorter read is sure to be the last.
_SURELY_WHOLE_BYTES = 2048
_MOST_OPEN = 64


class KernelFiles:
    """A file that cannot be read is None."""

    def __init__(self, root: str = "") -> None:
        """`root` is put before every path."""
        self._root = root
        self._descriptors: dict[str, int | None] = {}
        # The launcher needs descriptors of its own to start the program, however low the limit.
        limit, _ = resource.getrlimit(resource.RLIMIT_NOFILE)
        self._most_open = _MOST_OPEN if limit < 0 else min(_MOST_OPEN, limit // 8)

    def read(self, path: str) -> bytes | None:
        try:
            descriptor = os.open(self._root + path, os.O_RDONLY)
        except OSError:
            return None
        try:
            return _read_whole(descriptor)
        finally:
            os.close(descriptor)

    def reread(self, path: str) -> bytes | None:
        """As `read`, for a file that is read often. It stays open, or is known to be missing."""
        if path not in self._descriptors:
            if len(self._descriptors) >= self._most_open:
                return self.read(path)
            try:
                self._descriptors[path] = os.open(self._root + path, os.O_RDONLY)
            except OSError:
                self._descriptors[path] = None
        descriptor = self._descriptors[path]
        return None if descriptor is None else _read_whole(descriptor)

    def why_unreadable(self, path: str) -> str:
        try:
            with open(self._root + path, "rb") as file:
                file.read()
        except OSError as error:
            return f"cannot read {path}: {error.strerror}"
        return f"{path} does not have it"

    def numbered(self, directory: str) -> list[int]:
        """The processes or threads in a directory of /proc."""
        try:
            return [int(name) for name in os.listdir(self._root + directory) if name.isdigit()]
        except OSError:
            return []

    def is_directory(self, path: str) -> bool:
        return os.path.isdir(self._root + path)

    def close(self) -> None:
        """The next `reread` opens its file again."""
        for descriptor in self._descriptors.values():
            if descriptor is not None:
                os.close(descriptor)
        self._descriptors.clear()


def _read_whole(descriptor: int) -> bytes | None:
    try:
        text = part = os.pread(descriptor, _READ_BYTES, 0)
        while len(part) > _SURELY_WHOLE_BYTES:
            part = os.pread(descriptor, _READ_BYTES, len(text))
            text += part
    except OSError:
        return None
    return text


_NUMBER = re.compile(rb"[ \t]*(\d+)")


def number_in(text: bytes | None) -> int | None:
    """The number with which a file begins. Both "max" and "-1" are None."""
    match = _NUMBER.match(text or b"")
    return int(match[1]) if match else None


def boot_id(files: KernelFiles) -> str:
    """The kernel's id for this start of the machine, or nothing."""
    return (files.read("/proc/sys/kernel/random/boot_id") or b"").decode().strip()


def keyed(text: bytes | None, key: bytes) -> int | None:
    """The number on the line that begins with `key` and a space."""
    _, found, rest = (b"\n" + (text or b"")).partition(b"\n" + key + b" ")
    return number_in(rest) if found else None


class Increases:
    """Turns the kernel's running totals into the increase of each since it was last read."""

    def __init__(self) -> None:
        self._totals: dict[object, int | None] = {}

    def of(self, key: object, total: int | None, scale: int = 1) -> int | None:
        """None if either reading is missing, or if the total has been reset."""
        before = self._totals.get(key)
        self._totals[key] = total
        if before is None or total is None or total < before:
            return None
        return (total - before) * scale
