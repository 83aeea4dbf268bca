"""Names as they are read: text from a file, and the columns that every table of calls has."""

from collections.abc import Callable, Set

# Events and tags go between these.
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


def decode(text: bytes) -> str:
    """Bytes that are not UTF-8 become escapes, so names stay distinct and valid everywhere."""
    return text.decode("utf-8", "backslashreplace")


def as_recorded(name: str) -> str:
    """What a name that the program gave reads back as."""
    return decode(name.encode("utf-8", "surrogatepass"))


def zones_named(names: Set[str], gpu: bool | None) -> Callable[[bytes, bool], bool]:
    """A test for replay to put to each zone. `gpu` narrows it to the GPU's zones, or the CPU's."""
    as_read = set(map(as_recorded, names))
    return lambda name, is_gpu: decode(name) in as_read and gpu in (None, is_gpu)
