/* Opens and replays a file for Python, and turns failures into exceptions. */

#include "python/replay/job.h"

#include "python/replay/contents.h"
#include "python/replay/objects.h"
#include "replay/ancestry.h"
#include "replay/snapshot.h"

/* After each batch of blocks, Python gets to show progress and to notice Ctrl-C. */
enum { BLOCKS_AT_A_TIME = 256 };

/* A file of fewer blocks is played in a millisecond or two. */
enum { LEAST_BLOCKS_TO_SKIP_IN = 32 };
enum { MOST_PLAYS_TO_TRACE = 8 };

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

/* A task can start at any time after its spawner has ended. */
static uint64_t until_all_tasks(const struct pz_job *job)
{
    return job->reader.catalog.task_zone ? UINT64_MAX : 0;
}

/* Whether the last replay showed every call after the one that contains or spawned it. */
static bool was_in_order(const struct pz_job *job)
{
    return job->replay.threads.count == 1 && !job->reader.snapshot.count;
}

/* Replays until the excerpt stops growing, as excerpt.h explains. That seldom takes over two
 * replays, which is all that the progress allows for. The limit is for work that two threads hand
 * back and forth without end. */
static bool find_descendants(struct pz_job *job)
{
    struct pz_interest interest = {.calls = &job->excerpt.ids,
                                   .reads_on_until_ns = until_all_tasks(job)};
    job->interest = job->is_narrowed ? NULL : &interest;
    job->excerpt.sink.wanted = job->excerpt.span.to_ns ? NULL : &job->excerpt.ids;
    job->excerpt.sink.wants_children = true;
    job->plays += 2;
    job->excerpt.has_grown = true;
    bool ok = true;
    for (int play = 0; ok && job->excerpt.has_grown && play < PZ_MAX_PATH_LENGTH; play++) {
        job->excerpt.has_grown = false;
        ok = pz_job_play(job, &job->excerpt.sink);
        job->plays_done = 1;
        if (was_in_order(job))
            break;
    }
    job->plays_done = 2;
    job->interest = NULL;
    return ok;
}

