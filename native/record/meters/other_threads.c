/* Keeps the meter that counts the whole process, and works out the other threads' share of it. */
#include "record/meters/other_threads.h"

#include <pthread.h>

#include "record/meters/events.h"

struct pz_shared_meter {
    /* This mutex guards the four fields after it, so that a reading needs no other lock. */
    pthread_mutex_t reading;
    struct pz_meter meter;
    bool closed;
    uint64_t totals[PZ_MAX_NAMED_EVENTS];
    uint64_t gaps[PZ_MAX_NAMED_EVENTS]; /* how many each event has had */

    size_t references; /* guarded by the recorder's lock */

    /* The rest never change. */
    int event_set;
    size_t event_count;
    uint32_t first_slot; /* of the other threads' counts */
    uint32_t time_slots[PZ_MAX_NAMED_EVENTS];
};

/* The meter that threads now join, or NULL. It is guarded by the recorder's lock, and is one of the
 * meter's references. An older meter stays allocated until its last thread has left it. */
static struct pz_shared_meter *current;

/* Whether the event has a gap, or its group had to wait for the PMU. Its count could then only be
 * estimated, and the difference of two estimates would be noise. */
static bool is_incomplete(const struct pz_shared_meter *shared,
                          const struct pz_counts_so_far *counts, size_t event)
{
    uint32_t time_slot = shared->time_slots[event];
    return counts->gaps >> event & 1 || (time_slot != PZ_NO_SLOT && counts->values[time_slot + 1]);
}

void pz_other_threads_read(struct pz_other_threads *view, uint64_t *gaps)
{
    struct pz_shared_meter *shared = view->shared;
    struct pz_counts_so_far counts = {0};
    pthread_mutex_lock(&shared->reading);
    pz_meter_add(&shared->meter, false, &counts);
    for (size_t event = 0; event < shared->event_count; event++) {
        shared->totals[event] += counts.values[event];
        if (shared->closed || is_incomplete(shared, &counts, event))
            shared->gaps[event]++;
        view->balance[event] += (int64_t)(shared->totals[event] - view->seen[event]);
        if (shared->gaps[event] != view->gaps_seen[event])
            *gaps |= UINT64_C(1) << event;
        view->seen[event] = shared->totals[event];
        view->gaps_seen[event] = shared->gaps[event];
    }
    pthread_mutex_unlock(&shared->reading);
}

/* The thread runs on between the two readings, by an amount that varies. So the balance can dip
 * below 0, and is then carried over to the next reading. */
void pz_other_threads_subtract_own(struct pz_other_threads *view,
                                   const struct pz_counts_so_far *own, uint64_t gaps,
                                   struct pz_counts_so_far *into)
{
    const struct pz_shared_meter *shared = view->shared;
    for (size_t event = 0; event < shared->event_count; event++) {
        size_t slot = shared->first_slot + event;
        if (gaps >> event & 1 || is_incomplete(shared, own, event)) {
            into->gaps |= UINT64_C(1) << slot;
            view->balance[event] = 0;
        } else {
            int64_t balance = view->balance[event] - (int64_t)own->values[event];
            into->values[slot] += (uint64_t)pz_max(balance, 0);
            view->balance[event] = pz_min(balance, 0);
        }
    }
}

static void release(struct pz_shared_meter *shared)
{
    if (!shared)
        return;
    shared->references--;
    if (!shared->references)
        free(shared);
}

/* A forked child does not take the mutex, as a thread that did not come along may hold it. */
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

/* Without memory, this leaves no current meter. */
static void replace_current(const struct pz_plan *plan, int event_set)
{
    pz_other_threads_close(false);
    current = calloc(1, sizeof *current);
    if (!current)
        return;
    pthread_mutex_init(&current->reading, NULL);
    current->references = 1;
    current->event_set = event_set;
    current->event_count = plan->events.count;
    current->first_slot = plan->slot_count;
    for (size_t event = 0; event < current->event_count; event++)
        current->time_slots[event] = pz_time_slot_of(plan, event);
    struct pz_target whole_process = {.cpu = -1, .threads = true};
    pz_meter_open(&current->meter, plan, &whole_process, event_set);
}

const struct pz_meter *pz_other_threads_join(struct pz_other_threads *view,
                                             const struct pz_plan *plan, int event_set)
{
    if (!current || current->event_set != event_set)
        replace_current(plan, event_set);
    view->shared = current;
    if (!current)
        return NULL;
    current->references++;
    return &current->meter;
}

void pz_other_threads_explain(const struct pz_other_threads *view)
{
    pthread_mutex_lock(&view->shared->reading);
    pz_events_explain(&view->shared->meter, true);
    pthread_mutex_unlock(&view->shared->reading);
}

void pz_other_threads_leave(struct pz_other_threads *view)
{
    release(view->shared);
    *view = (struct pz_other_threads){0};
}
