/* Replays a running process's file into a sink that ranks each zone's calls. */
#include "sampler/slow_calls.h"

#include <dirent.h>
#include <limits.h>
#include <unistd.h>

#include "replay/reader.h"
#include "replay/snapshot.h"
#include "support/text.h"

enum {
    /* This is more than the PZ_SLOWEST_CALLS of a snapshot, because the samples often reach their
     * limit long before the calls do. */
    CALLS_OF_A_ZONE = 256,

    /* A file at its size limit can reuse a block before that has been read. */
    READ_ATTEMPTS = 5,
};

struct call {
    uint64_t start_ns, duration_ns, thread;
};

/* The candidates of one zone pile up, and are cut back from time to time. */
struct ranking {
    struct pz_vector calls;
    uint64_t threshold_ns;
};

struct search {
    struct pz_sink sink;
    struct pz_map by_zone;
    struct pz_vector open; /* of struct call */
    struct pz_reader reader;
    struct pz_replay replay;
};

static int slowest_first(const void *left, const void *right)
{
    const struct call *a = left, *b = right;
    return pz_compare_numbers(b->duration_ns, a->duration_ns);
}

static void cut_back(struct ranking *ranking)
{
    struct pz_vector *calls = &ranking->calls;
    if (calls->count)
        qsort(calls->items, calls->count, sizeof(struct call), slowest_first);
    if (calls->count > CALLS_OF_A_ZONE) {
        ranking->threshold_ns = pz_vector_at(calls, struct call, CALLS_OF_A_ZONE).duration_ns + 1;
        calls->count = CALLS_OF_A_ZONE;
    }
}

static bool add_call(struct pz_vector *calls, struct call call)
{
    struct call *place = pz_vector_push(calls, struct call);
    if (!place)
        return false;
    *place = call;
    return true;
}

static bool rank(struct search *search, uint32_t zone, struct call call)
{
    if (pz_is_queue(call.thread))
        return true;
    struct ranking *ranking = pz_map_get(&search->by_zone, zone);
    if (!ranking) {
        ranking = calloc(1, sizeof *ranking);
        if (!ranking || !pz_map_put(&search->by_zone, zone, ranking)) {
            free(ranking);
            return false;
        }
    }
    if (call.duration_ns < ranking->threshold_ns)
        return true;
    if (ranking->calls.count >= 2 * CALLS_OF_A_ZONE)
        cut_back(ranking);
    return add_call(&ranking->calls, call);
}

static bool end(struct pz_sink *sink, struct pz_replayed_thread *thread,
                const struct pz_replayed_call *call, const struct pz_call_result *result)
{
    (void)thread;
    struct search *search = (struct search *)sink;
    struct call ended = {call->state.start_ns, result->duration_ns, call->state.thread};
    if (result->status == PZ_UNFINISHED)
        return add_call(&search->open, ended);
    return rank(search, call->state.zone, ended);
}

static bool restore(struct pz_sink *sink, const uint64_t *record, struct pz_records values)
{
    (void)values;
    const struct pz_row_record *row = pz_row_in(record);
    if (!row || row->duration_ns < 0)
        return true;
    struct call call = {(uint64_t)row->start_ns, (uint64_t)row->duration_ns, (uint64_t)row->thread};
    return rank((struct search *)sink, (uint32_t)row->zone, call);
}

/* Returns false if some calls may have been missed. */
static bool replay_file(struct search *search, const bool *is_cancelled)
{
    struct pz_replay *replay = &search->replay;
    pz_replay_init(replay, &search->reader.catalog, &search->sink,
                   (struct pz_window){0, UINT64_MAX});
    pz_snapshot_load(replay, &search->reader.snapshot);
    struct pz_block block;
    for (size_t at = 0; at < search->reader.entries.count && !pz_load(is_cancelled); at++)
        if (pz_reader_block(&search->reader, at, &block))
            pz_replay_block(replay, &block);
    pz_replay_finish(replay);
    return !search->reader.damaged && !replay->damaged;
}

static void add_span(const struct search *search, struct call call, bool is_open,
                     struct pz_vector *spans)
{
    const struct pz_replayed_thread *thread =
        pz_map_get(&search->replay.threads_by_index, call.thread);
    if (!thread || !thread->tid)
        return;
    struct pz_span_record *span = pz_vector_push(spans, struct pz_span_record);
    int64_t end_ns = is_open ? INT64_MAX : (int64_t)(call.start_ns + call.duration_ns);
    if (span)
        *span = (struct pz_span_record){(int64_t)call.start_ns, end_ns, thread->tid};
}

static void list_spans(const struct search *search, struct pz_vector *spans)
{
    for (size_t place = 0; place < CALLS_OF_A_ZONE; place++) {
        for (size_t at = 0; at < search->by_zone.capacity; at++) {
            struct ranking *ranking = search->by_zone.entries[at].value;
            if (ranking && place == 0)
                cut_back(ranking);
            if (ranking && place < ranking->calls.count)
                add_span(search, pz_vector_at(&ranking->calls, struct call, place), false, spans);
        }
        for (size_t at = 0; place == 0 && at < search->open.count; at++)
            add_span(search, pz_vector_at(&search->open, struct call, at), true, spans);
    }
}

static void free_search(struct search *search)
{
    pz_replay_free(&search->replay);
    pz_reader_close(&search->reader);
    for (size_t at = 0; at < search->by_zone.capacity; at++) {
        struct ranking *ranking = search->by_zone.entries[at].value;
        if (ranking)
            pz_vector_free(&ranking->calls);
        free(ranking);
    }
    pz_map_free(&search->by_zone);
    pz_vector_free(&search->open);
}

/* Returns false unless the file is the one that the process is recording into. Every attempt adds
 * its calls, as one may have what another missed. */
static bool search_file(const char *path, pid_t own_pid, const bool *is_cancelled,
                        struct pz_vector *spans)
{
    for (int attempt = 0; attempt < READ_ATTEMPTS; attempt++) {
        struct search search = {
            .sink = {.begin = pz_sink_ignore_begin, .end = end, .restore = restore}};
        bool is_its_file = pz_reader_open(&search.reader, path) == PZ_READ_OK &&
                           search.reader.header.pid == (uint64_t)own_pid && !search.reader.closed;
        bool is_whole = is_its_file && replay_file(&search, is_cancelled);
        if (is_whole)
            spans->count = 0;
        list_spans(&search, spans);
        free_search(&search);
        if (!is_its_file || is_whole || pz_load(is_cancelled))
            return is_its_file;
    }
    return true;
}

/* The file is found among the process's descriptors, because it may be on a local disk, in a drop
 * box or in another mount namespace. */
void pz_find_slow_calls(pid_t pid, pid_t own_pid, const bool *is_cancelled, struct pz_vector *spans)
{
    char path[PATH_MAX];
    pz_set_text(path, "/proc/%d/fd", (int)pid);
    DIR *listing = opendir(path);
    if (!listing)
        return;
    for (struct dirent *entry; (entry = readdir(listing));) {
        char target[PATH_MAX] = "";
        pz_set_text(path, "/proc/%d/fd/%s", (int)pid, entry->d_name);
        if (readlink(path, target, sizeof target - 1) > 0 && pz_is_process_file(target) &&
            search_file(path, own_pid, is_cancelled, spans))
            break;
    }
    closedir(listing);
}
