/* Gives Python the rows, the text and the JSON that C programs get. */

#include "python/replay/frame_rows.h"

#include <limits.h>
#include <math.h>

#include "replay/frame_text.h"

/* A report, which borrows the bytes of a RawFrames, and what names its rows. */
struct totals {
    struct pz_frame_report report;
    PyObject *names;       /* maps a string's id to its text */
    PyObject *thread_name; /* a function of a thread's number */
    PyObject *named;       /* a list with the name of each row of the latest tree */
};

/* A converter for "O&", from a RawFrames. */
static int take_report(PyObject *raw, void *into)
{
    struct pz_frame_report *report = into;
    Py_ssize_t row_bytes, span_bytes;
    PyObject *unused;
    if (!PyArg_Parse(raw, "(y#Oy#KO)", &report->rows.items, &row_bytes, &unused,
                     &report->spans.items, &span_bytes, &report->gpu_frames, &unused))
        return 0;
    report->rows.count = (size_t)row_bytes / sizeof(struct pz_frame_row);
    report->spans.count = (size_t)span_bytes / sizeof(struct pz_frame_span);
    return 1;
}

static bool name_row(void *context, pz_row *row, uint32_t id, bool is_thread)
{
    struct totals *totals = context;
    PyObject *number = PyLong_FromUnsignedLong(id);
    if (!number)
        return false;
    PyObject *name = is_thread ? PyObject_CallOneArg(totals->thread_name, number)
                               : PyObject_GetItem(totals->names, number);
    Py_DECREF(number);
    Py_ssize_t size = 0;
    if (name && !PyList_Append(totals->named, name))
        row->name = PyUnicode_AsUTF8AndSize(name, &size);
    Py_XDECREF(name);
    row->name_size_ = (size_t)size;
    return row->name != NULL;
}

/* Returns NULL with an exception set. The caller releases `named` in either case. */
static pz_frame_tree *filtered_tree(struct totals *totals, pz_side side, int depth, double min_ms,
                                    pz_row_order order)
{
    Py_XSETREF(totals->named, PyList_New(0));
    if (!totals->named)
        return NULL;
    pz_frame_tree *whole = pz_tree_of_report(&totals->report, side, name_row, totals);
    pz_frame_tree *tree = whole ? pz_tree_filtered(whole, depth, min_ms, order) : NULL;
    free(whole);
    if (!tree && !PyErr_Occurred())
        PyErr_NoMemory();
    return tree;
}

/* Makes the named tuple without calling its constructor, which is written in Python. */
static PyObject *row_object(PyTypeObject *type, const pz_row *row, PyObject *name)
{
    PyObject *percent = isnan(row->percent) ? Py_NewRef(Py_None) : PyFloat_FromDouble(row->percent);
    PyObject *args = Py_BuildValue("((OiddNO))", name, row->depth, row->ms, row->calls, percent,
                                   row->is_parent ? Py_True : Py_False);
    PyObject *object = args ? PyTuple_Type.tp_new(type, args, NULL) : NULL;
    Py_XDECREF(args);
    return object;
}

static PyObject *rows_object(const pz_frame_tree *tree, PyTypeObject *type, PyObject *named)
{
    PyObject *rows = PyList_New((Py_ssize_t)tree->row_count);
    for (size_t at = 0; rows && at < tree->row_count; at++) {
        const pz_row *row = &tree->rows[at];
        PyObject *object = row_object(type, row, PyList_GET_ITEM(named, row->index));
        if (object)
            PyList_SET_ITEM(rows, (Py_ssize_t)at, object);
        else
            Py_CLEAR(rows);
    }
    return rows;
}

static PyObject *frame_rows(PyObject *Py_UNUSED(module), PyObject *args)
{
    struct totals totals = {0};
    int gpu, depth, order;
    double min_ms;
    PyTypeObject *type;
    if (!PyArg_ParseTuple(args, "O&OOpidiO!", take_report, &totals.report, &totals.names,
                          &totals.thread_name, &gpu, &depth, &min_ms, &order, &PyType_Type, &type))
        return NULL;
    pz_frame_tree *tree = filtered_tree(&totals, gpu ? PZ_GPU_ZONES : PZ_CPU_ZONES, depth, min_ms,
                                        (pz_row_order)order);
    PyObject *result = NULL;
    if (tree)
        result = Py_BuildValue("ndN", (Py_ssize_t)tree->frames, tree->ms,
                               rows_object(tree, type, totals.named));
    free(tree);
    Py_XDECREF(totals.named);
    return result;
}

/* Frees the bytes. */
static PyObject *text_object(struct pz_bytes *bytes)
{
    PyObject *text = bytes->failed ? PyErr_NoMemory()
                                   : PyUnicode_FromStringAndSize(bytes->held.items,
                                                                 (Py_ssize_t)bytes->held.count);
    pz_vector_free(&bytes->held);
    return text;
}

static PyObject *frames_json(PyObject *Py_UNUSED(module), PyObject *args)
{
    struct totals totals = {0};
    if (!PyArg_ParseTuple(args, "O&OO", take_report, &totals.report, &totals.names,
                          &totals.thread_name))
        return NULL;
    pz_frame_tree *cpu = filtered_tree(&totals, PZ_CPU_ZONES, INT_MAX, 0, PZ_AS_FIRST_SEEN);
    pz_frame_tree *gpu =
        cpu ? filtered_tree(&totals, PZ_GPU_ZONES, INT_MAX, 0, PZ_AS_FIRST_SEEN) : NULL;
    PyObject *text = NULL;
    if (gpu) {
        struct pz_bytes out = {0};
        pz_add_trees_json(&out, cpu, gpu);
        text = text_object(&out);
    }
    free(cpu);
    free(gpu);
    Py_XDECREF(totals.named);
    return text;
}

static PyObject *frame_heading(PyObject *Py_UNUSED(module), PyObject *args)
{
    const char *device;
    double ms;
    Py_ssize_t frames;
    if (!PyArg_ParseTuple(args, "sdn", &device, &ms, &frames))
        return NULL;
    struct pz_bytes out = {0};
    pz_add_tree_heading(&out, device, ms, (size_t)frames);
    return text_object(&out);
}

static PyObject *frame_line(PyObject *Py_UNUSED(module), PyObject *args)
{
    const char *label;
    Py_ssize_t cells;
    double ms, percent;
    if (!PyArg_ParseTuple(args, "sndd", &label, &cells, &ms, &percent))
        return NULL;
    struct pz_bytes out = {0};
    pz_add_row_line(&out, label, (size_t)cells, ms, percent);
    return text_object(&out);
}

PyMethodDef pz_frame_row_functions[] = {
    {"frame_rows", frame_rows, METH_VARARGS, NULL},
    {"frames_json", frames_json, METH_VARARGS, NULL},
    {"frame_heading", frame_heading, METH_VARARGS, NULL},
    {"frame_line", frame_line, METH_VARARGS, NULL},
    {0},
};
