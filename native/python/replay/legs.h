/* _replay.legs(): lists where some calls were, from start to end. */
#ifndef PZ_PYTHON_LEGS_H
#define PZ_PYTHON_LEGS_H

#include <Python.h>

PyObject *pz_py_legs(PyObject *module, PyObject *args);

#endif
