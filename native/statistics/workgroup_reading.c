/* A sink that keeps a row for each of IREE's workgroups. It reads one block at a time, and starts
 * no thread. The functions that return an int return 0 or an errno. See workgroup_reading.h. */

#include "statistics/workgroup_reading.h"

#include <dirent.h>
#include <errno.h>
#include <stdio.h>

#include "replay/reader.h"
#include "replay/snapshot.h"
#include "support/text.h"

/* ---- The events ---- */

struct event {
    char label[512], full_name[512];
};

/* Returns false if the definition is not that of an event which a report shows. */
static bool describe_event(const struct pz_definition *definition, struct event *event)
{
    const uint32_t *fields = definition->record.fields;
    uint32_t role = fields[PZ_EVENT_FIELD_ROLE];
    if (definition->kind != PZ_DEFINE_EVENT || (role != PZ_ROLE_COUNT && role != PZ_ROLE_OFF_CPU))
        return false;
    /* The text is the label, and then perhaps a NUL and the full name. */
    size_t size = definition->record.text_bytes;
    size_t label_size = strnlen(definition->text, size);
    size_t name_start = label_size < size ? label_size + 1 : 0;
    pz_set_text(event->label, "%s%.*s", fields[PZ_EVENT_FIELD_SCOPE] ? "others." : "",
                (int)label_size, definition->text);
    pz_set_text(event->full_name, "%.*s", (int)(size - name_start), definition->text + name_start);
    return true;
}

/* The index of the event with that label, or the number of events. */
static size_t find_event(const struct pz_vector *events, const char *label)
{
    size_t at = 0;
    while (at < events->count && strcmp(pz_vector_at(events, struct event, at).label, label))
        at++;
    return at;
}

/* Adds a file's events to those of other files, and keeps them in the order of their places. */
static bool collect_events(struct pz_vector *events, const struct pz_catalog *catalog)
{
    for (size_t at = 0; at < catalog->definitions.count; at++) {
        struct event event;
        if (!describe_event(pz_vector_at(&catalog->definitions, void *, at), &event))
            continue;
        int place = pz_workgroup_event_place(event.label);
        if (place < 0 || find_event(events, event.label) < events->count)
            continue;
        struct event *slot = pz_vector_push(events, struct event);
        if (!slot)
            return false;
        for (; slot != events->items && pz_workgroup_event_place(slot[-1].label) > place; slot--)
            slot[0] = slot[-1];
        *slot = event;
    }
    return true;
}

/* ---- The sink. Its functions return false if memory runs out. ---- */

struct reading {
    struct pz_sink sink;
    struct pz_workgroups *workgroups;
    struct pz_vector events; /* in the order of the columns */
    bool is_incomplete;

    /* These are of the file that is being read. */
    struct pz_reader reader;
    struct pz_replay replay;
    const struct pz_definition **columns; /* for each event, or NULL if the file lacks it */
    struct pz_map dispatches;             /* by zone: one more than an index */
};

/* Finds or adds the dispatch that a zone is named after. */
static bool add_zone(struct reading *reading, const struct pz_definition *zone)
{
    const struct pz_definition *name = pz_catalog_find(&reading->reader.catalog, PZ_DEFINE_STRING,
                                                       zone->record.fields[PZ_ZONE_FIELD_NAME]);
    if (!name)
        return true;
    struct pz_vector *dispatches = &reading->workgroups->dispatches;
    struct pz_dispatch *added =
        pz_workgroups_add_dispatch(reading->workgroups, name->text, name->record.text_bytes);
    if (!added)
        return false;
    size_t at = 0;
    while (strcmp(pz_vector_at(dispatches, struct pz_dispatch, at).name, added->name))
        at++;
    if (at + 1 < dispatches->count) {
        free(added->name);
        dispatches->count--;
    }
    return pz_map_put(&reading->dispatches, zone->id, (void *)(uintptr_t)(at + 1));
}

