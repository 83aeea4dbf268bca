/* The life of one call in replay: how its time and its counts are added up.
 *
 * A call runs in one or more *steps*, and is suspended between them. Counts go to the innermost
 * call, and pass to the one below it on the stack when a step ends.
 *
 * A call is *attached* to its enclosing call, the one of its own task that it runs on top of. It
 * stays attached while it awaits, so that children can overlap, but not while it has yielded. Self
 * time is the time that no attached child covers:
 *
 *     enclosing  |=========================================|
 *     awaits        |==|. . . . .|==|
 *     awaits              |==|. . . . .|=|
 *     yields                                |=|     |=|
 *     self       |--|                    |--| |-----| |----|
 */
#ifndef PZ_REPLAY_CALLS_H
#define PZ_REPLAY_CALLS_H

#include "replay/replay.h"

struct pz_counts {
    uint64_t missing; /* a bit for each event that the call lacks */
    uint64_t gaps;    /* events that missed something in this step; they pass down as counts do */

    /* Two arrays of pz_counts_width(): the counts of this step, then the sums of the earlier
     * ones. */
    uint64_t values[];
};

/* A call has a slot for each event, and then one for the recorder's overhead. */
static inline size_t pz_counts_width(const struct pz_replay *replay)
{
    return replay->catalog->events + 1;
}

/* Returns a call's counts, which are allocated on first use, or NULL if memory runs out. */
struct pz_counts *pz_call_counts(struct pz_replay *replay, struct pz_replayed_call *call);

/* Adds to a slot of the innermost call. */
void pz_call_count(struct pz_replay *replay, struct pz_replayed_thread *thread, size_t slot,
                   uint64_t increase);

/* Marks these events, a bit for each, as missing in every open call of the thread. */
void pz_call_mark_missing(struct pz_replay *replay, struct pz_replayed_thread *thread,
                          uint64_t events);

/* Moves the innermost call from the stack to the replay's `paused`. */
void pz_call_suspend(struct pz_replay *replay, struct pz_replayed_thread *thread,
                     enum pz_suspension how);

/* Puts a call on top of the stack. The caller has taken it out of `paused`, as for the `_paused`
 * functions below. */
void pz_call_resume(struct pz_replay *replay, struct pz_replayed_thread *thread,
                    struct pz_replayed_call *call);

/* Ends the innermost call, whatever has happened to it. pz_call_end() is the fast path. */
void pz_call_end_slow_path(struct pz_replay *replay, struct pz_replayed_thread *thread);

/* Ends the innermost call as unfinished. */
void pz_call_abandon(struct pz_replay *replay, struct pz_replayed_thread *thread);

/* These do the same for a call that is suspended. */
void pz_call_end_paused(struct pz_replay *replay, struct pz_replayed_thread *thread,
                        struct pz_replayed_call *call, uint64_t end_ns);
void pz_call_abandon_paused(struct pz_replay *replay, struct pz_replayed_thread *thread,
                            struct pz_replayed_call *call, uint64_t end_ns);

/* Moves the innermost call to `paused`, as its next records are being skipped. */
void pz_call_set_aside(struct pz_replay *replay, struct pz_replayed_thread *thread);

/* The functions above are made of these four, and so is the joining of a part. */

/* Undoes pz_call_attach(). An enclosing call that has already ended is freed with its last
 * child. */
void pz_call_detach(struct pz_replay *replay, struct pz_replayed_call *call, uint64_t now_ns);

/* Pops the innermost call and returns it. The counts and gaps of its step pass to the call
 * below. */
struct pz_replayed_call *pz_call_end_step(struct pz_replay *replay,
                                          struct pz_replayed_thread *thread);

void pz_call_end_pause(struct pz_replayed_call *call, uint64_t now_ns);

/* Hands a call that is off the stack to the sink, and frees it unless a child is still attached.
 * `in_place` says that it was running on this thread until it ended. */
void pz_call_finish(struct pz_replay *replay, struct pz_replayed_thread *thread,
                    struct pz_replayed_call *call, uint64_t end_ns, bool in_place);

