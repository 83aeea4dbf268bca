/* Writes a replay's state as the records of a snapshot, and reads it back. */

#include "replay/snapshot.h"

#include "replay/calls.h"
#include "replay/chunks.h"
#include "replay/records.h"
#include "replay/strays.h"

/* The want_ functions add to the set of threads that the snapshot refers to. Like the save_ and
 * load_ functions, they return false if memory runs out. */
static bool want_thread(struct pz_map *wanted, uint64_t thread)
{
    return pz_map_put(wanted, thread, wanted);
}

static bool want_threads_of_rows(struct pz_map *wanted, const struct pz_vector *words)
{
    struct pz_records records = pz_records_in(words);
    const uint64_t *record;
    while (pz_records_next(&records, &record)) {
        const struct pz_row_record *row = pz_row_in(record);
        if (row && !want_thread(wanted, (uint64_t)row->thread))
            return false;
    }
    return true;
}

static bool want_threads_of_call(struct pz_map *wanted, const struct pz_replayed_call *call)
{
    if (!want_thread(wanted, call->state.thread))
        return false;
    const struct pz_call_notes *notes = call->notes;
    return notes ? want_threads_of_rows(wanted, &notes->rows) : true;
}

static bool want_threads_of_open_calls(struct pz_map *wanted, const struct pz_replay *replay)
{
    for (size_t at = 0; at < replay->threads.count; at++) {
        const struct pz_replayed_thread *thread = pz_replay_thread_at(replay, at);
        for (const struct pz_replayed_call *call = thread->top; call->below; call = call->below)
            if (!want_threads_of_call(wanted, call))
                return false;
    }
    for (size_t at = 0; at < replay->paused.capacity; at++) {
        const struct pz_replayed_call *call = replay->paused.entries[at].value;
        if (call && !want_threads_of_call(wanted, call))
            return false;
    }
    return true;
}

/* A server can start threads without end. Those that have exited, and that no tree, open call or
 * row refers to, are only counted. */
static bool forget_threads(struct pz_replay *replay, const struct pz_summary *summary,
                           const struct pz_vector *rows)
{
    struct pz_map wanted = {0};
    bool any_exited = false;
    bool ok = true;
    for (size_t at = 0; ok && at < replay->threads.count; at++) {
        const struct pz_replayed_thread *thread = pz_replay_thread_at(replay, at);
        if (pz_map_get(&summary->roots, thread->index))
            ok = want_thread(&wanted, thread->index);
        else if (thread->exited)
            any_exited = true;
    }
    if (ok && any_exited) {
        if (want_threads_of_open_calls(&wanted, replay) && want_threads_of_rows(&wanted, rows))
            pz_replay_forget_threads(replay, &wanted);
        else
            ok = false;
    }
    pz_map_free(&wanted);
    return ok;
}

/* `thread` is NULL if the call is suspended. */
static bool save_call(const struct pz_replay *replay, const struct pz_replayed_call *call,
                      const struct pz_replayed_thread *thread, struct pz_vector *words)
{
    bool running = thread != NULL;
    size_t count_bytes = call->counts ? replay->counts.item_bytes : 0;
    struct pz_open_record *record = pz_words_begin(
        words, PZ_SNAPSHOT_OPEN, pz_call_task_to_keep(thread, call), sizeof *record + count_bytes);
    if (!record)
        return false;
    const struct pz_replayed_call *enclosing = call->enclosing;
    bool is_enclosed = enclosing && !(enclosing->state.flags & PZ_CALL_ENDED);
    const struct pz_node *node = call->state.flags & PZ_CALL_HIDDEN ? NULL : call->item;
    *record = (struct pz_open_record){.running = running,
                                      .enclosing = is_enclosed ? enclosing->state.id : 0,
                                      .node = node ? node->index + 1 : 0,
                                      .state = call->state};
    /* pz_call_begin() does not initialise these fields, and stale memory must not reach the
     * file. */
    if (!call->open_children)
        record->state.covered_since_ns = 0;
    if (running) {
        record->state.paused_since_ns = 0;
        record->state.suspension = 0;
    }
    if (call->counts)
        memcpy(record + 1, call->counts, count_bytes);
    const struct pz_call_notes *notes = call->notes;
    return notes ? pz_words_add(words, notes->values.items, notes->values.count) : true;
}

