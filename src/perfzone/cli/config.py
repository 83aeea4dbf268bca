"""`perfzone config` prints the flags and paths for building C and C++ against perfzone."""

import shlex

from perfzone.cli.support.installed import PACKAGE_DIR, iree_library
from perfzone.cli.support.terminal import UsageError

_INCLUDE_DIR = PACKAGE_DIR / "include"
_LIB_DIR = PACKAGE_DIR / "lib"


def config(
    *,
    cflags: bool = False,
    libs: bool = False,
    static: bool = False,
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
    static
        Makes --libs give the static library, so that the program needs no file of perfzone's.
    cmake_dir
        The value for perfzone_DIR, with which find_package(perfzone) gives perfzone::perfzone
        and perfzone::static.
    pkg_config_dir
        The directory to add to PKG_CONFIG_PATH.
    iree_hook
        The library to put in LD_PRELOAD for IREE.

    Examples
    --------
    Build a C program that includes perfzone.h:
        cc app.c $(perfzone config --cflags --libs) -o app
    """
    if static and not libs:
        raise UsageError("--static goes with --libs, as in `perfzone config --libs --static`")
    flags = []
    if cflags:
        flags.append(f"-I{_INCLUDE_DIR}")
    if libs:
        shared = [f"-L{_LIB_DIR}", f"-Wl,-rpath,{_LIB_DIR}", "-lperfzone"]
        flags += [str(_LIB_DIR / "libperfzone.a")] if static else shared
        # Before glibc 2.34 these are separate libraries, which a static link must name.
        flags += ["-lpthread", "-ldl"]

    lines = []
    if flags:
        lines.append(shlex.join(flags))
    if cmake_dir:
        lines.append(str(_LIB_DIR / "cmake/perfzone"))
    if pkg_config_dir:
        lines.append(str(_LIB_DIR / "pkgconfig"))
    if iree_hook:
        lines.append(str(iree_library()))
    if not lines:
        raise UsageError("say what to print, as in `perfzone config --cflags --libs`")
    print(*lines, sep="\n")
