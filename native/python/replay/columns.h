/* Turns an array of structures into an array for each field. Most fields of a batch of calls have
 * one value throughout, and those are not copied. */
#ifndef PZ_COLUMNS_H
#define PZ_COLUMNS_H

#include <Python.h>

PyObject *pz_py_columns(PyObject *module, PyObject *args);

#endif
