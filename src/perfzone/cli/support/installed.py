"""Where the installed package keeps its headers and libraries."""

from pathlib import Path

from perfzone import _marks

PACKAGE_DIR = Path(_marks.__file__).parent
IREE_HOOK = PACKAGE_DIR / "lib/libperfzone_iree.so"
