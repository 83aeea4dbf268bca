/* Tags, counts and attributes, from Python objects. */
#ifndef PZ_VALUES_H
#define PZ_VALUES_H

#include "python/marks/text.h"

struct pz_held_value {
    struct pz_value value;
    PyObject *text_owner; /* a reference, or NULL */
};

/* Raises TypeError, naming the key, unless `object` is an int, float, str or bool, or stands for
 * one as a NumPy scalar does. `what` is "tag" or the like. */
bool pz_hold_value(struct pz_held_value *held, PyObject *key, PyObject *object, const char *what);

PyObject *pz_value_to_object(const struct pz_value *value);

PyObject *pz_py_tag(PyObject *module, PyObject *const *args, Py_ssize_t count, PyObject *keys);
PyObject *pz_py_count(PyObject *module, PyObject *const *args, Py_ssize_t count);
PyObject *pz_py_set_attrs(PyObject *module, PyObject *const *args, Py_ssize_t count,
                          PyObject *keys);

#endif
