/* Sees each step of a task on the standard event loop, and takes the task's open calls off the
 * thread between steps. perfzone/integrations/tasks.py puts the hooks in place.
 *
 * A step that opens no zone, in a task that has none open, writes nothing.
 */
#ifndef PZ_TASKS_H
#define PZ_TASKS_H

#include <Python.h>

#include "record/private.h"

bool pz_task_types_ready(void);

bool pz_is_in_step(void);

/* Before the first edge of a step. False if the thread is in none. */
bool pz_enter_current_step(void);

/* For another event loop. Leaves `task` alone if asyncio has no current one. */
void pz_describe_current_task(struct pz_task *task);

/* step_hook(Handle._run, task_types) and spawn_hook(BaseEventLoop.create_task) */
PyObject *pz_py_step_hook(PyObject *module, PyObject *args);
PyObject *pz_py_spawn_hook(PyObject *module, PyObject *original);

/* adopt_step(task) stands in for the hook in a step that is already running; None ends that. */
PyObject *pz_py_adopt_step(PyObject *module, PyObject *task);

#endif
