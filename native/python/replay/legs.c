/* Replays a file into the sink of replay/legs.h. */

#include "python/replay/legs.h"

#include "python/frame_report.h"
#include "python/replay/job.h"
#include "replay/legs.h"

PyObject *pz_py_legs(PyObject *Py_UNUSED(module), PyObject *args)
{
    PyObject *reading;
    const char *ids;
    Py_ssize_t bytes;
    int with_clocks, with_turns;
    if (!PyArg_ParseTuple(args, "Oy#pp", &reading, &ids, &bytes, &with_clocks, &with_turns))
        return NULL;
    struct pz_job job = {0};
    struct pz_legs legs;
    pz_legs_init(&legs, &job.reader.catalog, with_clocks);
    bool ok = pz_job_open(&job, reading);
    if (ok)
        ok = pz_job_choose_calls(&legs.calls, ids, (size_t)bytes);
    /* The turns of an event loop, which give `ready_ns`, depend on all that came before. */
    struct pz_interest interest = {.calls = &legs.calls};
    if (!with_turns)
        job.interest = &interest;
    if (ok)
        ok = pz_job_play(&job, &legs.sink);
    PyObject *contents = NULL;
    if (ok)
        contents = Py_BuildValue("NN", pz_bytes_of(&legs.legs, sizeof(struct pz_leg)),
                                 pz_bytes_of(&legs.clocks, sizeof(struct pz_thread_clocks)));
    PyObject *result = pz_job_finish(&job, contents);
    pz_legs_free(&legs);
    return result;
}
