/* A snapshot is a replay, stopped and written down: totals, the slowest calls, and the calls that
 * were still open. The recorder makes one before it reuses old blocks, and a reader goes on from
 * it. */
#ifndef PZ_SNAPSHOT_H
#define PZ_SNAPSHOT_H

#include "replay/replay.h"
#include "replay/slowest.h"

/* `slowest` is the replay's sink, and `copies` how many blocks it has had. False without memory. */
bool pz_snapshot_save(struct pz_replay *replay, const struct pz_slowest *slowest, uint64_t copies,
                      struct pz_vector *words);

/* Call before the first block. */
void pz_snapshot_load(struct pz_replay *replay, const struct pz_vector *words);

#endif
