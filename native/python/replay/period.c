/* Replays a file into the sink of replay/period.h, and takes the glance that must come first. */

#include "python/replay/period.h"

#include "python/frame_report.h"
#include "python/replay/job.h"
#include "python/replay/objects.h"
#include "replay/period.h"
#include "replay/summary_parts.h"

/* The limit is for work that two threads hand back and forth without end. */
static bool play(struct pz_job *job, struct pz_period *period)
{
    period->interest.needs_ancestors = period->whole_zones.count > 0;
    job->interest = &period->interest;
    while (pz_job_play(job, &period->sink)) {
        if (!pz_period_needs_replay(period) || job->plays == PZ_MAX_PATH_LENGTH)
            return true;
        job->plays++;
    }
    return false;
}

PyObject *pz_py_period(PyObject *Py_UNUSED(module), PyObject *args)
{
    PyObject *reading, *is_whole;
    unsigned long long from_ns, to_ns;
    int with_kept_rows;
    if (!PyArg_ParseTuple(args, "O(KK)Op", &reading, &from_ns, &to_ns, &is_whole, &with_kept_rows))
        return NULL;
    struct pz_job job = {0};
    struct pz_period period;
    pz_period_init(&period, &job.reader.catalog, (struct pz_window){from_ns, to_ns},
                   with_kept_rows);
    bool ok = pz_job_open(&job, reading) &&
              pz_job_choose_zones(&job, is_whole, &period.whole_zones) && play(&job, &period);
    PyObject *contents = NULL;
    if (ok) {
        bool may_lack = job.replay.has_skipped && pz_period_may_lack_tasks(&period, &job.skipping);
        contents = Py_BuildValue("NN", pz_ids_object(&period.ids), PyBool_FromLong(may_lack));
    }
    PyObject *result = pz_job_finish(&job, contents);
    pz_period_free(&period);
    return result;
}

PyObject *pz_py_glance(PyObject *Py_UNUSED(module), PyObject *args)
{
    PyObject *reading;
    Py_buffer spans;
    if (!PyArg_ParseTuple(args, "Oy*", &reading, &spans))
        return NULL;
    struct pz_job job = {0};
    struct pz_summary summary;
    bool ok = pz_job_open(&job, reading);
    pz_summary_init(&summary, &job.reader.catalog, 0);
    summary.without_aggregated_totals = pz_job_is_partial(&job);
    summary.sink.leaves = pz_summary_add_leaves;
    job.splitting = &pz_summary_splitting;
    job.interest = &(struct pz_interest){
        .spans = spans.buf, .span_count = (size_t)spans.len / sizeof(struct pz_window)};
    PyObject *contents = NULL;
    if (ok && pz_job_play(&job, &summary.sink))
        contents = Py_BuildValue("NN", pz_summary_object(&summary),
                                 PyBool_FromLong(job.replay.has_skipped));
    PyObject *result = pz_job_finish(&job, contents);
    pz_summary_free(&summary);
    PyBuffer_Release(&spans);
    return result;
}