static bool save_bytes(struct pz_vector *words, enum pz_kind kind, const void *bytes, size_t size)
{
    void *payload = pz_words_begin(words, kind, size, size);
    if (!payload)
        return false;
    if (size)
        memcpy(payload, bytes, size);
    return true;
}

static bool save_thread(const struct pz_replay *replay, const struct pz_replayed_thread *thread,
                        struct pz_vector *words)
{
    struct pz_thread_record *record =
        pz_words_begin(words, PZ_SNAPSHOT_THREAD, thread->index, sizeof *record);
    if (!record)
        return false;
    *record = (struct pz_thread_record){.tid = thread->tid,
                                        .time_ns = thread->now_ns,
                                        .next_sequence = thread->next_sequence,
                                        .exited = thread->exited,
                                        .error_ns = thread->lane.error_ns};
    /* Playing the two lists of sources, in this order, restores both. */
    if (!save_bytes(words, PZ_THREAD_NAME, thread->name.items, thread->name.count) ||
        !save_bytes(words, PZ_SOURCES, thread->known_sources, replay->catalog->events) ||
        !save_bytes(words, PZ_SOURCES, thread->sources, replay->catalog->events) ||
        !pz_words_add(words, thread->lane.held.items, thread->lane.held.count))
        return false;
    for (const struct pz_replayed_call *call = thread->top; call->below; call = call->below)
        if (!save_call(replay, call, thread, words))
            return false;
    return true;
}

/* Appends every record. The first is left for the caller to fill in, as it counts the others. */
static bool save_records(struct pz_replay *replay, struct pz_slowest *slowest,
                         struct pz_vector *words)
{
    if (!pz_words_begin(words, PZ_SNAPSHOT, 0, sizeof replay->snapshot) ||
        !pz_summary_save(&slowest->summary, words) || !pz_slowest_save_routes(slowest, words) ||
        !pz_strays_save(replay, words) ||
        !pz_slowest_save(slowest, words, &replay->snapshot.rows) ||
        !forget_threads(replay, &slowest->summary, words))
        return false;
    for (size_t at = 0; at < replay->threads.count; at++)
        if (!save_thread(replay, pz_replay_thread_at(replay, at), words))
            return false;
    for (size_t at = 0; at < replay->paused.capacity; at++) {
        const struct pz_replayed_call *call = replay->paused.entries[at].value;
        if (call && !save_call(replay, call, NULL, words))
            return false;
    }
    return true;
}

bool pz_snapshot_save(struct pz_replay *replay, struct pz_slowest *slowest, uint64_t copies,
                      struct pz_vector *words)
{
    const struct pz_summary *summary = &slowest->summary;
    struct pz_snapshot_record *snapshot = &replay->snapshot;
    pz_replay_catch_up(replay);
    pz_strays_settle(replay);
    words->count = 0;
    bool ok = save_records(replay, slowest, words);

    snapshot->copies = copies;
    snapshot->until_ns = replay->last_ns;
    snapshot->calls = 0;
    for (size_t at = 0; at < summary->nodes.count; at++)
        snapshot->calls += pz_vector_at(&summary->nodes, struct pz_node *, at)->totals.calls;
    if (ok)
        memcpy((uint64_t *)words->items + 1, snapshot, sizeof *snapshot);
    return ok && !replay->out_of_memory;
}

/* Plays no more of a chunk than its list of open calls, which replay takes as it does after damage:
 * those calls will lack their counts. The thread is left expecting that same chunk. */
