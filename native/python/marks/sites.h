/* pz.zone(), which finds the zone for a name at the call site. Only its first call with that name
 * from that site allocates. */
#ifndef PZ_SITES_H
#define PZ_SITES_H

#include <Python.h>

/* zone(name, /, **tags), or zone(function, /, **tags) as a decorator. */
PyObject *pz_py_zone(PyObject *module, PyObject *const *args, Py_ssize_t count, PyObject *keys);

/* zone_at(name, file, line, /, **tags) makes a zone for a given place, and does not cache it. */
PyObject *pz_py_zone_at(PyObject *module, PyObject *const *args, Py_ssize_t count, PyObject *keys);

#endif
