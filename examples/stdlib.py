"""Read, tokenize, parse and compile the source files of Python's own standard library.

    perfzone run -o demo.pz examples/stdlib.py [DIRECTORY]
    perfzone explain demo.pz compile

This is also the demo. The package installs it, so `-m perfzone.demo` runs it from anywhere.
"""

import ast
import io
import os
import sys
import sysconfig
import tokenize
import warnings
from pathlib import Path

import perfzone as pz

# Tests hold files that are wrong on purpose, and installed packages are not the library's.
LEFT_OUT = {"test", "tests", "idle_test", "site-packages", "dist-packages"}
# Only some installations have these packages. Without them, each does much the same work.
LEFT_OUT |= {"distutils", "idlelib", "lib2to3", "tkinter", "turtledemo"}


@pz.zone
def find_sources(root: Path) -> list[Path]:
    paths = []
    for directory, subdirectories, files in os.walk(root):
        subdirectories[:] = set(subdirectories) - LEFT_OUT
        paths += (Path(directory, file) for file in files if file.endswith(".py"))
    return sorted(paths)


def build(root: Path, path: Path) -> None:
    size = path.stat().st_size
    with pz.zone("file", path=str(path.relative_to(root))):
        with pz.zone("read", bytes=size):
            source = path.read_bytes()
        with pz.zone("tokenize", bytes=size):
            tokens = sum(1 for _ in tokenize.tokenize(io.BytesIO(source).readline))
        pz.count("tokens", tokens)
        with pz.zone("parse", tokens=tokens):
            tree = ast.parse(source, path)
        with pz.zone("compile", tokens=tokens):
            compile(tree, path, "exec")


def main() -> None:
    warnings.simplefilter("ignore")
    root = Path(sys.argv[1] if len(sys.argv) > 1 else sysconfig.get_path("stdlib"))
    paths = find_sources(root)
    for path in paths:
        try:
            build(root, path)
        except (SyntaxError, tokenize.TokenError) as error:
            print(f"{path}: {error}", file=sys.stderr)
    print(f"Compiled {len(paths)} files")


if __name__ == "__main__":
    main()
