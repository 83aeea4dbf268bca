#include "replay/snapshot.h"

#include "replay/calls.h"
#include "replay/records.h"

static bool want_threads_of_rows(struct pz_map *wanted, const struct pz_vector *words)
{
    struct pz_records records = pz_records_in(words);
    for (const uint64_t *record; (record = pz_records_next(&records));)
        if (pz_kind_of(*record) == PZ_SNAPSHOT_ROW &&
            !pz_map_put(wanted, (uint64_t)((const struct pz_row_record *)(record + 1))->thread,
                        wanted))
            return false;
    return true;
}

static bool want_threads_of_call(struct pz_map *wanted, const struct pz_replayed_call *call)
{
    const struct pz_call_notes *notes = call->notes;
    return pz_map_put(wanted, call->state.thread, wanted) &&
           (!notes || want_threads_of_rows(wanted, &notes->rows));
}

/* A server can start threads without end. Those that nothing refers to any more are only counted.
 */
static bool forget_threads(struct pz_replay *replay, const struct pz_summary *summary,
                           const struct pz_vector *rows)
{
    struct pz_map wanted = {0};
    bool any_exited = false, ok = true;
    for (size_t at = 0; at < replay->threads.count; at++) {
        const struct pz_replayed_thread *thread = pz_replay_thread_at(replay, at);
        if (pz_map_get(&summary->roots, thread->index))
            ok = ok && pz_map_put(&wanted, thread->index, &wanted);
        else
            any_exited |= thread->exited;
    }
    for (size_t at = 0; any_exited && at < replay->threads.count; at++) {
        const struct pz_replayed_thread *thread = pz_replay_thread_at(replay, at);
        for (const struct pz_replayed_call *call = thread->top; call->below; call = call->below)
            ok = ok && want_threads_of_call(&wanted, call);
    }
    for (size_t at = 0; any_exited && at < replay->paused.capacity; at++)
        if (replay->paused.entries[at].value)
            ok = ok && want_threads_of_call(&wanted, replay->paused.entries[at].value);
    if (any_exited && (ok = ok && want_threads_of_rows(&wanted, rows)))
        pz_replay_forget_threads(replay, &wanted);
    pz_map_free(&wanted);
    return ok;
}

static bool save_call(const struct pz_replay *replay, const struct pz_replayed_call *call,
                      bool running, struct pz_vector *words)
{
    size_t count_bytes = call->counts ? replay->counts.item_bytes : 0;
    struct pz_open_record *record =
        pz_words_begin(words, PZ_SNAPSHOT_OPEN, 0, sizeof *record + count_bytes);
    if (!record)
        return false;
    const struct pz_replayed_call *enclosing = call->enclosing;
    const struct pz_node *node = call->state.flags & PZ_CALL_HIDDEN ? NULL : call->item;
    *record = (struct pz_open_record){
        running, enclosing && !(enclosing->state.flags & PZ_CALL_ENDED) ? enclosing->state.id : 0,
        node ? node->index + 1 : 0, call->state};
    if (!call->open_children)
        record->state.covered_since_ns = 0;
    if (running)
        record->state.paused_since_ns = record->state.suspension = 0;
    if (call->counts)
        memcpy(record + 1, call->counts, count_bytes);
    const struct pz_call_notes *notes = call->notes;
    return !notes || pz_words_add(words, notes->values.items, notes->values.count);
}

static bool save_bytes(struct pz_vector *words, enum pz_kind kind, const void *bytes, size_t size)
{
    void *payload = pz_words_begin(words, kind, size, size);
    if (payload && size)
        memcpy(payload, bytes, size);
    return payload;
}

static bool save_thread(const struct pz_replay *replay, const struct pz_replayed_thread *thread,
                        struct pz_vector *words)
{
    struct pz_thread_record *record =
        pz_words_begin(words, PZ_SNAPSHOT_THREAD, thread->index, sizeof *record);
    if (!record)
        return false;
    *record = (struct pz_thread_record){thread->tid, thread->now_ns, thread->next_sequence,
                                        thread->exited, thread->lane.error_ns};
    bool ok = save_bytes(words, PZ_THREAD_NAME, thread->name.items, thread->name.count) &&
              save_bytes(words, PZ_SOURCES, thread->known_sources, replay->catalog->events) &&
              save_bytes(words, PZ_SOURCES, thread->sources, replay->catalog->events) &&
              pz_words_add(words, thread->lane.held.items, thread->lane.held.count);
    for (const struct pz_replayed_call *call = thread->top; ok && call->below; call = call->below)
        ok = save_call(replay, call, true, words);
    return ok;
}

bool pz_snapshot_save(struct pz_replay *replay, const struct pz_slowest *slowest, uint64_t copies,
                      struct pz_vector *words)
{
    const struct pz_summary *summary = &slowest->summary;
    struct pz_snapshot_record *snapshot = &replay->snapshot;
    pz_replay_catch_up(replay);
    words->count = 0;
    bool ok = pz_words_begin(words, PZ_SNAPSHOT, 0, sizeof *snapshot) &&
              pz_summary_save(summary, words) && pz_slowest_save(slowest, words, &snapshot->rows) &&
              forget_threads(replay, summary, words);
    for (size_t at = 0; ok && at < replay->threads.count; at++)
        ok = save_thread(replay, pz_replay_thread_at(replay, at), words);
    for (size_t at = 0; ok && at < replay->paused.capacity; at++)
        if (replay->paused.entries[at].value)
            ok = save_call(replay, replay->paused.entries[at].value, false, words);

