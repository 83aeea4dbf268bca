/* Copies rows into columns, a few rows at a time so that they stay in the CPU's first cache. */

#include "python/replay/columns.h"

#include "support/vector.h"

enum { ROWS_AT_A_TIME = 128 };

struct layout {
    const uint8_t *sizes; /* of each field: 4 or 8 */
    size_t fields, row_bytes, rows;
};

/* This is inlined with a constant `size`, which makes each memcpy one move. */
PZ_INLINE void copy_field(char *to, const char *from, size_t size, size_t row_bytes, size_t rows)
{
    for (size_t row = 0; row < rows; row++)
        memcpy(to + row * size, from + row * row_bytes, size);
}

static void copy_rows(PyObject *columns, const char *rows, struct layout layout)
{
    for (size_t first = 0; first < layout.rows; first += ROWS_AT_A_TIME) {
        size_t count = pz_min(layout.rows - first, (size_t)ROWS_AT_A_TIME);
        const char *from = rows + first * layout.row_bytes;
        for (size_t field = 0; field < layout.fields; field++) {
            size_t size = layout.sizes[field];
            char *to = PyBytes_AS_STRING(PyTuple_GET_ITEM(columns, field)) + first * size;
            if (size == 4)
                copy_field(to, from, 4, layout.row_bytes, count);
            else
                copy_field(to, from, 8, layout.row_bytes, count);
            from += size;
        }
    }
}

static PyObject *new_columns(struct layout layout)
{
    PyObject *columns = PyTuple_New((Py_ssize_t)layout.fields);
    for (size_t field = 0; columns && field < layout.fields; field++) {
        size_t bytes = layout.rows * layout.sizes[field];
        PyObject *column = PyBytes_FromStringAndSize(NULL, (Py_ssize_t)bytes);
        if (column)
            PyTuple_SET_ITEM(columns, (Py_ssize_t)field, column);
        else
            Py_CLEAR(columns);
    }
    return columns;
}

PyObject *pz_py_columns(PyObject *Py_UNUSED(module), PyObject *args)
{
    Py_ssize_t fields;
    struct layout layout = {0};
    Py_buffer buffer;
    if (!PyArg_ParseTuple(args, "y*y#", &buffer, &layout.sizes, &fields))
        return NULL;
    layout.fields = (size_t)fields;
    bool is_valid = layout.fields > 0;
    for (size_t field = 0; field < layout.fields; field++) {
        is_valid &= layout.sizes[field] == 4 || layout.sizes[field] == 8;
        layout.row_bytes += layout.sizes[field];
    }
    PyObject *columns = NULL;
    if (is_valid) {
        layout.rows = (size_t)buffer.len / layout.row_bytes;
        columns = new_columns(layout);
    } else {
        PyErr_SetString(PyExc_ValueError, "each field must have 4 or 8 bytes");
    }
    if (columns) {
        PyThreadState *state = PyEval_SaveThread();
        copy_rows(columns, buffer.buf, layout);
        PyEval_RestoreThread(state);
    }
    PyBuffer_Release(&buffer);
    return columns;
}
