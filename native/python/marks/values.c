/* Checks and converts the values of tags, counts and attributes, and records them. */

#include "python/marks/values.h"

#include "allocations/own.h"
#include "python/marks/execution_context.h"
#include "python/marks/own_memory.h"

/* Keys have their own limit, so that keys made at run time cannot crowd out zone names. */
enum { MAX_KEYS = 16384 };

struct pz_set pz_known_keys;

static bool key_matches(const void *item, const void *wanted)
{
    return pz_same_string(((const struct pz_known_key *)item)->string,
                          (PyObject *)(uintptr_t)wanted);
}

/* Registers a key with the recorder, and caches its id. Past the limit it warns instead, and leaves
 * `*id` alone. Returns false with an exception. */
static PZ_NOINLINE bool add_key(PyObject *string, uint32_t *id)
{
    struct pz_text text;
    PyObject *owner = pz_encode(string, &text);
    if (!owner)
        return false;
    if (pz_load(&pz_known_keys.count) >= MAX_KEYS) {
        pz_private_too_many_names(text);
    } else {
        struct pz_overhead overhead = pz_private_overhead_begin();
        *id = pz_private_string(text);
        struct pz_known_key key = {pz_hash(string), string, *id};
        if (pz_cache_add_copy(&pz_known_keys, &key, sizeof key, MAX_KEYS))
            Py_INCREF(string);
        pz_private_overhead_end(overhead);
    }
    Py_DECREF(owner);
    return true;
}

/* Sets `*id` to the recorder's id for a key, or to 0 past the limit. Returns false with an
 * exception. */
static bool find_or_add_key(PyObject *string, uint32_t *id)
{
    if (pz_unlikely(!PyUnicode_CheckExact(string))) {
        PyObject *exact = PyUnicode_FromObject(string);
        if (!exact)
            return false;
        bool found = find_or_add_key(exact, id);
        Py_DECREF(exact);
        return found;
    }
    const struct pz_known_key *key =
        pz_set_find(&pz_known_keys, pz_hash(string), key_matches, string);
    if (key) {
        *id = key->id;
        return true;
    }
    *id = 0;
    return add_key(string, id);
}

/* Each of the hold_ functions fills in all of `held` but its key, or returns false with an
 * exception. */

static bool hold_text(struct pz_held_value *held, PyObject *string)
{
    struct pz_text text;
    held->text_owner = pz_encode(string, &text);
    if (!held->text_owner)
        return false;
    held->value = (struct pz_value){held->value.key, PZ_TEXT, text.size, text.bytes};
    return true;
}

/* For an int that does not fit an int64_t. One that does not fit a uint64_t either is kept as text,
 * in hexadecimal if it is too long for str(). */
static PZ_NOINLINE bool hold_large_int(struct pz_held_value *held, PyObject *number)
{
    held->value.type = PZ_UINT;
    held->value.bits = PyLong_AsUnsignedLongLong(number);
    if (!PyErr_Occurred())
        return true;
    PyErr_Clear();
    PyObject *string = PyNumber_ToBase(number, 10);
    if (!string) {
        PyErr_Clear();
        string = PyNumber_ToBase(number, 16);
    }
    if (!string)
        return false;
    bool is_held = hold_text(held, string);
    Py_DECREF(string);
    return is_held;
}

static bool is_plain(PyObject *object)
{
    return PyLong_Check(object) || PyUnicode_Check(object) || PyFloat_Check(object);
}

static bool hold_plain(struct pz_held_value *held, PyObject *object)
{
    if (PyLong_Check(object)) {
        int overflow;
        held->value.type = PyBool_Check(object) ? PZ_BOOL : PZ_INT;
        held->value.bits = (uint64_t)PyLong_AsLongLongAndOverflow(object, &overflow);
        if (overflow)
            return hold_large_int(held, object);
        return true;
    }
    if (PyUnicode_Check(object))
        return hold_text(held, object);
    double number = PyFloat_AS_DOUBLE(object);
    held->value.type = PZ_FLOAT;
    memcpy(&held->value.bits, &number, sizeof number);
    return true;
}

/* Whether the object is a NumPy scalar other than a datetime64 or a timedelta64. It goes by the
 * type, since tensors have item() too, and theirs can wait for a device. */
static bool is_numpy_scalar(PyObject *object)
{
    for (PyTypeObject *type = Py_TYPE(object); type; type = type->tp_base)
        if (strcmp(type->tp_name, "numpy.generic") == 0)
            return !strstr(Py_TYPE(object)->tp_name, "time");
    return false;
}

/* Converts a NumPy scalar, and refuses anything else. */
static PZ_NOINLINE bool hold_other(struct pz_held_value *held, PyObject *key, PyObject *object,
                                   const char *what)
{
    PZ_OWN_ALLOCATIONS;
    PyObject *item =
        is_numpy_scalar(object) ? PyObject_CallMethod(object, "item", NULL) : Py_NewRef(object);
    if (!item)
        return false;
    bool is_held = false;
    if (is_plain(item))
        is_held = hold_plain(held, item);
    else
        PyErr_Format(PyExc_TypeError,
                     "%s %R must be an int, float, str or bool, not %.100s; convert it first", what,
                     key, Py_TYPE(object)->tp_name);
    Py_DECREF(item);
    return is_held;
}

