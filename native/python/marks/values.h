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

struct pz_known_key {
    uint64_t hash;
    PyObject *string;
    uint32_t id;
};

extern PZ_HIDDEN struct pz_set pz_known_keys;

PZ_INLINE bool pz_is_that_key(const void *item, const void *string)
{
    return ((const struct pz_known_key *)item)->string == string;
}

/* The usual tag, with no call: a known key and an int of one digit. False for any other. */
PZ_INLINE bool pz_hold_small_int(struct pz_held_value *held, PyObject *key, PyObject *object)
{
    if (!PyLong_CheckExact(object) || !PyUnicode_CheckExact(key))
        return false;
    PyLongObject *number = (PyLongObject *)object;
#if PY_VERSION_HEX >= 0x030c0000
    bool is_small = PyUnstable_Long_IsCompact(number);
    int64_t value = is_small ? PyUnstable_Long_CompactValue(number) : 0;
#else
    bool is_small = Py_SIZE(number) == 0 || Py_SIZE(number) == 1;
    int64_t value = Py_SIZE(number) == 1 ? number->ob_digit[0] : 0;
#endif
    const struct pz_known_key *known =
        is_small ? pz_set_find(&pz_known_keys, pz_hash(key), pz_is_that_key, key) : NULL;
    if (known)
        *held = (struct pz_held_value){{known->id, PZ_INT, (uint64_t)value, NULL}, NULL};
    return known;
}

PyObject *pz_value_to_object(const struct pz_value *value);

PyObject *pz_py_tag(PyObject *module, PyObject *const *args, Py_ssize_t count, PyObject *keys);
PyObject *pz_py_count(PyObject *module, PyObject *const *args, Py_ssize_t count);
PyObject *pz_py_set_attrs(PyObject *module, PyObject *const *args, Py_ssize_t count,
                          PyObject *keys);

#endif
