/* _replay.census() counts and samples the calls of some zones, and _replay.pick() then makes rows
 * of those that were picked. */
#ifndef PZ_PYTHON_CENSUS_H
#define PZ_PYTHON_CENSUS_H

#include <Python.h>

PyObject *pz_py_census(PyObject *module, PyObject *args);
PyObject *pz_py_pick(PyObject *module, PyObject *args);

#endif
