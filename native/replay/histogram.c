/* The parts of the histogram that are not on the hot path. */

#include "replay/histogram.h"

#include <stdlib.h>
#include <string.h>

uint64_t pz_bucket_middle(uint32_t bucket)
{
    unsigned shift = pz_max(bucket >> PZ_HISTOGRAM_BITS, 1) - 1;
    uint64_t lowest = (uint64_t)(bucket - (shift << PZ_HISTOGRAM_BITS)) << shift;
    return lowest + (UINT64_C(1) << shift) / 2;
}

bool pz_histogram_extend(struct pz_histogram *histogram, uint32_t bucket)
{
    if (!histogram->size)
        histogram->first = bucket;
    uint32_t first = pz_min(histogram->first, bucket);
    uint32_t size = pz_max(histogram->first + histogram->size, bucket + 1) - first;
    uint64_t *counts = calloc(size, sizeof *counts);
    if (!counts)
        return false;
    if (histogram->size)
        memcpy(counts + (histogram->first - first), histogram->counts,
               histogram->size * sizeof *counts);
    free(histogram->counts);
    *histogram = (struct pz_histogram){counts, first, size};
    return true;
}

bool pz_histogram_add_all(struct pz_histogram *histogram, const struct pz_histogram *other)
{
    if (!other->size)
        return true;
    if (!pz_histogram_add(histogram, other->first, 0) ||
        !pz_histogram_add(histogram, other->first + other->size - 1, 0))
        return false;
    uint64_t *counts = histogram->counts + (other->first - histogram->first);
    for (uint32_t at = 0; at < other->size; at++)
        counts[at] += other->counts[at];
    return true;
}
