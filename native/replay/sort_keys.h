/* Follows the few tags by which a census sorts calls, in one replay. A call's `notes` are its
 * pz_sort_keys.
 *
 * A call takes what the calls around it have when it begins. Readers also give it what those set
 * later, and what its task's spawner has. One replay cannot know those, so it notes if they could
 * have mattered, and the reader then does not rely on its sort keys.
 */
#ifndef PZ_SORT_KEYS_H
#define PZ_SORT_KEYS_H

#include "replay/sink.h"
#include "support/pool.h"

enum pz_key_use {
    PZ_GROUP_KEY,
    PZ_ITEMS_KEY,
    PZ_STATUS_KEY, /* Only a call's own is used. */
    PZ_KEY_USES
};

struct pz_sort_key {
    uint64_t hash; /* of the value, or 0 if there is none */
    double number; /* NaN unless the value is a number */
    bool is_own, is_count;
};

struct pz_sort_keys {
    struct pz_sort_key of[PZ_KEY_USES];
    bool is_relied_on; /* by a call that has begun inside it */
};

struct pz_key_tracking {
    uint32_t keys[PZ_KEY_USES]; /* each one's string in this file, or PZ_NO_NAME */
    struct pz_pool pool;

    /* The sort keys are in doubt if both of these are true of a key. */
    bool was_inherited[PZ_KEY_USES];
    bool may_be_unknown[PZ_KEY_USES];
};

void pz_key_tracking_init(struct pz_key_tracking *tracking);
void pz_key_tracking_free(struct pz_key_tracking *tracking);

/* `is_used` says that pz_sort_keys_use() will be asked for this call. `thread` is NULL for one from
 * a snapshot. Returns false if memory runs out. */
bool pz_sort_keys_begin(struct pz_key_tracking *tracking, const struct pz_replayed_thread *thread,
                        struct pz_replayed_call *call, const struct pz_replayed_call *parent,
                        bool is_used);

/* These take any valid record that a sink's functions of the same names do. */
void pz_sort_keys_annotate(struct pz_key_tracking *tracking, struct pz_replayed_call *call,
                           const uint64_t *record);
void pz_sort_keys_annotate_spawner(struct pz_key_tracking *tracking, const uint64_t *record);

/* The sort keys of a call that is ending. */
const struct pz_sort_keys *pz_sort_keys_use(struct pz_key_tracking *tracking,
                                            const struct pz_replayed_call *call);

static inline void pz_sort_keys_end(struct pz_key_tracking *tracking,
                                    const struct pz_replayed_call *call)
{
    pz_pool_give(&tracking->pool, call->notes);
}

static inline bool pz_sort_keys_are_sure(const struct pz_key_tracking *tracking,
                                         enum pz_key_use key)
{
    return !tracking->was_inherited[key] || !tracking->may_be_unknown[key];
}

#endif
