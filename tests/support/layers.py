"""Finds what each source file uses: Python's imports, C's includes, and C's linked symbols.

Each function gives a graph, which maps the path of a file to the paths of those that it uses.
"""

import ast
import collections
import ctypes
import graphlib
import os
import re
import subprocess
import sys
import sysconfig
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path, PurePosixPath

PACKAGE = "perfzone"


def python_modules(package):
    """The path of each module, relative to the package, by its name. A stub is an extension's."""
    modules = {}
    for file in [*package.rglob("*.py"), *package.rglob("*.pyi")]:
        path = file.relative_to(package)
        name = ".".join([PACKAGE, *path.with_suffix("").parts])
        modules[name.removesuffix(".__init__")] = path.as_posix()
    return modules


def _imported_names(tree, own_package, modules, with_types):
    """Imports at any depth, and strings that name a submodule, which are imported at run time."""
    for node in ast.iter_child_nodes(tree):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            source = node.module
            if node.level:
                parent = own_package.rsplit(".", node.level - 1)[0]
                source = f"{parent}.{node.module}" if node.module else parent
            for alias in node.names:
                submodule = f"{source}.{alias.name}"
                yield submodule if submodule in modules else source
        elif isinstance(node, ast.Constant):
            if isinstance(node.value, str) and node.value.startswith(f"{PACKAGE}."):
                yield node.value
        elif with_types or not _is_for_type_checkers(node):
            yield from _imported_names(node, own_package, modules, with_types)


def _is_for_type_checkers(node):
    return isinstance(node, ast.If) and ast.unparse(node.test) == "TYPE_CHECKING"


def python_imports(package, *, with_types=True):
    modules = python_modules(package)
    graph = {}
    for path in modules.values():
        own_package = ".".join([PACKAGE, *PurePosixPath(path).parent.parts])
        tree = ast.parse((package / path).read_text())
        names = _imported_names(tree, own_package, modules, with_types)
        graph[path] = {modules[name] for name in names if name in modules} - {path}
    return graph


def c_includes(native):
    files = {file.relative_to(native).as_posix(): file for file in native.rglob("*.[ch]")}
    graph = {}
    for path, file in files.items():
        graph[path] = set()
        for name in re.findall(r'#\s*include ["<](.+?)[">]', file.read_text()):
            # These are the places where the compiler looks, in its order.
            beside = os.path.normpath(PurePosixPath(path).parent / name)
            found = [place for place in (beside, name, f"include/{name}") if place in files]
            graph[path].update(found[:1])
    return graph


def _object_of(source, native, scratch, changed_at):
    """The object that `make` built from this file, or a new one if the C has changed since."""
    path = source.relative_to(native.parent).as_posix()
    for built in Path(sys.prefix).glob(f"build*/CMakeFiles/*.dir/{path}.o"):
        if built.stat().st_mtime > changed_at:
            return built
    output = scratch / path.replace("/", "-")
    includes = [f"-I{each}" for each in (native, native / "include", sysconfig.get_path("include"))]
    defines = ["-D_GNU_SOURCE", '-DPZ_VERSION="0"']
    subprocess.run(["cc", "-c", "-w", *defines, *includes, source, "-o", output], check=True)
    return output


def _symbols_of(file):
    """The global symbols that an object defines, and those that it needs from other files."""
    listing = subprocess.check_output(["nm", "--extern-only", "--portability", file], text=True)
    defined, needed = set(), set()
    for line in listing.splitlines():
        symbol, kind, *_ = line.split()
        (needed if kind in "Uwv" else defined).add(symbol)
    return defined, needed


def c_symbols(native, scratch):
    sources = sorted(native.rglob("*.c"))
    changed_at = max(file.stat().st_mtime for file in native.rglob("*.[ch]"))
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        objects = pool.map(lambda source: _object_of(source, native, scratch, changed_at), sources)
        found = list(pool.map(_symbols_of, objects))
    paths = [source.relative_to(native).as_posix() for source in sources]
    c_library = ctypes.CDLL(None)
    definers = collections.defaultdict(set)
    for path, (defined, _) in zip(paths, found, strict=True):
        for symbol in defined:
            # A preloaded library defines dlsym, but those who call that mean the C library's.
            if not hasattr(c_library, symbol):
                definers[symbol].add(path)
    graph = {path: set() for path in paths}
    for path, (_, needed) in zip(paths, found, strict=True):
        for symbol in needed:
            graph[path] |= definers[symbol]
    return graph


def rank(path, layers):
    """A layer is a file or the files directly in one directory. Every file must be in a layer."""
    for layer in (path, str(PurePosixPath(path).parent)):
        if layer in layers:
            return layers.index(layer)
    raise AssertionError(f"{path} is in no layer; give its directory a place in the order")


def upward_uses(graph, layers):
    found = []
    for user, used in sorted(graph.items()):
        own_rank = rank(user, layers)
        found += [f"{user} uses {path}" for path in sorted(used) if rank(path, layers) > own_rank]
    return found


def cycle(graph):
    """The files of one cycle, or an empty list."""
    try:
        graphlib.TopologicalSorter(graph).prepare()
    except graphlib.CycleError as error:
        return error.args[1]
    return []
