/* What the wrappers of perfzone/_wrappers.py call. Each takes a zone first. */
#ifndef PZ_WRAPPERS_H
#define PZ_WRAPPERS_H

#include <Python.h>

PyObject *pz_py_begin(PyObject *module, PyObject *const *args, Py_ssize_t count);

/* keep_body(zone, function) offers the function that a trampoline calls, and begin_body(zone) also
 * returns that, or None. Bodies are kept only from hold_bodies(True) until hold_bodies(False). */
PyObject *pz_py_keep_body(PyObject *module, PyObject *const *args, Py_ssize_t count);
PyObject *pz_py_begin_body(PyObject *module, PyObject *const *args, Py_ssize_t count);
PyObject *pz_py_hold_bodies(PyObject *module, PyObject *wanted);

/* Returns the function's result, which it is given. Given none, it ends the call with the
 * exception that is being handled. */
PyObject *pz_py_end(PyObject *module, PyObject *const *args, Py_ssize_t count);

/* steps(zone, body) */
PyObject *pz_py_steps(PyObject *module, PyObject *const *args, Py_ssize_t count);

#endif
