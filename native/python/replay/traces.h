/* _replay.trace(): writes one process's part of a trace through Python functions. */
#ifndef PZ_TRACES_H
#define PZ_TRACES_H

#include <Python.h>

PyObject *pz_py_trace(PyObject *module, PyObject *args);

#endif
