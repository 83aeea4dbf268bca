/* Holds the rows of spawned calls, by their spawner, until it is known whether that is kept.
 *
 * Threads are aggregated in no useful order. So when a spawned call ends, its spawner may be open,
 * or over, or yet to be seen. Most of those that are over were not kept, and to make room, the
 * spawners whose spawned calls were shortest are forgotten.
 */
#ifndef PZ_SPAWNED_ROWS_H
#define PZ_SPAWNED_ROWS_H

#include <stdint.h>

#include "support/map.h"
#include "support/vector.h"

/* What one call has spawned. */
struct pz_spawned {
    uint64_t spawner;
    uint64_t total_ns;
    bool is_saved;         /* in the latest snapshot; these are the last to be forgotten */
    struct pz_vector rows; /* as records */
};

/* Start from {0}, and set `max_words`. */
struct pz_spawned_rows {
    struct pz_map by_spawner;
    size_t words, max_words;
};

/* Adds the rows of a call that took `duration_ns`. Returns false if memory runs out. */
bool pz_spawned_rows_add(struct pz_spawned_rows *held, uint64_t spawner, uint64_t duration_ns,
                         const struct pz_vector *rows);

void pz_spawned_rows_forget(struct pz_spawned_rows *held, struct pz_spawned *spawned);

void pz_spawned_rows_free(struct pz_spawned_rows *held);

#endif
