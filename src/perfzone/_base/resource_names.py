"""The full names of the resource events, which native/events/resources.c defines."""

ALLOCATED_BYTES = "allocated-bytes"
ALLOCATIONS = "allocations"
PEAK_RSS_GROWTH = "peak-rss-growth"
READ_BYTES = "read-bytes"
WRITTEN_BYTES = "written-bytes"
READ_SYSCALLS = "read-syscalls"
WRITE_SYSCALLS = "write-syscalls"
DISK_READ_BYTES = "disk-read-bytes"
DISK_WRITTEN_BYTES = "disk-written-bytes"

# The set of -e that has each of them.
SET_OF = {
    **dict.fromkeys((ALLOCATED_BYTES, ALLOCATIONS, PEAK_RSS_GROWTH), "memory"),
    **dict.fromkeys((READ_BYTES, WRITTEN_BYTES, READ_SYSCALLS, WRITE_SYSCALLS), "io"),
    **dict.fromkeys((DISK_READ_BYTES, DISK_WRITTEN_BYTES), "io"),
}
