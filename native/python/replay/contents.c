/* Takes a file apart for Python, and gives a reader the parts that Python holds. */

#include "python/replay/contents.h"

#include <errno.h>

#include "python/frame_report.h"
#include "replay/assembly.h"

void pz_py_read_failed(void)
{
    if (!PyErr_Occurred())
        PyErr_SetFromErrno(PyExc_OSError);
}

static bool check_status(const struct pz_reader *reader, enum pz_read_status status)
{
    if (status == PZ_READ_FAILED)
        pz_py_read_failed();
    else if (status == PZ_READ_FOREIGN)
        PyErr_SetString(PyExc_ValueError, "it is not a perfzone file");
    else if (status == PZ_READ_BAD_HEADER)
        PyErr_SetString(PyExc_ValueError, "its header is damaged");
    else if (status == PZ_READ_NEWER)
        PyErr_Format(PyExc_NotImplementedError,
                     "it has format version %u, and this perfzone reads up to version %d; "
                     "upgrade perfzone",
                     reader->header.version, PZ_FORMAT_VERSION);
    return status == PZ_READ_OK;
}

/* ---- From Python ---- */

/* Copies what a Block's `read` returned. */
static bool take_records(PyObject *result, struct pz_fetched *fetched)
{
    const char *records;
    Py_ssize_t bytes;
    int is_intact;
    if (!PyArg_Parse(result, "(y#p)", &records, &bytes, &is_intact))
        return false;
    fetched->words = pz_min((size_t)bytes / 8, (size_t)(PZ_BLOCK_WORDS - PZ_HEADER_WORDS));
    fetched->is_intact = is_intact && fetched->words * 8 == (size_t)bytes;
    memcpy(fetched->records, records, fetched->words * 8);
    return true;
}

/* Blocks are played without the GIL, so this takes it. */
static bool fetch(void *blocks, uint32_t number, struct pz_fetched *fetched)
{
    PyGILState_STATE state = PyGILState_Ensure();
    PyObject *result = NULL;
    if (!PyErr_Occurred())
        result = PyObject_CallMethod(PyTuple_GET_ITEM((PyObject *)blocks, number), "read", NULL);
    bool ok = result && take_records(result, fetched);
    Py_XDECREF(result);
    PyGILState_Release(state);
    if (!ok)
        errno = EIO;
    return ok;
}

/* A thread keeps one state of Python's, since making one for each block would take longer than
 * fetching it. An exception stays there, and the thread that plays then meets it for itself. */
static void *enter_thread(void)
{
    PyGILState_Ensure();
    return PyEval_SaveThread();
}

static void leave_thread(void *state)
{
    PyEval_RestoreThread(state);
    PyGILState_Release(PyGILState_UNLOCKED);
}

static bool add_blocks(struct pz_reader *reader, PyObject *blocks)
{
    for (Py_ssize_t at = 0; at < PyTuple_GET_SIZE(blocks); at++) {
        unsigned long long serial, ordinal, begin_ns;
        unsigned home;
        int is_shared;
        PyObject *read;
        if (!PyArg_ParseTuple(PyTuple_GET_ITEM(blocks, at), "KKKIpO", &serial, &ordinal, &begin_ns,
                              &home, &is_shared, &read))
            return false;
        struct pz_block_entry entry = {.serial = serial,
                                       .ordinal = ordinal,
                                       .begin_ns = begin_ns,
                                       .block = (uint32_t)at,
                                       .home = home,
                                       .shared = is_shared};
        if (!pz_reader_add_block(reader, entry)) {
            PyErr_NoMemory();
            return false;
        }
    }
    return true;
}

static bool assemble(struct pz_reader *reader, PyObject *contents)
{
    const char *header, *definitions, *snapshot;
    Py_ssize_t header_bytes, definition_bytes, snapshot_bytes;
    int closed, live, damaged;
    PyObject *blocks;
    if (!PyArg_ParseTuple(contents, "y#pppy#y#O!", &header, &header_bytes, &closed, &live, &damaged,
                          &definitions, &definition_bytes, &snapshot, &snapshot_bytes,
                          &PyTuple_Type, &blocks))
        return false;
    struct pz_parts parts = {.closed = closed,
                             .live = live,
                             .damaged = damaged,
                             .definitions = definitions,
                             .snapshot = snapshot,
                             .definition_words = (size_t)definition_bytes / 8,
                             .snapshot_words = (size_t)snapshot_bytes / 8,
                             .fetcher = {fetch, blocks, enter_thread, leave_thread}};
    memcpy(&parts.header, header, pz_min((size_t)header_bytes, sizeof parts.header));
    return check_status(reader, pz_reader_assemble(reader, &parts)) && add_blocks(reader, blocks);
}

