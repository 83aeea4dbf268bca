/* Tells Python that `perfzone attach` has let go of its recording. */
#ifndef PZ_MARKS_RELEASE_H
#define PZ_MARKS_RELEASE_H

#include <Python.h>

/* call_on_release(function), which may be called only once. */
PyObject *pz_py_call_on_release(PyObject *module, PyObject *function);

#endif
