"""Opens what a user has named as a recording, or says why it cannot be read."""

from __future__ import annotations

import os
import re
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from perfzone._base.errors import RecordingError
from perfzone.recording import inventory, stack_files
from perfzone.recording.directory import (
    WHOLE_RECORDING,
    Progress,
    Source,
    ignore_progress,
    read_files,
)
from perfzone.recording.finding import is_pack, recordings_at
from perfzone.recording.folders import Folder
from perfzone.recording.roster import read_manifest
from perfzone.recording.service import is_service, service_view


def open_source(*paths: str | os.PathLike[str]) -> Source:
    """Check that this version can read each path: a recording, a pack or a directory of those.

    A single path may also be one file of a recording.
    """
    found = [each for path in paths for each in recordings_at(Path(path))]
    sources = [_open_recording(path) for path in found]
    source = sources[0] if len(sources) == 1 else _joined(sources)
    source.names = tuple(map(Path, paths))

    def check_samples(file: Path, _: Progress) -> None:
        # A full disk leaves an empty file, which earns only a warning.
        folder = source.folder_of(file)
        if folder.size(file):
            stack_files.read_header(folder, file)

    read_files(source, source.files(), lambda file, _: source.identify(file), ignore_progress)
    if not source.files():
        read_files(source, source.sample_files(), check_samples, ignore_progress)
    return source


def _open_recording(path: Path) -> Source:
    source = Source(path.absolute())
    try:
        if is_pack(path) or is_pack(path.parent):
            # This is imported late because it loads Zstandard, which a recorded program may lack.
            from perfzone.recording.packs import open_pack

            source = replace(source, folders=(open_pack(source.path),))
        else:
            os.stat(path)
        views = tuple(map(service_view, filter(is_service, source.recordings())))
        source = replace(source, folders=views or source.folders)
        has_manifest = any(read_manifest(folder) is not None for folder in source.recordings())
        if not (source.files() or source.sample_files() or has_manifest or views):
            raise RecordingError(
                f"{path} is not a perfzone recording; give the directory that `perfzone run` made"
            )
        for folder in source.recordings():
            source.from_ns, source.to_ns = _saved_window(folder)
    except FileNotFoundError:
        raise RecordingError(
            f"there is no recording at {path}; `perfzone run -o DIR` makes one"
        ) from None
    except (OSError, ValueError, NotImplementedError) as error:
        raise RecordingError(f"cannot read {path}: {getattr(error, 'strerror', error)}") from None
    return source


def _joined(sources: Sequence[Source]) -> Source:
    """Of the copies of one recording, such as a directory and its pack, only one is read."""
    for source in sources:
        if source.is_one_file() or source.window != WHOLE_RECORDING:
            raise RecordingError(
                f"{source.path} is only a part of a recording, so it cannot be read with others; "
                "name it alone, or name the whole recording"
            )
    given = {folder.path: folder for source in sources for folder in source.recordings()}
    originals, copies = inventory.find_copied_folders(given.values())
    return Source(
        Path(os.path.commonpath(list(given))),
        folders=tuple(originals),
        remarks=tuple(inventory.describe_copied_folders(copies)),
    )


def _saved_window(recording: Folder) -> tuple[int, int]:
    """The window that `copy_into` wrote in the manifest, or else the whole recording."""
    manifest = read_manifest(recording) or {}
    window = re.fullmatch(r"(\d{1,19}) (\d{1,19})", manifest.get("window", ""))
    if not window:
        return WHOLE_RECORDING
    return int(window[1]), int(window[2])
