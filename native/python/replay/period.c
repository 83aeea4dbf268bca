/* Replays a file into the sink of replay/period.h. */

#include "python/replay/period.h"

#include "python/frame_report.h"
#include "python/replay/job.h"
#include "replay/period.h"

/* The limit is for work that two threads hand back and forth without end. */
static bool play(struct pz_job *job, struct pz_period *period)
{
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
    struct pz_vector blocks = {0};
    struct pz_period period;
    pz_period_init(&period, with_kept_rows);
    period.from_ns = from_ns;
    period.to_ns = to_ns;
    bool ok = pz_job_open(&job, reading) &&
              pz_job_choose_zones(&job, is_whole, &period.whole_zones) && play(&job, &period);
    if (ok && !pz_ids_save(&period.ids, &blocks))
        ok = pz_job_out_of_memory();
    PyObject *result =
        pz_job_finish(&job, ok ? pz_bytes_of(&blocks, sizeof(struct pz_ids_of_block)) : NULL);
    pz_vector_free(&blocks);
    pz_period_free(&period);
    return result;
}
