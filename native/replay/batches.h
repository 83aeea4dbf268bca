/* The table of calls, taken a batch at a time so that its memory does not grow with the file.
 *
 * A batch has the calls that ended since the one before. A call that is still open when a batch is
 * cut is *carried*: it leaves the table, and comes back whole in the batch in which it ends.
 */
#ifndef PZ_BATCHES_H
#define PZ_BATCHES_H

#include "replay/table.h"

struct pz_batches {
    struct pz_table within;  /* the calls that began in this batch; its sink is the one to use */
    struct pz_table carried; /* those that began in an earlier one, in the order of their ends */
    struct pz_map open;      /* the carried calls that have not ended, by their `item` */
};

void pz_batches_init(struct pz_batches *batches, const struct pz_catalog *catalog);

/* Makes it quicker, for a replay that takes either all of a zone's calls or none. */
void pz_batches_take_leaves(struct pz_batches *batches);

/* Takes the open calls out of `within`. The caller must then empty both tables' arrays. Returns
 * false if memory runs out. */
bool pz_batches_cut(struct pz_batches *batches);

void pz_batches_free(struct pz_batches *batches);

#endif
