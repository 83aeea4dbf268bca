/* Opens and replays a file for Python, and turns failures into exceptions. */

#include "python/replay/job.h"

#include "python/replay/contents.h"
#include "python/replay/objects.h"
#include "replay/snapshot.h"

/* After each batch of blocks, Python gets to show progress and to notice Ctrl-C. */
enum { BLOCKS_AT_A_TIME = 256 };

bool pz_job_choose_calls(struct pz_ids *calls, const char *ids, size_t bytes)
{
    uint64_t id;
    for (size_t at = 0; at < bytes / sizeof id; at++) {
        memcpy(&id, ids + at * sizeof id, sizeof id);
        if (!pz_ids_add(calls, id))
            return pz_job_out_of_memory();
    }
    return true;
}

/* Reads a RawExcerpt of _replay.pyi. */
static bool parse_excerpt(struct pz_excerpt *excerpt, PyObject *given)
{
    const char *ids;
    Py_ssize_t bytes;
    pz_excerpt_init(excerpt);
    if (!PyArg_ParseTuple(given, "KKLLy#", &excerpt->span.from_ns, &excerpt->span.to_ns,
                          &excerpt->first_frame, &excerpt->last_frame, &ids, &bytes))
        return false;
    return pz_job_choose_calls(&excerpt->ids, ids, (size_t)bytes);
}

/* Replays until the excerpt stops growing, as excerpt.h explains. That usually takes two replays,
 * which is all that the progress allows for. The limit is for work that two threads hand back and
 * forth without end. */
static bool find_descendants(struct pz_job *job)
{
    job->plays += 2;
    job->excerpt.has_grown = true;
    for (int play = 0; job->excerpt.has_grown && play < PZ_MAX_PATH_LENGTH; play++) {
        job->excerpt.has_grown = false;
        if (!pz_job_play(job, &job->excerpt.sink))
            return false;
        job->plays_done = 1;
    }
    job->plays_done = 2;
    return true;
}

static bool find_excerpt(struct pz_job *job, PyObject *given)
{
    if (!parse_excerpt(&job->excerpt, given))
        return false;
    bool has_given_calls = job->excerpt.ids.bits_by_serial.count > 0;
    bool ok = true;
    if (has_given_calls) {
        ok = find_descendants(job);
    } else if (job->excerpt.span.to_ns) {
        job->plays++;
        ok = pz_job_play(job, &job->excerpt.sink);
    }
    job->is_excerpt = true;
    return ok;
}

bool pz_job_open(struct pz_job *job, PyObject *reading)
{
    PyObject *file, *excerpt;
    const char *chosen;
    Py_ssize_t chosen_bytes;
    job->reader.fd = -1;
    if (!job->plays)
        job->plays = 1;
    if (!PyArg_ParseTuple(reading, "O(KK)OOpz#", &file, &job->window.from_ns, &job->window.to_ns,
                          &excerpt, &job->progress, &job->shows_task_calls, &chosen, &chosen_bytes))
        return false;
    job->is_narrowed = chosen != NULL;
    if (chosen && !pz_ids_load(&job->chosen, chosen, (size_t)chosen_bytes))
        return pz_job_out_of_memory();
    if (!pz_py_open_reader(&job->reader, file))
        return false;
    return excerpt == Py_None ? true : find_excerpt(job, excerpt);
}

/* A sink that calls back into Python may leave an exception set, and that one takes precedence. */
static bool play_blocks(struct pz_job *job, size_t from, size_t to)
{
    PyThreadState *state = PyEval_SaveThread();
    struct pz_block block;
    for (; from < to && pz_reader_block(&job->reader, from, &block); from++)
        pz_replay_block(&job->replay, &block);
    PyEval_RestoreThread(state);
    if (from < to)
        pz_py_read_failed();
    return !PyErr_Occurred();
}

static bool show_progress(struct pz_job *job, double fraction)
{
    /* Further replays can turn out to be needed, but the progress never goes back. */
    double done = (job->plays_done + fraction) / job->plays;
    if (done > job->shown)
        job->shown = done;
    PyObject *result = PyObject_CallFunction(job->progress, "d", job->shown);
    if (!result)
        return false;
    Py_DECREF(result);
    return true;
}

