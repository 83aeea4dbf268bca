/* The gauge of what a thread reads and writes. resources.h says what its functions return. */
#ifndef PZ_COUNTER_IO_H
#define PZ_COUNTER_IO_H

#include "counters/kernel.h"

struct pz_io_gauge {
    struct pz_target target;
};

int pz_io_gauge_open(struct pz_io_gauge *gauge, const struct pz_target *target);

/* Brings this gauge's entries of `totals` up to date. */
int pz_io_gauge_read(struct pz_io_gauge *gauge, uint64_t totals[PZ_RESOURCES]);

void pz_io_gauge_close(struct pz_io_gauge *gauge);
void pz_io_gauge_explain(int error, char problem[PZ_PROBLEM_BYTES]);

#endif