bool pz_py_open_reader(struct pz_reader *reader, PyObject *file)
{
    *reader = (struct pz_reader){.fd = -1};
    if (PyTuple_Check(file))
        return assemble(reader, file);
    char *path;
    if (PyBytes_AsStringAndSize(file, &path, NULL) < 0)
        return false;
    PyThreadState *state = PyEval_SaveThread();
    enum pz_read_status status = pz_reader_open(reader, path);
    PyEval_RestoreThread(state);
    return check_status(reader, status);
}

/* ---- To Python ---- */

typedef struct {
    PyObject_HEAD
    struct pz_reader reader; /* It does not change, so any thread may use it. */
} open_file;

static PyObject *new_open_file(PyTypeObject *type, PyObject *args, PyObject *Py_UNUSED(keywords))
{
    PyObject *path;
    if (!PyArg_ParseTuple(args, "S", &path))
        return NULL;
    open_file *file = PyObject_New(open_file, type);
    if (file && !pz_py_open_reader(&file->reader, path))
        Py_CLEAR(file);
    return (PyObject *)file;
}

static void free_open_file(PyObject *self)
{
    pz_reader_close(&((open_file *)self)->reader);
    PyObject_Free(self);
}

static PyObject *list_blocks(const struct pz_reader *reader)
{
    PyObject *blocks = PyList_New((Py_ssize_t)reader->entries.count);
    for (size_t at = 0; blocks && at < reader->entries.count; at++) {
        const struct pz_block_entry *entry = pz_reader_entry(reader, at);
        PyObject *block = Py_BuildValue(
            "KKKIN", (unsigned long long)entry->serial, (unsigned long long)entry->ordinal,
            (unsigned long long)entry->begin_ns, entry->home, PyBool_FromLong(entry->shared));
        if (block)
            PyList_SET_ITEM(blocks, (Py_ssize_t)at, block);
        else
            Py_CLEAR(blocks);
    }
    return blocks;
}

static PyObject *parts_of(PyObject *self, PyObject *Py_UNUSED(nothing))
{
    const struct pz_reader *reader = &((open_file *)self)->reader;
    struct pz_vector definitions = {0};
    PyObject *parts;
    if (pz_reader_save_definitions(reader, &definitions))
        parts = Py_BuildValue("y#NNNNNN", &reader->header, (Py_ssize_t)sizeof reader->header,
                              PyBool_FromLong(reader->closed), PyBool_FromLong(reader->live),
                              PyBool_FromLong(reader->damaged), pz_bytes_of(&definitions, 8),
                              pz_bytes_of(&reader->snapshot, 8), list_blocks(reader));
    else
        parts = PyErr_NoMemory();
    pz_vector_free(&definitions);
    return parts;
}

/* The whole records of a block. One that was never sealed ends in zeros. */
static PyObject *records_of(const struct pz_block *block, bool is_intact)
{
    struct pz_records records = pz_block_records(block);
    const uint64_t *first = records.at;
    size_t words;
    while ((words = pz_records_peek(&records)))
        pz_records_skip(&records, words);
    return Py_BuildValue("y#N", first, (Py_ssize_t)(records.at - first) * 8,
                         PyBool_FromLong(is_intact));
}

static PyObject *read_block(PyObject *self, PyObject *number)
{
    const struct pz_reader *reader = &((open_file *)self)->reader;
    size_t index = PyLong_AsSize_t(number);
    if (PyErr_Occurred())
        return NULL;
    if (index >= reader->entries.count)
        return PyErr_Format(PyExc_IndexError, "the file has no block %zu", index);
    uint64_t *buffer = malloc(PZ_BLOCK_BYTES);
    if (!buffer)
        return PyErr_NoMemory();
    struct pz_block block;
    bool is_damaged = false;
    PyThreadState *state = PyEval_SaveThread();
    bool ok = pz_reader_load(reader, index, buffer, &block, &is_damaged);
    PyEval_RestoreThread(state);
    PyObject *result = NULL;
    if (ok)
        result = records_of(&block, !is_damaged);
    else
        pz_py_read_failed();
    free(buffer);
    return result;
}

static PyMethodDef methods[] = {
    {"parts", parts_of, METH_NOARGS, NULL},
    {"read", read_block, METH_O, NULL},
    {0},
};

PyTypeObject pz_open_file_type = {
    .ob_base = {PyObject_HEAD_INIT(NULL) 0},
    .tp_name = "perfzone._replay.OpenFile",
    .tp_basicsize = sizeof(open_file),
    .tp_flags = Py_TPFLAGS_DEFAULT,
    .tp_new = new_open_file,
    .tp_dealloc = free_open_file,
    .tp_methods = methods,
};
