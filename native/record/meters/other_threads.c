#include "record/meters/other_threads.h"

#include "record/meters/events.h"

struct pz_shared_meter {
    pthread_mutex_t reading;
    struct pz_meter meter;
    bool closed;
    uint64_t totals[PZ_MAX_NAMED_EVENTS];
    uint64_t gaps[PZ_MAX_NAMED_EVENTS]; /* how many each has had */

    size_t users; /* under the recorder's lock; the rest is constant */
    int event_set;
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

void pz_other_threads_read(struct pz_other_threads *other_threads, uint64_t *gaps)
{
    struct pz_shared_meter *shared = other_threads->shared;
    struct pz_counts_so_far counts = {0};
    pthread_mutex_lock(&shared->reading);
    pz_meter_add(&shared->meter, false, &counts);
    for (size_t event = 0; event < shared->count; event++) {
        shared->totals[event] += counts.values[event];
        shared->gaps[event] += shared->closed || is_incomplete(shared, &counts, event);
        other_threads->balance[event] +=
            (int64_t)(shared->totals[event] - other_threads->seen[event]);
        *gaps |= (uint64_t)(shared->gaps[event] != other_threads->gaps_seen[event]) << event;
        other_threads->seen[event] = shared->totals[event];
        other_threads->gaps_seen[event] = shared->gaps[event];
    }
    pthread_mutex_unlock(&shared->reading);
}

/* The thread runs on between the two readings, by an amount that varies. So the balance can dip
 * below 0, and is then carried over. */
void pz_other_threads_subtract_own(struct pz_other_threads *other_threads,
                                   const struct pz_counts_so_far *own, uint64_t gaps,
                                   struct pz_counts_so_far *into)
{
    const struct pz_shared_meter *shared = other_threads->shared;
    for (size_t event = 0; event < shared->count; event++) {
        int64_t balance = other_threads->balance[event] - (int64_t)own->values[event];
        bool incomplete = gaps >> event & 1 || is_incomplete(shared, own, event);
        into->gaps |= (uint64_t)incomplete << (shared->first_slot + event);
        into->values[shared->first_slot + event] += incomplete ? 0 : (uint64_t)pz_max(balance, 0);
        other_threads->balance[event] = incomplete ? 0 : pz_min(balance, 0);
    }
}

static void release(struct pz_shared_meter *shared)
{
    if (shared && !--shared->users)
        free(shared);
}

void pz_other_threads_close(bool forked)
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

static void open_shared(const struct pz_plan *plan, int event_set)
{
    pz_other_threads_close(false);
    if (!(current = calloc(1, sizeof *current)))
        return;
    pthread_mutex_init(&current->reading, NULL);
    current->users = 1;
    current->event_set = event_set;
    current->count = plan->events.count;
    current->first_slot = plan->slot_count;
    for (size_t event = 0; event < current->count; event++)
        current->time_slots[event] = pz_time_slot_of(plan, event);
    pz_meter_open(&current->meter, plan, &(struct pz_target){.cpu = -1, .threads = true},
                  event_set);
}

const struct pz_meter *pz_other_threads_join(struct pz_other_threads *other_threads,
                                             const struct pz_plan *plan, int event_set)
{
    if (!current || current->event_set != event_set)
        open_shared(plan, event_set);
    if (!(other_threads->shared = current))
        return NULL;
    current->users++;
    return &current->meter;
}

void pz_other_threads_explain(const struct pz_other_threads *other_threads)
{
    pthread_mutex_lock(&other_threads->shared->reading);
    pz_events_explain(&other_threads->shared->meter, true);
    pthread_mutex_unlock(&other_threads->shared->reading);
}

void pz_other_threads_leave(struct pz_other_threads *other_threads)
{
    release(other_threads->shared);
    *other_threads = (struct pz_other_threads){0};
}
