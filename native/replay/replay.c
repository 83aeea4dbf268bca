#include "replay/replay.h"

#include "replay/calls.h"
#include "replay/queues.h"
#include "replay/records.h"

void pz_replay_init(struct pz_replay *replay, const struct pz_catalog *catalog,
                    struct pz_sink *sink, struct pz_window window)
{
    *replay = (struct pz_replay){.catalog = catalog, .sink = sink, .window = window};
    replay->calls.item_bytes = sizeof(struct pz_replayed_call);
    replay->counts.item_bytes = sizeof(struct pz_counts) + 2 * 8 * pz_counts_width(replay);
}

struct pz_replayed_thread *pz_replay_thread(struct pz_replay *replay, uint64_t index)
{
    struct pz_replayed_thread *thread = pz_map_get(&replay->threads_by_index, index);
    if (thread)
        return thread;
    thread = calloc(1, sizeof *thread);
    void **place = thread ? pz_vector_push(&replay->threads, void *) : NULL;
    if (!place) {
        free(thread);
        return NULL;
    }
    *place = thread;
    thread->index = index;
    thread->missing = UINT64_MAX;
    thread->base =
        (struct pz_replayed_call){.state = {.zone = PZ_NO_ZONE, .flags = PZ_CALL_HIDDEN}};
    thread->top = &thread->base;
    return pz_map_put(&replay->threads_by_index, index, thread) ? thread : NULL;
}

static void skip_to_chunk(struct pz_records *records)
{
    for (size_t words; (words = pz_records_peek(records)) && pz_kind_of(*records->at) != PZ_CHUNK;)
        pz_records_skip(records, words);
}

/* A generator can pause on one thread and go on on another, whose block may come first in the
 * file. The rest of that chunk then waits until the first thread's has been played. */
static void make_wait(struct pz_replay *replay, struct pz_replayed_thread *thread,
                      struct pz_records *records)
{
    const uint64_t *from = records->at;
    if (!thread->waiting.items)
        thread->waiting_id = records->id;
    skip_to_chunk(records);
    replay->threads_waiting -= thread->waiting.items != NULL;
    replay->out_of_memory |= !pz_words_add(&thread->waiting, from, (size_t)(records->at - from));
    replay->threads_waiting += thread->waiting.items != NULL;
}

/* Returns whether it got any further. */
static bool play_waiting(struct pz_replay *replay, struct pz_replayed_thread *thread, bool may_wait)
{
    if (!thread->waiting.items)
        return false;
    const uint64_t *end = (uint64_t *)thread->waiting.items + thread->waiting.count;
    struct pz_records records = {end - thread->waiting.count + thread->waiting_done, end,
                                 thread->waiting_id + thread->waiting_done};
    size_t done_before = thread->waiting_done;
    if (pz_records_play(replay, thread, &records, may_wait)) {
        pz_vector_free(&thread->waiting);
        thread->waiting_done = 0;
        replay->threads_waiting--;
        return true;
    }
    thread->waiting_done = records.id - thread->waiting_id;
    return thread->waiting_done != done_before;
}

static void play_what_can_go_on(struct pz_replay *replay)
{
    for (bool moved = true; moved && replay->threads_waiting;) {
        moved = false;
        for (size_t number = 0; number < replay->threads.count; number++)
            moved |= play_waiting(replay, pz_replay_thread_at(replay, number), true);
    }
}

static const struct pz_call_record *next_listed(struct pz_records *records, uint32_t *zone)
{
    size_t words = pz_records_peek(records);
    const uint64_t *at = records->at;
    if (words <= sizeof(struct pz_call_record) / 8 || pz_kind_of(*at) != PZ_OPEN || !at[1])
        return NULL;
    *zone = pz_arg_of(*at) & PZ_MAX_ID;
    pz_records_skip(records, words);
    return (const void *)(at + 1);
}

static bool is_listed(struct pz_records list, uint64_t id)
{
    uint32_t zone;
    for (const struct pz_call_record *listed; (listed = next_listed(&list, &zone));)
        if (listed->id == id)
            return true;
    return false;
}

/* Records are missing before this chunk. Its list of open calls says which of ours went on. */
static void rebuild_stack(struct pz_replay *replay, struct pz_replayed_thread *thread,
                          struct pz_records list, uint64_t depth)
{
    while (thread->top != &thread->base && !is_listed(list, thread->top->state.id))
        pz_call_abandon(replay, thread);
    for (struct pz_replayed_call *call = thread->top; call != &thread->base; call = call->below)
        call->state.flags |= PZ_CALL_BROKEN;

    uint32_t zone;
    bool known = thread->top != &thread->base;
    for (const struct pz_call_record *listed; depth && (listed = next_listed(&list, &zone));
         depth--) {
        struct pz_replayed_call *call = NULL;
        if (known) {
            known = listed->id != thread->top->state.id;
        } else if ((call = pz_map_take(&replay->paused, listed->id))) {
            pz_call_resume(replay, thread, call);
            call->state.flags |= PZ_CALL_BROKEN;
        } else {
            call = pz_call_begin(replay, thread, zone, listed->id, (uint64_t)listed->start_ns,
                                 PZ_CALL_BROKEN);
        }
        if (call)
            call->state.steps = listed->steps;
    }
    if (depth && pz_call_begin(replay, thread, PZ_NO_ZONE, 0, thread->now_ns, PZ_CALL_HIDDEN))
        thread->top->state.steps = depth;
    thread->outcome = 0;
    thread->lost = false;
}

