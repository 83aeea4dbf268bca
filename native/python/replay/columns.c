/* Finds which fields of some rows vary, and copies those into columns. */

#include "python/replay/columns.h"

#include "support/vector.h"

enum { ROWS_AT_A_TIME = 128 }; /* So many stay in the CPU's first cache. */

struct rows {
    const char *bytes;
    size_t count, row_bytes;
    const uint8_t *sizes; /* of each field: 4 or 8 */
    size_t fields;
};

/* Sets each bit of `varying`, which is laid out as a row, in which some row differs from the
 * first. */
static void find_varying(struct rows rows, char *restrict varying)
{
    for (size_t row = 1; row < rows.count; row++) {
        const char *bytes = rows.bytes + row * rows.row_bytes;
        for (size_t at = 0; at < rows.row_bytes; at++)
            varying[at] |= bytes[at] ^ rows.bytes[at];
    }
}

/* The column of a field that does not vary has room for one value. */
static PyObject *new_columns(struct rows rows, const char *varying)
{
    static const char none[8];
    PyObject *columns = PyTuple_New((Py_ssize_t)rows.fields);
    for (size_t field = 0; columns && field < rows.fields; field++) {
        size_t size = rows.sizes[field];
        size_t count = memcmp(varying, none, size) ? rows.count : pz_min(rows.count, (size_t)1);
        PyObject *column = PyBytes_FromStringAndSize(NULL, (Py_ssize_t)(count * size));
        if (column)
            PyTuple_SET_ITEM(columns, (Py_ssize_t)field, column);
        else
            Py_CLEAR(columns);
        varying += size;
    }
    return columns;
}

/* This is inlined with a constant `size`, which makes each memcpy one move. */
PZ_INLINE void copy_field(PyObject *column, size_t size, struct rows rows, size_t offset,
                          size_t first)
{
    size_t end = pz_min(first + ROWS_AT_A_TIME, (size_t)PyBytes_GET_SIZE(column) / size);
    char *to = PyBytes_AS_STRING(column);
    for (size_t row = first; row < end; row++)
        memcpy(to + row * size, rows.bytes + row * rows.row_bytes + offset, size);
}

static void fill_columns(PyObject *columns, struct rows rows)
{
    for (size_t first = 0; first < rows.count; first += ROWS_AT_A_TIME) {
        size_t offset = 0;
        for (size_t field = 0; field < rows.fields; field++) {
            if (rows.sizes[field] == 4)
                copy_field(PyTuple_GET_ITEM(columns, field), 4, rows, offset, first);
            else
                copy_field(PyTuple_GET_ITEM(columns, field), 8, rows, offset, first);
            offset += rows.sizes[field];
        }
    }
}

static PyObject *split(struct rows rows, size_t bytes)
{
    for (size_t field = 0; field < rows.fields; field++) {
        if (rows.sizes[field] != 4 && rows.sizes[field] != 8)
            return PyErr_Format(PyExc_ValueError, "each field must have 4 or 8 bytes");
        rows.row_bytes += rows.sizes[field];
    }
    rows.count = rows.row_bytes ? bytes / rows.row_bytes : 0;
    char *varying = calloc(rows.row_bytes + 1, 1);
    if (!varying)
        return PyErr_NoMemory();
    PyThreadState *state = PyEval_SaveThread();
    find_varying(rows, varying);
    PyEval_RestoreThread(state);
    PyObject *columns = new_columns(rows, varying);
    free(varying);
    if (columns) {
        state = PyEval_SaveThread();
        fill_columns(columns, rows);
        PyEval_RestoreThread(state);
    }
    return columns;
}

PyObject *pz_py_columns(PyObject *Py_UNUSED(module), PyObject *args)
{
    Py_buffer buffer;
    const uint8_t *sizes;
    Py_ssize_t fields;
    if (!PyArg_ParseTuple(args, "y*y#", &buffer, &sizes, &fields))
        return NULL;
    struct rows rows = {.bytes = buffer.buf, .sizes = sizes, .fields = (size_t)fields};
    PyObject *columns = split(rows, (size_t)buffer.len);
    PyBuffer_Release(&buffer);
    return columns;
}
