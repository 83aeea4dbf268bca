/* The extension perfzone._replay, which reads one process's file. Each function sets up a sink,
 * replays the file into it, and converts the result. src/perfzone/_replay.pyi says what they do. */

#include "format/checksum.h"
#include "python/frame_report.h"
#include "python/replay/allocation_samples.h"
#include "python/replay/batches.h"
#include "python/replay/census.h"
#include "python/replay/close_ups.h"
#include "python/replay/columns.h"
#include "python/replay/contents.h"
#include "python/replay/fold.h"
#include "python/replay/frame_rows.h"
#include "python/replay/job.h"
#include "python/replay/ledger.h"
#include "python/replay/legs.h"
#include "python/replay/objects.h"
#include "python/replay/period.h"
#include "python/replay/routes.h"
#include "python/replay/runs.h"
#include "python/replay/shuffle.h"
#include "python/replay/slices.h"
#include "python/replay/statistics.h"
#include "python/replay/tag_values.h"
#include "python/replay/traces.h"
#include "python/replay/tuning.h"
#include "replay/kept_rows.h"
#include "replay/ranking.h"
#include "replay/slowest.h"
#include "replay/summary_parts.h"
#include "support/quantity.h"

static PyObject *describe(PyObject *Py_UNUSED(module), PyObject *reading)
{
    struct pz_job job = {0};
    bool ok = pz_job_open(&job, reading);
    return pz_job_finish(&job, ok ? Py_NewRef(Py_None) : NULL);
}

static PyObject *frame_starts(PyObject *Py_UNUSED(module), PyObject *reading)
{
    struct pz_job job = {0};
    struct pz_vector frames = {0};
    bool ok = pz_job_open(&job, reading);
    if (ok)
        ok = pz_job_read_frames(&job, &frames);
    PyObject *result =
        pz_job_finish(&job, ok ? pz_bytes_of(&frames, sizeof(struct pz_frame_record)) : NULL);
    pz_vector_free(&frames);
    return result;
}

static PyObject *summarize(PyObject *Py_UNUSED(module), PyObject *args)
{
    PyObject *reading;
    int by_thread;
    if (!PyArg_ParseTuple(args, "Op", &reading, &by_thread))
        return NULL;
    struct pz_job job = {0};
    struct pz_kept_rows kept = {0};
    struct pz_summary *summary = &kept.summary;
    bool ok = pz_job_open(&job, reading);
    pz_summary_init(summary, &job.reader.catalog, by_thread ? SIZE_MAX : 0);
    if (job.is_narrowed)
        pz_kept_rows_enable(&kept);
    summary->without_aggregated_totals = pz_job_is_partial(&job);
    summary->sink.leaves = pz_summary_add_leaves;
    job.splitting = &pz_summary_splitting;
    if (ok)
        ok = pz_job_play(&job, &summary->sink);
    PyObject *result = pz_job_finish(&job, ok ? pz_summary_object(summary) : NULL);
    pz_kept_rows_free(&kept);
    return result;
}

static PyObject *focus_on(PyObject *Py_UNUSED(module), PyObject *args)
{
    PyObject *reading;
    Py_buffer choices, watches;
    if (!PyArg_ParseTuple(args, "Oy*y*", &reading, &choices, &watches))
        return NULL;
    struct pz_job job = {0};
    struct pz_focus focus;
    pz_focus_init(&focus, &job.reader.catalog);
    focus.choices = choices.buf;
    focus.choice_count = (size_t)choices.len / sizeof *focus.choices;
    focus.watches = watches.buf;
    focus.watch_count = (size_t)watches.len / sizeof *focus.watches;
    bool ok = pz_job_open(&job, reading);
    if (ok && !pz_focus_find_interest(&focus))
        ok = pz_job_out_of_memory();
    job.interest = &focus.interest;
    if (ok)
        ok = pz_job_play(&job, &focus.summary.sink);
    PyObject *result = pz_job_finish(&job, ok ? pz_focus_object(&focus) : NULL);
    pz_focus_free(&focus);
    PyBuffer_Release(&choices);
    PyBuffer_Release(&watches);
    return result;
}

static PyObject *tabulate(PyObject *Py_UNUSED(module), PyObject *args)
{
    PyObject *reading, *wanted;
    if (!PyArg_ParseTuple(args, "OO", &reading, &wanted))
        return NULL;
    struct pz_job job = {0};
    struct pz_table table;
    pz_table_init(&table, &job.reader.catalog);
    table.filtered = wanted != Py_None;
    bool ok = pz_job_open(&job, reading);
    if (ok && table.filtered)
        ok = pz_job_choose_zones(&job, wanted, &table.wanted_zones);
    if (ok && !job.is_narrowed)
        pz_table_reserve(&table, job.reader.entries.count);
    if (ok)
        ok = pz_job_play(&job, &table.sink);
    PyObject *result = pz_job_finish(&job, ok ? pz_table_object(&table) : NULL);
    pz_table_free(&table);
    return result;
}