static void play_open_calls(struct pz_replay *replay, struct pz_records chunk)
{
    uint64_t index = pz_arg_of(*chunk.at);
    struct pz_records rest = chunk;
    pz_records_skip(&rest, pz_words_of(*chunk.at));
    struct pz_listed_call listed;
    while (pz_next_listed(&rest, &listed))
        continue;
    chunk.end = rest.at;
    pz_replay_more(replay, index, chunk);
    struct pz_replayed_thread *thread = pz_map_get(&replay->threads_by_index, index);
    if (thread)
        thread->next_sequence--;
}

/* Does that for each chunk which is the first of its thread here, but not the thread's first. */
static bool play_first_chunks(struct pz_replay *replay, struct pz_records records,
                              struct pz_map *seen)
{
    for (size_t words; (words = pz_records_peek(&records)); pz_records_skip(&records, words)) {
        uint64_t index = pz_arg_of(*records.at);
        if (pz_kind_of(*records.at) != PZ_CHUNK || pz_map_get(seen, index))
            continue;
        if (!want_thread(seen, index))
            return false;
        const struct pz_chunk_record *chunk = pz_payload(records.at, sizeof *chunk);
        if (chunk && chunk->sequence)
            play_open_calls(replay, records);
    }
    return true;
}

bool pz_snapshot_before(const struct pz_catalog *catalog, const struct pz_block *blocks,
                        size_t count, struct pz_vector *words)
{
    struct pz_slowest slowest;
    pz_slowest_init(&slowest, catalog, 0);
    struct pz_replay replay;
    pz_replay_init(&replay, catalog, &slowest.summary.sink, (struct pz_window){0, UINT64_MAX});
    struct pz_map seen = {0};
    bool ok = true;
    for (size_t at = 0; ok && at < count; at++)
        ok = play_first_chunks(&replay, pz_block_records(&blocks[at]), &seen);
    if (ok && replay.threads.count)
        ok = pz_snapshot_save(&replay, &slowest, 0, words);
    ok &= !replay.out_of_memory;
    pz_map_free(&seen);
    pz_replay_free(&replay);
    pz_slowest_free(&slowest);
    return ok;
}

struct loading {
    struct pz_replay *replay;
    struct pz_replayed_thread *thread;    /* the one last named */
    struct pz_replayed_call **next_below; /* where its next call goes, as the top comes first */
    struct pz_map calls;                  /* the open ones, by id */
    struct pz_vector attachments;
};

/* A call can be listed before its enclosing call, so the two are joined once all are loaded. */
struct attachment {
    struct pz_replayed_call *call;
    uint64_t enclosing_id;
};

static bool load_thread(struct loading *loading, const uint64_t *at, struct pz_records values)
{
    const struct pz_thread_record *record = pz_payload(at, sizeof *record);
    if (!record || pz_map_get(&loading->replay->threads_by_index, pz_arg_of(*at)))
        return true;
    struct pz_replayed_thread *thread = pz_replay_thread(loading->replay, pz_arg_of(*at));
    if (!thread)
        return false;
    thread->tid = record->tid;
    thread->now_ns = thread->stretch_start_ns = record->time_ns;
    thread->next_sequence = record->next_sequence;
    thread->exited = record->exited;
    thread->lane.error_ns = record->error_ns;
    const uint64_t *value;
    while (pz_records_next(&values, &value))
        pz_records_describe(loading->replay, thread, value);
    loading->thread = thread;
    loading->next_below = &thread->top;
    return true;
}

