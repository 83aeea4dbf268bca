/* A sink that adds to a set of calls the parent and the spawner of each, and theirs in turn.
 *
 * A call passes the word on when it ends, which is mostly before those above it do. A spawner may
 * have been replayed already, and another replay is then needed to find the calls above it.
 */
#ifndef PZ_CALLS_ABOVE_H
#define PZ_CALLS_ABOVE_H

#include "replay/sink.h"

struct pz_calls_above {
    struct pz_sink sink;
    struct pz_ids *calls;
    struct pz_map unseen; /* those that this replay has added, and has not met since */
};

void pz_calls_above_init(struct pz_calls_above *above, struct pz_ids *calls);

/* Call this after each replay, the last included. */
bool pz_calls_above_needs_replay(struct pz_calls_above *above);

#endif