/* The sampled task that a snapshot keeps for a call. That is 0 if the call has yielded, since the
 * task's samples from those times are not its own. `thread` is NULL if the call is suspended. */
static inline uint64_t pz_call_task_to_keep(const struct pz_replayed_thread *thread,
                                            const struct pz_replayed_call *call)
{
    if (call->state.yielded_ns || call->state.flags & (PZ_CALL_MAY_YIELD | PZ_CALL_BROKEN))
        return 0;
    if (thread)
        return thread->sampled_task;
    return call->state.suspension == PZ_YIELDS ? 0 : call->sampled_task;
}

PZ_INLINE void pz_call_attach(struct pz_replayed_call *call, struct pz_replayed_call *enclosing,
                              uint64_t now_ns)
{
    call->enclosing = enclosing;
    if (enclosing->open_children++ == 0)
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

/* Whether a call began in the replay's window, and is among the chosen calls if there are any. */
PZ_INLINE bool pz_is_selected(const struct pz_replay *replay, uint64_t id, uint64_t start_ns)
{
    return start_ns >= replay->window.from_ns && start_ns <= replay->window.to_ns &&
           (pz_likely(!replay->chosen) || pz_ids_contain(replay->chosen, id));
}

/* Whether a zone's calls are hidden, and what is in them belongs to the call below. */
PZ_INLINE bool pz_is_omitted(const struct pz_replay *replay, uint32_t zone)
{
    const struct pz_catalog *catalog = replay->catalog;
    if (pz_is_task_zone(catalog, zone))
        return !replay->shows_task_calls;
    return catalog->omits && pz_catalog_find(catalog, PZ_DEFINE_OMITTED, zone);
}

/* The flags that hide a call from the sink, or 0. */
PZ_INLINE uint32_t pz_call_visibility(const struct pz_replay *replay, uint32_t zone, uint64_t id,
                                      uint64_t start_ns)
{
    if (pz_unlikely(replay->catalog->hides) && pz_is_omitted(replay, zone))
        return PZ_CALL_HIDDEN | PZ_CALL_OMITTED;
    return pz_is_selected(replay, id, start_ns) ? 0 : PZ_CALL_HIDDEN;
}

/* Starts a call on top of the thread's stack. Returns NULL if memory runs out. */
PZ_INLINE struct pz_replayed_call *pz_call_begin(struct pz_replay *replay,
                                                 struct pz_replayed_thread *thread, uint32_t zone,
                                                 uint64_t id, uint64_t start_ns, uint32_t flags)
{
    struct pz_replayed_call *call = pz_pool_take(&replay->calls);
    struct pz_replayed_call *enclosing = pz_enclosing_call(thread);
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

/* Ends the innermost call. Most calls ran in one step, counted nothing and left no child open, and
 * this fast path is for those. */
PZ_INLINE void pz_call_end(struct pz_replay *replay, struct pz_replayed_thread *thread)
{
    struct pz_replayed_call *call = thread->top, *enclosing = call->enclosing;
    /* The bitwise ORs make one branch of all these tests. */
    if (pz_unlikely((uintptr_t)call->counts | call->state.flags | call->open_children |
                    call->state.steps | thread->outcome | !enclosing)) {
        pz_call_end_slow_path(replay, thread);
        return;
    }
    uint64_t duration_ns = thread->now_ns - call->state.start_ns;
    struct pz_call_result result = {.duration_ns = duration_ns,
                                    .self_ns = pz_sub_or_zero(duration_ns, call->state.covered_ns),
                                    .active_ns = duration_ns,
                                    .missing = thread->missing | replay->catalog->sampled_events};
    if (pz_unlikely(!replay->sink->end(replay->sink, thread, call, &result)))
        replay->out_of_memory = true;
    if (--enclosing->open_children == 0)
        enclosing->state.covered_ns += thread->now_ns - enclosing->state.covered_since_ns;
    thread->top = call->below;
    pz_pool_give(&replay->calls, call);
}

#endif
