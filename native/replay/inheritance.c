/* Notes what a part assumes about the threads and calls that it inherits. */

#include "replay/inheritance.h"

#include "replay/calls.h"
#include "replay/chunks.h"

/* Returns NULL if memory runs out. */
static struct pz_inherited_call *add_call(struct pz_part *part, uint64_t id)
{
    struct pz_inherited_call *call = calloc(1, sizeof *call);
    if (!call || !pz_vector_push_pointer(&part->calls, call)) {
        free(call);
        part->replay.out_of_memory = true;
        return NULL;
    }
    call->stand_in.state = (struct pz_call_state){.id = id, .flags = PZ_CALL_INHERITED};
    if (pz_map_get(&part->calls_by_id, id))
        part->is_inexact = true;
    part->replay.out_of_memory |= !pz_map_put(&part->calls_by_id, id, call);
    return call;
}

/* Puts a stand-in on top of the thread's stack, as a call of the thread's present task. */
static struct pz_inherited_call *push(struct pz_part *part, struct pz_replayed_thread *thread,
                                      struct pz_listed_call listed)
{
    struct pz_inherited_call *call = add_call(part, listed.record->id);
    if (!call)
        return NULL;
    struct pz_call_state *state = &call->stand_in.state;
    state->zone = listed.zone;
    state->start_ns = (uint64_t)listed.record->start_ns;
    state->steps = call->steps = listed.record->steps;
    state->task = call->task = thread->task;
    state->flags |= pz_call_visibility(&part->replay, state->zone, state->id, state->start_ns);
    call->met_ns = thread->now_ns;
    if (!(state->flags & PZ_CALL_OMITTED)) {
        struct pz_replayed_call *enclosing = pz_enclosing_call(thread);
        call->enclosing_id = enclosing->state.id;
        call->enclosing_was_bare = !enclosing->open_children && !enclosing->state.covered_ns;
        pz_call_attach(&call->stand_in, enclosing, thread->now_ns);
    }
    call->stand_in.below = thread->top;
    thread->top = &call->stand_in;
    if (!(state->flags & PZ_CALL_HIDDEN) && part->splitting->inherit &&
        !part->splitting->inherit(part->replay.sink, &call->stand_in)) {
        state->flags |= PZ_CALL_HIDDEN;
        part->replay.out_of_memory = true;
    }
    return call;
}

/* The task that a chunk starts in, and how many of the listed calls are below that task's. */
struct task_guess {
    uint64_t task;
    size_t outside;
};

/* A chunk does not say which task each listed call is of. But a task's calls all leave the stack
 * before the thread leaves the task, and its task call is the lowest of them. The calls that remain
 * are taken to be in no task. */
static struct task_guess guess_tasks(const struct pz_catalog *catalog, struct pz_records records)
{
    struct task_guess guess = {0};
    size_t depth = 0;
    struct pz_listed_call listed;
    for (; pz_next_listed(&records, &listed); depth++)
        if (pz_is_task_zone(catalog, listed.zone))
            guess.outside = depth;

    size_t least_depth = depth;
    const uint64_t *record;
    while (least_depth && pz_records_next(&records, &record)) {
        unsigned kind = pz_kind_of(*record);
        bool enters = kind == PZ_BEGIN || kind == PZ_RESUME;
        bool leaves = kind == PZ_END || kind == PZ_SUSPEND;
        if (kind == PZ_CHUNK || (!guess.task && (enters || leaves)))
            break;
        if (kind == PZ_TASK && guess.task)
            return (struct task_guess){guess.task, least_depth};
        if (kind == PZ_TASK)
            guess.task = pz_arg_of(*record);
        else if (enters)
            depth++;
        else if (leaves)
            depth--;
        least_depth = pz_min(least_depth, depth);
    }
    return guess;
}

void pz_inherit_thread(struct pz_part *part, struct pz_replayed_thread *thread,
                       const struct pz_chunk_record *chunk, struct pz_records records)
{
    struct pz_inherited_thread *inherited =
        pz_vector_push(&part->threads, struct pz_inherited_thread);
    if (!inherited) {
        part->replay.out_of_memory = true;
        return;
    }
    thread->now_ns = (uint64_t)chunk->time_ns;
    thread->next_sequence = chunk->sequence;
    *inherited = (struct pz_inherited_thread){.index = thread->index,
                                              .sequence = chunk->sequence,
                                              .now_ns = thread->now_ns,
                                              .missing = thread->missing,
                                              .first_call = part->calls.count};
    struct task_guess guess = guess_tasks(part->replay.catalog, records);
    struct pz_listed_call listed;
    while (pz_next_listed(&records, &listed)) {
        thread->task = inherited->depth < guess.outside ? 0 : guess.task;
        if (!push(part, thread, listed))
            return;
        inherited->depth++;
    }
    thread->task = 0;
    if (inherited->depth != chunk->depth)
        part->is_inexact = true;
}

bool pz_inherit_value(struct pz_part *part, struct pz_replayed_call *stand_in,
                      const uint64_t *record)
{
    struct pz_inherited_call *call = (struct pz_inherited_call *)stand_in;
    part->value_words += pz_words_of(*record);
    return pz_words_add(&call->values, record, pz_words_of(*record));
}

static bool is_from_before(const struct pz_part *part, uint64_t id)
{
    return id < part->first_id && !pz_map_get(&part->calls_by_id, id);
}

bool pz_inherit_resumed(struct pz_part *part, struct pz_replayed_thread *thread,
                        const struct pz_call_record *record, uint64_t probe)
{
    if (!is_from_before(part, record->id))
        return false;
    thread->now_ns += pz_b_of(probe);
    struct pz_inherited_call *call =
        push(part, thread, (struct pz_listed_call){pz_a_of(probe), record});
    if (call)
        call->met = PZ_MET_RESUMING;
    return true;
}

bool pz_inherit_ended(struct pz_part *part, struct pz_replayed_thread *thread,
                      const struct pz_parked_end_record *record)
{
    if (!is_from_before(part, record->id))
        return false;
    struct pz_inherited_call *call = add_call(part, record->id);
    if (call) {
        call->met = PZ_MET_ENDING;
        call->stand_in.state.flags |= PZ_CALL_HIDDEN;
        pz_call_end_paused(&part->replay, thread, &call->stand_in, (uint64_t)record->end_ns);
    }
    return true;
}
