/* A *part* is a run of blocks that is replayed by itself, without the state that the earlier blocks
 * leave, so that another core can do it. join.h then adds it to the *whole* replay.
 *
 * A call that was open when the part began is *inherited*. The part has a stand-in for it, which
 * starts from zero and collects only what happens in the part. Whatever the part assumes about the
 * earlier blocks is noted here, and checked before the join. If it was wrong, the part is thrown
 * away and the whole replay plays those blocks itself, so the results are always the same.
 *
 *     whole   |== main ==========|
 *                  |== query ==|. . . .
 *     part                       |== stand-in for main ===========
 *                                     |== stand-in ==|  |== own ==|
 */
#ifndef PZ_PART_H
#define PZ_PART_H

#include "replay/replay.h"

struct pz_inherited_call {
    struct pz_replayed_call stand_in; /* It has PZ_CALL_INHERITED. */

    /* How the part first met it: in a chunk's list, being resumed, or ending while suspended. */
    enum { PZ_MET_RUNNING, PZ_MET_RESUMING, PZ_MET_ENDING } met;
    uint64_t met_ns, steps, task;
    uint64_t enclosing_id;   /* of the call that it was then attached to, or 0 */
    bool enclosing_was_bare; /* No child had yet covered any of that call's time in the part. */

    /* The sink is told of its tags, its counts and its end only in the join. */
    struct pz_vector values;
    bool has_ended, ended_in_place;
    uint64_t end_ns, end_thread, outcome;

    struct pz_replayed_call *real; /* the whole replay's, once the join has found it */
};

/* What a thread's first chunk in the part says of the time before it. */
struct pz_inherited_thread {
    uint64_t index, sequence, now_ns, missing;
    size_t first_call, depth; /* in the part's `calls` */
};

struct pz_part;

/* What a sink needs to be replayed in parts. Such a sink has no `step`, `stepped`, `count`,
 * `sample` or `annotate_spawner`, and reads neither a call's `depth` nor, in `end`, its thread. The
 * functions that return a bool, other than `can_join`, return false if memory runs out. */
struct pz_splitting {
    /* Makes an empty sink with the same settings, or returns NULL. The whole's is in use by another
     * thread meanwhile. */
    struct pz_sink *(*make)(const struct pz_sink *whole);
    void (*free)(struct pz_sink *);

    /* Roughly how much memory it holds. */
    size_t (*bytes)(const struct pz_sink *);

    /* Takes the place of `begin` for a stand-in. It may be NULL. */
    bool (*inherit)(struct pz_sink *, struct pz_replayed_call *stand_in);

    /* Whether `join` would give exactly what playing the blocks would. */
    bool (*can_join)(const struct pz_sink *whole, const struct pz_part *);

    /* Adds what the part's sink has collected. Each inherited call has its `real` one by now. */
    bool (*join)(struct pz_sink *whole, struct pz_part *);

    /* After that, moves the `item` and `notes` of a call that began in the part and is still open
     * to the whole's sink. */
    bool (*adopt)(struct pz_sink *whole, struct pz_replayed_call *);
};

struct pz_part {
    struct pz_replay replay;
    const struct pz_splitting *splitting;
    uint64_t first_id;      /* A call with a lower one began before the part. */
    bool is_inexact;        /* It has met something that only the whole replay can play. */
    struct pz_vector calls; /* pointers to pz_inherited_call, in the order met */
    struct pz_map calls_by_id;
    struct pz_vector ended;   /* the same for those that have, in the order in which they did */
    size_t value_words;       /* in all their `values` */
    struct pz_vector threads; /* pz_inherited_thread */
};

static inline struct pz_inherited_call *pz_part_call_at(const struct pz_part *part, size_t at)
{
    return pz_vector_at(&part->calls, struct pz_inherited_call *, at);
}

/* Whether the whole replay could still take the part. */
static inline bool pz_part_is_usable(const struct pz_part *part)
{
    return !part->is_inexact && !part->replay.damaged && !part->replay.out_of_memory;
}

#endif
