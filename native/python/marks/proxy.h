/* Makes a zone of a callable that has no Python code of its own to mark, such as a built-in, a
 * functools.lru_cache or a function of Cython's or numba's. */
#ifndef PZ_PROXY_H
#define PZ_PROXY_H

#include <Python.h>

/* A Proxy has the attributes of its target, binds only if that does, and adds no frame. */
extern PyTypeObject pz_proxy_type;

/* proxy(target, callee, marker) makes one that calls `callee`, which is usually the target. The
 * marker is None if the callee is marked itself. */
PyObject *pz_py_proxy(PyObject *module, PyObject *args);

#endif
