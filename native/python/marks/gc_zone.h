/* Records each run of Python's garbage collector as a call of a zone named "gc". */
#ifndef PZ_GC_ZONE_H
#define PZ_GC_ZONE_H

#include <Python.h>

/* on_collection(phase, info) is a callback for gc.callbacks. */
PyObject *pz_py_on_collection(PyObject *module, PyObject *const *args, Py_ssize_t count);

#endif
