/* Adds up a thread's time off the CPU, for the sinks that follow it from probe to probe. */
#ifndef PZ_OFF_CPU_H
#define PZ_OFF_CPU_H

#include "counters/defaults.h"
#include "replay/catalog.h"

struct pz_off_cpu {
    uint64_t ns;
    uint64_t preempted_ns; /* a part of that */
    uint64_t switches;
};

/* Takes a count of any event, and keeps it if it is one of those three. */
static inline void pz_off_cpu_count(struct pz_off_cpu *off_cpu, const struct pz_catalog *catalog,
                                    uint32_t event, uint64_t increase)
{
    const struct pz_definition *definition = pz_catalog_find(catalog, PZ_DEFINE_EVENT, event);
    uint32_t role = definition ? definition->record.fields[PZ_EVENT_FIELD_ROLE] : PZ_ROLE_COUNT;
    if (role == PZ_ROLE_OFF_CPU)
        off_cpu->ns += increase;
    else if (role == PZ_ROLE_PREEMPTED)
        off_cpu->preempted_ns += increase;
    else if (event == PZ_CONTEXT_SWITCHES)
        off_cpu->switches += increase;
}

/* How many waits for a CPU there were. Each switch may have had one, or else a hypervisor did. */
static inline uint64_t pz_preemptions_in(struct pz_off_cpu off_cpu)
{
    return off_cpu.preempted_ns ? pz_max(off_cpu.switches, UINT64_C(1)) : 0;
}

#endif
