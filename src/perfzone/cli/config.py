"""perfzone config"""

import shlex
from pathlib import Path

from perfzone import _marks
from perfzone.cli.support.terminal import UsageError

_HOME = Path(_marks.__file__).parent
IREE_HOOK = _HOME / "lib/libperfzone_iree.so"


def config(
    *,
    cflags: bool = False,
    libs: bool = False,
    cmake_dir: bool = False,
    pkg_config_dir: bool = False,
    iree_hook: bool = False,
) -> None:
    """Print how to build C and C++ against perfzone.

    Parameters
    ----------
    cflags
        The compiler's flags, for perfzone.h and DynoGraph's hooks.h and hooks_c.h.
    libs
        The linker's flags. The program then finds the library by itself.
    cmake_dir
        The value for perfzone_DIR, with which find_package(perfzone) gives perfzone::perfzone.
    pkg_config_dir
        The directory to add to PKG_CONFIG_PATH.
    iree_hook
        The library to put in LD_PRELOAD for IREE.
    """
    library = _HOME / "lib"
    flags = [f"-I{_HOME / 'include'}"] * cflags
    flags += [f"-L{library}", f"-Wl,-rpath,{library}", "-lperfzone"] * libs
    paths = {library / "cmake/perfzone": cmake_dir, library / "pkgconfig": pkg_config_dir}
    lines = [shlex.join(flags)] * bool(flags)
    lines += [str(path) for path, wanted in {**paths, IREE_HOOK: iree_hook}.items() if wanted]
    if not lines:
        raise UsageError("say what to print, as in `perfzone config --cflags --libs`")
    print(*lines, sep="\n")
