/* Keeps a span's attributes, and applies the rule for each. */

#include "python/marks/span_attributes.h"

#include "python/compatibility.h"
#include "support/secret_names.h"

/* A span that lives long must not gather attributes without end. The SDK has the same limit. */
enum { MAX_ATTRIBUTES = 128 };

/* Whether the text could be a URL with a query or a password, or a token. */
static bool may_be_private(const struct pz_value *value)
{
    if (value->type != PZ_TEXT)
        return false;
    return memchr(value->text, '?', value->bits) || memchr(value->text, '@', value->bits) ||
           pz_is_known_token((struct pz_span){value->text, value->text + value->bits});
}

static bool tag_as_it_is(pz_span_object *span, PyObject *key, PyObject *value)
{
    if (!PyUnicode_Check(value) && !PyLong_Check(value) && !PyFloat_Check(value))
        return true;
    struct pz_held_value held;
    if (!pz_hold_value(&held, key, value, "tag"))
        return false;
    if (!may_be_private(&held.value)) {
        pz_call_handle_tag((pz_call_handle *)span->handle, held);
        return true;
    }
    Py_DECREF(held.text_owner);
    return pz_succeeded(PyObject_CallMethod((PyObject *)span, "_tag_masked", "OO", key, value));
}

static bool apply_rule(pz_span_object *span, PyObject *key, PyObject *value)
{
    if (!span->handle || !span->rules || !PyUnicode_Check(key))
        return true;
    PyObject *rule = PyObject_GetItem(span->rules, key);
    if (!rule)
        return false;
    bool is_applied = true;
    if (rule == Py_True)
        is_applied = tag_as_it_is(span, key, value);
    else if (rule != Py_None)
        is_applied = pz_succeeded(PyObject_CallFunctionObjArgs(rule, span, value, NULL));
    Py_DECREF(rule);
    return is_applied;
}

bool pz_span_apply_rules(pz_span_object *span, PyObject *attributes)
{
    PyObject *key, *value;
    for (Py_ssize_t at = 0; PyDict_Next(attributes, &at, &key, &value);)
        if (!apply_rule(span, key, value))
            return false;
    return true;
}

/* Returns the span's own dict, borrowed, or NULL with an exception. */
static PyObject *kept_attributes(pz_span_object *span)
{
    if (!span->has_started)
        return PyErr_Format(PyExc_RuntimeError, "use start_as_current_span() in a `with`");
    Py_BEGIN_CRITICAL_SECTION(span);
    if (!span->attributes)
        span->attributes = PyDict_New();
    Py_END_CRITICAL_SECTION();
    return span->attributes;
}

PyObject *pz_as_new_dict(PyObject *mapping)
{
    if (PyDict_CheckExact(mapping))
        return PyDict_Copy(mapping);
    return PyObject_CallOneArg((PyObject *)&PyDict_Type, mapping);
}

PyObject *pz_span_set_attribute(PyObject *self, PyObject *const *args, Py_ssize_t count,
                                PyObject *keys)
{
    if (count != 2 || keys) {
        PyObject *method = PyObject_GetAttrString(self, "_set_attribute_by_keyword");
        PyObject *result = method ? PyObject_Vectorcall(method, args, (size_t)count, keys) : NULL;
        Py_XDECREF(method);
        return result;
    }
    pz_span_object *span = (pz_span_object *)self;
    PyObject *kept = kept_attributes(span);
    if (!kept)
        return NULL;
    bool has_room = PyUnicode_Check(args[0]) && PyDict_GET_SIZE(kept) < MAX_ATTRIBUTES;
    if (has_room && PyDict_SetItem(kept, args[0], args[1]) < 0)
        return NULL;
    return apply_rule(span, args[0], args[1]) ? Py_NewRef(Py_None) : NULL;
}

/* A rule may look at other attributes, so all are kept before any is applied. */
PyObject *pz_span_add_attributes(PyObject *self, PyObject *mapping)
{
    pz_span_object *span = (pz_span_object *)self;
    PyObject *kept = kept_attributes(span);
    PyObject *added = kept ? pz_as_new_dict(mapping) : NULL;
    bool is_kept =
        added && (PyDict_GET_SIZE(kept) >= MAX_ATTRIBUTES || PyDict_Update(kept, added) == 0);
    bool is_applied = is_kept && pz_span_apply_rules(span, added);
    Py_XDECREF(added);
    return is_applied ? Py_NewRef(Py_None) : NULL;
}
