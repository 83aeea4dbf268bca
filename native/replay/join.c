/* Checks a part's assumptions against the whole replay, and then adds the one to the other.
 *
 * An inherited call is detached from its enclosing call at the moment when the part met it, since
 * its stand-in was attached from then on. So the time that children cover in the two simply adds
 * up, unless they overlap. */

#include "replay/join.h"

#include "replay/calls.h"

void pz_part_init(struct pz_part *part, const struct pz_replay *whole,
                  const struct pz_splitting *splitting, uint64_t first_serial)
{
    *part = (struct pz_part){.splitting = splitting, .first_id = pz_call_id(first_serial, 0)};
    struct pz_replay *replay = &part->replay;
    pz_replay_init(replay, whole->catalog, splitting->make(whole->sink), whole->window);
    replay->chosen = whole->chosen;
    replay->shows_task_calls = whole->shows_task_calls;
    replay->part = part;
    replay->out_of_memory = !replay->sink;
}

size_t pz_part_bytes(const struct pz_part *part)
{
    const struct pz_replay *replay = &part->replay;
    return part->splitting->bytes(replay->sink) + part->value_words * sizeof(uint64_t) +
           (part->calls.count + replay->paused.count) * sizeof(struct pz_inherited_call) +
           replay->threads.count * sizeof(struct pz_replayed_thread);
}

void pz_part_free(struct pz_part *part)
{
    if (part->replay.sink)
        part->splitting->free(part->replay.sink);
    pz_replay_free(&part->replay);
    for (size_t at = 0; at < part->calls.count; at++) {
        pz_vector_free(&pz_part_call_at(part, at)->values);
        free(pz_part_call_at(part, at));
    }
    pz_vector_free(&part->ended);
    pz_vector_free(&part->calls);
    pz_map_free(&part->calls_by_id);
    pz_vector_free(&part->threads);
}

/* ---- Checking ---- */

static bool is_same_call(const struct pz_inherited_call *call)
{
    const struct pz_call_state *real = &call->real->state, *assumed = &call->stand_in.state;
    return real->id == assumed->id && real->zone == assumed->zone &&
           real->start_ns == assumed->start_ns && real->steps == call->steps &&
           !((real->flags ^ assumed->flags) & (PZ_CALL_HIDDEN | PZ_CALL_OMITTED));
}

/* This also finds the real calls of the thread's stack. */
static bool is_same_thread(const struct pz_replay *whole, const struct pz_part *part,
                           const struct pz_inherited_thread *assumed)
{
    const struct pz_replayed_thread *thread = pz_map_get(&whole->threads_by_index, assumed->index);
    if (!thread)
        return !assumed->sequence && !assumed->depth;
    if (!assumed->sequence || thread->next_sequence != assumed->sequence ||
        thread->now_ns != assumed->now_ns || thread->missing != assumed->missing || thread->lost ||
        thread->outcome || thread->unpolled.is_open)
        return false;
    struct pz_replayed_call *real = thread->top;
    for (size_t depth = assumed->depth; depth; depth--, real = real->below) {
        if (real == &thread->base)
            return false;
        pz_part_call_at(part, assumed->first_call + depth - 1)->real = real;
    }
    return real == &thread->base;
}

/* A suspended call has no counts of a present step, unless a damaged snapshot gave it some. */
static bool is_between_steps(const struct pz_replay *whole, const struct pz_replayed_call *call)
{
    for (size_t slot = 0; call->counts && slot < pz_counts_width(whole); slot++)
        if (call->counts->values[slot] || call->counts->gaps)
            return false;
    return true;
}

/* This also finds the real call, if that is suspended. */
static bool is_as_assumed(const struct pz_replay *whole, struct pz_inherited_call *call)
{
    struct pz_replayed_call *paused = pz_map_get(&whole->paused, call->stand_in.state.id);
    if (call->met == PZ_MET_RUNNING) {
        const struct pz_replayed_call *enclosing = call->real->enclosing;
        return !paused && is_same_call(call) && call->real->state.task == call->task &&
               (enclosing ? enclosing->state.id : 0) == call->enclosing_id;
    }
    call->real = paused;
    if (!paused || call->met == PZ_MET_ENDING)
        return paused != NULL;
    return is_same_call(call) && is_between_steps(whole, paused);
}

/* Whether the call stops covering its enclosing call just as the stand-ins begin to. */
static bool hands_over_cover(const struct pz_part *part, const struct pz_inherited_call *call)
{
    const struct pz_replayed_call *enclosing = call->real->enclosing;
    if (!enclosing || !enclosing->state.id)
        return true;
    if (call->met != PZ_MET_ENDING && call->stand_in.state.flags & PZ_CALL_OMITTED)
        return false;
    const struct pz_inherited_call *above = pz_map_get(&part->calls_by_id, enclosing->state.id);
    if (!above || above->met == PZ_MET_ENDING)
        return true;
    return above->real == enclosing && call->enclosing_id == enclosing->state.id &&
           call->enclosing_was_bare && call->met_ns >= enclosing->state.covered_since_ns;
}

