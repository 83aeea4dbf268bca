/* Converts Python objects to the recorder's values, for tags, counts and attributes. */
#ifndef PZ_VALUES_H
#define PZ_VALUES_H

#include "python/marks/text.h"

/* A value, together with the object that keeps its text alive. */
struct pz_held_value {
    struct pz_value value;
    PyObject *text_owner; /* a reference, or NULL if the value is not text */
};

/* Fills `held` from a key and an object. It raises TypeError, naming the key, and returns false,
 * unless `object` is an int, float, str or bool, or stands for one as a NumPy scalar does. `what`
 * starts the message, and is "tag" or the like. */
bool pz_hold_value(struct pz_held_value *held, PyObject *key, PyObject *object, const char *what);

/* A key that has been registered with the recorder. */
struct pz_known_key {
    uint64_t hash;
    PyObject *string;
    uint32_t id;
};

/* The set of those, which is declared here so that pz_hold_small_int() can be inlined. */
extern PZ_HIDDEN struct pz_set pz_known_keys;

PZ_INLINE bool pz_key_is_same_object(const void *item, const void *string)
{
    return ((const struct pz_known_key *)item)->string == string;
}

/* The fast path of pz_hold_value(), for the usual tag: a known key, and an int that fits one of
 * CPython's internal digits. It returns false for any other, and never raises. */
PZ_INLINE bool pz_hold_small_int(struct pz_held_value *held, PyObject *key, PyObject *object)
{
    if (!PyLong_CheckExact(object) || !PyUnicode_CheckExact(key))
        return false;
#if PZ_PUBLIC_API_ONLY
    int overflow;
    int64_t value = PyLong_AsLongLongAndOverflow(object, &overflow);
    bool is_small = !overflow;
#elif PY_VERSION_HEX >= 0x030c0000
    PyLongObject *number = (PyLongObject *)object;
    bool is_small = PyUnstable_Long_IsCompact(number);
    int64_t value = is_small ? PyUnstable_Long_CompactValue(number) : 0;
#else
    PyLongObject *number = (PyLongObject *)object;
    bool is_small = Py_SIZE(number) == 0 || Py_SIZE(number) == 1;
    int64_t value = Py_SIZE(number) == 1 ? number->ob_digit[0] : 0;
#endif
    const struct pz_known_key *known =
        is_small ? pz_set_find(&pz_known_keys, pz_hash(key), pz_key_is_same_object, key) : NULL;
    if (known)
        *held = (struct pz_held_value){{known->id, PZ_INT, (uint64_t)value, NULL}, NULL};
    return known != NULL;
}

/* Returns the value as a new Python object. */
PyObject *pz_value_to_object(const struct pz_value *value);

/* pz.tag(), pz.count() and pz.set_attrs() */
PyObject *pz_py_tag(PyObject *module, PyObject *const *args, Py_ssize_t count, PyObject *keys);
PyObject *pz_py_count(PyObject *module, PyObject *const *args, Py_ssize_t count);
PyObject *pz_py_set_attrs(PyObject *module, PyObject *const *args, Py_ssize_t count,
                          PyObject *keys);

#endif
