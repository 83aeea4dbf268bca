"""The exceptions of the public interface."""


class RecordingError(Exception):
    """A recording is missing, is not one of perfzone's, or is of a newer format."""

    # Tracebacks and pickles then name it as users import it.
    __module__ = "perfzone"
