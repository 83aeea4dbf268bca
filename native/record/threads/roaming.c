/* Keeps the roaming calls that wait for their ends, and the ends that wait for their calls. */
#include "record/threads/roaming.h"

#include "record/base/lock.h"
#include "support/map.h"
#include "support/pool.h"

/* A pz_parked_end_record for each key, of the present recording. Guarded by the lock. */
static struct pz_map halves;
static struct pz_pool pool = {.item_bytes = sizeof(struct pz_parked_end_record)};

static bool meet(uint64_t key, struct pz_parked_end_record *record)
{
    struct pz_parked_end_record *half = pz_map_take(&halves, key);
    if (half) {
        if (record->end_ns)
            record->id = half->id;
        else
            record->end_ns = half->end_ns;
        pz_pool_give(&pool, half);
        return true;
    }
    half = pz_pool_take(&pool);
    if (half && pz_map_put(&halves, key, half))
        *half = *record;
    /* This makes the thread that has the call look for it, before that gets any more children. */
    if (record->end_ns)
        pz_bump_generation(0, 0);
    return false;
}

bool pz_roaming_meet(const struct pz_thread *thread, uint64_t key,
                     struct pz_parked_end_record *record)
{
    pz_lock();
    bool has_met = !thread->status.retired && meet(key, record);
    pz_unlock();
    return has_met;
}

bool pz_roaming_has_ended(uint64_t key)
{
    pz_lock();
    bool has_ended = pz_map_get(&halves, key) != NULL;
    pz_unlock();
    return has_ended;
}

void pz_roaming_close(void)
{
    pz_map_free(&halves);
    pz_pool_free(&pool);
}