static bool take_definitions(struct reading *reading)
{
    const struct pz_catalog *catalog = &reading->reader.catalog;
    for (size_t at = 0; at < catalog->definitions.count; at++) {
        const struct pz_definition *definition = pz_vector_at(&catalog->definitions, void *, at);
        struct event event;
        if (describe_event(definition, &event) && definition->id < catalog->events) {
            size_t column = find_event(&reading->events, event.label);
            if (column < reading->events.count && !reading->columns[column])
                reading->columns[column] = definition;
        }
        bool is_dispatch = definition->kind == PZ_DEFINE_ZONE &&
                           definition->record.fields[PZ_ZONE_FIELD_FLAGS] & PZ_ZONE_IREE;
        if (is_dispatch && !add_zone(reading, definition))
            return false;
    }
    return true;
}

/* A call's count of an event, or -1 if it has none or its group had to wait for the PMU. */
static int64_t exact_count(const struct pz_catalog *catalog, const struct pz_definition *event,
                           const struct pz_call_result *result)
{
    if (!event || result->missing >> event->id & 1)
        return -1;
    uint64_t group = event->record.fields[PZ_EVENT_FIELD_GROUP];
    bool is_scaled =
        group && group + 1 < catalog->events && !event->record.fields[PZ_EVENT_FIELD_SCOPE];
    if (is_scaled && pz_event_value(catalog, result, (uint32_t)group + 1))
        return -1;
    return (int64_t)pz_event_value(catalog, result, event->id);
}

/* A thread's `item` is the vector of its rows, which moves to the result once it has its name. */
static bool end_call(struct pz_sink *sink, struct pz_replayed_thread *thread,
                     const struct pz_replayed_call *call, const struct pz_call_result *result)
{
    struct reading *reading = (struct reading *)sink;
    uintptr_t number = (uintptr_t)pz_map_get(&reading->dispatches, call->state.zone);
    bool is_old =
        reading->reader.snapshot.count && call->state.start_ns <= reading->replay.snapshot.until_ns;
    if (!number || !thread || is_old || result->status == PZ_UNFINISHED)
        return true;
    if (!thread->item)
        thread->item = calloc(1, sizeof(struct pz_workgroup_thread));
    int64_t *row =
        thread->item ? pz_workgroups_add_rows(reading->workgroups, thread->item, 1) : NULL;
    if (!row)
        return false;
    row[PZ_COLUMN_CPU] = thread->cpu_record ? (int32_t)pz_b_of(thread->cpu_record) : -1;
    row[PZ_COLUMN_NODE] = thread->cpu_record ? (int32_t)pz_a_of(thread->cpu_record) : -1;
    row[PZ_COLUMN_DURATION] = (int64_t)result->duration_ns;
    for (size_t at = 0; at < reading->events.count; at++)
        row[PZ_FIRST_EVENT_COLUMN + at] =
            exact_count(&reading->reader.catalog, reading->columns[at], result);

    struct pz_dispatch *dispatch =
        &pz_vector_at(&reading->workgroups->dispatches, struct pz_dispatch, number - 1);
    dispatch->workgroups++;
    dispatch->total_ns += result->duration_ns;
    return true;
}

static bool keep_thread(struct pz_workgroups *workgroups, const struct pz_replayed_thread *thread)
{
    struct pz_workgroup_thread *unnamed = thread->item;
    char made[32];
    pz_set_text(made, "Thread %llu", (unsigned long long)thread->index);
    struct pz_workgroup_thread *kept =
        thread->name.count
            ? pz_workgroups_add_thread(workgroups, thread->name.items, thread->name.count)
            : pz_workgroups_add_thread(workgroups, made, strlen(made));
    if (kept)
        kept->rows = unnamed->rows;
    else
        pz_vector_free(&unnamed->rows);
    free(unnamed);
    return kept != NULL;
}

static int compare_threads(const void *one, const void *other)
{
    const struct pz_replayed_thread *const *a = one, *const *b = other;
    return pz_compare_numbers((*a)->index, (*b)->index);
}

