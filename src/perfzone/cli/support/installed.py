"""Where the installed package keeps its headers and libraries."""

from pathlib import Path

from perfzone import _marks
from perfzone.cli.support.terminal import UsageError

PACKAGE_DIR = Path(_marks.__file__).parent
MALLOC_LIBRARY = PACKAGE_DIR / "lib/libperfzone_malloc.so"


def iree_library() -> Path:
    """The library that is preloaded for IREE, which a build against musl leaves out."""
    path = PACKAGE_DIR / "lib/libperfzone_iree.so"
    if not path.exists():
        raise UsageError("IREE's hook needs glibc, and this perfzone was built without it")
    return path
