/* perfzone._replay: reads one process's file. src/perfzone/_replay.pyi has the signatures. */

#include "python/frame_report.h"
#include "python/replay/job.h"
#include "python/replay/objects.h"
#include "python/replay/traces.h"
#include "replay/slowest.h"

static PyObject *describe(PyObject *Py_UNUSED(module), PyObject *reading)
{
    struct pz_job job = {0};
    return pz_job_finish(&job, pz_job_open(&job, reading) ? Py_NewRef(Py_None) : NULL);
}

static PyObject *frame_starts(PyObject *Py_UNUSED(module), PyObject *reading)
{
    struct pz_job job = {0};
    struct pz_vector frames = {0};
    bool read = pz_job_open(&job, reading) && pz_job_read_frames(&job, &frames);
    PyObject *result =
        pz_job_finish(&job, read ? pz_bytes_of(&frames, sizeof(struct pz_frame_record)) : NULL);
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
    struct pz_summary summary;
    bool opened = pz_job_open(&job, reading);
    pz_summary_init(&summary, &job.reader.catalog, by_thread ? SIZE_MAX : 0);
    summary.without_aggregated_totals =
        job.is_excerpt || job.window.from_ns || job.window.to_ns != UINT64_MAX;
    bool played = opened && pz_job_play(&job, &summary.sink);
    PyObject *result = pz_job_finish(&job, played ? pz_summary_object(&summary) : NULL);
    pz_summary_free(&summary);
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
    bool played = pz_job_open(&job, reading) && pz_job_play(&job, &focus.summary.sink);
    PyObject *result = pz_job_finish(&job, played ? pz_focus_object(&focus) : NULL);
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
    bool opened = pz_job_open(&job, reading) &&
                  (!table.filtered || pz_job_choose_zones(&job, wanted, &table.wanted_zones));
    if (opened)
        pz_table_reserve(&table, job.reader.entries.count);
    bool played = opened && pz_job_play(&job, &table.sink);
    PyObject *result = pz_job_finish(&job, played ? pz_table_object(&table) : NULL);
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
    bool played = pz_job_open(&job, reading) && pz_job_choose_zones(&job, wanted, &ranking.zones) &&
                  pz_job_play(&job, &ranking.sink);
    PyObject *result =
        pz_job_finish(&job, played ? pz_bytes_of(&ranking.calls, sizeof(struct pz_ranked)) : NULL);
    pz_ranking_free(&ranking);
    return result;
}

static bool prepare_frames(struct pz_job *job, struct pz_pace *pace, PyObject *wanted)
{
    if (!pz_job_choose_zones(job, wanted, &pace->zones) || !pz_job_read_frames(job, &pace->frames))
        return false;
    return !pace->frames.count || (pace->frame_ns = calloc(pace->frames.count, 8)) ||
           PyErr_NoMemory();
}

static PyObject *keep_pace(PyObject *Py_UNUSED(module), PyObject *args)
{
    PyObject *reading, *wanted;
    if (!PyArg_ParseTuple(args, "OO", &reading, &wanted))
        return NULL;
    struct pz_job job = {0};
    struct pz_pace pace;
    bool opened = pz_job_open(&job, reading);
    pz_pace_init(&pace, &job.reader.catalog);
    pace.summary.without_aggregated_totals = job.window.from_ns || job.window.to_ns != UINT64_MAX;
    bool played = opened && (wanted == Py_None || prepare_frames(&job, &pace, wanted)) &&
                  pz_job_play(&job, &pace.summary.sink);
    PyObject *result = pz_job_finish(&job, played ? pz_pace_object(&pace) : NULL);
    pz_pace_free(&pace);
    return result;
}

/* The window is for the frames. A call in one may have begun before it. */
static bool choose_frames(struct pz_job *job, struct pz_frames *frames, size_t last,
                          uint64_t now_ns)
{
    struct pz_vector starts = {0};
    struct pz_window window = {pz_max(job->window.from_ns, pz_reader_whole_from_ns(&job->reader)),
                               pz_min(job->window.to_ns, job->reader.live ? now_ns : UINT64_MAX)};
    job->window = (struct pz_window){0, UINT64_MAX};
    bool ok = pz_job_read_frames(job, &starts);
    for (size_t at = 0; ok && at < starts.count; at++)
        ok = pz_frames_add(frames, pz_vector_at(&starts, struct pz_frame_record, at)) ||
             PyErr_NoMemory();
    pz_vector_free(&starts);
    return ok && (pz_frames_choose(frames, window, last) || PyErr_NoMemory());
}

static PyObject *add_up_frames(PyObject *Py_UNUSED(module), PyObject *args)
{
    PyObject *reading;
    unsigned long long last, now_ns;
    if (!PyArg_ParseTuple(args, "OKK", &reading, &last, &now_ns))
        return NULL;
    struct pz_job job = {0};
    struct pz_frames frames;
    struct pz_frame_report report = {0};
    pz_frames_init(&frames, &job.reader.catalog, false);
    bool played = pz_job_open(&job, reading) && choose_frames(&job, &frames, last, now_ns) &&
                  pz_job_play(&job, &frames.sink);
    PyObject *result = pz_job_finish(
        &job, played ? pz_frame_report_object(&report, pz_frames_report(&frames, &report)) : NULL);
    pz_frames_free(&frames);
    return result;
}

static PyMethodDef functions[] = {
    {"describe", describe, METH_O, NULL},         {"frame_starts", frame_starts, METH_O, NULL},
    {"summarize", summarize, METH_VARARGS, NULL}, {"focus", focus_on, METH_VARARGS, NULL},
    {"tabulate", tabulate, METH_VARARGS, NULL},   {"pace", keep_pace, METH_VARARGS, NULL},
    {"rank", rank, METH_VARARGS, NULL},           {"frames", add_up_frames, METH_VARARGS, NULL},
    {"trace", pz_py_trace, METH_VARARGS, NULL},   {0},
};

static int set_up(PyObject *module)
{
    return PyType_Ready(&pz_buffer_type) ||
                   PyModule_AddIntConstant(module, "LEVELS", PZ_SUMMARY_LEVELS) ||
                   PyModule_AddIntConstant(module, "SLOWEST_CALLS", PZ_SLOWEST_CALLS) ||
                   PyModule_AddIntConstant(module, "SLOWEST_FRAMES", PZ_SLOWEST_FRAMES) ||
                   PyModule_AddIntConstant(module, "FRAME_THREADS", PZ_FRAME_THREADS) ||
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
