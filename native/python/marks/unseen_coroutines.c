/* Swaps the open calls of one coroutine for those of another. */

#include "python/marks/unseen_coroutines.h"

#include "allocations/own.h"
#include "python/marks/tasks.h"
#include "support/map.h"

static _Thread_local struct {
    uintptr_t coroutine;
    struct pz_mark base; /* where its calls start on the recorder's stack */
    struct pz_task_place place;
    struct pz_map suspended; /* pz_waiting_calls for each other coroutine that has open calls */
} current;

uintptr_t pz_entered_coroutine(void) { return current.coroutine; }
struct pz_task_place pz_coroutine_place(void) { return current.place; }

void pz_enter_coroutine(uintptr_t coroutine)
{
    current.coroutine = coroutine;
    if (pz_tasks_are_sampled())
        current.place = (struct pz_task_place){.root = coroutine,
                                               .context = pz_context_address(pz_thread_state())};
    pz_task_table_set_running(current.place);
    pz_sample_task_at(current.place);
    current.base = pz_private_mark();

    struct pz_waiting_calls *kept = pz_map_take(&current.suspended, coroutine);
    if (kept) {
        pz_private_resume(0, 0, &kept->calls);
        pz_waiting_calls_abandon(kept);
        free(kept);
    }
    if (!current.suspended.count)
        pz_map_free(&current.suspended);
}

void pz_leave_coroutine(void)
{
    if (!current.coroutine)
        return;
    PZ_OWN_ALLOCATIONS;
    struct pz_waiting_calls left = {0};
    pz_private_suspend_above(current.base, PZ_UNSEEN, &left.calls);
    struct pz_waiting_calls *kept = left.calls.count ? malloc(sizeof *kept) : NULL;
    if (kept && pz_map_put(&current.suspended, current.coroutine, kept)) {
        *kept = left;
        kept->hold = pz_task_table_hold(current.place, false);
    } else {
        free(kept);
        pz_waiting_calls_abandon(&left);
    }
    current.coroutine = 0;
    current.place = (struct pz_task_place){0};
}
