"""What each event counts: nanoseconds, bytes, or occurrences."""

import enum

from perfzone._base import resource_names
from perfzone._base.text import amount, approx_duration, byte_size


class Unit(enum.Enum):
    COUNT = "count"
    TIME = "time"  # nanoseconds
    SIZE = "size"  # bytes

    def text(self, value: float | None) -> str:
        """A total, a mean or a difference, as in "12,345", "1.25ms" or "45.8MiB"."""
        if self is Unit.TIME:
            return approx_duration(value)
        if self is Unit.SIZE:
            return byte_size(value)
        return amount(value)


_UNITS = {
    "task-clock": Unit.TIME,
    "cpu-clock": Unit.TIME,
    resource_names.ALLOCATED_BYTES: Unit.SIZE,
    resource_names.PEAK_RSS_GROWTH: Unit.SIZE,
    resource_names.READ_BYTES: Unit.SIZE,
    resource_names.WRITTEN_BYTES: Unit.SIZE,
    resource_names.DISK_READ_BYTES: Unit.SIZE,
    resource_names.DISK_WRITTEN_BYTES: Unit.SIZE,
}


def unit_of(full_name: str) -> Unit:
    """The unit of an event. Its label would not do, as the user chooses that."""
    return _UNITS.get(full_name, Unit.COUNT)
