/* Converts what the reader and the sinks have found into dictionaries, tuples and buffers. */

#include "python/replay/objects.h"

typedef unsigned long long ulonglong; /* Py_BuildValue's K */

typedef struct {
    PyObject_HEAD
    void *bytes;
    size_t size;
} buffer_object;

static int get_buffer(PyObject *self, Py_buffer *view, int flags)
{
    buffer_object *buffer = (buffer_object *)self;
    /* Even an empty buffer needs some address. */
    return PyBuffer_FillInfo(view, self, buffer->bytes ? buffer->bytes : buffer,
                             (Py_ssize_t)buffer->size, true, flags);
}

static void free_buffer(PyObject *self)
{
    free(((buffer_object *)self)->bytes);
    PyObject_Free(self);
}

PyTypeObject pz_buffer_type = {
    .ob_base = {PyObject_HEAD_INIT(NULL) 0},
    .tp_name = "perfzone._replay.Buffer",
    .tp_basicsize = sizeof(buffer_object),
    .tp_flags = Py_TPFLAGS_DEFAULT | Py_TPFLAGS_DISALLOW_INSTANTIATION,
    .tp_as_buffer = &(PyBufferProcs){.bf_getbuffer = get_buffer},
    .tp_dealloc = free_buffer,
};

/* Moves a vector's memory into a new buffer, and leaves the vector empty. */
static PyObject *take_buffer(struct pz_vector *vector, size_t item_bytes)
{
    buffer_object *buffer = PyObject_New(buffer_object, &pz_buffer_type);
    if (buffer) {
        buffer->bytes = vector->items;
        buffer->size = vector->count * item_bytes;
        *vector = (struct pz_vector){0};
    }
    return (PyObject *)buffer;
}

PyObject *pz_list_of(size_t count, PyObject *(*convert)(const void *, size_t), const void *from)
{
    PyObject *list = PyList_New((Py_ssize_t)count);
    for (size_t at = 0; list && at < count; at++) {
        PyObject *item = convert(from, at);
        if (item)
            PyList_SET_ITEM(list, (Py_ssize_t)at, item);
        else
            Py_CLEAR(list);
    }
    return list;
}

PyObject *pz_word_at(const void *words, size_t at)
{
    return PyLong_FromUnsignedLongLong(((const uint64_t *)words)[at]);
}

PyObject *pz_ids_object(struct pz_ids *ids)
{
    const Py_ssize_t block_bytes = sizeof(struct pz_ids_of_block);
    PyObject *packed =
        PyBytes_FromStringAndSize(NULL, (Py_ssize_t)ids->bits_by_serial.count * block_bytes);
    if (packed) {
        Py_ssize_t bytes =
            (Py_ssize_t)pz_ids_save(ids, (void *)PyBytes_AS_STRING(packed)) * block_bytes;
        if (bytes < PyBytes_GET_SIZE(packed))
            Py_SETREF(packed, PyBytes_FromStringAndSize(PyBytes_AS_STRING(packed), bytes));
    }
    pz_ids_free(ids);
    return packed;
}

static PyObject *definition_at(const void *definitions, size_t at)
{
    const struct pz_definition *definition = ((struct pz_definition *const *)definitions)[at];
    const uint32_t *fields = definition->record.fields;
    return Py_BuildValue("iI(IIII)y#", (int)definition->kind, definition->id, fields[0], fields[1],
                         fields[2], fields[3], definition->text,
                         (Py_ssize_t)definition->record.text_bytes);
}

static PyObject *open_at(const void *calls, size_t at)
{
    const struct pz_left_open *call = (const struct pz_left_open *)calls + at;
    return Py_BuildValue("KKIK", (ulonglong)call->zone, (ulonglong)call->start_ns,
                         (uint32_t)call->sampled_task, (ulonglong)call->id);
}

static PyObject *thread_at(const void *from, size_t at)
{
    const struct pz_replay *replay = from;
    const struct pz_replayed_thread *thread =
        pz_vector_at(&replay->threads, struct pz_replayed_thread *, at);
    /* clang-format off */
    return Py_BuildValue("{sKsLsKsy#sy#sNsN}",
        "index", (ulonglong)thread->index,
        "error_ns", (long long)thread->lane.error_ns,
        "tid", (ulonglong)thread->tid,
        "name", thread->name.items ? thread->name.items : "", (Py_ssize_t)thread->name.count,
        "sources", thread->known_sources, (Py_ssize_t)replay->catalog->events,
        "exited", PyBool_FromLong(thread->exited),
        "open_calls", pz_list_of(thread->open_at_end.count, open_at, thread->open_at_end.items));
    /* clang-format on */
}

