/* Replays a file into the sink of replay/routes.h. */

#include "python/replay/routes.h"

#include "python/replay/job.h"
#include "python/replay/objects.h"

/* The id of the string with that text, or PZ_NO_NAME. */
static uint32_t find_string(const struct pz_catalog *catalog, const char *text)
{
    size_t size = strlen(text);
    for (size_t at = 0; at < catalog->definitions.count; at++) {
        const struct pz_definition *each =
            pz_vector_at(&catalog->definitions, struct pz_definition *, at);
        if (each->kind == PZ_DEFINE_STRING && each->record.text_bytes == size &&
            !memcmp(each->text, text, size))
            return each->id;
    }
    return PZ_NO_NAME;
}

static bool play(struct pz_job *job, struct pz_routes *routes)
{
    if (!routes->zones.count || routes->keys[PZ_ROUTE_NAME] == PZ_NO_NAME)
        return true;
    while (pz_job_play(job, &routes->sink)) {
        if (!pz_routes_need_replay(routes))
            return true;
        job->plays++;
    }
    return false;
}

PyObject *pz_py_routes(PyObject *Py_UNUSED(module), PyObject *args)
{
    PyObject *reading, *wanted, *is_query;
    const char *keys[PZ_ROUTE_TAGS];
    if (!PyArg_ParseTuple(args, "OOO(ssss)", &reading, &wanted, &is_query, &keys[PZ_ROUTE_NAME],
                          &keys[PZ_ROUTE_METHOD], &keys[PZ_ROUTE_STATUS], &keys[PZ_ROUTE_WAIT]))
        return NULL;
    struct pz_job job = {0};
    struct pz_routes routes;
    pz_routes_init(&routes);
    bool ok = pz_job_open(&job, reading) && pz_job_choose_zones(&job, wanted, &routes.zones) &&
              pz_job_choose_zones(&job, is_query, &routes.query_zones);
    if (ok) {
        for (size_t at = 0; at < PZ_ROUTE_TAGS; at++)
            routes.keys[at] = find_string(&job.reader.catalog, keys[at]);
        ok = play(&job, &routes);
    }
    PyObject *result = pz_job_finish(&job, ok ? pz_routes_object(&routes) : NULL);
    pz_routes_free(&routes);
    return result;
}
