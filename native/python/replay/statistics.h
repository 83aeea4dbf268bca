/* The functions of native/statistics, for Python. src/perfzone/_replay.pyi says what they do. */
#ifndef PZ_PY_STATISTICS_H
#define PZ_PY_STATISTICS_H

#include <Python.h>

/* Adds them and their constants to the module. Returns -1 on failure. */
int pz_py_add_statistics(PyObject *module);

#endif
