/* Pairs a file's records into calls, and hands each to a sink. */
#ifndef PZ_REPLAY_H
#define PZ_REPLAY_H

#include "replay/ids.h"
#include "replay/sink.h"
#include "support/pool.h"

/* The zone of a placeholder. No record can name it, so no PZ_END mistakes one for a real call. */
#define PZ_NO_ZONE UINT32_MAX

/* The part of an event block that can be trusted. */
struct pz_block {
    uint64_t serial;
    const uint64_t *words;
    size_t used;
};

static inline struct pz_records pz_block_records(const struct pz_block *block)
{
    return (struct pz_records){block->words + PZ_HEADER_WORDS, block->words + block->used,
                               pz_call_id(block->serial, PZ_HEADER_WORDS)};
}

/* A span of time. A replay shows its sink only the calls that begin in its window. */
struct pz_window {
    uint64_t from_ns;
    uint64_t to_ns;
};

struct pz_part;

struct pz_replay {
    const struct pz_catalog *catalog;
    struct pz_sink *sink;
    struct pz_window window;
    const struct pz_ids *chosen; /* if set, only these calls are seen */
    bool shows_task_calls;       /* otherwise they are read as those of an omitted zone */
    struct pz_part *part;        /* set if this is the replay of one */

    /* If blocks may be skipped, these are the calls that lose no record by it, and those that keep
     * their begin. See skipping.h. */
    const struct pz_ids *followed, *traced;
    bool has_skipped;

    struct pz_vector threads;           /* pointers, in the order first seen */
    struct pz_vector waiting_at_end;    /* pz_left_open: never came back from an await */
    struct pz_snapshot_record snapshot; /* of the latest that was loaded or saved */
    uint64_t last_ns;  /* the latest time on any thread, as of pz_replay_catch_up() */
    uint64_t frames;   /* how many began in the window, less those that a pause cut off */
    uint64_t frame_id; /* the position of the latest PZ_FRAME, as a call id */
    bool damaged;
    bool out_of_memory;

    size_t max_strays;       /* for one who makes snapshots to set; see strays.h */
    struct pz_vector strays; /* the words of their records */

    struct pz_map threads_by_index;
    struct pz_map paused;   /* calls by id */
    size_t threads_waiting; /* how many have records that need another thread's first */
    struct pz_pool calls, counts;
};

void pz_replay_init(struct pz_replay *replay, const struct pz_catalog *catalog,
                    struct pz_sink *sink, struct pz_window window);

/* Finds or adds the thread of that index. Returns NULL if memory runs out. */
struct pz_replayed_thread *pz_replay_thread(struct pz_replay *replay, uint64_t index);

static inline struct pz_replayed_thread *pz_replay_thread_at(const struct pz_replay *replay,
                                                             size_t at)
{
    return pz_vector_at(&replay->threads, struct pz_replayed_thread *, at);
}

/* Plays a block. Each thread's blocks must come in order. */
void pz_replay_block(struct pz_replay *replay, const struct pz_block *block);

/* Says that the blocks which came after this one in its home are being skipped.
 *
 * The calls that are running are *set aside*. When their thread is next heard of, it goes on from
 * that chunk's list, and calls that are new to the replay are *made up*. In the end, any call that
 * is not followed and was never seen to end is ended at the time when it was last seen. */
void pz_replay_skip_after(struct pz_replay *replay, uint64_t serial);

/* Calls `visit` for each call that is running or suspended, until that returns false. */
bool pz_replay_visit_open_calls(const struct pz_replay *replay,
                                bool (*visit)(void *context, struct pz_replayed_call *),
                                void *context);

/* Plays what a thread has written since its last records were played. */
void pz_replay_more(struct pz_replay *replay, uint64_t thread, struct pz_records records);

/* Plays the records that were waiting for another thread's. */
void pz_replay_catch_up(struct pz_replay *replay);

/* Frees the threads that have exited, unless `wanted` has their index or a call needs them. */
void pz_replay_forget_threads(struct pz_replay *replay, const struct pz_map *wanted);

/* Ends every call that is still open, as unfinished. */
void pz_replay_finish(struct pz_replay *replay);

/* Frees every thread, as part of pz_replay_free(). */
void pz_replay_free_threads(struct pz_replay *replay);

void pz_replay_free(struct pz_replay *replay);

#endif
