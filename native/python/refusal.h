/* Raises the library's refusal: ValueError for a bad option, and else an OSError. */
#ifndef PZ_REFUSAL_H
#define PZ_REFUSAL_H

#include <Python.h>

#include "support/error.h"

static inline PyObject *pz_raise_refusal(const struct pz_error *error)
{
    PyObject *message = PyUnicode_DecodeFSDefault(error->message);
    if (message && error->number == EINVAL) {
        PyErr_SetObject(PyExc_ValueError, message);
    } else if (message) {
        PyObject *exception = PyObject_CallFunction(PyExc_OSError, "iO", error->number, message);
        if (exception)
            PyErr_SetObject((PyObject *)Py_TYPE(exception), exception);
        Py_XDECREF(exception);
    }
    Py_XDECREF(message);
    return NULL;
}

#endif
