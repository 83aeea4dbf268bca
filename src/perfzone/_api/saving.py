"""`pz.save_frames`. `import perfzone` loads this module, so it imports the rest when it is called."""

from perfzone import _marks
from perfzone._api.reading import Recording, load
from perfzone._base.errors import RecordingError

TYPE_CHECKING = False
if TYPE_CHECKING:
    from os import PathLike


def save_frames(path: "str | PathLike[str]", *, last: "int | None" = None) -> Recording:
    """Write the running recording's last frames to a new or empty directory, and open that.

    By default they are all those of the history. The running recording goes on.

    Raises RecordingError if there is no frame to save, and OSError if they cannot be written. Gives
    a RuntimeWarning if the size limit has left only some of them.
    """
    import errno
    import os
    import warnings

    from perfzone.recording.frames import frame_limit

    error, problem = _marks.save_frames(os.fsencode(path), frame_limit(last))
    if error == errno.ENODATA:
        raise RecordingError(problem)
    if error == errno.EINVAL:
        raise ValueError(problem)
    if error:
        raise OSError(error, problem)
    if problem:
        warnings.warn(f"only the newest frames were saved: {problem}", RuntimeWarning, stacklevel=2)
    return load(path)
