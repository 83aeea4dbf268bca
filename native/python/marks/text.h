/* Python strings as bytes for the recorder, and as keys of the extension's caches. */
#ifndef PZ_MARKS_TEXT_H
#define PZ_MARKS_TEXT_H

#include "python/marks/versions.h"
#include "record/private.h"
#include "support/set.h"

/* Points `text` at the string's UTF-8, in which lone surrogates are kept. Returns a new reference
 * that keeps `text` valid, or NULL with an exception. */
PyObject *pz_encode(PyObject *string, struct pz_text *text);

/* Returns a new reference to `name` as an exact, non-empty str, or NULL with an exception whose
 * message starts with `what`. */
PyObject *pz_checked_name(PyObject *name, const char *what);

/* Returns the hash that CPython keeps inside an exact str, which is -1 until it is first needed. */
PZ_INLINE Py_hash_t pz_stored_hash(PyObject *string)
{
#if PZ_PUBLIC_API_ONLY
    return PyObject_Hash(string);
#else
    return pz_load(&((PyASCIIObject *)string)->hash);
#endif
}

/* Returns the hash of an exact str. */
PZ_INLINE uint64_t pz_hash(PyObject *string)
{
    Py_hash_t hash = pz_stored_hash(string);
    return (uint64_t)(pz_likely(hash != -1) ? hash : PyObject_Hash(string));
}

/* This is Fibonacci hashing: the factor is 2^64 divided by the golden ratio. */
PZ_INLINE uint64_t pz_hash_address(const void *address)
{
    return (uintptr_t)address * 0x9e3779b97f4a7c15u >> 32;
}

PZ_INLINE bool pz_same_string(PyObject *a, PyObject *b)
{
    return pz_likely(a == b) || PyUnicode_Compare(a, b) == 0;
}

/* Adds a copy of `item` to a set that other threads may be adding to, and returns the copy. Returns
 * NULL if the set already has `limit` items, or if memory has run out. */
void *pz_cache_add_copy(struct pz_set *set, const void *item, size_t size, size_t limit);

#endif
