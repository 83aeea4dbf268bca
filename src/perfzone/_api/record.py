"""The signature and the documentation of `pz.record`; record_block.py does the work.

`import perfzone` loads this module, so it imports what it needs only when it is called.
"""

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterable
    from contextlib import AbstractContextManager
    from os import PathLike
    from typing import Literal

    from perfzone._api.reading import Recording
    from perfzone.counting.events import Events


def record(
    path: "str | PathLike[str] | None" = None,
    *,
    in_memory: bool = False,
    events: "Events | None" = None,
    events_file: "str | PathLike[str] | None" = None,
    scope: "Literal['thread', 'process'] | None" = None,
    counter_sample: "int | None" = None,
    group_size: "int | None" = None,
    strict: "bool | None" = None,
    max_size: "int | str | None" = None,
    zones: "str | Iterable[str] | None" = None,
    auto: "bool | None" = None,
    requests: "bool | None" = None,
    otel: "bool | None" = None,
    capture: "str | Iterable[str] | None" = None,
    gc: "bool | None" = None,
    stacks: "bool | float | None" = None,
    only: "str | Iterable[str] | None" = None,
    skip_start: "float | str | None" = None,
) -> "AbstractContextManager[Recording]":
    """Record this process, and those it starts, for the length of a `with` block.

    `path` is a new or empty directory. Without one, the files last as long as the Recording that
    the block gives. `in_memory` makes no file at all, and leaves child processes out.

    `stacks` samples the stacks, so that `explain` can name lines: True, or a number a second.

    The other options are those of `perfzone run`; a plain number is in bytes or
    seconds, and `strict` raises OSError. Inside a recording that is already running, the block
    gives a view of the calls that began in it, and the running one's options hold.
    """
    # The other keywords are the options of the same names, so they are passed on all together.
    keywords = dict(locals())
    del keywords["path"], keywords["in_memory"]

    from perfzone._api.record_block import recording
    from perfzone.session.options import Options

    if in_memory and stacks:
        raise ValueError("stack samples need a directory; leave out in_memory or stacks")
    return recording(path, in_memory, Options.choose(**keywords))
