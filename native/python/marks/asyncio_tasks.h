/* Asks asyncio about its tasks. None of these functions raises. */
#ifndef PZ_ASYNCIO_TASKS_H
#define PZ_ASYNCIO_TASKS_H

#include "python/marks/task_state.h"

/* Call this once, as the module loads. Returns false with an exception. */
bool pz_asyncio_tasks_ready(void);

/* Returns a new reference to the task that is running on this thread, or NULL. */
PyObject *pz_running_asyncio_task(void);

/* Copies into the state what it lacks of the task: its name, and its place if stacks are sampled.
 * `task` is NULL for one that starts eagerly, since that runs before create_task() returns it. */
void pz_describe_asyncio_task(pz_task_state *state, PyObject *task);

/* Returns PZ_UNFINISHED, PZ_CANCELLED or else PZ_OK, and keeps any exception that is set. To ask
 * for the task's own exception would keep asyncio from reporting it. */
enum pz_status pz_asyncio_task_status(PyObject *task);

/* Whether the task has a coroutine that has not yet run. */
bool pz_asyncio_task_is_new(PyObject *task);

#endif
