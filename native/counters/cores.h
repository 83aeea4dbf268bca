/* Which kinds of core count an event, and how it is opened on each, found by trying.
 *
 * The kinds of core of a hybrid CPU have different events. An event is counted on those that have
 * it. A thread's time on the others is lost, just as if the event had waited for a counter. */
#ifndef PZ_CORES_H
#define PZ_CORES_H

#include "counters/kernel.h"
#include "events/pmus.h"

struct pz_on_cores {
    unsigned kinds; /* a bit for each core PMU that counts the event, by its place in their list */
    struct pz_encoding encodings[PZ_MAX_CORE_PMUS]; /* by the same places */
    bool is_topdown;                                /* It is `slots`, or a metric of those. */
};

static inline bool pz_counts_on(const struct pz_on_cores *cores, size_t pmu)
{
    return cores->kinds >> pmu & 1;
}

/* Returns 0 if some kind of core counts the event, and otherwise an errno. */
int pz_find_cores(struct pz_on_cores *cores, const struct pz_event *event,
                  const struct pz_pmus *pmus, const struct pz_target *target);

/* The leader that top-down metrics need on that PMU. */
static inline struct pz_encoding pz_slots_on(const struct pz_pmu *pmu)
{
    return (struct pz_encoding){pmu->type, .config = {PZ_SLOTS_CONFIG}};
}

#endif
