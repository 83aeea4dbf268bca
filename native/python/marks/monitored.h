/* Callbacks for sys.monitoring, with which a function is a zone with no wrapper around it.
 * perfzone/_monitoring.py gives its code a last constant, a tuple that starts with the zone. */
#ifndef PZ_MONITORED_H
#define PZ_MONITORED_H

#include <Python.h>
#include <stdbool.h>

/* before_code(callback) has it called with any code that has such a constant anywhere, as it is
 * made, and with that constant. So a copy stays a zone. Returns whether it will be. */
PyObject *pz_py_before_code(PyObject *module, PyObject *callback);

/* Adds on_start, on_return and on_unwind. */
bool pz_add_monitors(PyObject *module);

#endif
