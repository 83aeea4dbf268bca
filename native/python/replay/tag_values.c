/* Converts values, tallies and classifiers between C and Python. */

#include "python/replay/tag_values.h"

#include "python/replay/job.h"
#include "python/replay/objects.h"

typedef unsigned long long ulonglong; /* Py_BuildValue's K */

static PyObject *value_object(struct pz_own_value value)
{
    switch (value.type) {
    case PZ_BOOL:
        return PyBool_FromLong((long)value.bits);
    case PZ_INT:
        return PyLong_FromLongLong((long long)value.bits);
    case PZ_UINT:
        return PyLong_FromUnsignedLongLong(value.bits);
    case PZ_FLOAT:
        return PyFloat_FromDouble(pz_as_double(value));
    default:
        return PyBytes_FromStringAndSize((const char *)value.text, value.size);
    }
}

/* ---- Tallies ---- */

static struct pz_tally *tally_of(PyObject *self) { return &((struct pz_py_tally *)self)->tally; }

static void free_tally(PyObject *self)
{
    pz_tally_free(tally_of(self));
    Py_TYPE(self)->tp_free(self);
}

static PyObject *absorb(PyObject *self, PyObject *later)
{
    if (!Py_IS_TYPE(later, &pz_tally_type) || later == self)
        return PyErr_Format(PyExc_TypeError, "a tally absorbs only another tally");
    if (!pz_tally_absorb(tally_of(self), tally_of(later)))
        return PyErr_NoMemory();
    Py_RETURN_NONE;
}

static PyObject *entry_at(const void *from, size_t index)
{
    const struct pz_tally *tally = from;
    struct pz_own_value value = pz_value_set_at(&tally->values, index);
    const struct pz_weight *weight = &pz_vector_at(&tally->weights, struct pz_weight, index);
    bool is_range = tally->dropped_bits && pz_is_number(value);
    PyObject *low = value_object(is_range ? pz_of_double(weight->low) : value);
    return Py_BuildValue("NdKKK", low, weight->high, (ulonglong)weight->calls,
                         (ulonglong)weight->ns, (ulonglong)weight->first);
}

static PyObject *contents(PyObject *self, PyObject *Py_UNUSED(nothing))
{
    const struct pz_tally *tally = tally_of(self);
    PyObject *entries = pz_list_of(tally->weights.count, entry_at, tally);
    return Py_BuildValue("NNN", entries, PyBool_FromLong(tally->dropped_bits),
                         PyBool_FromLong(tally->has_forgotten));
}

static PyMethodDef tally_methods[] = {
    {"absorb", absorb, METH_O, NULL},
    {"contents", contents, METH_NOARGS, NULL},
    {0},
};

PyTypeObject pz_tally_type = {
    .ob_base = {PyObject_HEAD_INIT(NULL) 0},
    .tp_name = "perfzone._replay.Tally",
    .tp_basicsize = sizeof(struct pz_py_tally),
    .tp_flags = Py_TPFLAGS_DEFAULT,
    .tp_new = PyType_GenericNew,
    .tp_dealloc = free_tally,
    .tp_methods = tally_methods,
};

/* ---- Classifiers ---- */

/* Replay runs without the GIL, so an exception stays set until it has stopped. */
static int ask(struct pz_classifier *classifier, struct pz_own_value value)
{
    PyGILState_STATE state = PyGILState_Ensure();
    PyObject *answer = NULL;
    if (!PyErr_Occurred())
        answer = PyObject_CallFunction(((struct pz_py_classifier *)classifier)->ask, "N",
                                       value_object(value));
    long label = answer ? PyLong_AsLong(answer) : -1;
    Py_XDECREF(answer);
    PyGILState_Release(state);
    return label < 0 ? -1 : (uint8_t)label;
}

/* `words` is room for the text. */
static bool parse_value(PyObject *given, struct pz_own_value *value, struct pz_vector *words)
{
    if (PyBytes_Check(given)) {
        size_t size = (size_t)PyBytes_GET_SIZE(given), count = size / 8 + 1;
        words->count = 0;
        uint64_t *text = pz_vector_extend(words, sizeof *text, count);
        if (!text)
            return pz_job_out_of_memory();
        text[count - 1] = 0;
        memcpy(text, PyBytes_AS_STRING(given), size);
        *value = (struct pz_own_value){.type = PZ_TEXT, .size = (uint32_t)size, .text = text};
    } else if (PyFloat_Check(given)) {
        *value = pz_of_double(PyFloat_AS_DOUBLE(given));
    } else if (PyBool_Check(given)) {
        *value = (struct pz_own_value){.type = PZ_BOOL, .bits = given == Py_True};
    } else {
        int overflow = 0;
        long long number = PyLong_AsLongLongAndOverflow(given, &overflow);
        *value = (struct pz_own_value){.type = PZ_INT, .bits = (uint64_t)number};
        if (overflow)
            *value =
                (struct pz_own_value){.type = PZ_UINT, .bits = PyLong_AsUnsignedLongLong(given)};
    }
    return !PyErr_Occurred();
}

static bool list_values(struct pz_classifier *classifier, PyObject *listed)
{
    struct pz_vector words = {0};
    bool ok = true;
    for (Py_ssize_t at = 0; ok && at < PyTuple_GET_SIZE(listed); at++) {
        PyObject *given;
        uint8_t label;
        struct pz_own_value value;
        ok = PyArg_ParseTuple(PyTuple_GET_ITEM(listed, at), "Ob", &given, &label) &&
             parse_value(given, &value, &words);
        if (ok && !pz_classifier_list(classifier, value, label))
            ok = pz_job_out_of_memory();
    }
    pz_vector_free(&words);
    return ok;
}

bool pz_py_parse_classifier(struct pz_py_classifier *parsed, PyObject *given)
{
    struct pz_classifier *classifier = &parsed->classifier;
    PyObject *listed;
    Py_ssize_t bound_bytes, label_count;
    if (!PyArg_ParseTuple(given, "OO!y#y#b", &parsed->ask, &PyTuple_Type, &listed,
                          &classifier->bounds, &bound_bytes, &classifier->number_labels,
                          &label_count, &classifier->text_label))
        return false;
    classifier->ask = ask;
    classifier->bound_count = (size_t)bound_bytes / sizeof *classifier->bounds;
    if ((size_t)label_count != classifier->bound_count + 1) {
        PyErr_SetString(PyExc_TypeError, "numbers need one more label than there are bounds");
        return false;
    }
    return list_values(classifier, listed);
}
