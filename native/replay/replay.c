/* Plays blocks chunk by chunk. It holds a thread back where that needs another's records first,
 * repairs a thread's stack after lost records, and ends the calls that are left open. */

#include "replay/replay.h"

#include "replay/calls.h"
#include "replay/chunks.h"
#include "replay/inheritance.h"
#include "replay/queues.h"
#include "replay/records.h"
#include "replay/strays.h"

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
    /* Waiting threads go on in the order in which they were first seen, and a part's differs. */
    if (replay->part && replay->threads_waiting > 1)
        replay->part->is_inexact = true;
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

static bool is_listed(struct pz_records list, uint64_t id)
{
    struct pz_listed_call listed;
    while (pz_next_listed(&list, &listed))
        if (listed.record->id == id)
            return true;
    return false;
}

/* Puts a listed call on the stack, whose begin or resumption was among the lost records. */
static void push_listed(struct pz_replay *replay, struct pz_replayed_thread *thread,
                        struct pz_listed_call listed)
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

/* One hidden placeholder stands for all the calls that are too deep to be listed. */
static void push_unlisted(struct pz_replay *replay, struct pz_replayed_thread *thread,
                          uint64_t count)
{
    if (count && pz_call_begin(replay, thread, PZ_NO_ZONE, 0, thread->now_ns, PZ_CALL_HIDDEN))
        thread->top->state.steps = count;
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
    struct pz_listed_call listed;
    for (; depth && pz_next_listed(&list, &listed); depth--) {
        if (is_on_stack)
            is_on_stack = listed.record->id != thread->top->state.id;
        else
            push_listed(replay, thread, listed);
    }
    push_unlisted(replay, thread, depth);
    thread->outcome = 0;
    thread->lost = false;
}

void pz_replay_skip_after(struct pz_replay *replay, uint64_t serial)
{
    for (size_t number = 0; number < replay->threads.count; number++) {
        struct pz_replayed_thread *thread = pz_replay_thread_at(replay, number);
        if (thread->serial != serial)
            continue;
        while (thread->top != &thread->base) {
            if (thread->top->state.id)
                pz_call_set_aside(replay, thread);
            else
                pz_call_abandon(replay, thread);
        }
        thread->is_skipped = true;
    }
}

/* Puts a listed call on the stack after skipped blocks. Its task is known only if it has been
 * running all the while. */
static void push_after_skipping(struct pz_replay *replay, struct pz_replayed_thread *thread,
                                struct pz_listed_call listed)
{
    const struct pz_call_record *record = listed.record;
    struct pz_replayed_call *call = pz_map_take(&replay->paused, record->id);
    bool has_run_on =
        call && call->state.flags & PZ_CALL_SET_ASIDE && call->state.steps == record->steps;
    thread->task = has_run_on ? call->state.task : PZ_UNKNOWN_TASK;
    if (has_run_on)
        call->state.paused_since_ns = thread->now_ns;
    if (call)
        pz_call_resume(replay, thread, call);
    else
        call = pz_call_begin(replay, thread, listed.zone, record->id, (uint64_t)record->start_ns,
                             record->steps ? PZ_CALL_MADE_UP | PZ_CALL_BROKEN : PZ_CALL_MADE_UP);
    if (call)
        call->state.steps = record->steps;
}

static void go_on_after_skipping(struct pz_replay *replay, struct pz_replayed_thread *thread,
                                 struct pz_records list, uint64_t depth)
{
    thread->stretch_start_ns = thread->now_ns;
    thread->outcome = 0;
    thread->lost = thread->is_skipped = false;
    struct pz_listed_call listed;
    for (; depth && pz_next_listed(&list, &listed); depth--)
        push_after_skipping(replay, thread, listed);
    thread->task = PZ_UNKNOWN_TASK;
    push_unlisted(replay, thread, depth);
    thread->task = 0;
}

/* The sources are played first, or else the stand-ins would seem to lack their start. */
static void begin_thread_in_part(struct pz_replay *replay, struct pz_replayed_thread *thread,
                                 const struct pz_chunk_record *chunk, struct pz_records records)
{
    struct pz_records rest = records;
    struct pz_listed_call listed;
    while (pz_next_listed(&rest, &listed))
        continue;
    if (chunk->sequence && pz_records_peek(&rest) && pz_kind_of(*rest.at) == PZ_SOURCES)
        pz_records_describe(replay, thread, rest.at);
    pz_inherit_thread(replay->part, thread, chunk, records);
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
    uint64_t serial = records->id / PZ_BLOCK_WORDS;
    pz_records_skip(records, words);
    if (!thread) {
        replay->out_of_memory = true;
        return;
    }
    bool is_first = !thread->next_sequence && !thread->serial;
    if (is_first && replay->part)
        begin_thread_in_part(replay, thread, chunk, *records);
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
    thread->serial = serial;
    clear_task_and_attributes(thread);
    if (thread->is_skipped || (is_first && !follows && replay->has_skipped)) {
        go_on_after_skipping(replay, thread, *records, chunk->depth);
    } else if (!follows) {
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

static void end_paused_at_last(struct pz_replay *replay, struct pz_replayed_call *call)
{
    struct pz_replayed_thread *thread = pz_replay_thread_at(replay, 0);
    if (replay->has_skipped && !pz_ids_contain(replay->followed, call->state.id)) {
        if (!(call->state.flags & PZ_CALL_SET_ASIDE))
            call->state.flags |= PZ_CALL_BROKEN;
        thread->outcome = 0;
        pz_call_end_paused(replay, thread, call, call->state.paused_since_ns);
        return;
    }
    if (call->state.suspension != PZ_YIELDS)
        note_open(replay, &replay->waiting_at_end, call, call->sampled_task);
    pz_call_abandon_paused(replay, thread, call, replay->last_ns);
}

static int by_key(const void *left, const void *right)
{
    const struct pz_map_entry *a = left, *b = right;
    return pz_compare_numbers(a->key, b->key);
}

/* The calls are ended in order of id, because that of the map depends on its history. */
static void end_all_paused(struct pz_replay *replay)
{
    struct pz_map paused = replay->paused;
    replay->paused = (struct pz_map){0};
    if (paused.count)
        qsort(paused.entries, paused.capacity, sizeof *paused.entries, by_key);
    for (size_t at = 0; at < paused.capacity; at++)
        if (paused.entries[at].value)
            end_paused_at_last(replay, paused.entries[at].value);
    pz_map_free(&paused);
}

void pz_replay_finish(struct pz_replay *replay)
{
    pz_replay_catch_up(replay);
    pz_queues_release(replay, UINT64_MAX);
    for (size_t number = 0; number < replay->threads.count; number++) {
        struct pz_replayed_thread *thread = pz_replay_thread_at(replay, number);
        /* Another thread has had its home since, as the last block of that is never skipped. */
        thread->exited |= thread->is_skipped;
        abandon_stack(replay, thread);
    }
    pz_strays_settle(replay);
    end_all_paused(replay);
}

void pz_replay_free(struct pz_replay *replay)
{
    pz_replay_free_threads(replay);
    pz_vector_free(&replay->waiting_at_end);
    pz_vector_free(&replay->strays);
    pz_map_free(&replay->paused);
    pz_pool_free(&replay->calls);
    pz_pool_free(&replay->counts);
}
