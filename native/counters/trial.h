/* The experiments that a plan is made from. Each counts a short busy loop on the calling thread. */
#ifndef PZ_TRIAL_H
#define PZ_TRIAL_H

#include "counters/plan.h"

struct pz_verdict {
    enum {
        PZ_TRIAL_PASSED,
        PZ_TRIAL_NO_ROOM,   /* The plan's own limits left no room, so nothing was tried. */
        PZ_TRIAL_REFUSED,   /* The kernel refused an event, with the errno in `error`. */
        PZ_TRIAL_WAITED,    /* A group had to wait for a counter. */
        PZ_TRIAL_READ_ZERO, /* An event read 0 that cannot be 0 for a busy loop. */
    } outcome;
    int error;
};

/* Returns false if the PMU takes `instructions`, runs it, and counts none. */
bool pz_pmu_counts(void);

/* An event set passes if all of its events run all of the time. With `last_chance`, the set cannot
 * be made smaller, so any wait means that somebody else is using the PMU. It then passes if it runs
 * at all. */
struct pz_verdict pz_try_event_set(const struct pz_plan *plan, int event_set, bool last_chance);

/* Sets `reads_quickly` if the read() of quick_read.h works and is faster. */
void pz_try_quick_reads(struct pz_plan *plan);

/* Sets `by_register` if registers agree with the system call and, unless `even_if_slower`, are
 * faster. In a virtual machine they are often slower. */
void pz_try_registers(struct pz_plan *plan, bool even_if_slower);

#endif
