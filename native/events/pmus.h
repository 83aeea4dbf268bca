/* The PMUs of this machine's CPUs: none, one, or on a hybrid CPU one for each kind of core. */
#ifndef PZ_PMUS_H
#define PZ_PMUS_H

#include <linux/perf_event.h>

#include "events/event.h"

#define PZ_PMU_DIRECTORY "/sys/bus/event_source/devices"

struct pz_pmus {
    size_t count;
    struct {
        uint32_t type;
        char name[64];
    } items[PZ_MAX_CORE_PMUS];
};

bool pz_pmu_is_core(const char *name);

/* False if there is no such PMU. */
bool pz_pmu_type(const char *name, uint32_t *type);

/* In order of type. */
void pz_core_pmus(struct pz_pmus *pmus);

/* How a core event is encoded for the PMU at that place in the list. False if it is not its. */
bool pz_encoding_on(const struct pz_event *event, const struct pz_pmus *pmus, size_t at,
                    struct pz_encoding *encoding);

static inline bool pz_is_generic_type(uint32_t type)
{
    return type == PERF_TYPE_HARDWARE || type == PERF_TYPE_HW_CACHE;
}

#endif
