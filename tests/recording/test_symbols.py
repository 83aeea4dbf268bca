"""Native functions get their own names from real libraries, or none."""

import os
import re
from pathlib import Path

from helpers import WITHOUT_SANITIZER, run

from perfzone.recording import symbols
from perfzone.recording.symbols import function_names

SOURCE = """
    long exported(long n) { return n ^ 1; }
    __attribute__((used)) static long hidden(long n) { return n ^ 2; }
    long last(long n) { return n ^ 3; }
    long __exported(long n) __attribute__((alias("exported")));
"""


def built(source=SOURCE, *flags, name="library.c"):
    Path(name).write_text(source)
    command = ["cc", "-O0", "-shared", "-fPIC", *flags, name, "-o", "library.so"]
    run(command, env=WITHOUT_SANITIZER)
    return os.path.abspath("library.so")


def offsets_of(library):
    """Where each function of a library starts in its file, by name, according to binutils."""
    lines = run(["objdump", "-dF", library], env=WITHOUT_SANITIZER).stdout
    found = re.findall(r"^\w+ <(\S+)> \(File Offset: (\w+)\):$", lines, re.MULTILINE)
    return {name.lstrip("_"): int(offset, 16) for name, offset in found}


def test_each_byte_of_a_function_has_its_public_name():
    library = built(SOURCE, "-Wl,-Ttext-segment=0x400000")
    at = offsets_of(library)
    offsets = [at["exported"], at["hidden"] - 1, at["hidden"], at["last"] - 1, at["last"]]
    assert function_names(library, offsets) == ["exported", "exported", "hidden", "hidden", "last"]
    assert function_names(library, [0, 1 << 40]) == ["", ""]


def test_a_stripped_function_does_not_get_its_neighbours_name():
    library = built()
    at = offsets_of(library)
    assert function_names(library, [at["hidden"]]) == ["hidden"]
    run(["strip", library], env=WITHOUT_SANITIZER)
    assert function_names(library, [at["exported"], at["hidden"]]) == ["exported", ""]


def test_a_stripped_library_is_named_from_its_debug_file(monkeypatch):
    library = built(SOURCE, "-Wl,--build-id=0xabcdef01")
    hidden = offsets_of(library)["hidden"]
    Path("ab").mkdir()
    run(["objcopy", "--only-keep-debug", library, "ab/cdef01.debug"], env=WITHOUT_SANITIZER)
    run(["strip", library], env=WITHOUT_SANITIZER)
    monkeypatch.setattr(symbols, "DEBUG_FILES", Path.cwd())
    assert function_names(library, [hidden]) == ["hidden"]


def test_names_are_demangled_and_lose_their_parameters_and_suffixes():
    expected = {
        "_ZNK2db5Table4scanEPFviEi": "db::Table::scan",
        "_ZN2db4SortclEv.isra.0.cold": "db::Sort::operator()",
        "_ZN4core3fmt5write17h0123456789abcdefE": "core::fmt::write",
        "inflate.part.0": "inflate",
        "_Znonsense": "_Znonsense",
    }
    source = "".join(
        f'void f{number}(void) __asm__("{symbol}"); void f{number}(void) {{}}\n'
        for number, symbol in enumerate(expected)
    )
    library = built(source)
    at = offsets_of(library)
    offsets = [at[symbol.lstrip("_")] for symbol in expected]
    assert function_names(library, offsets) == list(expected.values())


def test_a_damaged_or_missing_library_gives_no_wrong_name():
    library = built()
    hidden = offsets_of(library)["hidden"]
    whole = Path(library).read_bytes()
    for size in range(0, len(whole), 97):
        Path(library).write_bytes(whole[:size])
        assert function_names(library, [hidden]) == [""]
    assert function_names("missing.so", [hidden]) == [""]
