"""The exceptions of the public interface."""


class RecordingError(Exception):
    """A recording is missing, is not one of perfzone's, or is of a newer format."""

    __module__ = "perfzone"
