/* Turns a struct pz_error from the C library into a Python exception. */
#ifndef PZ_REFUSAL_H
#define PZ_REFUSAL_H

#include <Python.h>

#include "support/error.h"

/* Raises ValueError for a bad option, and otherwise the OSError for the errno. Returns NULL. */
static inline PyObject *pz_raise_refusal(const struct pz_error *error)
{
    PyObject *message = PyUnicode_DecodeFSDefault(error->message);
    if (!message)
        return NULL;
    if (error->number == EINVAL) {
        PyErr_SetObject(PyExc_ValueError, message);
    } else {
        /* Calling OSError gives the subclass for the errno, such as PermissionError. */
        PyObject *exception = PyObject_CallFunction(PyExc_OSError, "iO", error->number, message);
        if (exception)
            PyErr_SetObject((PyObject *)Py_TYPE(exception), exception);
        Py_XDECREF(exception);
    }
    Py_DECREF(message);
    return NULL;
}

#endif
