/* perfzone._replay: reads one process's file. src/perfzone/_replay.pyi has the signatures. */

#include "python/replay/objects.h"
#include "replay/digest.h"

/* Between these, Python gets to show progress and to notice Ctrl-C. */
enum { BLOCKS_AT_A_TIME = 256 };

struct job {
    const char *path;
    struct pz_window window;
    PyObject *progress;
    struct pz_reader reader;
    struct pz_replay replay;
};

static bool open_file(struct job *job)
{
    PyThreadState *state = PyEval_SaveThread();
    enum pz_read_status status = pz_reader_open(&job->reader, job->path);
    PyEval_RestoreThread(state);
    if (status == PZ_READ_FAILED)
        PyErr_SetFromErrno(PyExc_OSError);
    else if (status == PZ_READ_FOREIGN)
        PyErr_SetString(PyExc_ValueError, "it is not a perfzone file");
    else if (status == PZ_READ_BAD_HEADER)
        PyErr_SetString(PyExc_ValueError, "its header is damaged");
    else if (status == PZ_READ_NEWER)
        PyErr_Format(PyExc_NotImplementedError,
                     "it has format version %u, and this perfzone reads up to version %d; "
                     "upgrade perfzone",
                     job->reader.header.version, PZ_FORMAT_VERSION);
    return status == PZ_READ_OK;
}

static bool play_blocks(struct job *job, size_t from, size_t to)
{
    PyThreadState *state = PyEval_SaveThread();
    struct pz_block block;
    for (; from < to && pz_reader_block(&job->reader, from, &block); from++)
        pz_replay_block(&job->replay, &block);
    PyEval_RestoreThread(state);
    if (from < to)
        PyErr_SetFromErrno(PyExc_OSError);
    return from == to;
}

static bool play(struct job *job, struct pz_sink *sink)
{
    pz_replay_init(&job->replay, &job->reader.catalog, sink, job->window);
    pz_digest_load(&job->replay, &job->reader.digest);
    size_t count = job->reader.entries.count;
    for (size_t from = 0; from < count && !job->replay.out_of_memory; from += BLOCKS_AT_A_TIME) {
        size_t to = pz_min(from + BLOCKS_AT_A_TIME, count);
        if (!play_blocks(job, from, to) || PyErr_CheckSignals())
            return false;
        PyObject *result = PyObject_CallFunction(job->progress, "d", (double)to / (double)count);
        if (!result)
            return false;
        Py_DECREF(result);
    }
    pz_replay_finish(&job->replay);
    if (job->replay.out_of_memory)
        PyErr_NoMemory();
    return !job->replay.out_of_memory;
}

static PyObject *finish(struct job *job, PyObject *contents)
{
    PyObject *result =
        contents ? Py_BuildValue("NN", pz_process_object(&job->reader, &job->replay), contents)
                 : NULL;
    pz_replay_free(&job->replay);
    pz_reader_close(&job->reader);
    return result;
}

static PyObject *check(PyObject *Py_UNUSED(module), PyObject *args)
{
    struct job job = {0};
    if (!PyArg_ParseTuple(args, "y", &job.path))
        return NULL;
    bool readable = open_file(&job);
    pz_reader_close(&job.reader);
    return readable ? Py_NewRef(Py_None) : NULL;
}

static PyObject *summarize(PyObject *Py_UNUSED(module), PyObject *args)
{
    struct job job = {0};
    int by_thread;
    if (!PyArg_ParseTuple(args, "y(KK)Op", &job.path, &job.window.from_ns, &job.window.to_ns,
                          &job.progress, &by_thread))
        return NULL;
    struct pz_summary summary;
    pz_summary_init(&summary, &job.reader.catalog, by_thread ? SIZE_MAX : 0);
    summary.without_folded_totals = job.window.from_ns || job.window.to_ns != UINT64_MAX;
    bool played = open_file(&job) && play(&job, &summary.sink);
    PyObject *result = finish(&job, played ? pz_summary_object(&summary) : NULL);
    pz_summary_free(&summary);
    return result;
}