static PyObject *snapshot_object(const struct pz_reader *reader,
                                 const struct pz_snapshot_record *snapshot)
{
    if (!reader->snapshot.count)
        Py_RETURN_NONE;
    return Py_BuildValue("KKKKN", (ulonglong)snapshot->until_ns, (ulonglong)snapshot->calls,
                         (ulonglong)snapshot->rows, (ulonglong)snapshot->forgotten_threads,
                         PyBool_FromLong(pz_begins_checkpoint(reader->snapshot.items)));
}

/* Threads are numbered from 0, and the newest is always in a block that is not skipped. */
static uint64_t count_skipped_threads(const struct pz_replay *replay)
{
    uint64_t numbered = 0, known = replay->snapshot.forgotten_threads;
    for (size_t at = 0; replay->has_skipped && at < replay->threads.count; at++) {
        uint64_t index = pz_replay_thread_at(replay, at)->index;
        if (index < PZ_SHARED_THREAD) {
            numbered = pz_max(numbered, index + 1);
            known++;
        }
    }
    return pz_sub_or_zero(numbered, known);
}

PyObject *pz_process_object(const struct pz_reader *reader, const struct pz_replay *replay)
{
    const struct pz_file_header *header = &reader->header;
    const struct pz_vector *definitions = &reader->catalog.definitions;
    const struct pz_vector *waiting = &replay->waiting_at_end;
    /* clang-format off */
    return Py_BuildValue("{sKsLsLsKsKsKsKsIsIsNsNsNsNsNsNsNsN}",
        "pid", (ulonglong)header->pid,
        "start_ns", (long long)header->start_ns,
        "start_wall_ns", (long long)header->start_wall_ns,
        "end_ns", (ulonglong)(reader->closed ? (uint64_t)header->stop_ns : replay->last_ns),
        "dropped", (ulonglong)reader->progress.dropped,
        "frames", (ulonglong)replay->frames,
        "skipped_threads", (ulonglong)count_skipped_threads(replay),
        "failure", reader->progress.failure,
        "events", reader->catalog.events,
        "closed", PyBool_FromLong(reader->closed),
        "live", PyBool_FromLong(reader->live),
        "buffered", PyBool_FromLong(header->flags & PZ_FILE_BUFFERED),
        "damaged", PyBool_FromLong(reader->damaged || replay->damaged),
        "snapshot", snapshot_object(reader, &replay->snapshot),
        "waiting_calls", pz_list_of(waiting->count, open_at, waiting->items),
        "definitions", pz_list_of(definitions->count, definition_at, definitions->items),
        "threads", pz_list_of(replay->threads.count, thread_at, replay));
    /* clang-format on */
}

static PyObject *histogram_object(const struct pz_histogram *histogram)
{
    PyObject *counts = PyDict_New();
    for (uint32_t at = 0; counts && at < histogram->size; at++) {
        if (!histogram->counts[at])
            continue;
        PyObject *middle = PyLong_FromUnsignedLongLong(pz_bucket_middle(histogram->first + at));
        PyObject *count = PyLong_FromUnsignedLongLong(histogram->counts[at]);
        if (!middle || !count || PyDict_SetItem(counts, middle, count))
            Py_CLEAR(counts);
        Py_XDECREF(middle);
        Py_XDECREF(count);
    }
    return counts;
}

struct node_in_summary {
    const struct pz_summary *summary;
    const struct pz_node *node;
};

static PyObject *event_at(const void *from, size_t event)
{
    const struct node_in_summary *in = from;
    const struct pz_event_totals *totals = &in->node->events[event];
    uint64_t sum = pz_node_event_sum(in->summary->catalog, in->node, event);
    return Py_BuildValue("KKK", (ulonglong)sum, (ulonglong)totals->missing_calls,
                         (ulonglong)totals->nonzero_calls);
}

static PyObject *node_at(const void *from, size_t at)
{
    const struct pz_summary *summary = from;
    const struct pz_node *node = pz_vector_at(&summary->nodes, struct pz_node *, at);
    /* clang-format off */
    return Py_BuildValue("{sLsKsIsNsNsKsKsKsKsKsKsKsKsKsKsKsKsKsNsN}",
        "parent", node->parent ? (long long)node->parent->index : -1LL,
        "thread", (ulonglong)node->thread,
        "zone", node->zone,
        "spawned", PyBool_FromLong(node->spawned),
        "repeats", PyBool_FromLong(node->repeats),
        "calls", (ulonglong)node->totals.calls,
        "errors", (ulonglong)node->totals.statuses[PZ_ERROR],
        "cancelled", (ulonglong)node->totals.statuses[PZ_CANCELLED],
        "unfinished", (ulonglong)node->totals.statuses[PZ_UNFINISHED],
        "unseen", (ulonglong)node->totals.unseen_calls,
        "broken", (ulonglong)node->totals.broken_calls,
        "total_ns", (ulonglong)node->totals.total_ns,
        "self_ns", (ulonglong)node->totals.self_ns,
        "active_ns", (ulonglong)(node->totals.active_ns + node->totals.plain_ns),
        "yielded_ns", (ulonglong)node->totals.yielded_ns,
        "stall_ns", (ulonglong)node->totals.stall_ns,
        "min_ns", (ulonglong)node->min_ns,
        "max_ns", (ulonglong)node->max_ns,
        "histogram", histogram_object(&node->histogram),
        "events", pz_list_of(summary->catalog->events, event_at,
                          &(struct node_in_summary){summary, node}));
    /* clang-format on */
}

