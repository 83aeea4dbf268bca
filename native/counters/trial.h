/* The experiments that a plan is made from. Each counts a short busy loop on the calling thread. */
#ifndef PZ_TRIAL_H
#define PZ_TRIAL_H

#include "counters/plan.h"

struct pz_verdict {
    enum {
        PZ_TRIAL_PASSED,
        PZ_TRIAL_NO_ROOM,
        PZ_TRIAL_REFUSED, /* with that errno */
        PZ_TRIAL_WAITED,  /* for a counter */
        PZ_TRIAL_SILENT,  /* an event read 0 that cannot */
    } outcome;
    int error;
};

/* False if the PMU takes `instructions`, runs it, and counts none. */
bool pz_pmu_counts(void);

/* On its last chance a turn passes if it runs at all, as somebody else is using the PMU. */
struct pz_verdict pz_try_turn(const struct pz_plan *plan, int turn, bool last_chance);

/* Sets `reads_quickly` if that works and is faster. */
void pz_try_quick_reads(struct pz_plan *plan);

/* Sets `by_register` if registers agree with the system call and, unless `insist`, are faster. In
 * a virtual machine they are often slower. */
void pz_try_registers(struct pz_plan *plan, bool insist);

#endif
