/* One thread's context switches and migrations, for a user who may not count in the kernel.
 *
 * The kernel writes a record whenever the thread leaves or enters a CPU. The number of records is
 * always known; their CPUs are, until the ring overwrites itself.
 */
#ifndef PZ_SWITCHES_H
#define PZ_SWITCHES_H

#include "counters/kernel.h"

struct pz_switches {
    const struct perf_event_mmap_page *ring;
    const struct perf_event_mmap_page *births; /* shows a new thread, which has no ring */
    size_t pages;
    uint64_t head;
    int cpu;
};

struct pz_switch_counts {
    uint64_t switches, migrations;
    bool overrun;  /* the migrations are unknown */
    bool outgrown; /* both are */
};

/* Returns 0 or an errno. */
int pz_switches_open(struct pz_switches *switches, pid_t tid, const struct pz_target *target,
                     bool with_migrations);

/* Adds what has happened since the last time. */
void pz_switches_add(struct pz_switches *switches, struct pz_switch_counts *counts);

void pz_switches_close(struct pz_switches *switches, bool forked);

#endif
