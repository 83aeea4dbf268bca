/* Plays blocks chunk by chunk. It holds a thread back where that needs another's records first,
 * repairs a thread's stack after lost records, and ends the calls that are left open. */

#include "replay/replay.h"

#include "replay/calls.h"
#include "replay/queues.h"
#include "replay/records.h"

void pz_replay_init(struct pz_replay *replay, const struct pz_catalog *catalog,
                    struct pz_sink *sink, struct pz_window window)
{
    *replay = (struct pz_replay){.catalog = catalog, .sink = sink, .window = window};
    replay->calls.item_bytes = sizeof(struct pz_replayed_call);
    replay->counts.item_bytes =
        sizeof(struct pz_counts) + 2 * sizeof(uint64_t) * pz_counts_width(replay);
}

static void skip_to_chunk(struct pz_records *records)
{
    size_t words = pz_records_peek(records);
    while (words && pz_kind_of(*records->at) != PZ_CHUNK) {
        pz_records_skip(records, words);
        words = pz_records_peek(records);
    }
}

/* A generator can pause on one thread and go on on another, whose block may come first in the
 * file. The rest of that chunk then waits until the first thread's has been played. */
static void make_wait(struct pz_replay *replay, struct pz_replayed_thread *thread,
                      struct pz_records *records)
{
    const uint64_t *from = records->at;
    bool was_waiting = thread->waiting.items != NULL;
    if (!was_waiting)
        thread->waiting_id = records->id;
    skip_to_chunk(records);
    replay->out_of_memory |= !pz_words_add(&thread->waiting, from, (size_t)(records->at - from));
    if (!was_waiting && thread->waiting.items)
        replay->threads_waiting++;
}

/* Plays a thread's waiting records, and returns whether it got any further. */
static bool play_waiting(struct pz_replay *replay, struct pz_replayed_thread *thread, bool may_wait)
{
    if (!thread->waiting.items)
        return false;
    size_t done_before = thread->waiting_done;
    struct pz_records records = pz_records_in(&thread->waiting);
    records.id = thread->waiting_id;
    pz_records_skip(&records, done_before);
    if (pz_records_play(replay, thread, &records, may_wait)) {
        pz_vector_free(&thread->waiting);
        thread->waiting_done = 0;
        replay->threads_waiting--;
        return true;
    }
    thread->waiting_done = records.id - thread->waiting_id;
    return thread->waiting_done != done_before;
}

/* One thread's progress can free another, so this goes round until none moves. */
static void play_what_can_go_on(struct pz_replay *replay)
{
    bool moved = true;
    while (moved && replay->threads_waiting) {
        moved = false;
        for (size_t number = 0; number < replay->threads.count; number++)
            moved |= play_waiting(replay, pz_replay_thread_at(replay, number), true);
    }
}

/* One of the open calls that a chunk lists at its start, outermost first. */
struct listed_call {
    uint32_t zone;
    const struct pz_call_record *record;
};

/* Reads a PZ_OPEN and moves past it. Returns false at the end of the list. */
static bool next_listed(struct pz_records *list, struct listed_call *listed)
{
    size_t words = pz_records_peek(list);
    const uint64_t *at = list->at;
    if (words <= sizeof *listed->record / 8 || pz_kind_of(*at) != PZ_OPEN)
        return false;
    *listed = (struct listed_call){pz_id_in(at), (const void *)(at + 1)};
    if (!listed->record->id)
        return false;
    pz_records_skip(list, words);
    return true;
}

static bool is_listed(struct pz_records list, uint64_t id)
{
    struct listed_call listed;
    while (next_listed(&list, &listed))
        if (listed.record->id == id)
            return true;
    return false;
}

/* Puts a listed call on the stack, whose begin or resumption was among the lost records. */
static void push_listed(struct pz_replay *replay, struct pz_replayed_thread *thread,
                        struct listed_call listed)
{
    struct pz_replayed_call *call = pz_map_take(&replay->paused, listed.record->id);
    if (call) {
        pz_call_resume(replay, thread, call);
        call->state.flags |= PZ_CALL_BROKEN;
    } else {
        call = pz_call_begin(replay, thread, listed.zone, listed.record->id,
                             (uint64_t)listed.record->start_ns, PZ_CALL_BROKEN);
    }
    if (call)
        call->state.steps = listed.record->steps;
}

