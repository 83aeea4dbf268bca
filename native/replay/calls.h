/* The life of one call in replay: how its time and its counts are added up.
 *
 * Counts go to the innermost call, and pass to the one below when it ends or pauses.
 *
 * Self time is what no guest covers. A call is the guest of the one of its task that it runs on
 * top of. It stays so while it awaits, when guests can overlap, but not while it has yielded:
 *
 *     host       |=========================================|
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
struct pz_counts *pz_call_counts(struct pz_replay *replay, struct pz_replayed *call);

/* Adds to the innermost call. `slot` is an event, or one past the last for the stall. */
void pz_call_count(struct pz_replay *replay, struct pz_replayed_thread *thread, size_t slot,
                   uint64_t increase);

/* Has every open call of the thread lack these events. */
void pz_call_miss(struct pz_replay *replay, struct pz_replayed_thread *thread, uint64_t events);

void pz_call_suspend(struct pz_replay *replay, struct pz_replayed_thread *thread,
                     enum pz_suspension how);
void pz_call_resume(struct pz_replay *replay, struct pz_replayed_thread *thread,
                    struct pz_replayed *call);

/* Ends the innermost call, whatever has happened to it. */
void pz_call_end_slowly(struct pz_replay *replay, struct pz_replayed_thread *thread);
void pz_call_abandon(struct pz_replay *replay, struct pz_replayed_thread *thread); /* unfinished */
void pz_call_end_paused(struct pz_replay *replay, struct pz_replayed_thread *thread,
                        struct pz_replayed *call, uint64_t end_ns);
void pz_call_abandon_paused(struct pz_replay *replay, struct pz_replayed_thread *thread,
                            struct pz_replayed *call, uint64_t end_ns);

PZ_INLINE void pz_call_visit(struct pz_replayed *call, struct pz_replayed *host, uint64_t now_ns)
{
    call->host = host;
    if (!host->guests++)
        host->is.covered_since_ns = now_ns;
}

/* The call that anything now beginning on the thread is inside; its base if there is none. */
PZ_INLINE struct pz_replayed *pz_call_around(struct pz_replayed_thread *thread)
{
    struct pz_replayed *call = thread->top;
    while (pz_unlikely(call->is.flags & PZ_CALL_OMITTED))
        call = call->below;
    return pz_likely(call->is.task == thread->task) ? call : &thread->base;
}

PZ_INLINE bool pz_is_seen(const struct pz_replay *replay, uint64_t id, uint64_t start_ns)
{
    return start_ns >= replay->window.from_ns && start_ns <= replay->window.to_ns &&
           (pz_likely(!replay->chosen) || pz_ids_have(replay->chosen, id));
}

PZ_INLINE uint32_t pz_call_visibility(const struct pz_replay *replay, uint32_t zone, uint64_t id,
                                      uint64_t start_ns)
{
    if (pz_unlikely(replay->catalog->omits) &&
        pz_catalog_find(replay->catalog, PZ_DEFINE_OMITTED, zone))
        return PZ_CALL_HIDDEN | PZ_CALL_OMITTED;
    return pz_is_seen(replay, id, start_ns) ? 0 : PZ_CALL_HIDDEN;
}

/* NULL without memory. */
PZ_INLINE struct pz_replayed *pz_call_begin(struct pz_replay *replay,
                                            struct pz_replayed_thread *thread, uint32_t zone,
                                            uint64_t id, uint64_t start_ns, uint32_t flags)
{
    struct pz_replayed *call = pz_pool_take(&replay->calls), *host = pz_call_around(thread);
    if (pz_unlikely(!call)) {
        replay->out_of_memory = true;
        return NULL;
    }
    const struct pz_replayed *parent = host->is.flags & PZ_CALL_HIDDEN ? NULL : host;
    flags |= pz_call_visibility(replay, zone, id, start_ns);
    call->below = thread->top;
    call->counts = NULL;
    call->notes = call->host = NULL;
    call->guests = 0;
    call->is.id = id;
    call->is.parent_id = parent ? parent->is.id : 0;
    call->is.thread = thread->index;
    call->is.task = thread->task;
    call->is.start_ns = start_ns;
    call->is.covered_ns = call->is.paused_ns = call->is.yielded_ns = call->is.steps = 0;
    call->is.zone = zone;
    call->is.depth = parent ? parent->is.depth + 1 : 0;
    call->is.flags = flags;
    if (pz_likely(!(flags & PZ_CALL_OMITTED)))
        pz_call_visit(call, host, start_ns);
    thread->top = call;
    if (pz_likely(!(flags & PZ_CALL_HIDDEN)) &&
        pz_unlikely(!replay->sink->begin(replay->sink, thread, call, parent))) {
        call->is.flags |= PZ_CALL_HIDDEN;
        replay->out_of_memory = true;
    }
    return call;
}

/* Most calls ran in one step, with nothing counted and no guest left behind. */
PZ_INLINE void pz_call_end(struct pz_replay *replay, struct pz_replayed_thread *thread)
{
    struct pz_replayed *call = thread->top, *host = call->host;
    if (pz_unlikely((uintptr_t)call->counts | call->is.flags | call->guests | call->is.steps |
                    thread->outcome | !host)) {
        pz_call_end_slowly(replay, thread);
        return;
    }
    uint64_t duration_ns = thread->now_ns - call->is.start_ns;
    struct pz_result result = {.duration_ns = duration_ns,
                               .self_ns = pz_less(duration_ns, call->is.covered_ns),
                               .active_ns = duration_ns,
                               .missing = thread->missing | replay->catalog->sampled_events};
    if (pz_unlikely(!replay->sink->end(replay->sink, thread, call, &result)))
        replay->out_of_memory = true;
    if (!--host->guests)
        host->is.covered_ns += thread->now_ns - host->is.covered_since_ns;
    thread->top = call->below;
    pz_pool_give(&replay->calls, call);
}

#endif
