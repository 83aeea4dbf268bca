/* _replay.tune() and _replay.counts(), with which tests steer and watch replay/player.h. */
#ifndef PZ_PYTHON_TUNING_H
#define PZ_PYTHON_TUNING_H

#include <Python.h>

PyObject *pz_py_tune(PyObject *module, PyObject *args);
PyObject *pz_py_counts(PyObject *module, PyObject *nothing);

#endif