static PyObject *focus_on(PyObject *Py_UNUSED(module), PyObject *args)
{
    struct job job = {0};
    Py_buffer choices, watches;
    if (!PyArg_ParseTuple(args, "y(KK)Oy*y*", &job.path, &job.window.from_ns, &job.window.to_ns,
                          &job.progress, &choices, &watches))
        return NULL;
    struct pz_focus focus;
    pz_focus_init(&focus, &job.reader.catalog);
    focus.choices = choices.buf;
    focus.choice_count = (size_t)choices.len / sizeof *focus.choices;
    focus.watches = watches.buf;
    focus.watch_count = (size_t)watches.len / sizeof *focus.watches;
    bool played = open_file(&job) && play(&job, &focus.summary.sink);
    PyObject *result = finish(&job, played ? pz_focus_object(&focus) : NULL);
    pz_focus_free(&focus);
    PyBuffer_Release(&choices);
    PyBuffer_Release(&watches);
    return result;
}

static bool choose_zones(struct pz_table *table, const struct pz_catalog *catalog, PyObject *wanted)
{
    table->filtered = wanted != Py_None;
    for (size_t at = 0; table->filtered && at <= catalog->definitions.count; at++) {
        const struct pz_definition *zone =
            at ? pz_vector_at(&catalog->definitions, struct pz_definition *, at - 1) : NULL;
        const struct pz_definition *name =
            zone && zone->kind == PZ_DEFINE_ZONE
                ? pz_catalog_find(catalog, PZ_DEFINE_STRING, zone->record.fields[0])
                : NULL;
        if (zone && !name)
            continue;
        PyObject *answer = zone ? PyObject_CallFunction(wanted, "y#", name->text,
                                                        (Py_ssize_t)name->record.text_bytes)
                                : PyObject_CallFunction(wanted, "y", PZ_OVERFLOW_ZONE_NAME);
        if (answer == Py_True &&
            !pz_map_put(&table->wanted_zones, zone ? zone->id : PZ_OVERFLOW_ZONE, table))
            PyErr_NoMemory();
        Py_XDECREF(answer);
        if (PyErr_Occurred())
            return false;
    }
    return true;
}

static PyObject *tabulate(PyObject *Py_UNUSED(module), PyObject *args)
{
    struct job job = {0};
    PyObject *wanted;
    if (!PyArg_ParseTuple(args, "y(KK)OO", &job.path, &job.window.from_ns, &job.window.to_ns,
                          &job.progress, &wanted))
        return NULL;
    struct pz_table table;
    pz_table_init(&table, &job.reader.catalog);
    bool opened = open_file(&job) && choose_zones(&table, &job.reader.catalog, wanted);
    if (opened)
        pz_table_expect(&table, job.reader.entries.count);
    bool played = opened && play(&job, &table.sink);
    PyObject *result = finish(&job, played ? pz_table_object(&table) : NULL);
    pz_table_free(&table);
    return result;
}

static PyMethodDef functions[] = {
    {"check", check, METH_VARARGS, NULL},
    {"summarize", summarize, METH_VARARGS, NULL},
    {"focus", focus_on, METH_VARARGS, NULL},
    {"tabulate", tabulate, METH_VARARGS, NULL},
    {0},
};

static int set_up(PyObject *module)
{
    return PyType_Ready(&pz_buffer_type) ||
                   PyModule_AddIntConstant(module, "LEVELS", PZ_SUMMARY_LEVELS) ||
                   PyModule_AddIntConstant(module, "SLOWEST_CALLS", PZ_SLOWEST_CALLS) ||
                   PyModule_AddIntConstant(module, "CALL_ID_BITS", PZ_CALL_ID_BITS) ||
                   PyModule_AddIntConstant(module, "HISTOGRAM_BITS", PZ_HISTOGRAM_BITS)
               ? -1
               : 0;
}

static PyModuleDef_Slot slots[] = {
    {Py_mod_exec, set_up},
#if PY_VERSION_HEX >= 0x030d0000
    {Py_mod_gil, Py_MOD_GIL_NOT_USED},
#endif
    {0},
};

static PyModuleDef definition = {PyModuleDef_HEAD_INIT, .m_name = "perfzone._replay",
                                 .m_methods = functions, .m_slots = slots};

PyMODINIT_FUNC PyInit__replay(void) { return PyModuleDef_Init(&definition); }
