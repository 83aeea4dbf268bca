/* The core PMUs (performance monitoring units) of this machine, and how an event is encoded for
 * each. There may be none, one, or on a hybrid CPU one for each kind of core. */
#ifndef PZ_PMUS_H
#define PZ_PMUS_H

#include <linux/perf_event.h>

#include "events/event.h"

#define PZ_PMU_DIRECTORY "/sys/bus/event_source/devices"

struct pz_pmu {
    uint32_t type; /* what a perf_event_attr's `type` is for its events */
    char name[64];
    bool has_slots; /* It lists `slots`, and so has Intel's top-down metrics. */
};

struct pz_pmus {
    size_t count;
    struct pz_pmu items[PZ_MAX_CORE_PMUS];
};

bool pz_pmu_is_core(const char *name);

/* Returns false if there is no such PMU. */
bool pz_pmu_type(const char *name, uint32_t *type);

/* Lists the core PMUs, in order of type. */
void pz_core_pmus(struct pz_pmus *pmus);

/* Where sysfs lists no core PMU, generic events are still worth trying on one kind of core. */
static inline size_t pz_kinds_of_core(const struct pz_pmus *pmus) { return pz_max(pmus->count, 1); }

/* Gives a core event's encoding for the PMU at that place in the list. Returns false if that PMU
 * does not have the event. */
bool pz_encoding_on(const struct pz_event *event, const struct pz_pmus *pmus, size_t at,
                    struct pz_encoding *encoding);

/* Intel's top-down metrics, such as topdown-retiring, are shares of the event `slots`. The kernel
 * opens them only in a group that `slots` leads, and counts them in the leader's modes. */
enum { PZ_SLOTS_CONFIG = 0x0400 };
enum pz_topdown { PZ_NOT_TOPDOWN, PZ_TOPDOWN_SLOTS, PZ_TOPDOWN_METRIC };
enum pz_topdown pz_topdown_role(const struct pz_encoding *encoding, const struct pz_pmu *pmu);

/* Adds an encoding to an event, unless it has it already, and decides the family from it. */
void pz_event_add_encoding(struct pz_event *event, struct pz_encoding encoding);

/* Whether events of this type are hardware events that the kernel names alike on every CPU. */
static inline bool pz_is_generic_type(uint32_t type)
{
    return type == PERF_TYPE_HARDWARE || type == PERF_TYPE_HW_CACHE;
}

/* A generic event can name its PMU in the top half of its config. Without that, on a hybrid CPU it
 * would count on one kind of core, and silently pause on the others. */
enum { PZ_PMU_TYPE_SHIFT = 32 };

static inline uint64_t pz_config_on_pmu(uint64_t config, uint32_t pmu_type)
{
    return config | (uint64_t)pmu_type << PZ_PMU_TYPE_SHIFT;
}

#endif