/* A snapshot can have calls that began in a later block than some which it does not cover. */
static bool has_later_calls(const struct pz_replay *whole, const struct pz_part *part)
{
    for (size_t at = 0; at < whole->paused.capacity; at++)
        if (whole->paused.entries[at].value && whole->paused.entries[at].key >= part->first_id)
            return true;
    return false;
}

static bool can_join(const struct pz_replay *whole, struct pz_part *part)
{
    if (!pz_part_is_usable(part) || whole->threads_waiting || part->replay.threads_waiting ||
        has_later_calls(whole, part))
        return false;
    for (size_t at = 0; at < part->threads.count; at++)
        if (!is_same_thread(whole, part,
                            &pz_vector_at(&part->threads, struct pz_inherited_thread, at)))
            return false;
    for (size_t at = 0; at < part->calls.count; at++)
        if (!is_as_assumed(whole, pz_part_call_at(part, at)))
            return false;
    for (size_t at = 0; at < part->calls.count; at++)
        if (!hands_over_cover(part, pz_part_call_at(part, at)))
            return false;
    return part->splitting->can_join(whole->sink, part);
}

/* ---- Adding. The functions that return a bool return false if memory runs out. ---- */

struct joining {
    struct pz_replay *whole;
    struct pz_part *part;
    struct pz_map real_calls; /* by the address of the part's open calls and bases */
};

static struct pz_replayed_call *real_call(const struct joining *joining,
                                          const struct pz_replayed_call *call)
{
    return pz_map_get(&joining->real_calls, (uintptr_t)call);
}

static struct pz_replayed_thread *real_thread(const struct joining *joining, uint64_t index)
{
    return pz_map_get(&joining->whole->threads_by_index, index);
}

static bool add_threads(struct joining *joining)
{
    const struct pz_replay *replay = &joining->part->replay;
    for (size_t at = 0; at < replay->threads.count; at++) {
        const struct pz_replayed_thread *thread = pz_replay_thread_at(replay, at);
        struct pz_replayed_thread *real = pz_replay_thread(joining->whole, thread->index);
        if (!real || !pz_map_put(&joining->real_calls, (uintptr_t)&thread->base, &real->base))
            return false;
    }
    return true;
}

/* Passes down what each call that has left the stack had counted before the part. */
static void end_first_steps(const struct joining *joining,
                            const struct pz_inherited_thread *inherited)
{
    struct pz_replayed_thread *thread = real_thread(joining, inherited->index);
    thread->missing = 0; /* The stand-ins have been marked with it. */
    for (size_t depth = inherited->depth; depth; depth--) {
        const struct pz_inherited_call *call =
            pz_part_call_at(joining->part, inherited->first_call + depth - 1);
        if (!call->has_ended && call->stand_in.state.steps == call->steps)
            return;
        pz_call_end_step(joining->whole, thread);
    }
}

/* The real thread on which a call ended, given that call's outcome. */
static struct pz_replayed_thread *ending_thread(const struct joining *joining,
                                                const struct pz_inherited_call *call)
{
    struct pz_replayed_thread *thread = real_thread(joining, call->end_thread);
    thread->outcome = call->outcome;
    return thread;
}

/* Brings the real call up to the moment when the part met it. */
static void meet(const struct joining *joining, const struct pz_inherited_call *call)
{
    struct pz_replay *whole = joining->whole;
    if (call->met != PZ_MET_RUNNING)
        pz_map_take(&whole->paused, call->real->state.id);
    if (call->met == PZ_MET_ENDING) {
        pz_call_end_paused(whole, ending_thread(joining, call), call->real, call->end_ns);
        return;
    }
    if (call->met == PZ_MET_RESUMING)
        pz_call_end_pause(call->real, call->met_ns);
    pz_call_detach(whole, call->real, call->met_ns);
}

static bool add_counts(struct pz_replay *whole, struct pz_replayed_call *real,
                       const struct pz_counts *counts)
{
    if (!counts)
        return true;
    if (!pz_call_counts(whole, real))
        return false;
    real->counts->missing |= counts->missing;
    real->counts->gaps |= counts->gaps;
    for (size_t slot = 0; slot < 2 * pz_counts_width(whole); slot++)
        real->counts->values[slot] += counts->values[slot];
    return true;
}

static bool add_stand_in(struct joining *joining, const struct pz_inherited_call *call)
{
    struct pz_replayed_call *real = call->real;
    const struct pz_call_state *state = &call->stand_in.state;
    /* A child that the part never met has covered all of its time. */
    if (!real->open_children) {
        real->state.covered_ns += state->covered_ns;
        real->state.covered_since_ns = state->covered_since_ns;
    }
    real->state.paused_ns += state->paused_ns;
    real->state.yielded_ns += state->yielded_ns;
    real->state.flags |= state->flags & ~(uint32_t)PZ_CALL_INHERITED;
    real->state.task = state->task;
    if (state->steps != call->steps) {
        real->state.steps = state->steps;
        real->state.suspension = state->suspension;
        real->state.paused_since_ns = state->paused_since_ns;
        real->sampled_task = call->stand_in.sampled_task;
    }
    if (!add_counts(joining->whole, real, call->stand_in.counts))
        return false;
    struct pz_sink *sink = joining->whole->sink;
    struct pz_records values = pz_records_in(&call->values);
    const uint64_t *value;
    while (pz_records_next(&values, &value))
        if (!sink->annotate(sink, real, value))
            return false;
    return call->has_ended || pz_map_put(&joining->real_calls, (uintptr_t)&call->stand_in, real);
}

