"""What the commands share: errors, progress, and writing to a terminal, a pipe or a file."""

import codecs
import contextlib
import json
import os
import resource
import shlex
import signal
import sys
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from typing import BinaryIO, NoReturn, TextIO

from rich.text import Text

from perfzone._base.text import printable
from perfzone.recording.directory import Progress, Source
from perfzone.recording.finding import is_recording, newest_recording
from perfzone.recording.opening import open_source
from perfzone.recording.roster import PACK_SUFFIX, SUFFIX

# The exit statuses, besides 0.
FAILED = 1
BAD_USAGE = 2
NOT_MEASURABLE = 3

_QUIET_SECONDS = 0.5  # Work that is over sooner shows no progress.
_PLAIN_LETTERS = str.maketrans("µ…↓→▁▂▃▄▅▆▇█▏▎▍▌▋▊▉", "u~v>.:-=+*%#|||||||")


class UsageError(Exception):
    """Its message names the cause and the fix."""


def complain(message: str) -> None:
    print(f"perfzone: {printable(message)}", file=sys.stderr)


def die_of(number: int) -> NoReturn:
    """End by a signal, which a shell treats differently from any exit status."""
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    if number != signal.SIGKILL:
        signal.signal(number, signal.SIG_DFL)
        signal.pthread_sigmask(signal.SIG_UNBLOCK, [number])
    signal.raise_signal(number)
    os._exit(128 + number)  # The first process of a container is immune to the signal.


def names_recording(word: str) -> bool:
    """A mistyped recording counts, for the sake of the error. Any other directory does not."""
    return has_recording_suffix(word) or is_recording(Path(word))


def has_recording_suffix(word: str) -> bool:
    return word.rstrip(os.sep).endswith((".pz", SUFFIX, PACK_SUFFIX))


def refuse_zone_among(
    recordings: Sequence[Path], advice: str = "`perfzone explain` takes it"
) -> None:
    """For a command that a user may expect to take a zone after the recording, as explain does.

    The word goes in place of any {} in the advice.
    """
    if len(recordings) > 1 and not recordings[-1].exists():
        word = str(recordings[-1])
        if not names_recording(word):
            advice = advice.format(shlex.quote(word))
            raise UsageError(f"there is no recording at {word}; if that is a zone, {advice}")


def find_recording(paths: Sequence[Path]) -> Source:
    if not paths:
        paths = [newest_recording(Path())]
        complain(f"reading {paths[0]}")
    source = open_source(*paths)
    if len(source.folders) > len(paths):
        complain(f"reading {len(source.folders):,} recordings as one")
    return source


def show(lines: Iterable[Text], stream: TextIO) -> None:
    """Print with colour on a terminal, unless NO_COLOR is set."""
    text = Text("\n").join(lines)
    if stream.isatty() and not os.environ.get("NO_COLOR"):
        from rich.console import Console

        console = Console(file=stream)
        with console.capture() as capture:
            console.print(text, soft_wrap=True)
        output = capture.get()
    else:
        output = text.plain + "\n"
    stream.write(for_encoding(output, stream.encoding))
    stream.flush()


def for_encoding(text: str, encoding: str) -> str:
    """The text, with ASCII in place of the characters that the encoding may lack."""
    if codecs.lookup(encoding).name.startswith("utf"):
        return text
    return text.translate(_PLAIN_LETTERS).encode(encoding, "backslashreplace").decode(encoding)


def write_result(
    format: str | None,
    output: Path | None,
    as_dict: Callable[[], object],
    as_lines: Callable[[], Iterable[Text]],
    stream: TextIO | None = None,
) -> None:
    """Write to the file or the stream: as JSON if the format or the file's name says so."""
    is_json = format == "json" or (not format and output and output.suffix.lower() == ".json")
    lines = [Text(json.dumps(as_dict(), indent=2, allow_nan=False))] if is_json else as_lines()
    with output_file(output) as file:
        if output:
            file.writelines(f"{line}\n".encode(errors="backslashreplace") for line in lines)
        elif is_json:
            print(*lines, file=stream or sys.stdout)
        else:
            show(lines, stream or sys.stdout)


@contextlib.contextmanager
def progress_bar(label: str) -> Iterator[Progress]:
    quiet_until = time.monotonic() + _QUIET_SECONDS
    bar = None

    def update(fraction: float) -> None:
        nonlocal bar
        if bar is None and sys.stderr.isatty() and time.monotonic() > quiet_until:
            import rich.console
            import rich.progress

            console = rich.console.Console(stderr=True)
            bar = stack.enter_context(
                rich.progress.Progress(console=console, transient=True, redirect_stdout=False)
            )
            bar.add_task(label, total=1)
        if bar is not None:
            bar.update(bar.task_ids[0], completed=fraction)

    with contextlib.ExitStack() as stack:
        yield update


def check_writable(path: Path | None) -> None:
    """Refuse an output file before long work, whose result would otherwise be lost."""
    if path is None or str(path) == "-":
        return
    if path.is_dir():
        raise UsageError(f"cannot write {path}: it is a directory")
    directory = path.absolute().parent
    if not directory.is_dir():
        raise UsageError(f"cannot write {path}: there is no directory {path.parent}")
    written = path if path.exists() and _is_written_in_place(path) else directory
    if not os.access(written, os.W_OK):
        raise UsageError(f"cannot write {path}: permission denied, or a read-only file system")


def _is_written_in_place(path: Path) -> bool:
    """A link, a pipe or a device must not be replaced by a new file."""
    return path.is_symlink() or (path.exists() and not path.is_file())


@contextlib.contextmanager
def output_file(path: Path | None) -> Iterator[BinaryIO]:
    """Standard output, or a file that keeps its old contents until the new ones are complete."""
    try:
        if path is None or str(path) == "-":
            yield sys.stdout.buffer
            sys.stdout.flush()
        elif _is_written_in_place(path):
            with path.open("wb") as file:
                yield file
        else:
            draft = path.with_name(f".perfzone-{os.getpid()}.part")
            try:
                with draft.open("wb") as file:
                    yield file
                draft.replace(path)
            finally:
                with contextlib.suppress(OSError):
                    draft.unlink()
    except BrokenPipeError:
        raise
    except OSError as error:
        where = path or "standard output"
        raise UsageError(f"cannot write {where}: {error.strerror or error}") from None
