/* Replays a file into the sink of replay/allocation_samples.h. */

#include "python/replay/allocation_samples.h"

#include "python/frame_report.h"
#include "python/replay/job.h"
#include "replay/allocation_samples.h"

PyObject *pz_py_allocation_samples(PyObject *Py_UNUSED(module), PyObject *args)
{
    PyObject *reading;
    const char *ids;
    Py_ssize_t bytes;
    struct pz_allocation_samples listing;
    pz_allocation_samples_init(&listing);
    if (!PyArg_ParseTuple(args, "Oy#I", &reading, &ids, &bytes, &listing.kinds_anywhere))
        return NULL;
    struct pz_job job = {0};
    PyObject *contents = NULL;
    bool ok = pz_job_open(&job, reading) && pz_job_choose_calls(&listing.calls, ids, (size_t)bytes);
    struct pz_interest interest = {.calls = &listing.calls};
    if (!listing.kinds_anywhere)
        job.interest = &interest;
    if (ok && pz_job_play(&job, &listing.sink))
        contents =
            Py_BuildValue("NNNN", pz_bytes_of(&listing.samples, sizeof(struct pz_listed_sample)),
                          pz_bytes_of(&listing.owners, sizeof(struct pz_sample_owner)),
                          pz_bytes_of(&listing.frames, sizeof(uint32_t)),
                          pz_bytes_of(&listing.unknown, sizeof(uint64_t)));
    PyObject *result = pz_job_finish(&job, contents);
    pz_allocation_samples_free(&listing);
    return result;
}
