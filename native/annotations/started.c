/* Keeps the ranges that are open under an id. Each is a roaming call of the recorder's. */

#include <perfzone.h>

#include "annotations/lock.h"
#include "annotations/ranges.h"
#include "support/map.h"
#include "support/pool.h"

enum { MAX_RANGES = PZ_MAX_DEPTH };

struct range {
    struct range *older; /* with the same id */
    const struct pz_name *name;
    uint64_t thread;
    uintptr_t task;
    pz_call call; /* Its key is 0 if it began outside a recording. */
};

/* Guarded by the lock. */
static struct {
    struct pz_map newest; /* by id */
    struct pz_pool pool;
    size_t count;
    bool has_left_out; /* So an end with no start may be no mistake. */
} ranges = {.pool = {.item_bytes = sizeof(struct range)}};

/* Numbers both keys and threads. Unlike a thread's id, such a number is never used again. */
static uint64_t next_number(void)
{
    static uint64_t last;
    return __atomic_add_fetch(&last, 1, __ATOMIC_RELAXED);
}

static uint64_t this_thread(void)
{
    static _Thread_local uint64_t number;
    if (!number)
        number = next_number();
    return number;
}

/* Returns false if there is no room. */
static bool add(uint64_t id, struct range range)
{
    pz_lock_tables();
    struct range *kept = ranges.count < MAX_RANGES ? pz_pool_take(&ranges.pool) : NULL;
    range.older = pz_map_get(&ranges.newest, id);
    bool is_added = kept && pz_map_put(&ranges.newest, id, kept);
    if (is_added) {
        *kept = range;
        ranges.count++;
    } else {
        pz_store(&ranges.has_left_out, true);
    }
    pz_unlock_tables();
    return is_added;
}

bool pz_start_range(uint64_t id, struct pz_name *name)
{
    static struct pz_mistake too_many;
    struct range range = {
        .name = name, .thread = this_thread(), .task = pz_find_caller(false).task};
    if (pz_is_receiving())
        range.call = (pz_call){next_number() << 3 | PZ_KEY_ROAMING, pz_zone_of(name)};
    if (!add(id, range)) {
        pz_warn_of_mistake(&too_many,
                           "ranges are left out from '%.200s' on, as too many are open; something "
                           "starts ranges and never ends them",
                           name);
        return false;
    }
    if (!range.call.key_)
        return false;
    pz_private_park_concurrent((uint32_t)range.call.zone_);
    return pz_private_begin_range((uint32_t)range.call.zone_, range.call.key_);
}

/* Takes out the caller's own newest range with that id, or else anybody's. Returns false if there
 * is none. Needs the lock. */
static bool take(uint64_t id, uint64_t thread, uintptr_t task, struct range *taken)
{
    struct range *newest = pz_map_get(&ranges.newest, id);
    if (!newest)
        return false;
    struct range **link = &newest;
    while (*link && ((*link)->thread != thread || (*link)->task != task))
        link = &(*link)->older;
    if (!*link)
        link = &newest;
    struct range *range = *link;
    *link = range->older;
    if (newest)
        pz_map_entry_for(&ranges.newest, id)->value = newest;
    else
        pz_map_take(&ranges.newest, id);
    *taken = *range;
    pz_pool_give(&ranges.pool, range);
    ranges.count--;
    return true;
}

void pz_end_range(uint64_t id)
{
    static struct pz_mistake other_thread;
    uintptr_t task = pz_find_caller(false).task;
    struct range range;
    pz_lock_tables();
    bool is_found = take(id, this_thread(), task, &range);
    pz_unlock_tables();
    if (!is_found) {
        if (pz_is_receiving() && !pz_load(&ranges.has_left_out))
            pz_private_warn(
                "a range was ended twice, or had not been started; that end is ignored");
        return;
    }
    pz_end(range.call);
    if (range.call.key_ && range.thread != this_thread())
        pz_warn_of_mistake(&other_thread,
                           "range '%.200s' ended on another thread than it began on. Such a call "
                           "has its duration, but no active time and no counters",
                           range.name);
}

bool pz_is_started(uint64_t id)
{
    pz_lock_tables();
    bool is_started = pz_map_get(&ranges.newest, id) != NULL;
    pz_unlock_tables();
    return is_started;
}

bool pz_is_started_innermost(uint64_t id)
{
    pz_lock_tables();
    const struct range *range = pz_map_get(&ranges.newest, id);
    uint64_t key = range ? range->call.key_ : 0;
    pz_unlock_tables();
    return key && pz_private_is_innermost(key);
}