static PyObject *rank(PyObject *Py_UNUSED(module), PyObject *args)
{
    PyObject *reading, *wanted;
    unsigned count;
    if (!PyArg_ParseTuple(args, "OOI", &reading, &wanted, &count))
        return NULL;
    struct pz_job job = {0};
    struct pz_ranking ranking;
    pz_ranking_init(&ranking, count);
    bool ok = pz_job_open(&job, reading);
    if (ok)
        ok = pz_job_choose_zones(&job, wanted, &ranking.zones);
    if (ok)
        ok = pz_job_play(&job, &ranking.sink);
    PyObject *result =
        pz_job_finish(&job, ok ? pz_bytes_of(&ranking.calls, sizeof(struct pz_ranked)) : NULL);
    pz_ranking_free(&ranking);
    return result;
}

/* Has the sink add up the wanted zones' time in each frame. */
static bool prepare_frames(struct pz_job *job, struct pz_pace *pace, PyObject *wanted)
{
    if (!pz_job_choose_zones(job, wanted, &pace->zones) || !pz_job_read_frames(job, &pace->frames))
        return false;
    if (!pace->frames.count)
        return true;
    pace->frame_ns = calloc(pace->frames.count, sizeof *pace->frame_ns);
    if (!pace->frame_ns)
        return pz_job_out_of_memory();
    return true;
}

static PyObject *measure_pace(PyObject *Py_UNUSED(module), PyObject *args)
{
    PyObject *reading, *wanted;
    unsigned max_thread_roots;
    if (!PyArg_ParseTuple(args, "OOI", &reading, &wanted, &max_thread_roots))
        return NULL;
    struct pz_job job = {0};
    struct pz_pace pace;
    bool ok = pz_job_open(&job, reading);
    pz_pace_init(&pace, &job.reader.catalog);
    pace.summary.max_thread_roots = max_thread_roots;
    pace.summary.without_aggregated_totals = pz_job_is_partial(&job);
    if (ok && wanted != Py_None)
        ok = prepare_frames(&job, &pace, wanted);
    if (ok)
        ok = pz_job_play(&job, &pace.summary.sink);
    PyObject *result = pz_job_finish(&job, ok ? pz_pace_object(&pace) : NULL);
    pz_pace_free(&pace);
    return result;
}

/* Chooses the newest `last` frames that lie in the job's window and have all their records. The
 * window is then lifted, since a call that ends in one of those frames may have begun before it. */
static bool choose_frames(struct pz_job *job, struct pz_frames *frames, size_t last,
                          uint64_t now_ns)
{
    struct pz_vector starts = {0};
    struct pz_window window = {pz_max(job->window.from_ns, pz_reader_whole_from_ns(&job->reader)),
                               pz_min(job->window.to_ns, job->reader.live ? now_ns : UINT64_MAX)};
    job->window = (struct pz_window){0, UINT64_MAX};
    bool ok = pz_job_read_frames(job, &starts);
    for (size_t at = 0; ok && at < starts.count; at++)
        if (!pz_frames_add(frames, pz_vector_at(&starts, struct pz_frame_record, at)))
            ok = pz_job_out_of_memory();
    pz_vector_free(&starts);
    if (ok && !pz_frames_choose(frames, window, last))
        return pz_job_out_of_memory();
    return ok;
}

static PyObject *frames_object(struct pz_frames *frames)
{
    struct pz_frame_report report = {0};
    bool whole = pz_frames_report(frames, &report);
    return pz_frame_report_object(&report, whole);
}

static PyObject *itemized_frames_object(struct pz_frames *frames)
{
    PyObject *report = frames_object(frames);
    struct pz_vector items = {0};
    PyObject *object = NULL;
    if (report && pz_frames_itemize(frames, &items))
        object = Py_BuildValue("ON", report, pz_bytes_of(&items, sizeof(struct pz_frame_item)));
    else if (report)
        PyErr_NoMemory();
    Py_XDECREF(report);
    pz_vector_free(&items);
    return object;
}

static PyObject *read_frames(PyObject *args, bool itemizes)
{
    PyObject *reading;
    unsigned long long last, now_ns;
    const char *indices;
    Py_ssize_t bytes;
    if (!PyArg_ParseTuple(args, "OKKz#", &reading, &last, &now_ns, &indices, &bytes))
        return NULL;
    struct pz_ids wanted = {0};
    struct pz_job job = {0};
    struct pz_frames frames;
    pz_frames_init(&frames, &job.reader.catalog, itemizes);
    bool ok = pz_job_open(&job, reading);
    if (ok && indices) {
        frames.wanted = &wanted;
        ok = pz_job_choose_calls(&wanted, indices, (size_t)bytes);
    }
    if (ok)
        ok = choose_frames(&job, &frames, last, now_ns);
    if (ok)
        ok = pz_job_play(&job, &frames.sink);
    PyObject *contents = NULL;
    if (ok)
        contents = itemizes ? itemized_frames_object(&frames) : frames_object(&frames);
    PyObject *result = pz_job_finish(&job, contents);
    pz_frames_free(&frames);
    pz_ids_free(&wanted);
    return result;
}

