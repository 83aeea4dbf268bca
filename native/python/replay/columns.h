/* Turns an array of structures into an array for each field. NumPy takes three times as long, as it
 * goes through all the rows for one field at a time. */
#ifndef PZ_COLUMNS_H
#define PZ_COLUMNS_H

#include <Python.h>

PyObject *pz_py_columns(PyObject *module, PyObject *args);

#endif
