/* Replays files into the sinks of replay/census.h and replay/calls_above.h. */

#include "python/replay/census.h"

#include "python/frame_report.h"
#include "python/replay/job.h"
#include "python/replay/objects.h"
#include "replay/calls_above.h"
#include "replay/census.h"

/* ---- The census's results, as _replay.pyi names them ---- */

static PyObject *array_object(const void *items, size_t count, size_t item_bytes)
{
    return PyBytes_FromStringAndSize(items, (Py_ssize_t)(count * item_bytes));
}

static PyObject *stratum_object(const struct pz_census *census, const struct pz_stratum *stratum)
{
    if (!stratum)
        Py_RETURN_NONE;
    struct pz_vector cells = {0};
    PyObject *object;
    if (pz_stratum_cells(stratum, &cells))
        object = Py_BuildValue(
            "KddddNNNN", (unsigned long long)stratum->calls, stratum->total_ns, stratum->items,
            stratum->least, stratum->most, pz_bytes_of(&cells, sizeof(struct pz_sum)),
            array_object(stratum->events, census->event_count, sizeof(struct pz_sum)),
            pz_bytes_of(&stratum->cpus, sizeof(uint64_t)),
            pz_bytes_of(&stratum->picks, sizeof(struct pz_pick)));
    else
        object = PyErr_NoMemory();
    pz_vector_free(&cells);
    return object;
}

static PyObject *strata_object(const struct pz_census *census, const struct pz_strata *strata,
                               bool are_sure)
{
    if (strata->has_overflowed || !are_sure)
        Py_RETURN_NONE;
    PyObject *list = PyList_New((Py_ssize_t)strata->all.count);
    for (size_t at = 0; list && at < strata->all.count; at++) {
        PyObject *each =
            stratum_object(census, pz_vector_at(&strata->all, struct pz_stratum *, at));
        if (each)
            PyList_SET_ITEM(list, (Py_ssize_t)at, each);
        else
            Py_CLEAR(list);
    }
    return list;
}

static PyObject *subject_object(const struct pz_census *census,
                                const struct pz_census_zone *subject)
{
    const struct pz_key_tracking *tracking = &census->tracking;
    bool has_sure_items = !census->per_tag || pz_sort_keys_are_sure(tracking, PZ_ITEMS_KEY);
    /* clang-format off */
    return Py_BuildValue("{sNsNsNsNsNsNsNsN}",
        "omitted", array_object(subject->omitted, PZ_OMISSIONS, sizeof(uint64_t)),
        "unmet", array_object(subject->unmet, census->criterion_count, sizeof(uint64_t)),
        "has_sure_items", PyBool_FromLong(has_sure_items),
        "chosen", stratum_object(census, subject->chosen),
        "unsifted", stratum_object(census, subject->unsifted),
        "old", stratum_object(census, subject->old),
        "groups", strata_object(census, &subject->groups,
                                pz_sort_keys_are_sure(tracking, PZ_GROUP_KEY)),
        "threads", strata_object(census, &subject->threads, true));
    /* clang-format on */
}

static PyObject *census_object(const struct pz_census *census)
{
    PyObject *list = PyList_New((Py_ssize_t)census->subject_count);
    for (size_t at = 0; list && at < census->subject_count; at++) {
        PyObject *each = subject_object(census, &census->subjects[at]);
        if (each)
            PyList_SET_ITEM(list, (Py_ssize_t)at, each);
        else
            Py_CLEAR(list);
    }
    return list;
}

/* ---- One file of a census ---- */

static bool refuse(const char *what)
{
    PyErr_Format(PyExc_ValueError, "%s do not fit the census", what);
    return false;
}

/* Takes a pair of 32-bit numbers for each zone: its own, and that of its subject. */
static bool set_zones(struct pz_census *census, const char *pairs, size_t bytes)
{
    pz_map_free(&census->subjects_by_zone);
    uint32_t pair[2];
    for (size_t at = 0; at < bytes / sizeof pair; at++) {
        memcpy(pair, pairs + at * sizeof pair, sizeof pair);
        if (pair[1] >= census->subject_count)
            return refuse("the zones");
        if (!pz_map_put(&census->subjects_by_zone, pair[0], &census->subjects[pair[1]]))
            return pz_job_out_of_memory();
    }
    return true;
}

