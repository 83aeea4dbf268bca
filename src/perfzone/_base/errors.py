"""The exceptions of the public interface, and the wording of one that Python raises."""


class RecordingError(Exception):
    """A recording is missing, is not one of perfzone's, or is of a newer format.

    The pure build raises it for any attempt to make or to read one.
    """

    # Tracebacks and pickles then name it as users import it.
    __module__ = "perfzone"


class NamingMissingPackages:
    """Turns a failed import of a dependency into one line that names all that are missing.

    It is not made with contextlib, which `import perfzone` would then have to load.
    """

    def __enter__(self) -> None:
        pass

    def __exit__(self, kind: object, error: "BaseException | None", traceback: object) -> None:
        if not isinstance(error, ModuleNotFoundError):
            return
        from perfzone._base.installation import describe_missing_packages

        if message := describe_missing_packages(error, for_command=False):
            raise ModuleNotFoundError(message, name=error.name) from None
