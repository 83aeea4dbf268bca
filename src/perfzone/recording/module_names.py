"""Works out from a sampled file's path what `--zone` calls its module.

Samples have no module names, and the program's `sys.path` is not known. Where the path leaves a
doubt about the packages around a module, its name starts with a wildcard.
"""

import os
import re
from collections.abc import Set
from pathlib import Path

_INSTALLED_IN = re.compile(r"site-packages|dist-packages|python3\.\d+t?")
_PROJECT_FILES = ("pyproject.toml", "setup.py")
_FROZEN = re.compile(r"<frozen ([\w.]+)>")
_PLAIN_NAME = re.compile(r"[\w.-]+")


def module_pattern(file: str, scripts: Set[str]) -> str | None:
    """The MODULE of `--zone MODULE:FUNCTION`, or None if no pattern reaches the file's functions.

    `scripts` has the files that were run as the main program.
    """
    if file in scripts:
        stem = Path(file).name.removesuffix(".py")
        return stem if _PLAIN_NAME.fullmatch(stem) else "__main__"
    if frozen := _FROZEN.fullmatch(file):
        return frozen[1]
    if not file.endswith(".py"):
        return None

    path = Path(file)
    module = path.parent if path.name == "__init__.py" else path.with_suffix("")
    root = _import_root(module, {Path(script).parent for script in scripts})
    name = ".".join(module.relative_to(root or _above_packages(module)).parts)
    if not _PLAIN_NAME.fullmatch(name):
        return None
    return name if root else f"*{name}"


def _import_root(module: Path, script_directories: Set[Path]) -> Path | None:
    """The directory of `sys.path` from which the module was imported, if that is clear."""
    for directory in module.parents:
        if directory in script_directories and directory == module.parent:
            return directory
        if _INSTALLED_IN.fullmatch(directory.name):
            return directory
    root = _above_packages(module)
    is_project = any(os.path.exists(root / name) for name in _PROJECT_FILES)
    return root if is_project or root in script_directories else None


def _above_packages(module: Path) -> Path:
    """The nearest directory above the module that is not a regular package."""
    for directory in module.parents:
        if not os.path.exists(directory / "__init__.py"):
            return directory
    return module.parent
