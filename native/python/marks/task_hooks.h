/* Replacements for two methods of asyncio, which see each step of a task on the standard event loop
 * and take the task's open calls off the thread between steps. perfzone/integrations/tasks.py puts
 * them in place. */
#ifndef PZ_TASK_HOOKS_H
#define PZ_TASK_HOOKS_H

#include <Python.h>
#include <stdbool.h>

/* Call this once, as the module loads. Returns false with an exception. */
bool pz_task_hooks_ready(void);

/* step_hook(Handle._run, task_types) and spawn_hook(BaseEventLoop.create_task) each return the
 * replacement for the method that they are given. */
PyObject *pz_py_step_hook(PyObject *module, PyObject *args);
PyObject *pz_py_spawn_hook(PyObject *module, PyObject *original);

/* adopt_step(task) stands in for the hook in a step that was already running when the hook was put
 * in place. adopt_step(None) ends that step. */
PyObject *pz_py_adopt_step(PyObject *module, PyObject *task);

#endif
