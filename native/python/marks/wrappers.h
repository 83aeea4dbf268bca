/* The functions that are called by the wrappers and trampolines which perfzone/instrument/
 * generates (see wrappers.py there). */
#ifndef PZ_WRAPPERS_H
#define PZ_WRAPPERS_H

#include <Python.h>

/* begin(zone) begins a call. */
PyObject *pz_py_begin(PyObject *module, PyObject *const *args, Py_ssize_t count);

/* end(zone, result) ends the call, and returns the result. end(zone) ends it with the exception
 * that is being handled. */
PyObject *pz_py_end(PyObject *module, PyObject *const *args, Py_ssize_t count);

/* steps(zone, body) returns the object that runs a generator or coroutine (see steps.h). */
PyObject *pz_py_steps(PyObject *module, PyObject *const *args, Py_ssize_t count);

/* A trampoline makes a function, its body, from the original code. These three cache the body in
 * the zone, so that it need not be made at every call.
 *
 * keep_body(zone, function) offers a body to the cache. begin_body(zone) begins a call as begin()
 * does, and returns the cached body or None. Bodies are cached only from hold_bodies(True) until
 * hold_bodies(False), and never on a free-threaded Python. */
PyObject *pz_py_keep_body(PyObject *module, PyObject *const *args, Py_ssize_t count);
PyObject *pz_py_begin_body(PyObject *module, PyObject *const *args, Py_ssize_t count);
PyObject *pz_py_hold_bodies(PyObject *module, PyObject *wanted);

#endif
