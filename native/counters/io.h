/* The gauge of what a thread or a process reads and writes: the kernel's counts in /proc, less
 * perfzone's own. resources.h says what its functions return. */
#ifndef PZ_COUNTER_IO_H
#define PZ_COUNTER_IO_H

#include <pthread.h>

#include "counters/kernel.h"
#include "support/own_io.h"
#include "support/proc_file.h"

struct pz_io_gauge {
    char path[48];
    struct pz_proc_file file;
    bool is_ours; /* The target is in this process, so perfzone's own I/O is in its counts. */
    enum pz_io_scope scope;
    pthread_t opener;
    int error; /* of the latest reading, or 0 */
    uint64_t latest[PZ_IO_COUNTS];
};

int pz_io_gauge_open(struct pz_io_gauge *gauge, const struct pz_target *target);

/* Brings this gauge's entries of `totals` up to date. */
int pz_io_gauge_read(struct pz_io_gauge *gauge, uint64_t totals[PZ_RESOURCES]);

void pz_io_gauge_close(struct pz_io_gauge *gauge);
void pz_io_gauge_explain(int error, char problem[PZ_PROBLEM_BYTES]);

#endif
