/* Tells the library that receives NVTX's and ITT's ranges about the Python code that marks them. */
#ifndef PZ_MARKS_RANGES_H
#define PZ_MARKS_RANGES_H

#include <Python.h>

/* receive_ranges(True) sets the hooks. receive_ranges(False) removes them, and leaves later ranges
 * out. It must come before Python is finalised. */
PyObject *pz_py_receive_ranges(PyObject *module, PyObject *is_on);

#endif