static bool find_excerpt(struct pz_job *job, PyObject *given)
{
    if (!parse_excerpt(&job->excerpt, given))
        return false;
    bool has_given_calls = job->excerpt.ids.bits_by_serial.count > 0;
    /* A task with no zone open can tag its spawner, so its task call's blocks are needed too. */
    int shows_task_calls = job->shows_task_calls;
    job->shows_task_calls = true;
    bool ok = true;
    if (has_given_calls) {
        ok = find_descendants(job);
    } else if (job->excerpt.span.to_ns) {
        job->plays++;
        ok = pz_job_play(job, &job->excerpt.sink);
    }
    job->shows_task_calls = shows_task_calls;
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

static bool has_not_failed(const struct pz_job *job)
{
    if (job->replay.out_of_memory && !PyErr_Occurred())
        PyErr_NoMemory();
    return !PyErr_Occurred();
}

/* A sink that calls back into Python may leave an exception set, and that one takes precedence. */
static bool play_blocks(struct pz_job *job, size_t until)
{
    PyThreadState *state = PyEval_SaveThread();
    bool ok = pz_player_play(&job->player, until);
    PyEval_RestoreThread(state);
    if (!ok)
        pz_py_read_failed();
    return has_not_failed(job) && !PyErr_CheckSignals();
}

/* `weight` is how much of a replay's progress this is. */
static bool play_with_help(struct pz_job *job, double weight)
{
    struct pz_player *player = &job->player;
    size_t count = job->reader.entries.count;
    bool ok = true;
    pz_player_allow_helpers(player);
    while (ok && player->next < count)
        ok = play_blocks(job, pz_min(player->next + BLOCKS_AT_A_TIME, count)) &&
             show_progress(job, weight * (double)player->next / (double)count);
    /* A helper may be waiting for the GIL. */
    PyThreadState *state = PyEval_SaveThread();
    pz_player_stop(player);
    PyEval_RestoreThread(state);
    return ok;
}

/* The calls that are shown to a sink, or NULL for all. An excerpt was found among the chosen. */
static const struct pz_ids *shown_calls(const struct pz_job *job, const struct pz_sink *sink)
{
    if (job->is_excerpt)
        return &job->excerpt.ids;
    return job->is_narrowed && !sink->can_sift ? &job->chosen : NULL;
}

static void start_replay(struct pz_job *job, struct pz_sink *sink, const struct pz_ids *shown,
                         bool skips)
{
    struct pz_replay *replay = &job->replay;
    pz_replay_free(replay);
    pz_replay_init(replay, &job->reader.catalog, sink, job->window);
    replay->chosen = shown;
    replay->shows_task_calls = job->shows_task_calls;
    job->player = (struct pz_player){.reader = &job->reader, .replay = replay};
    if (skips) {
        job->player.skipping = &job->skipping;
        pz_skipping_apply(&job->skipping, replay);
    }
    pz_snapshot_load(replay, &job->reader.snapshot);
}

/* Returns NULL if the sink has a use for every block. */
static const struct pz_interest *interest_of(struct pz_job *job, const struct pz_sink *sink)
{
    if (job->interest)
        return job->interest;
    const struct pz_ids *shown = shown_calls(job, sink);
    const struct pz_ids *calls = shown ? shown : sink->only;
    bool sees_others =
        !shown || sink->step || sink->count || sink->sample || sink->annotate_spawner;
    if (!calls || (sees_others && sink->needs == PZ_NEEDS_ALL))
        return NULL;
    job->in_chosen = (struct pz_interest){
        .calls = calls, .needs_ancestors = !shown && sink->needs == PZ_NEEDS_ANCESTORS};
    /* The job's own sets have the task calls of their calls, and a sink's may not. */
    bool is_own_set = shown || calls == &job->chosen;
    if (sink->annotate_spawner && !is_own_set)
        job->in_chosen.reads_on_until_ns = until_all_tasks(job);
    return &job->in_chosen;
}

/* Plans a replay, and says whether enough would be skipped. `plays` is how many it would take. */
static bool is_worth_skipping(struct pz_job *job, size_t plays)
{
    size_t count = job->reader.entries.count, least = pz_player_settings.least_blocks_to_skip_in;
    if (count < (least ? least : LEAST_BLOCKS_TO_SKIP_IN) || !pz_skipping_plan(&job->skipping))
        return false;
    return least || job->skipping.needed * plays < count;
}

/* Replays until the calls of interest have their true ancestors, or it is quicker to skip nothing.
 * This takes two replays in most programs. */
static bool trace_ancestry(struct pz_job *job, const struct pz_ids *shown)
{
    struct pz_ancestry ancestry;
    pz_ancestry_init(&ancestry, &job->skipping);
    job->ancestry = PZ_UNTRACEABLE;
    bool ok = true;
    for (int play = 0; ok && play < MOST_PLAYS_TO_TRACE && is_worth_skipping(job, 3); play++) {
        start_replay(job, &ancestry.sink, shown, true);
        ok = play_with_help(job, 0);
        pz_replay_finish(&job->replay);
        ok = ok && has_not_failed(job);
        if (!pz_ancestry_needs_replay(&ancestry)) {
            job->ancestry = PZ_TRACED;
            break;
        }
    }
    pz_ancestry_free(&ancestry);
    return ok;
}

bool pz_job_begin_play(struct pz_job *job, struct pz_sink *sink)
{
    const struct pz_ids *shown = shown_calls(job, sink);
    if (job->is_narrowed && !shown)
        sink->only = &job->chosen;
    const struct pz_interest *interest = interest_of(job, sink);
    job->skipping.reader = &job->reader;
    job->skipping.interest = interest;
    bool needs_ancestors = interest && interest->needs_ancestors;
    if (!job->interest)
        job->ancestry = PZ_UNTRACED; /* The last sink may have taken other calls. */
    if (needs_ancestors && job->ancestry == PZ_UNTRACED && !trace_ancestry(job, shown))
        return false;
    bool may_skip = needs_ancestors ? job->ancestry == PZ_TRACED : interest != NULL;
    start_replay(job, sink, shown, may_skip && is_worth_skipping(job, 1));
    return true;
}

bool pz_job_play_blocks(struct pz_job *job, size_t until)
{
    return play_blocks(job, until) &&
           show_progress(job, (double)until / (double)job->reader.entries.count);
}

bool pz_job_end_play(struct pz_job *job)
{
    pz_replay_finish(&job->replay);
    job->plays_done++;
    return has_not_failed(job);
}

bool pz_job_play(struct pz_job *job, struct pz_sink *sink)
{
    if (!pz_job_begin_play(job, sink))
        return false;
    job->player.splitting = job->splitting;
    return play_with_help(job, 1) && pz_job_end_play(job);
}

bool pz_job_is_partial(const struct pz_job *job)
{
    return job->is_excerpt || job->is_narrowed || job->window.from_ns ||
           job->window.to_ns != UINT64_MAX;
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
    pz_skipping_free(&job->skipping);
    pz_replay_free(&job->replay);
    pz_reader_close(&job->reader);
    return result;
}
