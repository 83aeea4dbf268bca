/* Python strings as bytes for the recorder, and as keys of the extension's caches. */
#ifndef PZ_MARKS_TEXT_H
#define PZ_MARKS_TEXT_H

#include <Python.h>

#include "record/private.h"
#include "support/set.h"

/* Returns a new reference that keeps `text` valid, or NULL. Lone surrogates are kept. */
PyObject *pz_encode(PyObject *string, struct pz_text *text);

/* A new reference to `name` as an exact, non-empty str. `what` starts the error message. */
PyObject *pz_checked_name(PyObject *name, const char *what);

/* Of an exact str. */
PZ_INLINE uint64_t pz_hash(PyObject *string)
{
    Py_hash_t hash = pz_load(&((PyASCIIObject *)string)->hash);
    return (uint64_t)(pz_likely(hash != -1) ? hash : PyObject_Hash(string));
}

PZ_INLINE uint64_t pz_hash_address(const void *address)
{
    return (uintptr_t)address * 0x9e3779b97f4a7c15u >> 32;
}

PZ_INLINE bool pz_same_string(PyObject *a, PyObject *b)
{
    return pz_likely(a == b) || !PyUnicode_Compare(a, b);
}

/* Adds to a set that other threads may be adding to. False if it already has `limit` items. */
bool pz_cache_add(struct pz_set *set, void *item, size_t limit);

#endif
