/* One thread's context switches and migrations, for a user who may not count in the kernel.
 *
 * The kernel writes a record whenever the thread leaves or enters a CPU. The number of records is
 * always known, and gives the switches. The migrations need each record's CPU, so they are known
 * only if the ring has not overwritten itself between two readings.
 */
#ifndef PZ_SWITCHES_H
#define PZ_SWITCHES_H

#include "counters/kernel.h"

struct pz_switches {
    const struct perf_event_mmap_page *ring;
    /* A ring of fork and exit records. It shows a new thread, whose switches no ring has. */
    const struct perf_event_mmap_page *task_ring;
    size_t pages;  /* of records in `ring` */
    uint64_t head; /* how far `ring` has been read */
    int cpu;       /* of the last record read, or -1 */
};

struct pz_switch_counts {
    uint64_t switches, migrations;
    bool overrun;         /* Records were overwritten, so the migrations are unknown. */
    bool has_new_threads; /* A thread or child has started, so both counts are unknown. */
};

/* Returns 0 or an errno. `with_migrations` asks for a larger ring. */
int pz_switches_open(struct pz_switches *switches, pid_t tid, const struct pz_target *target,
                     bool with_migrations);

/* Adds what has happened since the last time. */
void pz_switches_add(struct pz_switches *switches, struct pz_switch_counts *counts);

void pz_switches_close(struct pz_switches *switches, bool forked);

#endif
