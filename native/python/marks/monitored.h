/* Callbacks for sys.monitoring, with which a function is a zone with no wrapper around it.
 * perfzone/instrument/monitoring.py appends a zone constant to the function's code: a tuple that
 * starts with the zone. */
#ifndef PZ_MONITORED_H
#define PZ_MONITORED_H

#include <Python.h>
#include <stdbool.h>

/* before_code(callback) has callback(code, constant) called as any code object is made that has a
 * zone constant anywhere among its constants, so that a copy of a zone's code stays a zone. It
 * returns whether that could be arranged, which it cannot before 3.13. */
PyObject *pz_py_before_code(PyObject *module, PyObject *callback);

/* Adds on_start, on_return and on_unwind to the module. Returns false with an exception. */
bool pz_add_monitors(PyObject *module);

#endif
