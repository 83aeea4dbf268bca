/* The life of one call in replay: how its time and its counts are added up.
 *
 * Counts go to the innermost call, and pass to the one below when it ends or pauses.
 *
 * Self time is what no guest covers. A call is the guest of the one of its task that it runs on
 * top of. It stays so while it awaits, when open_children can overlap, but not while it has
 * yielded:
 *
 *     enclosing       |=========================================|
 *     awaits        |==|. . . . .|==|
 *     awaits              |==|. . . . .|=|
 *     yields                                |=|     |=|
 *     self       |--|                    |--| |-----| |----|
 */
#ifndef PZ_REPLAY_CALLS_H
#define PZ_REPLAY_CALLS_H

#include "replay/replay.h"

struct pz_counts {
    uint64_t missing;
    uint64_t gaps;     /* of this step, which pass on as its counts do */
    uint64_t values[]; /* for each event and then the stall: this step's, then earlier steps' */
};

static inline size_t pz_counts_width(const struct pz_replay *replay)
{
    return replay->catalog->events + 1;
}

/* NULL without memory. */
struct pz_counts *pz_call_counts(struct pz_replay *replay, struct pz_replayed_call *call);

/* Adds to the innermost call. `slot` is an event, or one past the last for the stall. */
void pz_call_count(struct pz_replay *replay, struct pz_replayed_thread *thread, size_t slot,
                   uint64_t increase);

/* Has every open call of the thread lack these events. */
void pz_call_mark_missing(struct pz_replay *replay, struct pz_replayed_thread *thread,
                          uint64_t events);

void pz_call_suspend(struct pz_replay *replay, struct pz_replayed_thread *thread,
                     enum pz_suspension how);
void pz_call_resume(struct pz_replay *replay, struct pz_replayed_thread *thread,
                    struct pz_replayed_call *call);

/* Ends the innermost call, whatever has happened to it. */
void pz_call_end_slow_path(struct pz_replay *replay, struct pz_replayed_thread *thread);
void pz_call_abandon(struct pz_replay *replay, struct pz_replayed_thread *thread); /* unfinished */
void pz_call_end_paused(struct pz_replay *replay, struct pz_replayed_thread *thread,
                        struct pz_replayed_call *call, uint64_t end_ns);
void pz_call_abandon_paused(struct pz_replay *replay, struct pz_replayed_thread *thread,
                            struct pz_replayed_call *call, uint64_t end_ns);

PZ_INLINE void pz_call_attach(struct pz_replayed_call *call, struct pz_replayed_call *enclosing,
                              uint64_t now_ns)
{
    call->enclosing = enclosing;
    if (!enclosing->open_children++)
        enclosing->state.covered_since_ns = now_ns;
}

/* The call that anything now beginning on the thread is inside; its base if there is none. */
PZ_INLINE struct pz_replayed_call *pz_enclosing_call(struct pz_replayed_thread *thread)
{
    struct pz_replayed_call *call = thread->top;
    while (pz_unlikely(call->state.flags & PZ_CALL_OMITTED))
        call = call->below;
    return pz_likely(call->state.task == thread->task) ? call : &thread->base;
}

PZ_INLINE bool pz_is_selected(const struct pz_replay *replay, uint64_t id, uint64_t start_ns)
{
    return start_ns >= replay->window.from_ns && start_ns <= replay->window.to_ns &&
           (pz_likely(!replay->chosen) || pz_ids_contain(replay->chosen, id));
}

PZ_INLINE uint32_t pz_call_visibility(const struct pz_replay *replay, uint32_t zone, uint64_t id,
                                      uint64_t start_ns)
{
    if (pz_unlikely(replay->catalog->omits) &&
        pz_catalog_find(replay->catalog, PZ_DEFINE_OMITTED, zone))
        return PZ_CALL_HIDDEN | PZ_CALL_OMITTED;
    return pz_is_selected(replay, id, start_ns) ? 0 : PZ_CALL_HIDDEN;
}

/* NULL without memory. */
PZ_INLINE struct pz_replayed_call *pz_call_begin(struct pz_replay *replay,
                                                 struct pz_replayed_thread *thread, uint32_t zone,
                                                 uint64_t id, uint64_t start_ns, uint32_t flags)
{
    struct pz_replayed_call *call = pz_pool_take(&replay->calls),
                            *enclosing = pz_enclosing_call(thread);
    if (pz_unlikely(!call)) {
        replay->out_of_memory = true;
        return NULL;
    }
    const struct pz_replayed_call *parent =
        enclosing->state.flags & PZ_CALL_HIDDEN ? NULL : enclosing;
    flags |= pz_call_visibility(replay, zone, id, start_ns);
    call->below = thread->top;
    call->counts = NULL;
    call->notes = call->enclosing = NULL;
    call->open_children = 0;
    call->state.id = id;
    call->state.parent_id = parent ? parent->state.id : 0;
    call->state.thread = thread->index;
    call->state.task = thread->task;
    call->state.start_ns = start_ns;
    call->state.covered_ns = call->state.paused_ns = call->state.yielded_ns = call->state.steps = 0;
    call->state.zone = zone;
    call->state.depth = parent ? parent->state.depth + 1 : 0;
    call->state.flags = flags;
    if (pz_likely(!(flags & PZ_CALL_OMITTED)))
        pz_call_attach(call, enclosing, start_ns);
    thread->top = call;
    if (pz_likely(!(flags & PZ_CALL_HIDDEN)) &&
        pz_unlikely(!replay->sink->begin(replay->sink, thread, call, parent))) {
        call->state.flags |= PZ_CALL_HIDDEN;
        replay->out_of_memory = true;
    }
    return call;
}

/* Most calls ran in one step, with nothing counted and no guest left behind. */
PZ_INLINE void pz_call_end(struct pz_replay *replay, struct pz_replayed_thread *thread)
{
    struct pz_replayed_call *call = thread->top, *enclosing = call->enclosing;
    if (pz_unlikely((uintptr_t)call->counts | call->state.flags | call->open_children |
                    call->state.steps | thread->outcome | !enclosing)) {
        pz_call_end_slow_path(replay, thread);
        return;
    }
    uint64_t duration_ns = thread->now_ns - call->state.start_ns;
    struct pz_call_result result = {.duration_ns = duration_ns,
                                    .self_ns = pz_less(duration_ns, call->state.covered_ns),
                                    .active_ns = duration_ns,
                                    .missing = thread->missing | replay->catalog->sampled_events};
    if (pz_unlikely(!replay->sink->end(replay->sink, thread, call, &result)))
        replay->out_of_memory = true;
    if (!--enclosing->open_children)
        enclosing->state.covered_ns += thread->now_ns - enclosing->state.covered_since_ns;
    thread->top = call->below;
    pz_pool_give(&replay->calls, call);
}

#endif
