/* Tells the stack sampler which tasks have an open call, so that it can sample them while they are
 * suspended. format/task_table.h describes the table. Nothing is added to it unless stacks are
 * being sampled. Only a release may come without the GIL. */
#ifndef PZ_TASK_TABLE_H
#define PZ_TASK_TABLE_H

#include "python/marks/interpreter.h"
#include "record/control/sampling.h"

/* Where the sampler can find a task. It holds no reference. All zero is no task. */
struct pz_task_place {
    uintptr_t root;
    uintptr_t greenlet; /* 0 for a chain of coroutines */
    uintptr_t context;  /* its contextvars.Context, if greenlets may work for it */
    bool is_main_greenlet;
};

/* Whether the sampler wants to know of tasks. It cannot read those of a Python that we do not. */
PZ_INLINE bool pz_tasks_are_sampled(void) { return !PZ_PUBLIC_API_ONLY && pz_private_is_sampled(); }

/* The number by which stack samples know the task, or 0. */
uint64_t pz_sampled_task_at(struct pz_task_place place);

/* A task stays in the table for as long as there is a hold on it. 0 is no hold. */
typedef uintptr_t pz_task_hold;

/* Also notes that the task has run. `steps_are_seen` promises that it will be held again if it
 * runs and is then suspended with a call open. */
pz_task_hold pz_task_table_hold(struct pz_task_place place, bool steps_are_seen);
void pz_task_table_drop(pz_task_hold hold);

PZ_INLINE void pz_task_table_release(pz_task_hold *hold)
{
    if (*hold)
        pz_task_table_drop(*hold);
    *hold = 0;
}

/* Holds the task that the calling thread is running, in place of the one that it held before. A
 * thread lets go as it ends. */
void pz_task_table_set_running(struct pz_task_place place);

/* Calls that are off their thread, with a hold on their task if that is suspended with them. */
struct pz_waiting_calls {
    struct pz_suspended calls;
    pz_task_hold hold;
};

/* Gives up the calls and the hold. */
PZ_INLINE void pz_waiting_calls_abandon(struct pz_waiting_calls *waiting)
{
    pz_private_abandon(&waiting->calls);
    pz_task_table_release(&waiting->hold);
}

#endif
