/* Replays a file into the sink of replay/routes.h. */

#include "python/replay/routes.h"

#include "python/replay/job.h"
#include "python/replay/objects.h"

static bool play(struct pz_job *job, struct pz_routes *routes)
{
    if (!routes->zones.count || routes->keys[PZ_ROUTE_NAME] == PZ_NO_NAME)
        return true;
    job->splitting = &pz_routes_splitting;
    while (pz_job_play(job, &routes->sink)) {
        if (!pz_routes_need_replay(routes))
            return true;
        job->splitting = NULL;
        job->plays++;
    }
    return false;
}

PyObject *pz_py_routes(PyObject *Py_UNUSED(module), PyObject *args)
{
    PyObject *reading;
    int of_tasks;
    if (!PyArg_ParseTuple(args, "Op", &reading, &of_tasks))
        return NULL;
    struct pz_job job = {0};
    struct pz_routes routes;
    pz_routes_init(&routes);
    bool ok = pz_job_open(&job, reading);
    if (ok &&
        !pz_routes_choose(&routes, &job.reader.catalog, of_tasks ? PZ_UNIT_TASK : PZ_UNIT_REQUEST))
        ok = pz_job_out_of_memory();
    routes.without_aggregated_totals = pz_job_is_partial(&job);
    if (ok)
        ok = play(&job, &routes);
    PyObject *result = pz_job_finish(&job, ok ? pz_routes_object(&routes) : NULL);
    pz_routes_free(&routes);
    return result;
}
