/* Suspends, resumes and ends calls. The common cases are inline, in calls.h. */

#include "replay/calls.h"

#include "replay/strays.h"

#include "replay/part.h"

struct pz_counts *pz_call_counts(struct pz_replay *replay, struct pz_replayed_call *call)
{
    if (call->counts)
        return call->counts;
    call->counts = pz_pool_take(&replay->counts);
    if (call->counts)
        memset(call->counts, 0, replay->counts.item_bytes);
    else
        replay->out_of_memory = true;
    return call->counts;
}

void pz_call_count(struct pz_replay *replay, struct pz_replayed_thread *thread, size_t slot,
                   uint64_t increase)
{
    struct pz_counts *counts = pz_call_counts(replay, thread->top);
    if (counts)
        counts->values[slot] += increase;
}

void pz_call_mark_missing(struct pz_replay *replay, struct pz_replayed_thread *thread,
                          uint64_t events)
{
    if (events && thread->top != &thread->base && pz_call_counts(replay, thread->top))
        thread->top->counts->gaps |= events;
}

/* The time for which children have been covering a call without a break. A stand-in's cover may
 * have begun before the part, which changes the answer if times go backward. */
static uint64_t latest_cover_ns(struct pz_replay *replay, const struct pz_replayed_call *call,
                                uint64_t now_ns)
{
    if (now_ns < call->state.covered_since_ns && call->state.flags & PZ_CALL_INHERITED)
        replay->part->is_inexact = true;
    return pz_sub_or_zero(now_ns, call->state.covered_since_ns);
}

void pz_call_detach(struct pz_replay *replay, struct pz_replayed_call *call, uint64_t now_ns)
{
    struct pz_replayed_call *enclosing = call->enclosing;
    call->enclosing = NULL;
    if (!enclosing)
        return;
    enclosing->open_children--;
    if (enclosing->open_children)
        return;
    enclosing->state.covered_ns += latest_cover_ns(replay, enclosing, now_ns);
    if (enclosing->state.flags & PZ_CALL_ENDED)
        pz_pool_give(&replay->calls, enclosing);
}

struct pz_replayed_call *pz_call_end_step(struct pz_replay *replay,
                                          struct pz_replayed_thread *thread)
{
    struct pz_replayed_call *call = thread->top;
    thread->top = call->below;
    if (thread->missing && pz_call_counts(replay, call))
        call->counts->missing |= thread->missing;
    if (!call->counts)
        return call;
    pz_call_mark_missing(replay, thread, call->counts->gaps);
    call->counts->missing |= call->counts->gaps;
    call->counts->gaps = 0;
    size_t width = pz_counts_width(replay);
    uint64_t *values = call->counts->values;
    for (size_t slot = 0; slot < width; slot++) {
        if (values[slot])
            pz_call_count(replay, thread, slot, values[slot]);
        values[width + slot] += values[slot];
        values[slot] = 0;
    }
    return call;
}

void pz_call_end_pause(struct pz_replayed_call *call, uint64_t now_ns)
{
    uint64_t paused_ns = pz_sub_or_zero(now_ns, call->state.paused_since_ns);
    call->state.paused_ns += paused_ns;
    if (call->state.suspension == PZ_YIELDS)
        call->state.yielded_ns += paused_ns;
}

/* Leaves the end of a stand-in for the join. */
static void note_end(struct pz_replay *replay, struct pz_replayed_thread *thread,
                     struct pz_replayed_call *stand_in, uint64_t end_ns, bool in_place)
{
    struct pz_inherited_call *call = (struct pz_inherited_call *)stand_in;
    call->has_ended = true;
    call->ended_in_place = in_place;
    call->end_ns = end_ns;
    call->end_thread = thread->index;
    call->outcome = thread->outcome;
    thread->outcome = 0;
    replay->out_of_memory |= !pz_vector_push_pointer(&replay->part->ended, call);
    if (end_ns < stand_in->state.start_ns)
        replay->part->is_inexact = true;
    pz_call_detach(replay, stand_in, end_ns);
    stand_in->open_children++; /* So no child that outlives it adds to its covered time. */
}

void pz_call_finish(struct pz_replay *replay, struct pz_replayed_thread *thread,
                    struct pz_replayed_call *call, uint64_t end_ns, bool in_place)
{
    uint64_t duration_ns = pz_sub_or_zero(end_ns, call->state.start_ns);
    if (call->open_children)
        call->state.covered_ns += latest_cover_ns(replay, call, end_ns);
    if (call->state.flags & PZ_CALL_INHERITED) {
        note_end(replay, thread, call, end_ns, in_place);
        return;
    }
    struct pz_call_result result = {
        .status = pz_min(pz_b_of(thread->outcome), PZ_UNFINISHED),
        .exception = pz_a_of(thread->outcome),
        .duration_ns = duration_ns,
        .self_ns = pz_sub_or_zero(pz_sub_or_zero(duration_ns, call->state.yielded_ns),
                                  call->state.covered_ns),
        .active_ns = pz_sub_or_zero(duration_ns, call->state.paused_ns),
    };
    thread->outcome = 0;
    if (call->state.flags & PZ_CALL_BROKEN && call->state.steps && result.status != PZ_UNFINISHED)
        pz_strays_note(replay, (struct pz_stray_record){call->state.id, end_ns, 0, true});
    if (call->counts) {
        result.missing = call->counts->missing;
        result.counts = call->counts->values + pz_counts_width(replay);
        result.stall_ns = result.counts[replay->catalog->events];
    }
    if (!(call->state.flags & PZ_CALL_SAMPLED))
        result.missing |= replay->catalog->sampled_events;
    if (call->state.flags & (PZ_CALL_UNSEEN | PZ_CALL_BROKEN) || result.status == PZ_UNFINISHED)
        result.missing = UINT64_MAX;
    if (!(call->state.flags & PZ_CALL_HIDDEN) &&
        !replay->sink->end(replay->sink, in_place ? thread : NULL, call, &result))
        replay->out_of_memory = true;

