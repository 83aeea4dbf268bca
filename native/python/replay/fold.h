/* The functions of _replay.pyi that go on from one snapshot and end in the next. */
#ifndef PZ_PYTHON_FOLD_H
#define PZ_PYTHON_FOLD_H

#include <Python.h>

PyObject *pz_py_advance(PyObject *module, PyObject *args);
PyObject *pz_py_fold(PyObject *module, PyObject *args);
PyObject *pz_py_cumulative(PyObject *module, PyObject *contents);

#endif
