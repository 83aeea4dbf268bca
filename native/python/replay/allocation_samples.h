/* The function of perfzone._replay that lists allocation samples. */
#ifndef PZ_PYTHON_ALLOCATION_SAMPLES_H
#define PZ_PYTHON_ALLOCATION_SAMPLES_H

#include <Python.h>

PyObject *pz_py_allocation_samples(PyObject *module, PyObject *args);

#endif
