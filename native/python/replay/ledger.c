/* Lets Python add up the history's rows with replay/ledger.h. */

#include "python/replay/ledger.h"

#include "python/frame_report.h"
#include "python/replay/objects.h"
#include "replay/ledger.h"

typedef struct {
    PyObject_HEAD
    struct pz_ledger ledger;
} ledger_object;

static struct pz_ledger *ledger_of(PyObject *self) { return &((ledger_object *)self)->ledger; }

static void free_ledger(PyObject *self)
{
    pz_ledger_free(ledger_of(self));
    PyObject_Free(self);
}

static struct pz_renumbering renumbering_in(const Py_buffer *buffer)
{
    return (struct pz_renumbering){buffer->buf, (size_t)buffer->len / sizeof(int32_t)};
}

static PyObject *add(PyObject *self, PyObject *args)
{
    Py_buffer rows, groups, subjects;
    int removes;
    if (!PyArg_ParseTuple(args, "y*y*y*p", &rows, &groups, &subjects, &removes))
        return NULL;
    struct pz_varints from = {.at = rows.buf, .end = (const uint8_t *)rows.buf + rows.len};
    enum pz_ledger_status status = pz_ledger_add(ledger_of(self), from, renumbering_in(&groups),
                                                 renumbering_in(&subjects), removes);
    PyBuffer_Release(&rows);
    PyBuffer_Release(&groups);
    PyBuffer_Release(&subjects);
    if (status == PZ_LEDGER_OUT_OF_MEMORY)
        return PyErr_NoMemory();
    if (status == PZ_LEDGER_DAMAGED)
        return PyErr_Format(PyExc_ValueError, "the history's totals are damaged");
    Py_RETURN_NONE;
}

static PyObject *write_rows(PyObject *self, PyObject *Py_UNUSED(nothing))
{
    struct pz_bytes rows = {0};
    pz_ledger_write(ledger_of(self), &rows);
    PyObject *result = rows.failed ? PyErr_NoMemory() : pz_bytes_of(&rows.held, 1);
    pz_vector_free(&rows.held);
    return result;
}

static const struct pz_ledger_row *row_in(const void *ledger, size_t at)
{
    return pz_vector_at(&((const struct pz_ledger *)ledger)->rows, struct pz_ledger_row *, at);
}

static PyObject *key_at(const void *ledger, size_t at)
{
    const struct pz_ledger_row *row = row_in(ledger, at);
    return Py_BuildValue("IIK", row->group, row->subject,
                         (unsigned long long)row->durations.total_ns);
}

static PyObject *row_at(const void *ledger, size_t at)
{
    const struct pz_ledger_row *row = row_in(ledger, at);
    return Py_BuildValue("IINN", row->group, row->subject,
                         pz_list_of(row->width, pz_word_at, row->sums),
                         pz_durations_object(&row->durations));
}

static PyObject *list_keys(PyObject *self, PyObject *Py_UNUSED(nothing))
{
    return pz_list_of(ledger_of(self)->rows.count, key_at, ledger_of(self));
}

static PyObject *list_rows(PyObject *self, PyObject *Py_UNUSED(nothing))
{
    return pz_list_of(ledger_of(self)->rows.count, row_at, ledger_of(self));
}

static PyMethodDef methods[] = {
    {"add", add, METH_VARARGS, NULL},
    {"write", write_rows, METH_NOARGS, NULL},
    {"outline", list_keys, METH_NOARGS, NULL},
    {"rows", list_rows, METH_NOARGS, NULL},
    {0},
};

PyTypeObject pz_ledger_type = {
    .ob_base = {PyObject_HEAD_INIT(NULL) 0},
    .tp_name = "perfzone._replay.Ledger",
    .tp_basicsize = sizeof(ledger_object),
    .tp_flags = Py_TPFLAGS_DEFAULT,
    .tp_new = PyType_GenericNew,
    .tp_dealloc = free_ledger,
    .tp_methods = methods,
};