static bool set_slots(struct pz_census *census, const char *given, size_t bytes)
{
    if (bytes != census->event_count * sizeof *census->slots)
        return refuse("the events");
    census->slots = (const void *)given;
    int32_t events = (int32_t)census->catalog->events;
    for (size_t at = 0; at < census->event_count; at++)
        if (census->slots[at].slot >= events || census->slots[at].lost_slot >= events)
            return refuse("the events");
    return true;
}

static bool load_criteria(struct pz_ids *criteria, size_t count, PyObject *packed)
{
    if ((size_t)PyTuple_GET_SIZE(packed) != count)
        return refuse("the criteria");
    for (size_t at = 0; at < count; at++) {
        const char *blocks;
        Py_ssize_t bytes;
        if (!PyArg_Parse(PyTuple_GET_ITEM(packed, (Py_ssize_t)at), "y#", &blocks, &bytes))
            return false;
        if (!pz_ids_load(&criteria[at], blocks, (size_t)bytes))
            return pz_job_out_of_memory();
    }
    return true;
}

/* Takes a CensusFile of _replay.pyi. */
static bool count_file(struct pz_census *census, PyObject *file)
{
    PyObject *reading, *packed;
    const char *zones, *slots;
    Py_ssize_t zones_bytes, slots_bytes;
    uint32_t *keys = census->tracking.keys;
    unsigned long long recent_from_ns;
    if (!PyArg_ParseTuple(file, "Oy#y#O!(III)K", &reading, &zones, &zones_bytes, &slots,
                          &slots_bytes, &PyTuple_Type, &packed, &keys[PZ_GROUP_KEY],
                          &keys[PZ_ITEMS_KEY], &keys[PZ_STATUS_KEY], &recent_from_ns))
        return false;
    struct pz_ids *criteria = calloc(census->criterion_count + 1, sizeof *criteria);
    if (!criteria)
        return pz_job_out_of_memory();
    struct pz_job job = {0};
    census->catalog = &job.reader.catalog;
    census->criteria = criteria;
    census->recent_from_ns = recent_from_ns;
    bool ok = pz_job_open(&job, reading) && set_zones(census, zones, (size_t)zones_bytes) &&
              set_slots(census, slots, (size_t)slots_bytes) &&
              load_criteria(criteria, census->criterion_count, packed);
    if (ok && census->subjects_by_zone.count) {
        pz_census_begin_file(census);
        ok = pz_job_play(&job, &census->sink);
    }
    pz_job_finish(&job, NULL);
    for (size_t at = 0; at < census->criterion_count; at++)
        pz_ids_free(&criteria[at]);
    free(criteria);
    return ok;
}

static bool count_files(struct pz_census *census, PyObject *files)
{
    PyObject *iterator = PyObject_GetIter(files), *file;
    if (!iterator)
        return false;
    for (bool ok = true; ok && (file = PyIter_Next(iterator)); census->file++) {
        ok = count_file(census, file);
        Py_DECREF(file);
    }
    Py_DECREF(iterator);
    return !PyErr_Occurred();
}

/* Takes a RawPlan of _replay.pyi. */
static bool start(struct pz_census *census, PyObject *plan)
{
    const char *are_requests;
    Py_ssize_t subjects;
    unsigned criteria, events, calls, slowest, first_calls;
    int by_group, by_thread, per_tag;
    if (!PyArg_ParseTuple(plan, "y#IIIIIpppi", &are_requests, &subjects, &criteria, &events, &calls,
                          &slowest, &first_calls, &by_group, &by_thread, &per_tag,
                          &census->per_event))
        return false;
    if (subjects > PZ_MOST_CENSUS_ZONES || census->per_event >= (int)events)
        return refuse("the options");
    census->subject_count = (size_t)subjects;
    for (size_t at = 0; at < census->subject_count; at++)
        census->subjects[at].is_request = are_requests[at];
    census->criterion_count = criteria;
    census->event_count = events;
    census->quota = (struct pz_quota){.calls = calls, .slowest = slowest};
    census->first_calls = first_calls;
    census->by_group = by_group;
    census->by_thread = by_thread;
    census->per_tag = per_tag;
    return pz_census_start(census) || pz_job_out_of_memory();
}

