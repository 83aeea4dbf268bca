/* Encodes and checks Python strings, and adds to the extension's caches. */

#include "python/marks/text.h"

#include "allocations/own.h"

PyObject *pz_encode(PyObject *string, struct pz_text *text)
{
    if (PyUnicode_IS_COMPACT_ASCII(string)) {
        *text = (struct pz_text){PyUnicode_DATA(string), (size_t)PyUnicode_GET_LENGTH(string)};
        return Py_NewRef(string);
    }
    PZ_OWN_ALLOCATIONS;
    PyObject *bytes = PyUnicode_AsEncodedString(string, "utf-8", "surrogatepass");
    if (bytes)
        *text = (struct pz_text){PyBytes_AS_STRING(bytes), (size_t)PyBytes_GET_SIZE(bytes)};
    return bytes;
}

PyObject *pz_checked_name(PyObject *name, const char *what)
{
    if (!PyUnicode_Check(name))
        return PyErr_Format(PyExc_TypeError, "%s must be a str, not %.100s", what,
                            Py_TYPE(name)->tp_name);
    if (!PyUnicode_GetLength(name))
        return PyErr_Format(PyExc_ValueError, "%s must not be empty", what);
    return PyUnicode_FromObject(name);
}

void *pz_cache_add_copy(struct pz_set *set, const void *item, size_t size, size_t limit)
{
    void *copy = malloc(size);
    if (!copy)
        return NULL;
    memcpy(copy, item, size);
#ifdef Py_GIL_DISABLED
    static PyMutex mutex;
    PyMutex_Lock(&mutex);
#endif
    bool added = false;
    if (set->count < limit)
        added = pz_set_add(set, copy);
#ifdef Py_GIL_DISABLED
    PyMutex_Unlock(&mutex);
#endif
    if (!added) {
        free(copy);
        return NULL;
    }
    return copy;
}
