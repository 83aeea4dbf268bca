/* What is known of each task: an asyncio task, a greenlet, or one job of a thread pool.
 *
 * A task that has a spawner is itself recorded as a call, its *task call*, from its first step to
 * its end. So its steps and its stack samples are known even if it opens no zone.
 */
#ifndef PZ_TASK_STATE_H
#define PZ_TASK_STATE_H

#include <Python.h>

#include "python/marks/task_table.h"

enum pz_task_call { PZ_NO_TASK_CALL, PZ_TASK_CALL_IS_DUE, PZ_TASK_CALL_IS_OPEN };

/* An asyncio task or a greenlet has this as an attribute. */
typedef struct {
    PyObject_HEAD
    struct pz_task task;
    bool named; /* the task has been asked for its name */
    enum pz_task_call task_call;
    int64_t submitted_ns;            /* of a job, and otherwise 0 */
    struct pz_waiting_calls waiting; /* its open calls, between steps */
    struct pz_task_place place;      /* It has no root until stacks are sampled. */
    PyObject *request;               /* that was open as it was spawned (request.h), or NULL */
    struct pz_task_step *parked;     /* the innermost step that a greenlet was left in, or NULL */
} pz_task_state;

/* Call this once, as the module loads. Returns false with an exception. */
bool pz_task_states_ready(void);

/* None of the rest raises. Those that return an object give a new reference, or NULL. */

/* The state has a new task id. */
pz_task_state *pz_task_state_new(void);

pz_task_state *pz_task_state_find(PyObject *task);

/* Makes `state` the task's. Returns false if the task will not take it. */
bool pz_task_state_attach(PyObject *task, pz_task_state *state);

pz_task_state *pz_task_state_find_or_make(PyObject *task);

/* The task call must begin before the task's other calls are on the thread. */
void pz_task_call_begin(pz_task_state *state);
void pz_task_call_end(pz_task_state *state, enum pz_status status);

bool pz_task_call_is_innermost(const pz_task_state *state);

#endif