static PyObject *add_up_frames(PyObject *Py_UNUSED(module), PyObject *args)
{
    return read_frames(args, false);
}

static PyObject *itemize_frames(PyObject *Py_UNUSED(module), PyObject *args)
{
    return read_frames(args, true);
}

/* Readers take their times and sizes as the recorder does. */
static PyObject *parse_quantity(PyObject *Py_UNUSED(module), PyObject *args)
{
    const char *text;
    unsigned dimensions;
    if (!PyArg_ParseTuple(args, "yI", &text, &dimensions))
        return NULL;
    struct pz_quantity quantity;
    if (!pz_parse_quantity(text, dimensions, &quantity))
        Py_RETURN_NONE;
    return Py_BuildValue("KLKi", (unsigned long long)quantity.digits, (long long)quantity.exponent,
                         (unsigned long long)quantity.unit_size, (int)quantity.dimension);
}

static PyObject *checksum(PyObject *Py_UNUSED(module), PyObject *argument)
{
    Py_buffer words;
    if (PyObject_GetBuffer(argument, &words, PyBUF_SIMPLE) < 0)
        return NULL;
    uint64_t sum = pz_checksum(words.buf, (size_t)words.len / 8, 0);
    PyBuffer_Release(&words);
    return PyLong_FromUnsignedLongLong(sum);
}

static PyMethodDef functions[] = {
    {"describe", describe, METH_O, NULL},
    {"frame_starts", frame_starts, METH_O, NULL},
    {"summarize", summarize, METH_VARARGS, NULL},
    {"focus", focus_on, METH_VARARGS, NULL},
    {"tabulate", tabulate, METH_VARARGS, NULL},
    {"census", pz_py_census, METH_VARARGS, NULL},
    {"pick", pz_py_pick, METH_VARARGS, NULL},
    {"pace", measure_pace, METH_VARARGS, NULL},
    {"legs", pz_py_legs, METH_VARARGS, NULL},
    {"runs", pz_py_runs, METH_VARARGS, NULL},
    {"close_ups", pz_py_close_ups, METH_VARARGS, NULL},
    {"allocation_samples", pz_py_allocation_samples, METH_VARARGS, NULL},
    {"routes", pz_py_routes, METH_VARARGS, NULL},
    {"advance", pz_py_advance, METH_VARARGS, NULL},
    {"fold", pz_py_fold, METH_VARARGS, NULL},
    {"cumulative", pz_py_cumulative, METH_O, NULL},
    {"period", pz_py_period, METH_VARARGS, NULL},
    {"survey", pz_py_survey, METH_VARARGS, NULL},
    {"label", pz_py_label, METH_VARARGS, NULL},
    {"stream", pz_py_stream, METH_VARARGS, NULL},
    {"glance", pz_py_glance, METH_VARARGS, NULL},
    {"rank", rank, METH_VARARGS, NULL},
    {"frames", add_up_frames, METH_VARARGS, NULL},
    {"frame_items", itemize_frames, METH_VARARGS, NULL},
    {"trace", pz_py_trace, METH_VARARGS, NULL},
    {"parse_quantity", parse_quantity, METH_VARARGS, NULL},
    {"tune", pz_py_tune, METH_VARARGS, NULL},
    {"counts", pz_py_counts, METH_NOARGS, NULL},
    {"checksum", checksum, METH_O, NULL},
    {"columns", pz_py_columns, METH_VARARGS, NULL},
    {"shuffle", pz_py_shuffle, METH_O, NULL},
    {"unshuffle", pz_py_unshuffle, METH_O, NULL},
    {0},
};

static int set_up(PyObject *module)
{
    static const struct {
        const char *name;
        long value;
    } constants[] = {
        {"LEVELS", PZ_SUMMARY_LEVELS},
        {"SLOWEST_CALLS", PZ_SLOWEST_CALLS},
        {"SLOWEST_FRAMES", PZ_SLOWEST_FRAMES},
        {"FRAME_THREADS", PZ_FRAME_THREADS},
        {"CALL_ID_BITS", PZ_CALL_ID_BITS},
        {"HISTOGRAM_BITS", PZ_HISTOGRAM_BITS},
        {"COLLECTOR_ALIAS_ID", PZ_AUTOMATIC_NAME},
    };
    if (PyType_Ready(&pz_buffer_type) < 0 || PyModule_AddType(module, &pz_open_file_type) < 0 ||
        PyModule_AddType(module, &pz_batches_type) < 0)
        return -1;
    if (PyModule_AddType(module, &pz_ledger_type) < 0 ||
        PyModule_AddType(module, &pz_tally_type) < 0)
        return -1;
    for (size_t at = 0; at < pz_length(constants); at++)
        if (PyModule_AddIntConstant(module, constants[at].name, constants[at].value) < 0)
            return -1;
    if (pz_py_add_statistics(module) < 0)
        return -1;
    return PyModule_AddFunctions(module, pz_frame_row_functions);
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
