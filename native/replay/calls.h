/* The life of one call in replay: how its time and its counts are added up.
 *
 * Counts go to the innermost call, and pass to the one below when it ends or pauses.
 *
 * Self time is what no guest covers. A call is the guest of the one it runs on top of. It stays
 * so while it awaits, when guests can overlap, but not while it has yielded:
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
    uint64_t values[]; /* for each event and then the stall: this step's, then earlier steps' */
};

static inline size_t pz_counts_width(const struct pz_replay *replay)
{
    return replay->catalog->events + 1;
}

/* Adds to the innermost call. `slot` is an event, or one past the last for the stall. */
void pz_call_count(struct pz_replay *replay, struct pz_replayed_thread *thread, size_t slot,
                   uint64_t increase);

void pz_call_suspend(struct pz_replay *replay, struct pz_replayed_thread *thread,
                     enum pz_suspension how);
void pz_call_resume(struct pz_replay *replay, struct pz_replayed_thread *thread,
                    struct pz_replayed *call);

/* Ends the innermost call, whatever has happened to it. */
void pz_call_end_slowly(struct pz_replay *replay, struct pz_replayed_thread *thread);
void pz_call_end_paused(struct pz_replay *replay, struct pz_replayed_thread *thread,
                        struct pz_replayed *call, uint64_t end_ns);

PZ_INLINE void pz_call_visit(struct pz_replayed *call, struct pz_replayed *host, uint64_t now_ns)
{
    call->host = host;
    if (!host->guests++)
        host->covered_since_ns = now_ns;
}

/* NULL without memory. */
PZ_INLINE struct pz_replayed *pz_call_begin(struct pz_replay *replay,
                                            struct pz_replayed_thread *thread, uint32_t zone,
                                            uint64_t id, uint64_t start_ns, uint32_t flags)
{
    struct pz_replayed *call = pz_pool_take(&replay->calls), *below = thread->top;
    if (pz_unlikely(!call)) {
        replay->out_of_memory = true;
        return NULL;
    }
    const struct pz_replayed *parent = below->flags & PZ_CALL_HIDDEN ? NULL : below;
    if (pz_unlikely(start_ns < replay->window.from_ns || start_ns > replay->window.to_ns))
        flags |= PZ_CALL_HIDDEN;
    call->below = below;
    call->counts = NULL;
    call->id = id;
    call->start_ns = start_ns;
    call->covered_ns = call->paused_ns = call->yielded_ns = call->steps = 0;
    call->zone = zone;
    call->depth = parent ? parent->depth + 1 : 0;
    call->guests = 0;
    call->flags = flags;
    pz_call_visit(call, below, start_ns);
    thread->top = call;
    if (pz_likely(!(flags & PZ_CALL_HIDDEN)) &&
        pz_unlikely(!replay->sink->begin(replay->sink, thread, call, parent))) {
        call->flags |= PZ_CALL_HIDDEN;
        replay->out_of_memory = true;
    }
    return call;
}

/* Most calls ran in one step, with nothing counted and no guest left behind. */
PZ_INLINE void pz_call_end(struct pz_replay *replay, struct pz_replayed_thread *thread)
{
    struct pz_replayed *call = thread->top, *below = call->below;
    if (pz_unlikely((uintptr_t)call->counts | call->flags | call->guests | call->steps |
                    thread->outcome)) {
        pz_call_end_slowly(replay, thread);
        return;
    }
    uint64_t duration_ns = thread->now_ns - call->start_ns;
    struct pz_result result = {.duration_ns = duration_ns,
                               .self_ns = pz_less(duration_ns, call->covered_ns),
                               .active_ns = duration_ns,
                               .missing = thread->missing};
    if (pz_unlikely(!replay->sink->end(replay->sink, thread, call, &result)))
        replay->out_of_memory = true;
    if (!--below->guests)
        below->covered_ns += thread->now_ns - below->covered_since_ns;
    thread->top = below;
    pz_pool_give(&replay->calls, call);
}

#endif