void pz_job_begin_play(struct pz_job *job, struct pz_sink *sink)
{
    struct pz_replay *replay = &job->replay;
    pz_replay_free(replay);
    pz_replay_init(replay, &job->reader.catalog, sink, job->window);
    if (job->is_excerpt) /* It was found among the chosen calls. */
        replay->chosen = &job->excerpt.ids;
    else if (job->is_narrowed && sink->can_sift)
        sink->only = &job->chosen;
    else if (job->is_narrowed)
        replay->chosen = &job->chosen;
    replay->shows_task_calls = job->shows_task_calls;
    pz_snapshot_load(replay, &job->reader.snapshot);
}

static bool has_not_failed(const struct pz_job *job)
{
    if (job->replay.out_of_memory && !PyErr_Occurred())
        PyErr_NoMemory();
    return !PyErr_Occurred();
}

bool pz_job_play_blocks(struct pz_job *job, size_t from, size_t to)
{
    return play_blocks(job, from, to) && has_not_failed(job) && !PyErr_CheckSignals() &&
           show_progress(job, (double)to / (double)job->reader.entries.count);
}

bool pz_job_end_play(struct pz_job *job)
{
    pz_replay_finish(&job->replay);
    job->plays_done++;
    return has_not_failed(job);
}

bool pz_job_play(struct pz_job *job, struct pz_sink *sink)
{
    pz_job_begin_play(job, sink);
    size_t count = job->reader.entries.count;
    for (size_t from = 0; from < count; from += BLOCKS_AT_A_TIME)
        if (!pz_job_play_blocks(job, from, pz_min(from + BLOCKS_AT_A_TIME, count)))
            return false;
    return pz_job_end_play(job);
}

static bool choose_zone(PyObject *wanted, struct pz_map *zones, uint32_t zone, const char *name,
                        size_t size, uint32_t flags)
{
    PyObject *answer = PyObject_CallFunction(wanted, "y#NN", name, (Py_ssize_t)size,
                                             PyBool_FromLong(flags & PZ_ZONE_GPU),
                                             PyBool_FromLong(flags & PZ_ZONE_AUTOMATIC));
    if (answer == Py_True && !pz_map_put(zones, zone, zones))
        PyErr_NoMemory();
    Py_XDECREF(answer);
    return !PyErr_Occurred();
}

bool pz_job_choose_zones(const struct pz_job *job, PyObject *wanted, struct pz_map *zones)
{
    const struct pz_catalog *catalog = &job->reader.catalog;
    if (!choose_zone(wanted, zones, PZ_OVERFLOW_ZONE, PZ_OVERFLOW_ZONE_NAME,
                     strlen(PZ_OVERFLOW_ZONE_NAME), 0))
        return false;
    for (size_t at = 0; at < catalog->definitions.count; at++) {
        const struct pz_definition *zone =
            pz_vector_at(&catalog->definitions, struct pz_definition *, at);
        if (zone->kind != PZ_DEFINE_ZONE)
            continue;
        const uint32_t *fields = zone->record.fields;
        const struct pz_definition *name =
            pz_catalog_find(catalog, PZ_DEFINE_STRING, fields[PZ_ZONE_FIELD_NAME]);
        uint32_t flags = fields[PZ_ZONE_FIELD_FLAGS];
        if (name &&
            !choose_zone(wanted, zones, zone->id, name->text, name->record.text_bytes, flags))
            return false;
    }
    return true;
}

bool pz_job_read_frames(struct pz_job *job, struct pz_vector *frames)
{
    if (pz_reader_frames(&job->reader, frames))
        return true;
    pz_py_read_failed();
    return false;
}

PyObject *pz_job_finish(struct pz_job *job, PyObject *contents)
{
    PyObject *result = NULL;
    if (contents)
        result = Py_BuildValue("NN", pz_process_object(&job->reader, &job->replay), contents);
    pz_ids_free(&job->excerpt.ids);
    pz_ids_free(&job->chosen);
    pz_replay_free(&job->replay);
    pz_reader_close(&job->reader);
    return result;
}
