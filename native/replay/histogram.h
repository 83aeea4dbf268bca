/* A log-linear histogram of durations, like HdrHistogram. All histograms have the same buckets, of
 * nearly constant relative width, so they merge exactly.
 *
 * Values below 128 have a bucket each. Above that, each doubling has 64, and the middle of a bucket
 * is within 1/128 of every value in it. Start from {0}.
 */
#ifndef PZ_HISTOGRAM_H
#define PZ_HISTOGRAM_H

#include <stdbool.h>
#include <stdint.h>

#include "support/compiler.h"

enum { PZ_HISTOGRAM_BITS = 6 };

struct pz_histogram {
    uint64_t *counts;
    uint32_t first; /* the bucket of counts[0] */
    uint32_t size;
};

static inline uint32_t pz_bucket_of(uint64_t value)
{
    unsigned top_bit = 63 - (unsigned)__builtin_clzll(value | 1 << PZ_HISTOGRAM_BITS);
    unsigned shift = top_bit - PZ_HISTOGRAM_BITS;
    return (shift << PZ_HISTOGRAM_BITS) + (uint32_t)(value >> shift);
}

uint64_t pz_bucket_middle(uint32_t bucket);

/* Grows the array to include a bucket. This and the next two return false if memory runs out. */
bool pz_histogram_extend(struct pz_histogram *histogram, uint32_t bucket);

bool pz_histogram_add_all(struct pz_histogram *histogram, const struct pz_histogram *other);

static inline bool pz_histogram_add(struct pz_histogram *histogram, uint32_t bucket, uint64_t count)
{
    /* A bucket before the first wraps around, so one comparison checks both ends. */
    if (pz_unlikely(bucket - histogram->first >= histogram->size) &&
        !pz_histogram_extend(histogram, bucket))
        return false;
    histogram->counts[bucket - histogram->first] += count;
    return true;
}

#endif