PyObject *pz_summary_object(const struct pz_summary *summary)
{
    return pz_list_of(summary->nodes.count, node_at, summary);
}

PyObject *pz_durations_object(const struct pz_durations *durations)
{
    return Py_BuildValue("KKKN", (ulonglong)durations->total_ns, (ulonglong)durations->min_ns,
                         (ulonglong)durations->max_ns, histogram_object(&durations->histogram));
}

static PyObject *route_at(const void *from, size_t at)
{
    const struct pz_route_table *routes = from;
    const struct pz_route *route = pz_vector_at(&routes->routes, struct pz_route *, at);
    const uint64_t *counts = route->totals.counts;
    const struct pz_route_label *name = &route->labels[PZ_ROUTE_NAME];
    const struct pz_route_label *method = &route->labels[PZ_ROUTE_METHOD];
    /* clang-format off */
    return Py_BuildValue("{sy#sy#sNsKsKsKsKsKsKsNsN}",
        "name", name->text, (Py_ssize_t)name->size,
        "method", method->text, (Py_ssize_t)method->size,
        "is_overflow", PyBool_FromLong(route == routes->overflow),
        "errors", (ulonglong)counts[PZ_ROUTE_ERRORS],
        "cancelled", (ulonglong)counts[PZ_ROUTE_CANCELLED],
        "client_errors", (ulonglong)counts[PZ_ROUTE_CLIENT_ERRORS],
        "with_status", (ulonglong)counts[PZ_ROUTE_WITH_STATUS],
        "queries", (ulonglong)counts[PZ_ROUTE_QUERIES],
        "queried_calls", (ulonglong)counts[PZ_ROUTE_QUERIED_CALLS],
        "durations", pz_durations_object(&route->totals.durations),
        "waits", pz_durations_object(&route->totals.waits));
    /* clang-format on */
}

PyObject *pz_routes_object(const struct pz_routes *routes)
{
    return pz_list_of(routes->table.routes.count, route_at, &routes->table);
}

PyObject *pz_focus_object(struct pz_focus *focus)
{
    return Py_BuildValue("NNNN", pz_summary_object(&focus->summary),
                         take_buffer(&focus->overlaps, sizeof(struct pz_overlap)),
                         take_buffer(&focus->thread_times, sizeof(struct pz_thread_time)),
                         take_buffer(&focus->long_stretches, sizeof(struct pz_long_stretch)));
}

static PyObject *paced_node_at(const void *from, size_t at)
{
    const struct pz_node *node =
        pz_vector_at(&((const struct pz_summary *)from)->nodes, struct pz_node *, at);
    struct pz_sample samples[PZ_PACE_SAMPLES];
    size_t count = pz_samples_list(node->notes, samples);
    return Py_BuildValue("LKKKKy#", node->parent ? (long long)node->parent->index : -1LL,
                         (ulonglong)(node->parent ? node->zone : node->thread),
                         (ulonglong)node->totals.calls, (ulonglong)node->totals.total_ns,
                         (ulonglong)node->totals.self_ns, (const char *)samples,
                         (Py_ssize_t)(count * sizeof *samples));
}

PyObject *pz_pace_object(struct pz_pace *pace)
{
    PyObject *times =
        PyBytes_FromStringAndSize((char *)pace->frame_ns, (Py_ssize_t)pace->frames.count * 8);
    return Py_BuildValue("NNN",
                         pz_list_of(pace->summary.nodes.count, paced_node_at, &pace->summary),
                         take_buffer(&pace->frames, sizeof(struct pz_frame_record)), times);
}

PyObject *pz_table_object(struct pz_table *table)
{
    int attribute_sets = (int)table->attribute_sets.count;
    table->attribute_sets.count = table->row_count = 0;
    /* clang-format off */
    return Py_BuildValue("{sNsNsNsNsNsNsNsi}",
        "launches", take_buffer(&table->launches, sizeof(struct pz_table_launch)),
        "tasks", take_buffer(&table->tasks, sizeof(struct pz_table_task)),
        "rows", take_buffer(&table->rows, 1),
        "cells", take_buffer(&table->cells, sizeof(struct pz_cell)),
        "spawner_cells", take_buffer(&table->spawner_cells, sizeof(struct pz_cell)),
        "text", take_buffer(&table->text, 1),
        "text_ends", take_buffer(&table->text_ends, sizeof(uint64_t)),
        "attribute_sets", attribute_sets);
    /* clang-format on */
}