PyObject *pz_py_census(PyObject *Py_UNUSED(module), PyObject *args)
{
    PyObject *plan, *files;
    if (!PyArg_ParseTuple(args, "O!O", &PyTuple_Type, &plan, &files))
        return NULL;
    struct pz_census census;
    pz_census_init(&census);
    PyObject *result = NULL;
    if (start(&census, plan) && count_files(&census, files))
        result = pz_census_close(&census) ? census_object(&census) : PyErr_NoMemory();
    pz_census_free(&census);
    return result;
}

/* ---- The rows of the picks ---- */

/* Adds to `calls` the ancestors of the `given` ones. Only those are followed, because an ancestor
 * may last for the whole file, and its begin tells enough. The limit is for work that two threads
 * hand back and forth without end. */
static bool add_ancestors(struct pz_job *job, const struct pz_ids *given, struct pz_ids *calls)
{
    struct pz_calls_above above;
    pz_calls_above_init(&above, calls);
    struct pz_interest interest = {.calls = given, .needs_ancestors = true};
    job->interest = &interest;
    bool ok = true, needs_replay = calls->bits_by_serial.count > 0;
    for (int play = 0; ok && needs_replay && play < PZ_MAX_PATH_LENGTH; play++) {
        job->plays++;
        ok = pz_job_play(job, &above.sink);
        needs_replay = pz_calls_above_needs_replay(&above);
    }
    job->interest = NULL;
    return ok;
}

/* A table of the picked calls, which also takes all that a snapshot has of some zones. */
struct picking {
    struct pz_table table;
    struct pz_sink plain; /* the table's own functions */
    struct pz_ids calls;
    struct pz_map old_zones;
};

static bool take_if_old(struct picking *picking, uint32_t zone, uint64_t id)
{
    return !pz_map_get(&picking->old_zones, zone) || pz_ids_add(&picking->calls, id);
}

static bool restore(struct pz_sink *sink, const uint64_t *record, struct pz_records values)
{
    struct picking *picking = (struct picking *)sink;
    const struct pz_row_record *row = pz_row_in(record);
    if (row && !take_if_old(picking, (uint32_t)row->zone, (uint64_t)row->call_id))
        return false;
    return picking->plain.restore(sink, record, values);
}

static bool restore_open_call(struct pz_sink *sink, struct pz_replayed_call *call, uint64_t node,
                              struct pz_records values)
{
    struct picking *picking = (struct picking *)sink;
    return take_if_old(picking, call->state.zone, call->state.id) &&
           picking->plain.restore_open_call(sink, call, node, values);
}

static void begin_picking(struct picking *picking, const struct pz_catalog *catalog)
{
    *picking = (struct picking){0};
    pz_table_init(&picking->table, catalog);
    struct pz_sink *sink = &picking->table.sink;
    picking->plain = *sink;
    sink->restore = restore;
    sink->restore_open_call = restore_open_call;
    sink->only = sink->wanted = &picking->calls;
}

PyObject *pz_py_pick(PyObject *Py_UNUSED(module), PyObject *args)
{
    PyObject *reading, *wanted_old;
    const char *ids;
    Py_ssize_t bytes;
    int with_ancestors;
    if (!PyArg_ParseTuple(args, "Oy#pO", &reading, &ids, &bytes, &with_ancestors, &wanted_old))
        return NULL;
    struct pz_job job = {0};
    struct picking picking;
    begin_picking(&picking, &job.reader.catalog);
    bool ok = pz_job_open(&job, reading) && pz_job_choose_calls(&picking.calls, ids, (size_t)bytes);
    if (ok && wanted_old != Py_None)
        ok = pz_job_choose_zones(&job, wanted_old, &picking.old_zones);
    struct pz_ids given = {0};
    if (ok && with_ancestors)
        ok = pz_job_choose_calls(&given, ids, (size_t)bytes) &&
             add_ancestors(&job, &given, &picking.calls);
    if (ok)
        ok = pz_job_play(&job, &picking.table.sink);
    PyObject *result = pz_job_finish(&job, ok ? pz_table_object(&picking.table) : NULL);
    pz_table_free(&picking.table);
    pz_ids_free(&given);
    pz_ids_free(&picking.calls);
    pz_map_free(&picking.old_zones);
    return result;
}
