/* A snapshot is a replay, stopped and written down: the totals, the slowest calls, and the calls
 * that were still open. The recorder makes one before it reuses old blocks, and a reader goes on
 * from it. */
#ifndef PZ_SNAPSHOT_H
#define PZ_SNAPSHOT_H

#include "replay/replay.h"
#include "replay/slowest.h"

/* Replaces the contents of `words` with a snapshot. `slowest` is the replay's sink, and `copies` is
 * how many blocks it has been given. Returns false if memory runs out. */
bool pz_snapshot_save(struct pz_replay *replay, struct pz_slowest *slowest, uint64_t copies,
                      struct pz_vector *words);

/* Makes the snapshot from which a reader goes on to these blocks, when all that came before them is
 * left out. It has no totals, but only the calls that are open where each thread's records start.
 * It stays empty if no thread has earlier records. Returns false if memory runs out. */
bool pz_snapshot_before(const struct pz_catalog *catalog, const struct pz_block *blocks,
                        size_t count, struct pz_vector *words);

/* Puts a new replay in the state of a snapshot, which may be empty or damaged. Call this before the
 * first block. */
void pz_snapshot_load(struct pz_replay *replay, const struct pz_vector *words);

#endif
