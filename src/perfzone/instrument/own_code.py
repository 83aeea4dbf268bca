"""Tells the program's own code, which --auto marks, from that of libraries."""

import functools
import os

_STANDARD_LIBRARY = os.path.join(os.path.dirname(os.__file__), "")
_LIBRARY_DIRECTORIES = ("/site-packages/", "/dist-packages/", ".egg/")
_START_UP_MODULES = ("sitecustomize", "usercustomize")


def is_own(names: tuple[str, ...], file: str) -> bool:
    """Whether the module with these names, whose code has this file's name, is the program's."""
    if names == ("__main__",):
        return True  # This is `python -c`, standard input or a notebook's cell.
    if file.startswith("<") or names[0] in _START_UP_MODULES:
        return False
    # A script can have any name. Other code with no Python file was generated, as from a template.
    if "__main__" not in names and not file.endswith(".py"):
        return False
    return not _is_in_library(file)


@functools.cache
def _is_in_library(file: str) -> bool:
    if file.startswith(_STANDARD_LIBRARY) or any(part in file for part in _LIBRARY_DIRECTORIES):
        return True
    # `pip install --target` puts libraries anywhere, even among the program's own files.
    path = directory = os.path.abspath(file)
    while directory != os.path.dirname(directory):
        directory = os.path.dirname(directory)
        if os.path.relpath(path, directory) in _files_installed_in(directory):
            return True
    return False


@functools.cache
def _files_installed_in(directory: str) -> set[str]:
    """The relative paths that the RECORD of any distribution in the directory lists."""
    files: set[str] = set()
    try:
        for name in os.listdir(directory):
            record = os.path.join(directory, name, "RECORD")
            if name.endswith(".dist-info") and os.path.isfile(record):
                with open(record, "rb") as rows:
                    # A row is a path, a hash and a size.
                    files.update(os.fsdecode(row.rsplit(b",", 2)[0]) for row in rows)
    except OSError:
        return files
    return files