    snapshot->copies = copies;
    snapshot->until_ns = replay->last_ns;
    snapshot->calls = 0;
    for (size_t at = 0; at < summary->nodes.count; at++)
        snapshot->calls += pz_vector_at(&summary->nodes, struct pz_node *, at)->totals.calls;
    if (ok)
        memcpy((uint64_t *)words->items + 1, snapshot, sizeof *snapshot);
    return ok && !replay->out_of_memory;
}

struct loading {
    struct pz_replay *replay;
    struct pz_replayed_thread *thread;
    struct pz_replayed_call **next_below; /* a stack is listed from its top */
    struct pz_map calls;
    struct pz_vector open_children;
};

struct guest {
    struct pz_replayed_call *call;
    uint64_t enclosing;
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
    for (const uint64_t *value; (value = pz_records_next(&values));)
        pz_records_describe(loading->replay, thread, value);
    loading->thread = thread;
    loading->next_below = &thread->top;
    return true;
}

static bool load_call(struct loading *loading, const uint64_t *at, struct pz_records values)
{
    struct pz_replay *replay = loading->replay;
    const struct pz_open_record *record = pz_payload(at, sizeof *record);
    if (!record || !loading->thread || pz_map_get(&loading->calls, record->state.id))
        return true;
    struct pz_replayed_call *call = pz_pool_take(&replay->calls);
    struct guest *guest = call ? pz_vector_push(&loading->open_children, struct guest) : NULL;
    if (!guest)
        return false;
    *guest = (struct guest){call, record->enclosing};
    *call = (struct pz_replayed_call){.state = record->state};
    call->state.flags &= ~(uint32_t)PZ_CALL_ENDED;
    if (!pz_is_selected(replay, call->state.id, call->state.start_ns))
        call->state.flags |= PZ_CALL_HIDDEN;
    if (pz_payload(at, sizeof *record + replay->counts.item_bytes) && pz_call_counts(replay, call))
        memcpy(call->counts, record + 1, replay->counts.item_bytes);

    if (record->running) {
        call->below = &loading->thread->base;
        *loading->next_below = call;
        loading->next_below = &call->below;
    } else {
        call->state.steps += !call->state.steps; /* it has been suspended, whatever the file says */
    }
    return pz_map_put(&loading->calls, call->state.id, call) &&
           (record->running || pz_map_put(&replay->paused, call->state.id, call)) &&
           (call->state.flags & PZ_CALL_HIDDEN || !replay->sink->restore_open_call ||
            replay->sink->restore_open_call(replay->sink, call, record->node, values));
}

static bool load_record(struct loading *loading, const uint64_t *at, struct pz_records values)
{
    struct pz_replay *replay = loading->replay;
    const struct pz_row_record *row = pz_payload(at, sizeof *row);
    switch (pz_kind_of(*at)) {
    case PZ_SNAPSHOT:
        if (pz_payload(at, sizeof replay->snapshot))
            memcpy(&replay->snapshot, at + 1, sizeof replay->snapshot);
        return true;
    case PZ_SNAPSHOT_THREAD:
        return load_thread(loading, at, values);
    case PZ_SNAPSHOT_OPEN:
        return load_call(loading, at, values);
    case PZ_SNAPSHOT_ROW:
        if (!row || !pz_is_selected(replay, (uint64_t)row->call_id, (uint64_t)row->start_ns))
            return true;
    }
    return !replay->sink->restore || replay->sink->restore(replay->sink, at, values);
}

void pz_snapshot_load(struct pz_replay *replay, const struct pz_vector *words)
{
    struct loading loading = {.replay = replay};
    struct pz_records records = pz_records_in(words);
    bool ok = true;
    for (const uint64_t *at; ok && (at = pz_records_next(&records));) {
        struct pz_records values = records;
        while (pz_records_peek(&records) && pz_kind_of(*records.at) < PZ_SNAPSHOT)
            pz_records_next(&records);
        values.end = records.at;
        ok = load_record(&loading, at, values);
    }
    for (size_t at = 0; at < loading.open_children.count; at++) {
        const struct guest *guest = &pz_vector_at(&loading.open_children, struct guest, at);
        if (guest->enclosing && guest->enclosing != guest->call->state.id &&
            (guest->call->enclosing = pz_map_get(&loading.calls, guest->enclosing)))
            guest->call->enclosing->open_children++;
    }
    replay->last_ns = replay->snapshot.until_ns;
    replay->out_of_memory |=
        !ok || (replay->sink->snapshot_loaded && !replay->sink->snapshot_loaded(replay->sink));
    pz_map_free(&loading.calls);
    pz_vector_free(&loading.open_children);
}
