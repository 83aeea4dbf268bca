/* The table of suspended calls, which any thread may resume. */

#include "python/marks/steps.h"

#include <pthread.h>

#include "allocations/own.h"
#include "python/marks/function.h"
#include "support/map.h"

/* A chain of coroutines is suspended all at once, so there are enough spares for a deep one. */
enum { MAX_SPARES = 64 };

/* The GIL guards this, or else the mutex. */
static struct {
    struct pz_map by_frame;                      /* of struct pz_waiting_calls */
    struct pz_waiting_calls *spares[MAX_SPARES]; /* empty ones, whose memory later steps can use */
    size_t spare_count;
} table;

#ifdef Py_GIL_DISABLED
/* It is never held across a call into Python or into the recorder. */
static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;

static void lock(void) { pthread_mutex_lock(&mutex); }
static void unlock(void) { pthread_mutex_unlock(&mutex); }

__attribute__((constructor)) static void watch_forks(void) { pthread_atfork(lock, unlock, unlock); }
#else
static void lock(void) {}
static void unlock(void) {}
#endif

static struct pz_waiting_calls *take(const pz_py_frame *frame)
{
    lock();
    struct pz_waiting_calls *waiting = pz_map_take(&table.by_frame, (uintptr_t)frame);
    unlock();
    return waiting;
}

static void discard(struct pz_waiting_calls *waiting)
{
    if (waiting) {
        pz_waiting_calls_abandon(waiting);
        free(waiting);
    }
}

/* Returns an empty one, or NULL if memory has run out. */
static struct pz_waiting_calls *take_spare(void)
{
    lock();
    struct pz_waiting_calls *waiting = table.spare_count ? table.spares[--table.spare_count] : NULL;
    unlock();
    return waiting ? waiting : calloc(1, sizeof *waiting);
}

static void keep_as_spare(struct pz_waiting_calls *waiting)
{
    lock();
    bool has_room = table.spare_count < MAX_SPARES;
    if (has_room)
        table.spares[table.spare_count++] = waiting;
    unlock();
    if (!has_room)
        discard(waiting);
}

bool pz_step_is_suspended(const pz_py_frame *frame)
{
    lock();
    bool is_found = pz_map_get(&table.by_frame, (uintptr_t)frame) != NULL;
    unlock();
    return is_found;
}

void pz_step_abandon(const pz_py_frame *frame) { discard(take(frame)); }

bool pz_step_suspend(const pz_py_frame *frame, enum pz_suspension how)
{
    PZ_OWN_ALLOCATIONS;
    pz_ensure_context_synced(pz_thread_state());
    /* An earlier generator at this address may have been destroyed unseen. */
    pz_step_abandon(frame);
    struct pz_waiting_calls *waiting = take_spare();
    if (!waiting)
        return false;
    pz_private_suspend(pz_function_key(frame), how, &waiting->calls);
    bool had_calls = waiting->calls.count > 0;
    if (had_calls && how == PZ_AWAITS)
        waiting->hold = pz_task_table_hold(pz_running_task_place(), true);

    /* It is kept even if it is empty, since a recording may begin before the next step. */
    lock();
    bool is_kept = pz_map_put(&table.by_frame, (uintptr_t)frame, waiting);
    unlock();
    if (!is_kept)
        discard(waiting);
    return is_kept && had_calls;
}

void pz_step_resume(const pz_py_frame *frame, const pz_marker *marker)
{
    struct pz_waiting_calls *waiting = take(frame);
    if (!waiting)
        return;
    pz_ensure_context_synced(pz_thread_state());
    pz_private_resume(marker->zone->id, pz_function_key(frame), &waiting->calls);
    pz_task_table_release(&waiting->hold);
    keep_as_spare(waiting);
}
