/* Zones that nobody wrote: the garbage collector's, and the means to add those of --zone and
 * --auto. perfzone/integrations has the rest of each. */
#ifndef PZ_AUTOMATIC_H
#define PZ_AUTOMATIC_H

#include "python/marks/zone.h"

/* A callback for gc.callbacks. */
PyObject *pz_py_on_collection(PyObject *module, PyObject *const *args, Py_ssize_t count);

/* before_exec(callback) has it called with each code object that is about to be executed, as a
 * module or a script is. None stops that. */
PyObject *pz_py_before_exec(PyObject *module, PyObject *callback);

/* set_constants(code, constants), for code that has not begun to run. */
PyObject *pz_py_set_constants(PyObject *module, PyObject *args);

/* Called as each call of a zone on trial ends. A zone whose first calls are too short to measure is
 * dropped, and the function that is running gets its original code back. */
void pz_judge(pz_zone_object *zone, uint64_t key, const PyThreadState *state);

#endif
