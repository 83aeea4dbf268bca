"""The directory that a dataset is exported to, which keeps an earlier one until this is complete.

The new files are written as drafts, under names that no reader of Parquet takes. They are then
moved into place beside the old ones, and only after that are the old ones removed. Our files are
known by their names, so nothing else is ever removed.
"""

import contextlib
import fcntl
import itertools
import os
import re
import secrets
import shutil
from collections.abc import Iterator
from pathlib import Path, PurePath
from typing import BinaryIO

from perfzone.cli.support.terminal import UsageError

_DRAFTS = ".perfzone-drafts"
_OUR_FILE = re.compile(r"calls-([0-9a-f]{8})-\d+\.parquet")  # The group tells one export's files.


class DatasetDirectory:
    def __init__(self, path: Path) -> None:
        self._path = path
        self._export = secrets.token_hex(4)
        self._numbers = itertools.count()

    def new_file(self, directory: PurePath) -> BinaryIO:
        draft = self._path / _DRAFTS / directory / f"calls-{self._export}-{next(self._numbers)}"
        draft.parent.mkdir(parents=True, exist_ok=True)
        return draft.open("xb")

    def publish(self) -> None:
        drafts = self._path / _DRAFTS
        try:
            for directory, _, names in os.walk(drafts, onerror=_raise):
                destination = self._path / Path(directory).relative_to(drafts)
                destination.mkdir(exist_ok=True)
                for name in names:
                    os.rename(Path(directory, name), destination / f"{name}.parquet")
        except BaseException:
            self._remove(of_this_export=True)
            raise
        self._remove(of_this_export=False)

    def _remove(self, of_this_export: bool) -> None:
        """Also removes the directories that this leaves empty."""
        for file, export in _our_files(self._path):
            if (export == self._export) == of_this_export:
                file.unlink()
                with contextlib.suppress(OSError):
                    for directory in file.relative_to(self._path).parents[:-1]:
                        (self._path / directory).rmdir()


def _raise(error: OSError) -> None:
    raise error


def _our_files(path: Path) -> Iterator[tuple[Path, str]]:
    """Each file that an export put in the directory or its partitions, with that export's mark."""
    for directory, subdirectories, names in os.walk(path):
        subdirectories[:] = [name for name in subdirectories if "=" in name]
        for match in filter(None, map(_OUR_FILE.fullmatch, names)):
            yield Path(directory, match[0]), match[1]


def check_dataset_directory(path: Path) -> None:
    """Refuses, before any long work, a place that is neither free nor an earlier export's."""
    if not path.exists():
        if not path.absolute().parent.is_dir():
            raise UsageError(f"cannot write {path}: there is no directory {path.parent}")
    elif not path.is_dir():
        raise UsageError(f"cannot write a dataset to {path}, which is a file; name a directory")
    elif any(not name.startswith(".") for name in os.listdir(path)) and not any(_our_files(path)):
        raise UsageError(f"{path} has other files than a dataset; name a new or empty directory")


@contextlib.contextmanager
def dataset_directory(path: Path) -> Iterator[DatasetDirectory]:
    is_new = not path.exists()
    try:
        path.mkdir(exist_ok=True)
        with _locked(path):
            shutil.rmtree(path / _DRAFTS, ignore_errors=True)  # those of an export that was killed
            try:
                directory = DatasetDirectory(path)
                yield directory
                directory.publish()
            finally:
                shutil.rmtree(path / _DRAFTS, ignore_errors=True)
                if is_new:
                    with contextlib.suppress(OSError):
                        path.rmdir()  # It is empty only if the export failed.
    except OSError as error:
        raise UsageError(f"cannot write {path}: {error.strerror or error}") from None


@contextlib.contextmanager
def _locked(path: Path) -> Iterator[None]:
    descriptor = os.open(path, os.O_RDONLY | os.O_DIRECTORY)
    try:
        try:
            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise UsageError(f"another export is writing to {path}; wait for it to end") from None
        except OSError:
            pass  # Some network file systems cannot lock a directory.
        yield
    finally:
        os.close(descriptor)
