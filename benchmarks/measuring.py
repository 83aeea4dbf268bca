"""What the benchmarks share: a place on disk, timing a command, and judging the targets."""

import importlib.util
import os
import subprocess
import sys
import sysconfig
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from time import perf_counter
from types import ModuleType
from typing import IO

import perfzone as pz

ROOT, PACKAGE = Path(__file__).parents[1], Path(pz.__file__).parent
BUILD = ROOT / "build"  # a real disk, which /tmp may not be
PERFZONE = (sys.executable, "-m", "perfzone")
LINK = (f"-I{PACKAGE}/include", f"-L{PACKAGE}/lib", f"-Wl,-rpath,{PACKAGE}/lib", "-lperfzone")
MISSED = 3  # the exit status of a benchmark that ran to its end, and missed a target


@dataclass(frozen=True, order=True)
class Cost:
    seconds: float
    mib: float  # the peak
    printed: str


@contextmanager
def scratch() -> Iterator[Path]:
    BUILD.mkdir(exist_ok=True)
    with tempfile.TemporaryDirectory(dir=BUILD) as directory:
        yield Path(directory)


def load_extension(name: str) -> ModuleType:
    """Builds benchmarks/NAME.c for this Python, unless that has been done, and imports it."""
    source = Path(__file__).with_name(f"{name}.c")
    library = BUILD / f"{name}{sysconfig.get_config_var('EXT_SUFFIX')}"
    if not library.exists() or library.stat().st_mtime < source.stat().st_mtime:
        BUILD.mkdir(exist_ok=True)
        flags = ["-O2", "-shared", "-fPIC", f"-I{sysconfig.get_path('include')}"]
        subprocess.run(["cc", *flags, source, "-o", library], check=True)
    spec = importlib.util.spec_from_file_location(name, library)
    module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


def _text_of(stream: IO[bytes]) -> str:
    return stream.read().decode()


def cost_of(
    *command: object, take: Callable[[IO[bytes]], str] = _text_of, **variables: object
) -> Cost:
    """`take` reads what the command prints. The peak is never below this process's own."""
    environment = {**os.environ, **{name: str(value) for name, value in variables.items()}}
    start = perf_counter()
    with subprocess.Popen(
        list(map(str, command)), stdout=subprocess.PIPE, env=environment
    ) as child:
        printed = take(child.stdout)
        _, status, usage = os.wait4(child.pid, 0)
    if status:
        sys.exit(f"{command} failed")
    return Cost(perf_counter() - start, usage.ru_maxrss / 1024, printed)


def without_perf() -> list[str]:
    """The start of a command that runs the rest under the tests' filter, as a container would."""
    sys.path.append(str(ROOT / "tests/support"))
    from machines import WITHOUT_PERF

    return list(WITHOUT_PERF)


def judge(*checks: tuple[str, float, float]) -> int:
    """Takes labels, figures and the most that each may be. Returns the exit status."""
    for label, figure, most in checks:
        print(f"{label}: {figure:.3g}, target {most:.3g} {'MISSED' if figure > most else 'met'}")
    return MISSED if any(figure > most for _, figure, most in checks) else 0