static void play_chunk(struct pz_replay *replay, struct pz_records *records, size_t words)
{
    const struct pz_chunk_record *chunk = (const void *)(records->at + 1);
    struct pz_replayed_thread *thread = pz_replay_thread(replay, pz_arg_of(*records->at));
    pz_records_skip(records, words);
    if (!thread) {
        replay->out_of_memory = true;
        return;
    }
    if (chunk->sequence < thread->next_sequence)
        return; /* a live file's snapshot can be newer than the copy taken of a live block */

    /* All that happened before this chunk began has been offered by now. */
    play_waiting(replay, thread, false);

    bool follows = !thread->lost && chunk->sequence == thread->next_sequence &&
                   (!chunk->sequence || (uint64_t)chunk->time_ns == thread->now_ns);
    thread->tid = chunk->tid;
    thread->now_ns = (uint64_t)chunk->time_ns;
    thread->next_sequence = chunk->sequence + 1;
    thread->attribute_changes += thread->attributes.count > 0;
    thread->task_changes += thread->task != 0;
    thread->attributes.count = thread->task_record.count = thread->task = 0;
    if (!follows) {
        replay->damaged = true;
        rebuild_stack(replay, thread, *records, chunk->depth);
    }
    if (!pz_records_play(replay, thread, records, true))
        make_wait(replay, thread, records);
    play_what_can_go_on(replay);
}

static void play_chunks(struct pz_replay *replay, struct pz_records records)
{
    for (size_t words; skip_to_chunk(&records), (words = pz_records_peek(&records));) {
        if (words > sizeof(struct pz_chunk_record) / 8 && !replay->out_of_memory)
            play_chunk(replay, &records, words);
        else
            pz_records_skip(&records, words);
    }
}

void pz_replay_block(struct pz_replay *replay, const struct pz_block *block)
{
    /* A call's id is never 0, and leaves room for a process number above it. */
    if (block->serial >= (UINT64_C(1) << PZ_CALL_ID_BITS) / PZ_BLOCK_WORDS)
        replay->damaged = true;
    else
        play_chunks(replay, pz_block_records(block));
}

void pz_replay_more(struct pz_replay *replay, uint64_t index, struct pz_records records)
{
    struct pz_replayed_thread *thread = pz_map_get(&replay->threads_by_index, index);
    if (thread && (thread->waiting.items || !pz_records_play(replay, thread, &records, true)))
        make_wait(replay, thread, &records);
    play_what_can_go_on(replay);
    play_chunks(replay, records);
}

static void note_open(struct pz_replay *replay, struct pz_vector *list,
                      const struct pz_replayed_call *call)
{
    if (call->state.flags & PZ_CALL_HIDDEN)
        return;
    struct pz_left_open *open = pz_vector_push(list, struct pz_left_open);
    if (open)
        *open = (struct pz_left_open){call->state.zone, call->state.start_ns};
    replay->out_of_memory |= !open;
}

static void abandon_stack(struct pz_replay *replay, struct pz_replayed_thread *thread)
{
    while (thread->top != &thread->base) {
        note_open(replay, &thread->open_at_end, thread->top);
        pz_call_abandon(replay, thread);
    }
}

void pz_replay_catch_up(struct pz_replay *replay)
{
    for (size_t number = 0; number < replay->threads.count; number++)
        if (play_waiting(replay, pz_replay_thread_at(replay, number), false))
            play_what_can_go_on(replay);
    for (size_t number = 0; number < replay->threads.count; number++) {
        const struct pz_replayed_thread *thread = pz_replay_thread_at(replay, number);
        if (!pz_is_queue(thread->index))
            replay->last_ns = pz_max(replay->last_ns, thread->now_ns);
    }
}

void pz_replay_finish(struct pz_replay *replay)
{
    pz_replay_catch_up(replay);
    pz_queues_release(replay, UINT64_MAX);
    for (size_t number = 0; number < replay->threads.count; number++)
        abandon_stack(replay, pz_replay_thread_at(replay, number));
    for (size_t at = 0; at < replay->paused.capacity; at++) {
        struct pz_replayed_call *call = replay->paused.entries[at].value;
        if (call) {
            if (call->state.suspension != PZ_YIELDS)
                note_open(replay, &replay->waiting_at_end, call);
            pz_call_abandon_paused(replay, pz_replay_thread_at(replay, 0), call, replay->last_ns);
        }
    }
    pz_map_free(&replay->paused);
}

static void free_thread(struct pz_replayed_thread *thread)
{
    pz_vector_free(&thread->name);
    pz_vector_free(&thread->task_record);
    pz_vector_free(&thread->attributes);
    pz_vector_free(&thread->waiting);
    pz_vector_free(&thread->open_at_end);
    pz_vector_free(&thread->lane.held);
    free(thread);
}

void pz_replay_forget_threads(struct pz_replay *replay, const struct pz_map *wanted)
{
    size_t kept = 0;
    for (size_t number = 0; number < replay->threads.count; number++) {
        struct pz_replayed_thread *thread = pz_replay_thread_at(replay, number);
        if (!thread->exited || thread->top != &thread->base || thread->base.open_children ||
            pz_map_get(wanted, thread->index)) {
            pz_vector_at(&replay->threads, void *, kept++) = thread;
            continue;
        }
        if (thread->base.counts)
            pz_pool_give(&replay->counts, thread->base.counts);
        pz_map_take(&replay->threads_by_index, thread->index);
        free_thread(thread);
        replay->snapshot.forgotten_threads++;
    }
    replay->threads.count = kept;
}

void pz_replay_free(struct pz_replay *replay)
{
    for (size_t number = 0; number < replay->threads.count; number++)
        free_thread(pz_replay_thread_at(replay, number));
    pz_vector_free(&replay->threads);
    pz_vector_free(&replay->waiting_at_end);
    pz_map_free(&replay->threads_by_index);
    pz_map_free(&replay->paused);
    pz_pool_free(&replay->calls);
    pz_pool_free(&replay->counts);
}
