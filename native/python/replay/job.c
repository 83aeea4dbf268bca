#include "python/replay/job.h"

#include "python/replay/objects.h"
#include "replay/snapshot.h"

/* Between these, Python gets to show progress and to notice Ctrl-C. */
enum { BLOCKS_AT_A_TIME = 256 };

static bool open_file(struct pz_job *job)
{
    PyThreadState *state = PyEval_SaveThread();
    enum pz_read_status status = pz_reader_open(&job->reader, job->path);
    PyEval_RestoreThread(state);
    if (status == PZ_READ_FAILED)
        PyErr_SetFromErrno(PyExc_OSError);
    else if (status == PZ_READ_FOREIGN)
        PyErr_SetString(PyExc_ValueError, "it is not a perfzone file");
    else if (status == PZ_READ_BAD_HEADER)
        PyErr_SetString(PyExc_ValueError, "its header is damaged");
    else if (status == PZ_READ_NEWER)
        PyErr_Format(PyExc_NotImplementedError,
                     "it has format version %u, and this perfzone reads up to version %d; "
                     "upgrade perfzone",
                     job->reader.header.version, PZ_FORMAT_VERSION);
    return status == PZ_READ_OK;
}

static bool take_excerpt(struct pz_excerpt *excerpt, PyObject *given)
{
    const char *ids;
    Py_ssize_t bytes;
    pz_excerpt_init(excerpt);
    bool ok = PyArg_ParseTuple(given, "KKLLy#", &excerpt->span.from_ns, &excerpt->span.to_ns,
                               &excerpt->first_frame, &excerpt->last_frame, &ids, &bytes);
    for (uint64_t id; ok && bytes >= 8; ids += 8, bytes -= 8) {
        memcpy(&id, ids, sizeof id);
        ok = pz_ids_add(&excerpt->ids, id) || PyErr_NoMemory();
    }
    return ok;
}

bool pz_job_open(struct pz_job *job, PyObject *reading)
{
    PyObject *excerpt;
    job->reader.fd = -1;
    job->plays += !job->plays;
    if (!PyArg_ParseTuple(reading, "y(KK)OO", &job->path, &job->window.from_ns, &job->window.to_ns,
                          &excerpt, &job->progress) ||
        !open_file(job))
        return false;
    if (excerpt == Py_None)
        return true;
    bool ok = take_excerpt(&job->excerpt, excerpt);
    int plays = job->excerpt.ids.bits_by_serial.count ? 2 : job->excerpt.span.to_ns > 0;
    for (job->plays += plays; ok && plays; plays--)
        ok = pz_job_play(job, &job->excerpt.sink);
    job->is_excerpt = true;
    return ok;
}

static bool play_blocks(struct pz_job *job, size_t from, size_t to)
{
    PyThreadState *state = PyEval_SaveThread();
    struct pz_block block;
    for (; from < to && pz_reader_block(&job->reader, from, &block); from++)
        pz_replay_block(&job->replay, &block);
    PyEval_RestoreThread(state);
    if (from < to && !PyErr_Occurred())
        PyErr_SetFromErrno(PyExc_OSError);
    return !PyErr_Occurred();
}

static bool show_progress(const struct pz_job *job, double fraction)
{
    PyObject *result =
        PyObject_CallFunction(job->progress, "d", (job->plays_done + fraction) / job->plays);
    Py_XDECREF(result);
    return result;
}

bool pz_job_play(struct pz_job *job, struct pz_sink *sink)
{
    struct pz_replay *replay = &job->replay;
    pz_replay_free(replay);
    pz_replay_init(replay, &job->reader.catalog, sink, job->window);
    replay->chosen = job->is_excerpt ? &job->excerpt.ids : NULL;
    pz_snapshot_load(replay, &job->reader.snapshot);
    size_t count = job->reader.entries.count;
    for (size_t from = 0; from < count && !replay->out_of_memory; from += BLOCKS_AT_A_TIME) {
        size_t to = pz_min(from + BLOCKS_AT_A_TIME, count);
        if (!play_blocks(job, from, to) || PyErr_CheckSignals() ||
            !show_progress(job, (double)to / (double)count))
            return false;
    }
    pz_replay_finish(replay);
    job->plays_done++;
    if (replay->out_of_memory && !PyErr_Occurred())
        PyErr_NoMemory();
    return !PyErr_Occurred();
}

static bool choose_zone(PyObject *wanted, struct pz_map *zones, uint32_t zone, const char *name,
                        size_t size, bool gpu)
{
    PyObject *answer =
        PyObject_CallFunction(wanted, "y#N", name, (Py_ssize_t)size, PyBool_FromLong(gpu));
    if (answer == Py_True && !pz_map_put(zones, zone, zones))
        PyErr_NoMemory();
    Py_XDECREF(answer);
    return !PyErr_Occurred();
}

bool pz_job_choose_zones(const struct pz_job *job, PyObject *wanted, struct pz_map *zones)
{
    const struct pz_catalog *catalog = &job->reader.catalog;
    bool ok = choose_zone(wanted, zones, PZ_OVERFLOW_ZONE, PZ_OVERFLOW_ZONE_NAME,
                          strlen(PZ_OVERFLOW_ZONE_NAME), false);
    for (size_t at = 0; ok && at < catalog->definitions.count; at++) {
        const struct pz_definition *zone =
            pz_vector_at(&catalog->definitions, struct pz_definition *, at);
        const struct pz_definition *name =
            zone->kind == PZ_DEFINE_ZONE
                ? pz_catalog_find(catalog, PZ_DEFINE_STRING, zone->record.fields[0])
                : NULL;
        ok = !name || choose_zone(wanted, zones, zone->id, name->text, name->record.text_bytes,
                                  zone->record.fields[3] & PZ_ZONE_GPU);
    }
    return ok;
}

bool pz_job_read_frames(struct pz_job *job, struct pz_vector *frames)
{
    return pz_reader_frames(&job->reader, frames) || PyErr_SetFromErrno(PyExc_OSError);
}

PyObject *pz_job_finish(struct pz_job *job, PyObject *contents)
{
    PyObject *result =
        contents ? Py_BuildValue("NN", pz_process_object(&job->reader, &job->replay), contents)
                 : NULL;
    pz_ids_free(&job->excerpt.ids);
    pz_replay_free(&job->replay);
    pz_reader_close(&job->reader);
    return result;
}
