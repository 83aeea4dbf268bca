/* The parts of --zone and --auto that must be in C. perfzone/instrument/functions.py has the rest.
 */
#ifndef PZ_AUTOMATIC_H
#define PZ_AUTOMATIC_H

#include "python/marks/marker.h"
#include "python/marks/zone.h"

/* before_exec(callback) has the callback called with each code object that is about to be executed,
 * as a module or a script is. before_exec(None) stops that. Only the main interpreter is heeded. */
PyObject *pz_py_before_exec(PyObject *module, PyObject *callback);

#if PZ_PUBLIC_API_ONLY
/* set_restorer(callback) has callback(frame, marker) called in place of giving a dropped function
 * its original code back, until the callback clears the marker's code_id. */
PyObject *pz_py_set_restorer(PyObject *module, PyObject *restorer);
#else
/* set_constants(code, constants) replaces co_consts in place, in code that has not begun to run. */
PyObject *pz_py_set_constants(PyObject *module, PyObject *args);
#endif

/* Call this as each call of a zone on trial ends. A zone whose first calls are too short to measure
 * is dropped, and the function that is running gets its original code back. */
void pz_update_trial(const pz_marker *marker, uint64_t key, const PyThreadState *state);

#endif
