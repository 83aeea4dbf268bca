/* Pairs a file's records into calls, and hands each to a sink. */
#ifndef PZ_REPLAY_H
#define PZ_REPLAY_H

#include "replay/reader.h"
#include "replay/sink.h"
#include "support/pool.h"

/* Only calls that begin in this span are seen. */
struct pz_window {
    uint64_t from_ns;
    uint64_t to_ns;
};

struct pz_replay {
    const struct pz_catalog *catalog;
    struct pz_sink *sink;
    struct pz_window window;

    struct pz_vector threads; /* pointers, by number */
    uint64_t last_ns;
    bool damaged;
    bool out_of_memory;

    struct pz_map threads_by_index;
    struct pz_map paused; /* calls by id */
    size_t threads_waiting;
    struct pz_pool calls, counts;
};

void pz_replay_init(struct pz_replay *replay, const struct pz_catalog *catalog,
                    struct pz_sink *sink, struct pz_window window);

/* Takes the blocks in the reader's order. */
void pz_replay_block(struct pz_replay *replay, const struct pz_block *block);

/* Ends every call that is still open, as unfinished. */
void pz_replay_finish(struct pz_replay *replay);

void pz_replay_free(struct pz_replay *replay);

#endif