static bool keep_threads(struct reading *reading)
{
    struct pz_vector *threads = &reading->replay.threads;
    if (threads->count)
        qsort(threads->items, threads->count, sizeof(void *), compare_threads);
    bool ok = true;
    for (size_t at = 0; at < threads->count; at++) {
        const struct pz_replayed_thread *thread = pz_replay_thread_at(&reading->replay, at);
        if (thread->item && !keep_thread(reading->workgroups, thread))
            ok = false;
    }
    return ok;
}

/* ---- One file, which is open in `reader` ---- */

static int read_events(struct reading *reading)
{
    return collect_events(&reading->events, &reading->reader.catalog) ? 0 : ENOMEM;
}

static int play(struct reading *reading)
{
    struct pz_reader *reader = &reading->reader;
    struct pz_replay *replay = &reading->replay;
    pz_snapshot_load(replay, &reader->snapshot);
    for (size_t at = 0; at < reader->entries.count && !replay->out_of_memory; at++) {
        struct pz_block block;
        if (!pz_reader_block(reader, at, &block))
            return errno;
        pz_replay_block(replay, &block);
    }
    pz_replay_finish(replay);
    if (reader->snapshot.count)
        reading->workgroups->reached_size_limit = true;
    if (reader->damaged || replay->damaged || reader->progress.dropped || reader->progress.failure)
        reading->is_incomplete = true;
    return replay->out_of_memory ? ENOMEM : 0;
}

static int read_calls(struct reading *reading)
{
    pz_replay_init(&reading->replay, &reading->reader.catalog, &reading->sink,
                   (struct pz_window){0, UINT64_MAX});
    reading->columns = calloc(reading->events.count + 1, sizeof *reading->columns);
    int failure = reading->columns && take_definitions(reading) ? play(reading) : ENOMEM;
    if (!keep_threads(reading))
        failure = ENOMEM;
    free(reading->columns);
    pz_map_free(&reading->dispatches);
    pz_replay_free(&reading->replay);
    return failure;
}

/* ---- The directory ---- */

static int is_process_file(const struct dirent *entry) { return pz_is_process_file(entry->d_name); }

static int by_name(const struct dirent **one, const struct dirent **other)
{
    return strcmp((*one)->d_name, (*other)->d_name);
}

static int read_file(struct reading *reading, const char *directory, const char *name,
                     int (*read)(struct reading *))
{
    char *path;
    if (asprintf(&path, "%s/%s", directory, name) < 0)
        return ENOMEM;
    enum pz_read_status status = pz_reader_open(&reading->reader, path);
    int failure = status == PZ_READ_FAILED ? errno : 0;
    if (status == PZ_READ_OK)
        failure = read(reading);
    else
        reading->is_incomplete = true;
    pz_reader_close(&reading->reader);
    free(path);
    return failure;
}

/* Every row has the same columns, so the events of all files are read before any call. */
static int read_files(struct reading *reading, const char *directory, struct dirent **files,
                      int count)
{
    int failure = 0;
    for (int at = 0; !failure && at < count; at++)
        failure = read_file(reading, directory, files[at]->d_name, read_events);
    for (size_t at = 0; !failure && at < reading->events.count; at++) {
        const struct event *event = &pz_vector_at(&reading->events, struct event, at);
        if (!pz_workgroups_add_event(reading->workgroups, event->label, event->full_name))
            failure = ENOMEM;
    }
    for (int at = 0; !failure && at < count; at++)
        failure = read_file(reading, directory, files[at]->d_name, read_calls);
    return failure;
}

int pz_read_workgroups(struct pz_workgroups *workgroups, const char *directory, bool *is_incomplete)
{
    struct dirent **files;
    int count = scandir(directory, &files, is_process_file, by_name);
    if (count < 0)
        return errno;
    struct reading reading = {{pz_sink_ignore_begin, .end = end_call}, .workgroups = workgroups};
    int failure = read_files(&reading, directory, files, count);
    *is_incomplete = reading.is_incomplete;
    pz_vector_free(&reading.events);
    for (int at = 0; at < count; at++)
        free(files[at]);
    free(files);
    return failure;
}
