/* Replays some blocks into the sink of replay/fold.h. Whatever returns false has set an exception.
 */

#include "python/replay/fold.h"

#include "python/frame_report.h"
#include "python/replay/contents.h"
#include "python/replay/job.h"
#include "python/replay/objects.h"
#include "replay/fold.h"
#include "replay/snapshot.h"
#include "replay/strays.h"

struct folding {
    struct pz_reader reader;
    struct pz_lineage lineage;
    struct pz_fold fold;
    struct pz_replay replay;
    struct pz_map serials; /* of the blocks that are folded */
    struct pz_vector snapshot, open_minutes;
};

/* Call finish() whatever this returns. */
static bool open_contents(struct folding *folding, PyObject *contents)
{
    *folding = (struct folding){0};
    bool ok = pz_py_open_reader(&folding->reader, contents);
    const struct pz_file_header *header = &folding->reader.header;
    pz_lineage_init(&folding->lineage, &folding->reader.catalog,
                    (uint64_t)header->start_wall_ns - (uint64_t)header->start_ns);
    return ok;
}

/* Plays the snapshot, and then the blocks whose serials are in `only`, or all if that is NULL. */
static bool play(struct pz_reader *reader, struct pz_replay *replay, const struct pz_map *only)
{
    PyThreadState *state = PyEval_SaveThread();
    pz_snapshot_load(replay, &reader->snapshot);
    bool ok = true;
    for (size_t at = 0; ok && at < reader->entries.count && !replay->out_of_memory; at++) {
        if (only && !pz_map_get(only, pz_reader_entry(reader, at)->serial))
            continue;
        struct pz_block block;
        ok = pz_reader_block(reader, at, &block);
        if (ok)
            pz_replay_block(replay, &block);
    }
    PyEval_RestoreThread(state);
    if (!ok)
        pz_py_read_failed();
    return ok && (!replay->out_of_memory || pz_job_out_of_memory());
}

/* Damage in a block that is only looked at here is told of when that block is folded. */
static bool find_lineage(struct folding *folding)
{
    bool was_damaged = folding->reader.damaged;
    struct pz_replay replay;
    pz_replay_init(&replay, &folding->reader.catalog, &folding->lineage.sink,
                   (struct pz_window){0, UINT64_MAX});
    replay.shows_task_calls = true;
    bool ok = play(&folding->reader, &replay, NULL);
    if (ok) {
        pz_replay_finish(&replay);
        if (replay.out_of_memory || !pz_lineage_resolve(&folding->lineage) ||
            !pz_lineage_list_open(&folding->lineage, &folding->open_minutes))
            ok = pz_job_out_of_memory();
    }
    pz_replay_free(&replay);
    folding->reader.damaged = was_damaged;
    return ok;
}

static bool play_into_fold(struct folding *folding, struct pz_lineage *lineage, bool is_last,
                           const struct pz_map *only)
{
    const struct pz_catalog *catalog = &folding->reader.catalog;
    pz_fold_init(&folding->fold, catalog, &folding->lineage.names, lineage, is_last);
    pz_replay_init(&folding->replay, catalog, &folding->fold.slowest.summary.sink,
                   (struct pz_window){0, UINT64_MAX});
    folding->replay.max_strays = PZ_MAX_STRAYS;
    return play(&folding->reader, &folding->replay, only);
}

static bool save_snapshot(struct folding *folding, uint64_t copies, uint64_t flags)
{
    if (!pz_snapshot_save(&folding->replay, &folding->fold.slowest, copies, &folding->snapshot))
        return pz_job_out_of_memory();
    uint64_t *first = folding->snapshot.items;
    *first = pz_long(PZ_SNAPSHOT, pz_words_of(*first), flags);
    return true;
}

static PyObject *path_at(const void *nodes, size_t at)
{
    const struct pz_node *node = ((struct pz_node *const *)nodes)[at];
    return Py_BuildValue("LKINN", node->parent ? (long long)node->parent->index : -1LL,
                         (unsigned long long)node->thread, node->zone,
                         PyBool_FromLong(node->spawned), PyBool_FromLong(node->repeats));
}

static PyObject *label_at(const void *lineage, size_t at)
{
    const uint64_t *tag = pz_lineage_value(lineage, PZ_FIRST_LABEL + at);
    double number;
    switch (pz_value_type_in(tag)) {
    case PZ_BOOL:
        return PyBool_FromLong(tag[1] != 0);
    case PZ_INT:
        return PyLong_FromLongLong((long long)tag[1]);
    case PZ_UINT:
        return PyLong_FromUnsignedLongLong(tag[1]);
    case PZ_FLOAT:
        memcpy(&number, tag + 1, sizeof number);
        return PyFloat_FromDouble(number);
    default:
        return PyBytes_FromStringAndSize((const char *)(tag + 2), (Py_ssize_t)tag[1]);
    }
}

static PyObject *minute_at(const void *minutes, size_t at)
{
    const struct pz_folded_minute *each = (const struct pz_folded_minute *)minutes + at;
    return Py_BuildValue("KN", (unsigned long long)each->minute, pz_bytes_of(&each->rows.held, 1));
}

