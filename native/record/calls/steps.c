/* Suspends and resumes calls that run in steps, as generators, coroutines and tasks do. Between its
 * steps a call is off the thread's stack, so it gets no children and gathers no counts. */

#include "allocations/own.h"
#include "record/base/records.h"
#include "record/base/thread.h"
#include "record/buffer/chunk.h"
#include "record/meters/overhead.h"
#include "record/threads/attach.h"
#include "record/threads/cross_thread_ends.h"
#include "record/threads/nvtx_client.h"
#include "record/threads/roaming.h"
#include "record/threads/stack.h"
#include "record/timing/counted_probe.h"
#include "record/timing/probe.h"

/* Makes room for so many calls in `suspended`, and loses those that it held. */
static bool reserve(struct pz_thread *thread, struct pz_suspended *suspended, size_t count)
{
    if (count <= suspended->capacity)
        return true;
    PZ_OWN_ALLOCATIONS;
    uint32_t head = pz_fault_ring_head(thread);
    struct pz_open_call *calls = realloc(suspended->calls, count * sizeof *calls);
    if (calls) {
        suspended->calls = memset(calls, 0, count * sizeof *calls);
        suspended->capacity = (uint32_t)count;
    }
    pz_discount_own_faults(thread, head);
    return calls != NULL;
}

/* Takes the innermost `count` calls off the stack. Without memory to keep them, they are
 * forgotten. A roaming call is parked, as its end must not have to wait for the others' next step.
 */
static void suspend(struct pz_thread *thread, size_t count, enum pz_suspension how,
                    struct pz_suspended *into)
{
    size_t kept = 0;
    for (size_t at = 0; at < count; at++)
        if (!pz_is_roaming((thread->fast.top - at)->key))
            kept++;
    into->count = reserve(thread, into, kept) ? (uint32_t)kept : 0;
    into->recording = thread->status.recording;
    into->cross_thread_ends_seen = thread->stack.cross_thread_ends_seen;
    while (count--) {
        if (pz_is_roaming(thread->fast.top->key)) {
            pz_stack_park_above(thread, pz_stack_depth(thread) - 1);
            continue;
        }
        struct pz_open_call call = pz_stack_suspend(thread, how);
        if (into->count)
            into->calls[--kept] = call;
    }
}

void pz_private_suspend(uint64_t key, enum pz_suspension how, struct pz_suspended *into)
{
    struct pz_thread *thread = pz_attach_thread();
    if (!thread)
        return;
    const struct pz_open_call *outermost = thread->fast.top;
    while (outermost > thread->stack.bottom && outermost->key != key)
        outermost--;
    if (outermost > thread->stack.bottom)
        suspend(thread, (size_t)(thread->fast.top - outermost) + 1, how, into);
}

void pz_private_suspend_above(struct pz_mark mark, enum pz_suspension how,
                              struct pz_suspended *into)
{
    struct pz_thread *thread = pz_attach_thread();
    if (!thread)
        return;
    size_t depth = pz_stack_depth(thread);
    size_t base = mark.recording == thread->status.recording ? mark.depth : 0;
    if (depth > base)
        suspend(thread, depth - base, how, into);
}

/* Puts a call back on the stack. If that cannot be written, it is no longer a recorded call. */
static void resume(struct pz_thread *thread, struct pz_open_call call)
{
    if (!pz_stack_make_room(thread))
        return;
    if (call.id)
        pz_chunk_put_unwritten_task(thread);
    bool is_sent = call.id && pz_sends_ranges(thread);
    if (is_sent)
        pz_nvtx_push(thread, call.zone);
    int64_t now_ns = call.id && !thread->status.dropping ? pz_entry_probe(thread, call.counted) : 0;
    if (!now_ns && is_sent)
        pz_nvtx_pop(thread, call.zone);
    if (!now_ns)
        call.id = 0;
    *++thread->fast.top = call;
    if (now_ns) {
        struct pz_call_record record = {call.id, call.start_ns, call.steps};
        pz_put_long(thread, PZ_RESUMED, 0, &record, sizeof record);
        pz_put_probe(thread, PZ_RESUME, call.zone, now_ns);
    }
}

/* Empties `from` into `take`, outermost call first. `thread` is NULL if nothing is being recorded.
 * Calls from an earlier recording are handed over as unrecorded ones. */
static void take_back(struct pz_thread *thread, struct pz_suspended *from,
                      void (*take)(struct pz_thread *, struct pz_open_call))
{
    size_t count = from->count;
    from->count = 0;
    for (size_t at = 0; at < count; at++) {
        struct pz_open_call call = from->calls[at];
        if (!thread || from->recording != thread->status.recording) {
            pz_note_begun_unseen(call.zone);
            call.id = 0;
        }
        if (thread)
            take(thread, call);
    }
    /* One of them may have had a cross-thread end while it was off the stack, so the thread looks
     * again at those posted since. */
    if (thread && count && from->cross_thread_ends_seen < thread->stack.cross_thread_ends_seen) {
        thread->stack.cross_thread_ends_seen = from->cross_thread_ends_seen;
        pz_cross_thread_ends_collect(thread);
    }
}

void pz_private_resume(uint32_t zone, uint64_t key, struct pz_suspended *from)
{
    struct pz_thread *thread = pz_attach_thread();
    /* A call that began before the recording still needs a place, to take its children along. */
    if (thread && key && !from->count)
        resume(thread, (struct pz_open_call){.key = key, .zone = zone});
    take_back(thread, from, resume);
}

/* Takes the call with this key out of `from`. Returns false if there is none. */
static bool take_out(struct pz_suspended *from, uint64_t key, struct pz_open_call *call)
{
    for (size_t at = 0; at < from->count; at++) {
        if (from->calls[at].key == key) {
            *call = from->calls[at];
            from->count--;
            memmove(&from->calls[at], &from->calls[at + 1], (from->count - at) * sizeof *call);
            return true;
        }
    }
    return false;
}

void pz_private_resume_one(uint64_t key, struct pz_suspended *from)
{
    struct pz_thread *thread = pz_attach_thread();
    if (!thread)
        return;
    struct pz_open_call call;
    bool is_of_this_recording = from->recording == thread->status.recording;
    if ((is_of_this_recording && take_out(from, key, &call)) || pz_stack_unpark(thread, key, &call))
        resume(thread, call);
}

void pz_private_abandon(struct pz_suspended *suspended)
{
    if (suspended->count)
        take_back(pz_attach_thread(), suspended, pz_stack_park);
    free(suspended->calls);
    *suspended = (struct pz_suspended){0};
}

void pz_private_unwatch(uint64_t key, bool may_yield)
{
    struct pz_thread *thread = pz_attach_thread();
    if (!thread || thread->fast.top->key != key || !thread->fast.top->id)
        return;
    if (pz_chunk_make_room(thread, 1)) {
        uint32_t head = pz_fault_ring_head(thread);
        pz_put(thread, pz_short(PZ_UNWATCHED, may_yield, 0));
        pz_discount_own_faults(thread, head);
    }
}
