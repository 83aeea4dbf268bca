/* _replay.close_ups(): tells which calls ended during some spans of time. */
#ifndef PZ_PYTHON_CLOSE_UPS_H
#define PZ_PYTHON_CLOSE_UPS_H

#include <Python.h>

PyObject *pz_py_close_ups(PyObject *module, PyObject *args);

#endif