/* Records are missing before this chunk, so the stack is made to agree with the chunk's list of
 * open calls. `depth` is how many calls are open, listed or not. */
static void rebuild_stack(struct pz_replay *replay, struct pz_replayed_thread *thread,
                          struct pz_records list, uint64_t depth)
{
    while (thread->top != &thread->base && !is_listed(list, thread->top->state.id))
        pz_call_abandon(replay, thread);
    for (struct pz_replayed_call *call = thread->top; call != &thread->base; call = call->below)
        call->state.flags |= PZ_CALL_BROKEN;

    /* The listed calls up to the top of the stack are already there. */
    bool is_on_stack = thread->top != &thread->base;
    struct listed_call listed;
    for (; depth && next_listed(&list, &listed); depth--) {
        if (is_on_stack)
            is_on_stack = listed.record->id != thread->top->state.id;
        else
            push_listed(replay, thread, listed);
    }
    /* One hidden placeholder stands for all the calls that are too deep to be listed. */
    if (depth && pz_call_begin(replay, thread, PZ_NO_ZONE, 0, thread->now_ns, PZ_CALL_HIDDEN))
        thread->top->state.steps = depth;
    thread->outcome = 0;
    thread->lost = false;
}

/* Every chunk states its thread's task and attributes afresh. */
static void clear_task_and_attributes(struct pz_replayed_thread *thread)
{
    if (thread->attributes.count)
        thread->attribute_changes++;
    if (thread->task)
        thread->task_changes++;
    thread->attributes.count = 0;
    thread->task_record.count = 0;
    thread->task = thread->sampled_task = 0;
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
    /* In a live file, the snapshot can be newer than the reader's copy of a thread's block. */
    if (chunk->sequence < thread->next_sequence)
        return;

    /* All that happened before this chunk began has been played, so more waiting is of no use. */
    play_waiting(replay, thread, false);

    bool follows = !thread->lost && chunk->sequence == thread->next_sequence &&
                   (!chunk->sequence || (uint64_t)chunk->time_ns == thread->now_ns);
    thread->tid = chunk->tid;
    thread->now_ns = (uint64_t)chunk->time_ns;
    thread->next_sequence = chunk->sequence + 1;
    clear_task_and_attributes(thread);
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
    for (;;) {
        skip_to_chunk(&records);
        size_t words = pz_records_peek(&records);
        if (!words)
            return;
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
    if (thread) {
        /* New records must not overtake those that are already waiting. */
        bool must_wait = thread->waiting.items != NULL;
        if (!must_wait)
            must_wait = !pz_records_play(replay, thread, &records, true);
        if (must_wait)
            make_wait(replay, thread, &records);
    }
    play_what_can_go_on(replay);
    play_chunks(replay, records);
}

static void note_open(struct pz_replay *replay, struct pz_vector *list,
                      const struct pz_replayed_call *call, uint64_t sampled_task)
{
    if (call->state.flags & PZ_CALL_HIDDEN)
        return;
    struct pz_left_open *open = pz_vector_push(list, struct pz_left_open);
    if (open)
        *open = (struct pz_left_open){call->state.zone, call->state.start_ns, sampled_task,
                                      call->state.id};
    else
        replay->out_of_memory = true;
}

static void abandon_stack(struct pz_replay *replay, struct pz_replayed_thread *thread)
{
    while (thread->top != &thread->base) {
        note_open(replay, &thread->open_at_end, thread->top, thread->sampled_task);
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
                note_open(replay, &replay->waiting_at_end, call, call->sampled_task);
            pz_call_abandon_paused(replay, pz_replay_thread_at(replay, 0), call, replay->last_ns);
        }
    }
    pz_map_free(&replay->paused);
}

void pz_replay_free(struct pz_replay *replay)
{
    pz_replay_free_threads(replay);
    pz_vector_free(&replay->waiting_at_end);
    pz_map_free(&replay->paused);
    pz_pool_free(&replay->calls);
    pz_pool_free(&replay->counts);
}
