/* Makes tags of a span's attributes, by the rules that integrations/otel/attributes.py gives it. */
#ifndef PZ_SPAN_ATTRIBUTES_H
#define PZ_SPAN_ATTRIBUTES_H

#include "python/marks/span.h"

/* Drops the result of a call, and returns false if that raised. */
PZ_INLINE bool pz_succeeded(PyObject *result)
{
    Py_XDECREF(result);
    return result != NULL;
}

/* Returns a copy of the mapping, or NULL with an exception. */
PyObject *pz_as_new_dict(PyObject *mapping);

/* `attributes` is a dict that no other code has. Returns false with an exception. */
bool pz_span_apply_rules(pz_span_object *span, PyObject *attributes);

/* The span's methods set_attribute(key, value) and _add_attributes(mapping). */
PyObject *pz_span_set_attribute(PyObject *self, PyObject *const *args, Py_ssize_t count,
                                PyObject *keys);
PyObject *pz_span_add_attributes(PyObject *self, PyObject *mapping);

#endif
