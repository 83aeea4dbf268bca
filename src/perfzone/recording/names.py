"""Decodes the names in a file, and lists the columns that every table of calls has."""

from collections.abc import Callable, Set

# The columns of events and of tags go between the first columns and the last.
FIRST_COLUMNS = (
    *("name", "host", "pid", "rank", "tid", "thread", "task", "call_id", "parent_id", "depth"),
    *("start_ns", "duration_ns", "self_ns", "active_ns", "cpu", "node", "frame", "status"),
)
LAST_COLUMNS = (
    "error",
    "stall_ns",
    "preempted_ns",
    "spawned_by",
    "automatic",
    "queue",
    "start_error_ns",
)
FIXED_COLUMNS = FIRST_COLUMNS + LAST_COLUMNS


def decode(text: bytes) -> str:
    """Bytes that are not UTF-8 become escapes, so names stay distinct and valid everywhere."""
    return text.decode("utf-8", "backslashreplace")


def as_recorded(name: str) -> str:
    """The form in which a name that the program gave is read back from a file."""
    return decode(name.encode("utf-8", "surrogatepass"))


def zones_named(names: Set[str], gpu: bool | None) -> Callable[[bytes, bool], bool]:
    """A filter that replay calls with each zone's name and whether it is a GPU zone.

    It accepts the zones in `names`: only the GPU's if `gpu` is true, and only the CPU's if false.
    """
    recorded_names = {as_recorded(name) for name in names}

    def is_wanted(name: bytes, is_gpu: bool) -> bool:
        return decode(name) in recorded_names and (gpu is None or gpu == is_gpu)

    return is_wanted
