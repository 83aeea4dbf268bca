"""The layout is checked against the running Python, which may differ from the headers."""

import ctypes
import shutil
import sysconfig
from pathlib import Path

import pytest
from held_program import needs_layout
from helpers import ROOT, WITHOUT_SANITIZER, run

import _perfzone_stacks

pytestmark = needs_layout


class Layout(ctypes.Structure):
    _fields_ = (
        ("magic", ctypes.c_uint64),
        ("refusal", ctypes.c_char * 256),
        ("threads_and_gil", ctypes.c_uint64 * 4),
    )


def layout_from_headers_with_a_field_before(declaration, pattern):
    shutil.copytree(sysconfig.get_path("include"), "include")
    [header] = [it for it in Path("include").glob(pattern) if declaration in it.read_text()]
    header.write_text(header.read_text().replace(declaration, f"void *added[5]; {declaration}", 1))
    source = ROOT / "native/python/stacks/layout.c"
    flags = ["-shared", "-fPIC", "-Iinclude", f"-I{ROOT}/native"]
    run(["cc", *flags, source, "-o", "layout.so"], env=WITHOUT_SANITIZER)
    describe = ctypes.PyDLL(str(Path("layout.so").resolve())).pz_describe_python
    describe.restype = ctypes.POINTER(Layout)
    return describe().contents


def test_the_threads_and_the_gil_are_found_where_they_have_moved():
    moved = layout_from_headers_with_a_field_before("struct pythreads {", "internal/*.h")
    true = Layout.from_address(_perfzone_stacks.enrol())
    assert moved.refusal == true.refusal == b""
    assert list(moved.threads_and_gil) == list(true.threads_and_gil)


@pytest.mark.parametrize(
    ("declaration", "header", "part"),
    [
        ("PyObject *async_gen_firstiter;", "cpython/pystate.h", b"threads"),
        ("PyObject *co_filename;", "cpython/code.h", b"frames"),
    ],
)
def test_any_other_difference_is_refused(declaration, header, part):
    refusal = layout_from_headers_with_a_field_before(declaration, header).refusal
    assert refusal.startswith(b"this Python lays out its " + part + b" differently")
    assert b"--no-binary" in refusal
