"""Names as they are read: text from a file, and the columns that every table of calls has."""

# Events and tags go between these.
FIRST_COLUMNS = (
    *("name", "host", "pid", "rank", "tid", "thread", "task", "call_id", "parent_id", "depth"),
    *("start_ns", "duration_ns", "self_ns", "active_ns", "cpu", "node", "frame", "status"),
)
LAST_COLUMNS = ("error", "stall_ns", "preempted_ns", "spawned_by", "automatic")


def decode(text: bytes) -> str:
    """Bytes that are not UTF-8 become escapes, so names stay distinct and valid everywhere."""
    return text.decode("utf-8", "backslashreplace")


def as_recorded(name: str) -> str:
    """What a name that the program gave reads back as."""
    return decode(name.encode("utf-8", "surrogatepass"))
