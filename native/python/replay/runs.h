/* _replay.runs(): tells which calls ended during some spans of time. */
#ifndef PZ_PYTHON_RUNS_H
#define PZ_PYTHON_RUNS_H

#include <Python.h>

PyObject *pz_py_runs(PyObject *module, PyObject *args);

#endif
