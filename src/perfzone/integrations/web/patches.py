"""Changes to the frameworks, which last until the recording stops."""

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any

    Method = Callable[..., Any]

_undoings: "list[Callable[[], object]]" = []


def wrap(owner: type, name: str, make_wrapper: "Callable[[Method], Method]") -> None:
    """Replace a method of the class with what `make_wrapper` makes of it."""
    from functools import update_wrapper

    original = vars(owner)[name]
    wrapper = update_wrapper(make_wrapper(original), original)
    setattr(owner, name, wrapper)

    def unwrap() -> None:
        # If another library has wrapped ours since, it needs ours to stay.
        if vars(owner).get(name) is wrapper:
            setattr(owner, name, original)

    _undoings.append(unwrap)


def connect(signal: "Any", receiver: "Method") -> None:
    """The signal is Django's or Flask's."""
    signal.connect(receiver)
    _undoings.append(lambda: signal.disconnect(receiver))


def undo_all() -> None:
    while _undoings:
        _undoings.pop()()
