/* Replays a file into the sink of replay/close_ups.h. */

#include "python/replay/close_ups.h"

#include "python/frame_report.h"
#include "python/replay/job.h"
#include "replay/close_ups.h"

/* The limit is for work that two threads hand back and forth without end. */
static bool play_until_settled(struct pz_job *job, struct pz_close_ups *close_ups)
{
    for (int play = 0; play < PZ_MAX_PATH_LENGTH; play++) {
        pz_close_ups_restart(close_ups);
        if (!pz_job_play(job, &close_ups->sink))
            return false;
        if (!close_ups->needs_replay)
            break;
        job->plays++;
    }
    return true;
}

static PyObject *report_object(struct pz_close_ups *close_ups)
{
    struct pz_vector tallies = {0}, calls = {0};
    PyObject *object;
    if (pz_close_ups_report(close_ups, &tallies, &calls))
        object = Py_BuildValue("NN", pz_bytes_of(&tallies, sizeof(struct pz_close_up_tally)),
                               pz_bytes_of(&calls, sizeof(struct pz_close_up_call)));
    else
        object = PyErr_NoMemory();
    pz_vector_free(&tallies);
    pz_vector_free(&calls);
    return object;
}

PyObject *pz_py_close_ups(PyObject *Py_UNUSED(module), PyObject *args)
{
    PyObject *reading;
    Py_buffer list;
    if (!PyArg_ParseTuple(args, "Oy*", &reading, &list))
        return NULL;
    struct pz_job job = {0};
    struct pz_close_ups close_ups = {0};
    size_t count = (size_t)list.len / sizeof(struct pz_close_up);
    bool ok = pz_job_open(&job, reading);
    if (ok && !pz_close_ups_init(&close_ups, &job.reader.catalog, list.buf, count))
        ok = pz_job_out_of_memory();
    ok = ok && play_until_settled(&job, &close_ups);
    PyObject *result = pz_job_finish(&job, ok ? report_object(&close_ups) : NULL);
    pz_close_ups_free(&close_ups);
    PyBuffer_Release(&list);
    return result;
}