    pz_call_detach(replay, call, end_ns);
    if (call->counts)
        pz_pool_give(&replay->counts, call->counts);
    call->state.flags |= PZ_CALL_ENDED;
    if (!call->open_children)
        pz_pool_give(&replay->calls, call);
}

void pz_call_end_slow_path(struct pz_replay *replay, struct pz_replayed_thread *thread)
{
    pz_call_finish(replay, thread, pz_call_end_step(replay, thread), thread->now_ns, true);
}

void pz_call_abandon(struct pz_replay *replay, struct pz_replayed_thread *thread)
{
    thread->outcome = pz_short(PZ_OUTCOME, 0, PZ_UNFINISHED);
    pz_call_end_slow_path(replay, thread);
}

void pz_call_end_paused(struct pz_replay *replay, struct pz_replayed_thread *thread,
                        struct pz_replayed_call *call, uint64_t end_ns)
{
    pz_call_end_pause(call, end_ns);
    pz_call_finish(replay, thread, call, end_ns, false);
}

void pz_call_abandon_paused(struct pz_replay *replay, struct pz_replayed_thread *thread,
                            struct pz_replayed_call *call, uint64_t end_ns)
{
    thread->outcome = pz_short(PZ_OUTCOME, 0, PZ_UNFINISHED);
    pz_call_end_paused(replay, thread, call, end_ns);
}

static void notify_step(struct pz_replay *replay, struct pz_replayed_thread *thread)
{
    if (replay->sink->step && !replay->sink->step(replay->sink, thread))
        replay->out_of_memory = true;
}

static void notify_stepped(struct pz_replay *replay, struct pz_replayed_thread *thread,
                           const struct pz_replayed_call *call)
{
    struct pz_sink *sink = replay->sink;
    if (sink->stepped && !(call->state.flags & PZ_CALL_HIDDEN) &&
        !sink->stepped(sink, thread, call))
        replay->out_of_memory = true;
}

static void add_to_paused(struct pz_replay *replay, struct pz_replayed_thread *thread,
                          struct pz_replayed_call *call)
{
    /* A faulty file can give two calls one id, and one call's steps can come out of order. A sink
     * must still see each of the two end. */
    struct pz_replayed_call *duplicate = pz_map_take(&replay->paused, call->state.id);
    if (duplicate) {
        if ((duplicate->state.flags | call->state.flags) & PZ_CALL_BROKEN) {
            duplicate->state.flags |= PZ_CALL_REPEATED;
            call->state.flags |= PZ_CALL_BROKEN;
        }
        pz_call_abandon_paused(replay, thread, duplicate, thread->now_ns);
    }
    if (!pz_map_put(&replay->paused, call->state.id, call))
        replay->out_of_memory = true;
}

void pz_call_set_aside(struct pz_replay *replay, struct pz_replayed_thread *thread)
{
    notify_step(replay, thread);
    struct pz_replayed_call *call = pz_call_end_step(replay, thread);
    call->state.flags |= PZ_CALL_SET_ASIDE;
    call->state.paused_since_ns = thread->now_ns;
    call->sampled_task = 0;
    if (!call->state.steps)
        call->state.suspension = PZ_AWAITS;
    add_to_paused(replay, thread, call);
}

void pz_call_suspend(struct pz_replay *replay, struct pz_replayed_thread *thread,
                     enum pz_suspension how)
{
    if (how != PZ_YIELDS && how != PZ_AWAITS)
        thread->top->state.flags |= PZ_CALL_UNSEEN;
    notify_step(replay, thread);
    struct pz_replayed_call *call = pz_call_end_step(replay, thread);
    call->state.steps++;
    call->state.suspension = how;
    call->state.paused_since_ns = thread->now_ns;
    call->sampled_task = thread->sampled_task;
    notify_stepped(replay, thread, call);
    if (how == PZ_YIELDS)
        pz_call_detach(replay, call, thread->now_ns);
    add_to_paused(replay, thread, call);
}

void pz_call_resume(struct pz_replay *replay, struct pz_replayed_thread *thread,
                    struct pz_replayed_call *call)
{
    notify_step(replay, thread);
    pz_call_end_pause(call, thread->now_ns);
    call->below = thread->top;
    call->state.task = thread->task;
    call->state.flags &= ~(uint32_t)PZ_CALL_SET_ASIDE;
    struct pz_replayed_call *enclosing = pz_enclosing_call(thread);
    if (call->enclosing != enclosing && !(call->state.flags & PZ_CALL_OMITTED)) {
        pz_call_detach(replay, call, thread->now_ns);
        pz_call_attach(call, enclosing, thread->now_ns);
    }
    thread->top = call;
    notify_stepped(replay, thread, call);
}