static PyObject *clock_at(const void *replay, size_t at)
{
    const struct pz_replayed_thread *thread = pz_replay_thread_at(replay, at);
    return Py_BuildValue("KK", (unsigned long long)thread->index,
                         (unsigned long long)thread->now_ns);
}

/* Frees everything. If `ok`, it returns the process and a RawFold. */
static PyObject *finish(struct folding *folding, bool ok)
{
    const struct pz_fold *fold = &folding->fold;
    const struct pz_vector *nodes = &fold->slowest.summary.nodes;
    const struct pz_vector *open = &folding->open_minutes;
    PyObject *result = NULL;
    /* clang-format off */
    if (ok)
        result = Py_BuildValue("N{sNsKsNsNsNsNsNsNsN}",
            pz_process_object(&folding->reader, &folding->replay),
            "snapshot", pz_bytes_of(&folding->snapshot, 8),
            "until_ns", (unsigned long long)folding->replay.last_ns,
            "open_minutes", pz_list_of(open->count, pz_word_at, open->items),
            "clocks", pz_list_of(folding->replay.threads.count, clock_at, &folding->replay),
            "paths", pz_list_of(nodes->count, path_at, nodes->items),
            "labels", pz_list_of(folding->lineage.labels.count, label_at, &folding->lineage),
            "groups", pz_list_of(fold->groups.keys.count, pz_word_at, fold->groups.keys.items),
            "routes", pz_list_of(fold->routes.keys.count, pz_word_at, fold->routes.keys.items),
            "minutes", pz_list_of(fold->minutes.count, minute_at, fold->minutes.items));
    /* clang-format on */
    pz_vector_free(&folding->snapshot);
    pz_vector_free(&folding->open_minutes);
    pz_map_free(&folding->serials);
    pz_replay_free(&folding->replay);
    pz_fold_free(&folding->fold);
    pz_lineage_free(&folding->lineage);
    pz_reader_close(&folding->reader);
    return result;
}

PyObject *pz_py_advance(PyObject *Py_UNUSED(module), PyObject *args)
{
    PyObject *contents;
    unsigned long long copies;
    if (!PyArg_ParseTuple(args, "OK", &contents, &copies))
        return NULL;
    struct folding folding;
    bool ok = open_contents(&folding, contents) && play_into_fold(&folding, NULL, false, NULL) &&
              save_snapshot(&folding, copies, 0);
    return finish(&folding, ok);
}

/* Takes the blocks with an ordinal up to `through`, or all of them if that is the last. */
static bool choose_blocks(struct folding *folding, uint64_t through, bool is_last)
{
    for (size_t at = 0; at < folding->reader.entries.count; at++) {
        const struct pz_block_entry *entry = pz_reader_entry(&folding->reader, at);
        bool is_folded = is_last || (entry->ordinal && entry->ordinal <= through);
        if (is_folded && !pz_map_put(&folding->serials, entry->serial, folding))
            return pz_job_out_of_memory();
    }
    return true;
}

static bool end_fold(struct folding *folding, uint64_t through, bool is_last)
{
    bool ok;
    if (is_last) {
        pz_replay_finish(&folding->replay);
        ok = !folding->replay.out_of_memory;
    } else {
        if (!save_snapshot(folding, through, PZ_CHECKPOINT))
            return false;
        ok = pz_lineage_save(&folding->lineage, &folding->replay, &folding->serials,
                             &folding->snapshot);
    }
    return (ok && pz_fold_write(&folding->fold)) || pz_job_out_of_memory();
}

PyObject *pz_py_fold(PyObject *Py_UNUSED(module), PyObject *args)
{
    PyObject *contents;
    unsigned long long through;
    int is_last;
    const char *keys[PZ_CHOSEN_TAGS];
    if (!PyArg_ParseTuple(args, "OKp(yy)", &contents, &through, &is_last, &keys[0], &keys[1]))
        return NULL;
    struct folding folding;
    bool ok = open_contents(&folding, contents) && choose_blocks(&folding, through, is_last);
    for (size_t at = 0; at < PZ_CHOSEN_TAGS; at++)
        folding.lineage.keys[at] = pz_catalog_find_string(&folding.reader.catalog, keys[at]);
    ok = ok && find_lineage(&folding) &&
         play_into_fold(&folding, &folding.lineage, is_last, &folding.serials) &&
         end_fold(&folding, through, is_last);
    return finish(&folding, ok);
}

PyObject *pz_py_cumulative(PyObject *Py_UNUSED(module), PyObject *contents)
{
    struct folding folding;
    bool ok = open_contents(&folding, contents) &&
              play_into_fold(&folding, &folding.lineage, false, &folding.serials) &&
              save_snapshot(&folding, folding.replay.snapshot.copies, PZ_CHECKPOINT) &&
              (pz_fold_write_cumulative(&folding.fold) || pz_job_out_of_memory());
    return finish(&folding, ok);
}
