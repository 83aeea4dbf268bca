/* The resource events: what a thread allocated, read and wrote. They do not come from perf. */
#ifndef PZ_EVENT_RESOURCES_H
#define PZ_EVENT_RESOURCES_H

enum pz_resource {
    PZ_ALLOCATED_BYTES,
    PZ_ALLOCATIONS,
    PZ_PEAK_RSS_GROWTH,
    PZ_READ_BYTES,
    PZ_WRITTEN_BYTES,
    PZ_READ_SYSCALLS,
    PZ_WRITE_SYSCALLS,
    PZ_DISK_READ_BYTES,
    PZ_DISK_WRITTEN_BYTES,
    PZ_RESOURCES,
};

extern const char *const pz_resource_names[PZ_RESOURCES];

#endif