bool pz_hold_value(struct pz_held_value *held, PyObject *key, PyObject *object, const char *what)
{
    held->text_owner = NULL;
    if (!find_or_add_key(key, &held->value.key))
        return false;
    return is_plain(object) ? hold_plain(held, object) : hold_other(held, key, object, what);
}

PyObject *pz_value_to_object(const struct pz_value *value)
{
    double number;
    switch (value->type) {
    case PZ_BOOL:
        return PyBool_FromLong((long)value->bits);
    case PZ_INT:
        return PyLong_FromLongLong((long long)value->bits);
    case PZ_UINT:
        return PyLong_FromUnsignedLongLong(value->bits);
    case PZ_TEXT:
        return PyUnicode_DecodeUTF8(value->text, (Py_ssize_t)value->bits, "surrogatepass");
    default:
        memcpy(&number, &value->bits, sizeof number);
        return PyFloat_FromDouble(number);
    }
}

/* Holds one keyword of tag() or set_attrs(). None asks for an attribute to be removed. */
PZ_INLINE bool hold_keyword(struct pz_held_value *held, PyObject *key, PyObject *object,
                            enum pz_kind kind)
{
    if (kind != PZ_ATTR)
        return pz_hold_value(held, key, object, "tag");
    if (object != Py_None)
        return pz_hold_value(held, key, object, "attribute");
    *held = (struct pz_held_value){.value.type = PZ_NONE};
    return find_or_add_key(key, &held->value.key);
}

/* Records a vectorcall's keywords as PZ_TAG or as PZ_ATTR. Every value is checked before any is
 * recorded. */
static PyObject *record_keywords(PyObject *const *values, PyObject *keys, enum pz_kind kind)
{
    struct pz_held_value on_stack[8];
    struct pz_held_value *held = on_stack;
    size_t count = keys ? (size_t)PyTuple_GET_SIZE(keys) : 0;
    if (count > pz_length(on_stack)) {
        held = pz_own_memory(count * sizeof *held);
        if (!held)
            return PyErr_NoMemory();
    }
    size_t ready = 0;
    for (; ready < count; ready++)
        if (!hold_keyword(&held[ready], PyTuple_GET_ITEM(keys, ready), values[ready], kind))
            break;
    bool all_valid = ready == count;
    for (size_t at = 0; at < ready; at++) {
        if (all_valid && kind == PZ_ATTR)
            pz_private_set_attr(&held[at].value);
        else if (all_valid)
            pz_private_annotate(kind, &held[at].value);
        Py_XDECREF(held[at].text_owner);
    }
    if (held != on_stack)
        PyMem_Free(held);
    return all_valid ? Py_NewRef(Py_None) : NULL;
}

PyObject *pz_py_tag(PyObject *Py_UNUSED(module), PyObject *const *args, Py_ssize_t count,
                    PyObject *keys)
{
    if (count)
        return PyErr_Format(PyExc_TypeError, "tag() takes keywords only, as in tag(size=3)");
    pz_ensure_context_synced(pz_thread_state());
    return record_keywords(args, keys, PZ_TAG);
}

PyObject *pz_py_set_attrs(PyObject *Py_UNUSED(module), PyObject *const *args, Py_ssize_t count,
                          PyObject *keys)
{
    if (count)
        return PyErr_Format(PyExc_TypeError,
                            "set_attrs() takes keywords only, as in set_attrs(trial=3)");
    return record_keywords(args, keys, PZ_ATTR);
}

PyObject *pz_py_count(PyObject *Py_UNUSED(module), PyObject *const *args, Py_ssize_t count)
{
    if (count < 1 || count > 2)
        return PyErr_Format(PyExc_TypeError,
                            "count() takes a name and an amount, as in count(\"edges\", 12)");
    PyObject *key = pz_checked_name(args[0], "a count's name");
    if (!key)
        return NULL;
    /* The default amount is 1, which True gives without the making of an int. */
    PyObject *amount = count == 2 ? args[1] : Py_True;
    struct pz_held_value held = {0};
    bool numeric = pz_hold_value(&held, key, amount, "count") && held.value.type != PZ_TEXT;
    if (numeric) {
        if (held.value.type == PZ_BOOL)
            held.value.type = PZ_INT;
        pz_ensure_context_synced(pz_thread_state());
        pz_private_annotate(PZ_COUNT, &held.value);
    } else if (!PyErr_Occurred() || PyErr_ExceptionMatches(PyExc_TypeError)) {
        /* An int can get here only by being so large that it was held as text. */
        PyErr_Format(PyLong_Check(amount) ? PyExc_OverflowError : PyExc_TypeError,
                     "count %R must be a float or an int of up to 64 bits, not this %.100s", key,
                     Py_TYPE(amount)->tp_name);
    }
    Py_XDECREF(held.text_owner);
    Py_DECREF(key);
    return numeric ? Py_NewRef(Py_None) : NULL;
}
