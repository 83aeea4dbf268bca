/* What is known of each asyncio task, and of the step of one that the thread is running.
 *
 * A step is one run of a callback by the standard event loop: for a task, from one `await` that
 * suspends it to the next. task_hooks.c begins and ends steps. The recorder hears of a step only at
 * its first probe, so a step that opens no zone, in a task that has none open, writes nothing.
 */
#ifndef PZ_TASKS_H
#define PZ_TASKS_H

#include <Python.h>

#include "python/marks/task_table.h"

/* What is kept for a task, as an attribute of it. */
typedef struct {
    PyObject_HEAD
    struct pz_task task;
    bool named;                      /* the task has been asked for its name */
    struct pz_waiting_calls waiting; /* its open calls, between steps */
    struct pz_task_place place;      /* all zero until stacks are sampled */
} pz_task_state;

/* A step in progress. It is never on the C stack, which greenlets move. */
struct pz_task_step {
    struct pz_task_step *outer; /* the step that this one runs inside, or NULL */
    PyObject *task;             /* NULL in a plain callback, or while the task is being made */
    pz_task_state *state;       /* a reference, or NULL until there is a need for one */
    struct pz_mark base;        /* where the task's calls start on the recorder's stack */
    bool adopted;               /* it began before the hooks did, and ends when the next begins */
    bool entered;               /* the recorder has been told of it */
};

/* The innermost step on this thread, or NULL. */
extern PZ_HIDDEN _Thread_local struct pz_task_step *pz_current_task_step;

/* Call this once, as the module loads. Returns false with an exception. */
bool pz_tasks_ready(void);

/* Returns a state with a new task id, or NULL with an exception. */
pz_task_state *pz_task_state_new(void);

/* Returns a new reference to the task's state, or NULL if it has none. It never raises. */
pz_task_state *pz_task_state_find(PyObject *task);

/* Makes `state` the task's. Returns false, with no exception, if the task will not take it. */
bool pz_task_state_attach(PyObject *task, pz_task_state *state);

bool pz_is_in_task_step(void);

/* Tells the recorder which task the current step belongs to, as must be done before the step's
 * first probe. Returns false if the thread is in no step. */
bool pz_enter_task_step(void);

/* The innermost step of a task that the recorder has been told of, or NULL. */
PZ_INLINE const struct pz_task_step *pz_entered_task_step(void)
{
    const struct pz_task_step *step = pz_current_task_step;
    while (step && !step->entered)
        step = step->outer;
    return step;
}

/* Asks asyncio which task is running, for an event loop whose steps the hooks do not see. It leaves
 * `task` alone if there is none. */
void pz_describe_current_task(struct pz_task *task);

#endif
