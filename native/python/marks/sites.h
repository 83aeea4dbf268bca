/* pz.zone(): finds the zone for a name at the calling place, without allocating. */
#ifndef PZ_SITES_H
#define PZ_SITES_H

#include <Python.h>

PyObject *pz_py_zone(PyObject *module, PyObject *const *args, Py_ssize_t count, PyObject *keys);

/* zone_at(name, file, line, /, **tags) */
PyObject *pz_py_zone_at(PyObject *module, PyObject *const *args, Py_ssize_t count, PyObject *keys);

#endif
