/* Replacements for methods of event loops and of thread pools. They see each step of a task, and
 * link a new task to the call that spawns it. perfzone/integrations puts them in place, and
 * _marks.pyi says what each is for. */
#ifndef PZ_TASK_HOOKS_H
#define PZ_TASK_HOOKS_H

#include <Python.h>
#include <stdbool.h>

/* Call this once, as the module loads. Returns false with an exception. */
bool pz_add_task_hooks(PyObject *module);

#endif
