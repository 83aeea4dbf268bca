/* _replay.routes(): adds up a service's requests by their route. */
#ifndef PZ_PYTHON_ROUTES_H
#define PZ_PYTHON_ROUTES_H

#include <Python.h>

PyObject *pz_py_routes(PyObject *module, PyObject *args);

#endif
