/* Names the resource events. */

#include <strings.h>

#include "events/sources.h"
#include "support/text.h"

const char *const pz_resource_names[PZ_RESOURCES] = {
    [PZ_ALLOCATED_BYTES] = "allocated-bytes",       [PZ_ALLOCATIONS] = "allocations",
    [PZ_PEAK_RSS_GROWTH] = "peak-rss-growth",       [PZ_READ_BYTES] = "read-bytes",
    [PZ_WRITTEN_BYTES] = "written-bytes",           [PZ_READ_SYSCALLS] = "read-syscalls",
    [PZ_WRITE_SYSCALLS] = "write-syscalls",         [PZ_DISK_READ_BYTES] = "disk-read-bytes",
    [PZ_DISK_WRITTEN_BYTES] = "disk-written-bytes",
};

bool pz_find_resource(struct pz_event *event, const char *name)
{
    for (enum pz_resource resource = 0; resource < PZ_RESOURCES; resource++) {
        if (strcasecmp(name, pz_resource_names[resource]))
            continue;
        pz_set_text(event->name, "%s", pz_resource_names[resource]);
        event->family = PZ_FAMILY_RESOURCE;
        event->resource = resource;
        return true;
    }
    return false;
}
