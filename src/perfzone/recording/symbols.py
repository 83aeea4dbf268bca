"""The names of native functions, from the symbol tables of their libraries."""

import ctypes
import functools
import os
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

if TYPE_CHECKING:
    from elftools.elf.elffile import ELFFile

DEBUG_FILES = Path("/usr/lib/debug/.build-id")

# pyelftools makes an object of each symbol, which takes many seconds for a large library.
_SYMBOL = np.dtype(
    [
        ("name", "<u4"),
        ("info", "u1"),
        ("other", "u1"),
        ("section", "<u2"),
        ("address", "<u8"),
        ("size", "<u8"),
    ]
)
_FUNCTION_TYPES = (2, 10)  # STT_FUNC and STT_GNU_IFUNC
_MAX_NAME_BYTES = 4096

# Compilers add these to the copies and the parts that they make of a function.
_CLONE_SUFFIX = re.compile(r"\.(cold|warm|isra|part|constprop|lto_priv|llvm|localalias|__uniq)\b.*")
_RUST_HASH = re.compile(r"::h[0-9a-f]{16}$")
_QUALIFIERS = re.compile(r"( const| volatile| &&?)+$")


@dataclass(frozen=True)
class _Table:
    """A library's functions, in order of address. Their names stay in the file until needed."""

    segments: list[tuple[int, int, int]]  # the offset, size and address of each
    starts: NDArray[np.uint64]
    ends: NDArray[np.uint64]
    name_offsets: NDArray[np.uint64]
    names_file: str


def function_names(library: str, offsets: Sequence[int]) -> list[str]:
    """Name the function at each offset in a library's file, or "" where no symbol covers it."""
    try:
        status = os.stat(library)
        table = _read_table(library, (status.st_ino, status.st_size, status.st_mtime_ns))
        if table is None:
            return [""] * len(offsets)
        with open(table.names_file, "rb") as names:
            return [_name_at(table, names.fileno(), int(offset)) for offset in offsets]
    except OSError:
        return [""] * len(offsets)


def is_evaluation_loop(function: str) -> bool:
    """Whether a native function is part of CPython's loop, which the Python frames stand for."""
    return function.startswith(("_PyEval_EvalFrameDefault", "_TAIL_CALL_"))


def _name_at(table: _Table, names_fd: int, offset: int) -> str:
    addresses = [
        offset - start + address
        for start, size, address in table.segments
        if start <= offset < start + size
    ]
    if not addresses:
        return ""
    address = np.uint64(addresses[0])
    after = int(np.searchsorted(table.starts, address, side="right"))
    if not after:
        return ""
    first = int(np.searchsorted(table.starts, table.starts[after - 1]))
    aliases = [
        os.pread(names_fd, _MAX_NAME_BYTES, int(table.name_offsets[at])).partition(b"\0")[0]
        for at in range(first, after)
        if address < table.ends[at]
    ]
    if not aliases:
        return ""
    # Of a function's names, the public one has the fewest underscores before it.
    name = min(aliases, key=lambda alias: (len(alias) - len(alias.lstrip(b"_")), len(alias), alias))
    return _readable(name.decode(errors="replace"))


@functools.lru_cache(maxsize=256)
def _read_table(library: str, version: tuple[int, int, int]) -> _Table | None:
    """`version` keeps a file that has changed from being answered out of the cache."""
    from elftools.common.exceptions import ELFError
    from elftools.elf.elffile import ELFFile

    try:
        with open(library, "rb") as file:
            elf = ELFFile(file)
            if elf.elfclass != 64 or not elf.little_endian:
                return None
            segments = [
                (segment["p_offset"], segment["p_filesz"], segment["p_vaddr"])
                for segment in elf.iter_segments("PT_LOAD")
            ]
            if table := _table_of(elf, "SHT_SYMTAB", library, segments):
                return table
            if debug_path := _debug_file_of(elf):
                with open(debug_path, "rb") as debug_file:
                    if table := _table_of(ELFFile(debug_file), "SHT_SYMTAB", debug_path, segments):
                        return table
            return _table_of(elf, "SHT_DYNSYM", library, segments)
    except (ELFError, ValueError, OverflowError):
        return None


def _debug_file_of(elf: "ELFFile") -> str | None:
    """Where a distribution's package of debug symbols has put those of a stripped library."""
    from elftools.elf.segments import NoteSegment

    for segment in elf.iter_segments("PT_NOTE"):
        assert isinstance(segment, NoteSegment)
        for note in segment.iter_notes():
            if note["n_type"] == "NT_GNU_BUILD_ID":
                path = DEBUG_FILES / note["n_desc"][:2] / f"{note['n_desc'][2:]}.debug"
                return str(path) if path.is_file() else None
    return None


def _table_of(
    elf: "ELFFile", section_type: str, path: str, segments: list[tuple[int, int, int]]
) -> _Table | None:
    section = next(elf.iter_sections(section_type), None)
    if section is None or section["sh_offset"] + section["sh_size"] > elf.stream_len:
        return None
    symbols = np.frombuffer(section.data(), _SYMBOL)
    is_function = np.isin(symbols["info"] & 0xF, _FUNCTION_TYPES) & (symbols["section"] != 0)
    functions = symbols[is_function & (symbols["size"] > 0)]
    functions = functions[np.argsort(functions["address"])]
    names_offset = np.uint64(elf.get_section(section["sh_link"])["sh_offset"])
    return _Table(
        segments=segments,
        starts=functions["address"].copy(),
        ends=functions["address"] + functions["size"],
        name_offsets=functions["name"].astype(np.uint64) + names_offset,
        names_file=path,
    )


@functools.lru_cache(maxsize=4096)
def _readable(symbol: str) -> str:
    name = _CLONE_SUFFIX.sub("", symbol.partition("@")[0])
    if name.startswith("_Z"):
        name = _RUST_HASH.sub("", _without_parameters(_demangler()(name)))
    return name


def _without_parameters(signature: str) -> str:
    name = _QUALIFIERS.sub("", signature)
    if not name.endswith(")"):
        return signature
    depth = 0
    for at in reversed(range(len(name))):
        depth += {")": 1, "(": -1}.get(name[at], 0)
        if not depth:
            return name[:at]
    return signature


@functools.cache
def _demangler() -> Callable[[str], str]:
    """The demangler of the C++ library, which NumPy needs too. It leaves what it cannot read."""
    try:
        library = ctypes.CDLL("libstdc++.so.6")
    except OSError:
        return lambda name: name
    cxa_demangle, free = library["__cxa_demangle"], ctypes.CDLL(None).free
    cxa_demangle.restype = ctypes.c_void_p

    def demangle(name: str) -> str:
        result = ctypes.c_void_p(cxa_demangle(name.encode(), None, None, None))
        if not result:
            return name
        text = ctypes.string_at(result).decode(errors="replace")
        free(result)
        return text

    return demangle
