/* Adds to a summary the chosen calls among those that a size limit kept as rows. A summary of all
 * calls has them in the snapshot's totals, but one of chosen calls must leave those totals out. */
#ifndef PZ_KEPT_ROWS_H
#define PZ_KEPT_ROWS_H

#include "replay/summary.h"

/* A snapshot lists its calls in any order, so they wait here until it has been loaded. Start
 * from {0}, and initialize the summary. */
struct pz_kept_rows {
    struct pz_summary summary;
    struct pz_sink plain; /* the summary's own functions */
    struct pz_map calls;  /* by id */
};

/* Takes over the summary's sink. Without this, it is a plain summary. */
void pz_kept_rows_enable(struct pz_kept_rows *kept);

/* Frees the summary too. */
void pz_kept_rows_free(struct pz_kept_rows *kept);

#endif
