/* Replays a file into the sink of replay/runs.h. */

#include "python/replay/runs.h"

#include "python/frame_report.h"
#include "python/replay/job.h"
#include "replay/runs.h"

PyObject *pz_py_runs(PyObject *Py_UNUSED(module), PyObject *args)
{
    PyObject *reading, *wanted;
    Py_buffer spans, played;
    if (!PyArg_ParseTuple(args, "OOy*y*", &reading, &wanted, &spans, &played))
        return NULL;
    struct pz_job job = {0};
    struct pz_runs runs;
    pz_runs_init(&runs, &job.reader.catalog);
    runs.spans = spans.buf;
    runs.span_count = (size_t)spans.len / sizeof *runs.spans;
    struct pz_interest interest = {.spans = played.buf,
                                   .span_count = (size_t)played.len / sizeof(struct pz_window)};
    bool ok = pz_job_open(&job, reading) && pz_job_choose_zones(&job, wanted, &runs.zones);
    job.interest = &interest;
    if (ok)
        ok = pz_job_play(&job, &runs.sink);
    pz_runs_finish(&runs);
    PyObject *result =
        pz_job_finish(&job, ok ? pz_bytes_of(&runs.runs, sizeof(struct pz_run)) : NULL);
    pz_runs_free(&runs);
    PyBuffer_Release(&spans);
    PyBuffer_Release(&played);
    return result;
}