static bool load_call(struct loading *loading, const uint64_t *at, struct pz_records values)
{
    struct pz_replay *replay = loading->replay;
    const struct pz_open_record *record = pz_payload(at, sizeof *record);
    if (!record || !loading->thread)
        return true;
    /* A call that moves between threads can be here several times: each thread's records may have
     * been played up to a different step of it. Every stack needs its own, for the record that ends
     * that step. */
    bool is_first = !pz_map_get(&loading->calls, record->state.id);
    if (!record->running && pz_map_get(&replay->paused, record->state.id))
        return true;
    struct pz_replayed_call *call = pz_pool_take(&replay->calls);
    if (!call)
        return false;
    struct attachment *attachment = pz_vector_push(&loading->attachments, struct attachment);
    if (!attachment)
        return false;
    *attachment = (struct attachment){call, record->enclosing};
    *call = (struct pz_replayed_call){.state = record->state, .sampled_task = pz_arg_of(*at)};
    call->state.flags &= ~(uint32_t)(PZ_CALL_ENDED | PZ_CALL_FLAGS_OF_REPLAY);
    if (!pz_is_selected(replay, call->state.id, call->state.start_ns))
        call->state.flags |= PZ_CALL_HIDDEN;
    if (pz_payload(at, sizeof *record + replay->counts.item_bytes) && pz_call_counts(replay, call))
        memcpy(call->counts, record + 1, replay->counts.item_bytes);

    if (record->running) {
        call->below = &loading->thread->base;
        *loading->next_below = call;
        loading->next_below = &call->below;
    } else if (!call->state.steps) {
        call->state.steps = 1; /* It has been suspended, whatever the file says. */
    }
    if (is_first && !pz_map_put(&loading->calls, call->state.id, call))
        return false;
    if (!record->running && !pz_map_put(&replay->paused, call->state.id, call))
        return false;
    if (call->state.flags & PZ_CALL_HIDDEN || !replay->sink->restore_open_call)
        return true;
    return replay->sink->restore_open_call(replay->sink, call, record->node, values);
}

static bool load_record(struct loading *loading, const uint64_t *at, struct pz_records values)
{
    struct pz_replay *replay = loading->replay;
    const struct pz_row_record *row = pz_payload(at, sizeof *row);
    switch (pz_kind_of(*at)) {
    case PZ_SNAPSHOT:
        replay->max_strays = PZ_MAX_STRAYS;
        if (pz_payload(at, sizeof replay->snapshot))
            memcpy(&replay->snapshot, at + 1, sizeof replay->snapshot);
        break;
    case PZ_SNAPSHOT_STRAYS:
        return pz_strays_load(replay, at);
    case PZ_SNAPSHOT_THREAD:
        return load_thread(loading, at, values);
    case PZ_SNAPSHOT_OPEN:
        return load_call(loading, at, values);
    case PZ_SNAPSHOT_ROW:
        if (!row || !pz_is_selected(replay, (uint64_t)row->call_id, (uint64_t)row->start_ns))
            return true;
    }
    if (!replay->sink->restore)
        return true;
    return replay->sink->restore(replay->sink, at, values);
}

/* Moves past the ordinary records that follow one of the snapshot's own kinds, and returns them. */
static struct pz_records take_values(struct pz_records *records)
{
    struct pz_records values = *records;
    while (pz_records_peek(records) && pz_kind_of(*records->at) < PZ_SNAPSHOT)
        pz_records_skip(records, pz_words_of(*records->at));
    values.end = records->at;
    return values;
}

static void attach_calls(const struct loading *loading)
{
    for (size_t at = 0; at < loading->attachments.count; at++) {
        struct attachment attachment = pz_vector_at(&loading->attachments, struct attachment, at);
        struct pz_replayed_call *call = attachment.call;
        if (!attachment.enclosing_id || attachment.enclosing_id == call->state.id)
            continue;
        call->enclosing = pz_map_get(&loading->calls, attachment.enclosing_id);
        if (call->enclosing)
            call->enclosing->open_children++;
    }
}

void pz_snapshot_load(struct pz_replay *replay, const struct pz_vector *words)
{
    struct loading loading = {.replay = replay};
    struct pz_records records = pz_records_in(words);
    bool ok = true;
    const uint64_t *record;
    while (ok && pz_records_next(&records, &record))
        ok = load_record(&loading, record, take_values(&records));
    attach_calls(&loading);
    replay->last_ns = replay->snapshot.until_ns;
    if (ok && replay->sink->snapshot_loaded)
        ok = replay->sink->snapshot_loaded(replay->sink);
    if (!ok)
        replay->out_of_memory = true;
    pz_map_free(&loading.calls);
    pz_vector_free(&loading.attachments);
}
