#include "record/others.h"

#include "record/events.h"

struct pz_shared_meter {
    pthread_mutex_t reading;
    struct pz_meter meter;
    bool closed;
    uint64_t totals[PZ_MAX_NAMED_EVENTS];
    uint64_t gaps[PZ_MAX_NAMED_EVENTS]; /* how many each has had */

    size_t users; /* under the recorder's lock; the rest is constant */
    int turn;
    size_t count;
    uint32_t first_slot;
    uint32_t time_slots[PZ_MAX_NAMED_EVENTS];
};

static struct pz_shared_meter *current;

/* A difference of two estimates would be noise, so time lost counts as a gap. */
static bool is_incomplete(const struct pz_shared_meter *shared,
                          const struct pz_counts_so_far *counts, size_t event)
{
    uint32_t time_slot = shared->time_slots[event];
    return counts->gaps >> event & 1 || (time_slot != PZ_NO_SLOT && counts->values[time_slot + 1]);
}

void pz_others_read(struct pz_others *others, uint64_t *gaps)
{
    struct pz_shared_meter *shared = others->shared;
    struct pz_counts_so_far counts = {0};
    pthread_mutex_lock(&shared->reading);
    pz_meter_add(&shared->meter, false, &counts);
    for (size_t event = 0; event < shared->count; event++) {
        shared->totals[event] += counts.values[event];
        shared->gaps[event] += shared->closed || is_incomplete(shared, &counts, event);
        others->balance[event] += (int64_t)(shared->totals[event] - others->seen[event]);
        *gaps |= (uint64_t)(shared->gaps[event] != others->gaps_seen[event]) << event;
        others->seen[event] = shared->totals[event];
        others->gaps_seen[event] = shared->gaps[event];
    }
    pthread_mutex_unlock(&shared->reading);
}

/* The thread runs on between the two readings, by an amount that varies. So the balance can dip
 * below 0, and is then carried over. */
void pz_others_settle(struct pz_others *others, const struct pz_counts_so_far *own, uint64_t gaps,
                      struct pz_counts_so_far *into)
{
    const struct pz_shared_meter *shared = others->shared;
    for (size_t event = 0; event < shared->count; event++) {
        int64_t balance = others->balance[event] - (int64_t)own->values[event];
        bool incomplete = gaps >> event & 1 || is_incomplete(shared, own, event);
        into->gaps |= (uint64_t)incomplete << (shared->first_slot + event);
        into->values[shared->first_slot + event] += incomplete ? 0 : (uint64_t)pz_max(balance, 0);
        others->balance[event] = incomplete ? 0 : pz_min(balance, 0);
    }
}

static void release(struct pz_shared_meter *shared)
{
    if (shared && !--shared->users)
        free(shared);
}

void pz_others_close(bool forked)
{
    if (!current)
        return;
    if (!forked) {
        pthread_mutex_lock(&current->reading);
        pz_events_explain(&current->meter, true);
    }
    pz_meter_close(&current->meter, forked);
    current->closed = true;
    if (!forked)
        pthread_mutex_unlock(&current->reading);
    release(current);
    current = NULL;
}

static void open_shared(const struct pz_plan *plan, int turn)
{
    pz_others_close(false);
    if (!(current = calloc(1, sizeof *current)))
        return;
    pthread_mutex_init(&current->reading, NULL);
    current->users = 1;
    current->turn = turn;
    current->count = plan->events.count;
    current->first_slot = plan->slot_count;
    for (size_t event = 0; event < current->count; event++)
        current->time_slots[event] = pz_time_slot_of(plan, event);
    pz_meter_open(&current->meter, plan, &(struct pz_target){.cpu = -1, .threads = true}, turn);
}

const struct pz_meter *pz_others_join(struct pz_others *others, const struct pz_plan *plan,
                                      int turn)
{
    if (!current || current->turn != turn)
        open_shared(plan, turn);
    if (!(others->shared = current))
        return NULL;
    current->users++;
    return &current->meter;
}

void pz_others_explain(const struct pz_others *others)
{
    pthread_mutex_lock(&others->shared->reading);
    pz_events_explain(&others->shared->meter, true);
    pthread_mutex_unlock(&others->shared->reading);
}

void pz_others_leave(struct pz_others *others)
{
    release(others->shared);
    *others = (struct pz_others){0};
}
