/* _replay.period(): finds the calls of a span of time. */
#ifndef PZ_PYTHON_PERIOD_H
#define PZ_PYTHON_PERIOD_H

#include <Python.h>

PyObject *pz_py_period(PyObject *module, PyObject *args);
PyObject *pz_py_glance(PyObject *module, PyObject *args);

#endif
