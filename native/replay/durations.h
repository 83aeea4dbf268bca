/* The durations of some calls, as a total, the extremes and a histogram; and a compact form of
 * them in varints, which docs/format.md describes. A false result means that memory ran out. */
#ifndef PZ_DURATIONS_H
#define PZ_DURATIONS_H

#include "replay/histogram.h"
#include "support/varint.h"

struct pz_durations {
    uint64_t total_ns, min_ns, max_ns;
    struct pz_histogram histogram;
};

#define PZ_NO_DURATIONS ((struct pz_durations){.min_ns = UINT64_MAX})

static inline bool pz_durations_add(struct pz_durations *durations, uint64_t ns)
{
    durations->total_ns += ns;
    durations->min_ns = pz_min(durations->min_ns, ns);
    durations->max_ns = pz_max(durations->max_ns, ns);
    return pz_histogram_add(&durations->histogram, pz_bucket_of(ns), 1);
}

static inline bool pz_durations_add_all(struct pz_durations *durations,
                                        const struct pz_durations *other)
{
    durations->total_ns += other->total_ns;
    durations->min_ns = pz_min(durations->min_ns, other->min_ns);
    durations->max_ns = pz_max(durations->max_ns, other->max_ns);
    return pz_histogram_add_all(&durations->histogram, &other->histogram);
}

void pz_durations_write(const struct pz_durations *durations, struct pz_bytes *to);

/* Adds what pz_durations_write() wrote. */
bool pz_durations_merge(struct pz_durations *durations, struct pz_varints *from);

/* Takes that away instead. An extreme that goes with it gives way to the middle of a bucket. */
bool pz_durations_remove(struct pz_durations *durations, struct pz_varints *from);

#endif
