/* The module's function that saves the last frames. */
#ifndef PZ_PYTHON_SAVING_H
#define PZ_PYTHON_SAVING_H

#include <Python.h>

/* Returns the errno or 0, and the problem. */
PyObject *pz_py_save_frames(PyObject *module, PyObject *args);

#endif
