"""Keeps the calls of ordinary recordings, as a compactor would, and reads them back."""

from handmade_history import Service, fold_at

from perfzone.compacting.keeping import Cursor, keep_calls
from perfzone.recording import stack_files
from perfzone.recording.calls import read_calls
from perfzone.recording.contents import Contents
from perfzone.recording.directory import Source
from perfzone.recording.folders import DiskFile, MemoryFile
from perfzone.recording.history import encode_segment as history_segment
from perfzone.recording.kept.bundles import merge
from perfzone.recording.kept.old_calls import with_old_calls
from perfzone.recording.kept.segments import encode_segment, read_segment
from perfzone.recording.sample_pieces import JoinedSamples, StoredPiece, take_piece


class KeepingService(Service):
    """A service's directory, which also has kept calls."""

    def __init__(self, bundles, periods=(), remaining=None):
        history = [history_segment(periods)] if periods else []
        super().__init__("service", history, remaining or {})
        self.kept = [encode_segment(bundle)[0] for bundle in bundles if len(bundle)]

    def kept_calls(self):
        return [MemoryFile(each) for each in self.kept]

    def source(self):
        return Source(self.path, folders=(self,))


def listed(source):
    return read_calls(source, None).table.sort_by("call_id").to_pylist()


def keep_at(contents, stops, name="process.pzr", samples=None):
    """Folds up to each ordinal in turn, or to the end at None.

    Returns the arguments of a KeepingService.
    """
    bundles, periods, cursor = [], [], Cursor()
    for through in stops:
        more, rest = fold_at(contents, [through])
        segment, cursor = keep_calls(name, contents, rest and rest.snapshot, cursor, samples)
        bundles.append(as_bundle(segment))
        periods += more
        contents = rest
    return bundles, periods, {name: contents} if contents else {}


def samples_beside(source, file):
    headers = source.survey_samples().headers
    header = stack_files.find_match(headers, lambda each: each, source.identify(file).recorded)
    if not header:
        return None
    with DiskFile(header.path) as opened:
        taken = take_piece(opened, header.path)
    piece = StoredPiece.of_bytes(taken.from_ns, taken.to_ns, taken.piece)
    return JoinedSamples(taken.header, False, [piece])


def as_bundle(segment):
    return read_segment(MemoryFile(segment)) or merge([])


def bundle_of(source):
    """Folds each process at once."""
    bundles = []
    for file in source.files():
        samples = samples_beside(source, file)
        segment, _ = keep_calls(file.name, Contents.of_file(file), None, samples=samples)
        bundles.append(as_bundle(segment))
    return merge(bundles)


def as_old(source):
    """The same recording, with only what has been kept of it."""
    return with_old_calls(KeepingService([bundle_of(source)]).source(), None)