static bool add_inherited_calls(struct joining *joining)
{
    const struct pz_part *part = joining->part;
    for (size_t at = 0; at < part->threads.count; at++)
        end_first_steps(joining, &pz_vector_at(&part->threads, struct pz_inherited_thread, at));
    for (size_t at = 0; at < part->calls.count; at++)
        meet(joining, pz_part_call_at(part, at));
    for (size_t at = 0; at < part->calls.count; at++) {
        const struct pz_inherited_call *call = pz_part_call_at(part, at);
        if (call->met != PZ_MET_ENDING && !add_stand_in(joining, call))
            return false;
    }
    for (size_t at = 0; at < part->ended.count; at++) {
        const struct pz_inherited_call *call = pz_vector_at(&part->ended, void *, at);
        if (call->met != PZ_MET_ENDING)
            pz_call_finish(joining->whole, ending_thread(joining, call), call->real, call->end_ns,
                           call->ended_in_place);
    }
    return true;
}

/* Copies a call that began in the part. */
static bool adopt(void *context, struct pz_replayed_call *call)
{
    struct joining *joining = context;
    struct pz_replay *whole = joining->whole;
    if (call->state.flags & PZ_CALL_INHERITED)
        return true;
    struct pz_replayed_call *real = pz_pool_take(&whole->calls);
    if (!real)
        return false;
    *real = *call;
    real->counts = NULL;
    real->enclosing = NULL;
    real->open_children = 0;
    if (!add_counts(whole, real, call->counts) ||
        !pz_map_put(&joining->real_calls, (uintptr_t)call, real))
        return false;
    return call->state.flags & PZ_CALL_HIDDEN || joining->part->splitting->adopt(whole->sink, real);
}

/* Puts a real call where the part's is. An enclosing call that has ended no longer matters. */
static bool place(void *context, struct pz_replayed_call *call)
{
    struct joining *joining = context;
    struct pz_replayed_call *real = real_call(joining, call);
    real->enclosing = real_call(joining, call->enclosing);
    if (real->enclosing)
        real->enclosing->open_children++;
    if (pz_map_get(&joining->part->replay.paused, call->state.id) == call)
        return pz_map_put(&joining->whole->paused, call->state.id, real);
    real->below = real_call(joining, call->below);
    return true;
}

static void swap_vectors(struct pz_vector *a, struct pz_vector *b)
{
    struct pz_vector first = *a;
    *a = *b;
    *b = first;
}

static void take_over_thread(const struct joining *joining, struct pz_replayed_thread *thread)
{
    struct pz_replayed_thread *real = real_thread(joining, thread->index);
    real->tid = thread->tid;
    if (thread->name.items)
        swap_vectors(&real->name, &thread->name);
    memcpy(real->sources, thread->sources, sizeof real->sources);
    for (size_t event = 0; event < PZ_MAX_EVENTS; event++)
        if (thread->known_sources[event] != PZ_SOURCE_MISSING)
            real->known_sources[event] = thread->known_sources[event];
    real->missing = thread->missing;
    real->unpolled = thread->unpolled;
    real->now_ns = thread->now_ns;
    if (thread->cpu_record)
        real->cpu_record = thread->cpu_record;
    real->exited |= thread->exited;
    real->task = thread->task;
    real->sampled_task = thread->sampled_task;
    swap_vectors(&real->task_record, &thread->task_record);
    swap_vectors(&real->attributes, &thread->attributes);
    real->task_changes++;
    real->attribute_changes++;
    real->top = real_call(joining, thread->top);
    real->next_sequence = thread->next_sequence;
    real->serial = thread->serial;
    real->outcome = thread->outcome;
}

static bool add_part(struct joining *joining)
{
    struct pz_replay *whole = joining->whole;
    const struct pz_replay *replay = &joining->part->replay;
    if (!joining->part->splitting->join(whole->sink, joining->part) || !add_threads(joining) ||
        !add_inherited_calls(joining) || !pz_replay_visit_open_calls(replay, adopt, joining) ||
        !pz_replay_visit_open_calls(replay, place, joining))
        return false;
    for (size_t at = 0; at < replay->threads.count; at++)
        take_over_thread(joining, pz_replay_thread_at(replay, at));
    whole->frames += replay->frames;
    if (replay->frame_id)
        whole->frame_id = replay->frame_id;
    return true;
}

bool pz_part_join(struct pz_replay *whole, struct pz_part *part)
{
    if (!can_join(whole, part))
        return false;
    struct joining joining = {.whole = whole, .part = part};
    whole->out_of_memory |= !add_part(&joining);
    pz_map_free(&joining.real_calls);
    return true;
}
