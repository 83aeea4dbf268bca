"""What the benchmarks of `explain`'s lines share: options, kept recordings and a line's place."""

import argparse
import os
import shutil
import subprocess
import sys
from pathlib import Path

from measuring import PERFZONE

TIMEOUT_S = 300


def seeds_in(text: str) -> list[int]:
    seeds = []
    for part in text.split(","):
        first, _, last = part.partition("-")
        seeds += range(int(first), int(last or first) + 1)
    if not seeds:
        raise argparse.ArgumentTypeError(f"{text} is an empty range")
    return seeds


def absolute_path(text: str) -> Path:
    return Path(text).resolve()


def add_options(parser: argparse.ArgumentParser, default_seeds: str) -> None:
    parser.add_argument(
        "--seeds", type=seeds_in, default=default_seeds, help="such as 1,5-7; default: %(default)s"
    )
    parser.add_argument(
        "--keep", type=absolute_path, help="a directory to keep and reuse the recordings in"
    )
    parser.add_argument("--verbose", action="store_true", help="print each wrong verdict")


def record(recording: Path, program: Path, *arguments: object, **variables: str) -> None:
    """Keeps what the program printed beside its recording. A run that has both is not repeated."""
    truth = recording.with_suffix(".json")
    if truth.exists():
        return
    shutil.rmtree(recording, ignore_errors=True)
    recording.parent.mkdir(parents=True, exist_ok=True)
    end_of_flags = [] if program.suffix == ".py" else ["--"]
    command = [*PERFZONE, "run", "-o", recording, *end_of_flags, program, *map(str, arguments)]
    done = subprocess.run(
        command, env=os.environ | variables, capture_output=True, timeout=TIMEOUT_S, check=False
    )
    if done.returncode:
        sys.exit(f"{recording.stem} failed:\n{done.stderr.decode()}")
    truth.write_bytes(done.stdout)


def is_at(entry: dict, source: Path, numbers: list[int]) -> bool:
    """Whether a line or a holder is at one of those lines, or in a library that they call."""
    stack = entry["stack"]
    depths = [depth for depth, frame in enumerate(stack) if Path(frame["file"]).name == source.name]
    if not depths:
        return False
    below = stack[depths[-1] :]
    places = [(frame["file"], frame["line"]) for frame in below]
    return below[0]["line"] in numbers and (entry["file"], entry["line"]) in places


def place_of(entry: dict) -> str:
    return f"{Path(entry['file']).name}:{entry['line']} in {entry['function']}"


def first_line_of(lines: list[dict]) -> str:
    if not lines:
        return "no line is named"
    line = lines[0]
    words = [place_of(line), f"waiting: {line['waiting']}" if line["waiting"] else "running"]
    if line["on"]:
        words.append(f"on {line['on']}")
    if holder := line["holder"]:
        words.append(f"held by {holder['thread']} at {place_of(holder)}")
    return ", ".join(words)
