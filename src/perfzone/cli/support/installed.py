"""Where the installed package keeps its headers and libraries."""

from pathlib import Path

from perfzone import _marks

HOME = Path(_marks.__file__).parent
IREE_HOOK = HOME / "lib/libperfzone_iree.so"
