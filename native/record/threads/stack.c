/* Grows a thread's stack of open calls, and handles the ends that the fast path cannot. */
#include "record/threads/stack.h"

#include "allocations/own.h"
#include "record/base/lock.h"
#include "record/base/records.h"
#include "record/buffer/chunk.h"
#include "record/buffer/names.h"
#include "record/meters/overhead.h"
#include "record/storage/warnings.h"
#include "record/threads/nvtx_client.h"
#include "record/threads/roaming.h"
#include "record/timing/counted_probe.h"
#include "record/timing/probe.h"

enum {
    FIRST_CAPACITY = 32,
    /* Calls that never end would pile up without a limit. At this many, the older half of them is
     * forgotten, and they stay unfinished. */
    MAX_PARKED = 4096,
};

bool pz_begun_unseen[PZ_MAX_ZONES];

bool pz_stack_make_room(struct pz_thread *thread)
{
    if (thread->fast.top < thread->fast.stack_last)
        return true;
    size_t depth = pz_stack_depth(thread);
    size_t capacity = depth ? 2 * depth : FIRST_CAPACITY;
    if (depth >= PZ_MAX_DEPTH)
        return false;

    struct pz_overhead overhead = pz_overhead_begin(thread);
    struct pz_open_call *stack = realloc(thread->stack.bottom, (capacity + 1) * sizeof *stack);
    if (stack) {
        size_t kept = depth ? depth + 1 : 0;
        /* Clearing the new part also faults it in, while that still counts as overhead. */
        memset(stack + kept, 0, (capacity + 1 - kept) * sizeof *stack);
        thread->stack.bottom = stack;
        thread->fast.top = stack + depth;
        thread->fast.stack_last = stack + capacity;
    }
    pz_overhead_end(thread, overhead);
    return stack != NULL;
}

void pz_stack_clear(struct pz_thread *thread)
{
    for (; thread->fast.top > thread->stack.bottom; thread->fast.top--)
        pz_note_begun_unseen(thread->fast.top->zone);
    for (size_t at = 0; at < thread->stack.parked.count; at++)
        pz_note_begun_unseen(pz_vector_at(&thread->stack.parked, struct pz_open_call, at).zone);
    thread->stack.parked.count = thread->stack.too_deep = thread->stack.sent = 0;
}

/* Runs the exit probe of the innermost call. Returns its time, or 0 if there is nothing to
 * write. */
static int64_t probe_innermost(struct pz_thread *thread)
{
    return thread->fast.top->id ? pz_exit_probe(thread, thread->fast.top->counted) : 0;
}

struct pz_open_call pz_stack_suspend(struct pz_thread *thread, enum pz_suspension how)
{
    int64_t now_ns = probe_innermost(thread);
    struct pz_open_call call = *thread->fast.top--;
    call.steps++;
    if (now_ns)
        pz_put_probe(thread, PZ_SUSPEND, how, now_ns);
    if (call.id && pz_sends_ranges(thread))
        pz_nvtx_pop(thread, call.zone);
    return call;
}

static void put_outcome(struct pz_thread *thread, const struct pz_ending *ending)
{
    if (ending->status != PZ_OK)
        pz_put(thread, pz_short(PZ_OUTCOME, ending->exception, ending->status));
}

static void put_parked_end(struct pz_thread *thread, const struct pz_ending *ending,
                           struct pz_parked_end_record record)
{
    if (!record.id)
        return;
    if (thread->fast.cursor >= thread->fast.exit.cursor && !pz_chunk_renew(thread))
        return;
    uint32_t head = pz_fault_ring_head(thread);
    put_outcome(thread, ending);
    pz_put_long(thread, PZ_END_PARKED, ending->zone, &record, sizeof record);
    pz_discount_own_faults(thread, head);
}

/* `half` has either the id of a roaming call that is being parked, or the time of its end. */
static void meet_roaming(struct pz_thread *thread, const struct pz_ending *ending,
                         struct pz_parked_end_record half)
{
    struct pz_overhead overhead = pz_overhead_begin(thread);
    bool has_met = pz_roaming_meet(thread, ending->key, &half);
    pz_overhead_end(thread, overhead);
    if (has_met)
        put_parked_end(thread, ending, half);
}

void pz_stack_park(struct pz_thread *thread, struct pz_open_call call)
{
    if (pz_is_roaming(call.key)) {
        meet_roaming(thread, &(struct pz_ending){.key = call.key, .zone = call.zone},
                     (struct pz_parked_end_record){.id = call.id});
        return;
    }
    struct pz_vector *parked = &thread->stack.parked;
    if (parked->count == MAX_PARKED) {
        struct pz_open_call *calls = parked->items;
        for (size_t at = 0; at < MAX_PARKED / 2; at++) {
            pz_note_begun_unseen(calls[at].zone);
            calls[at] = calls[at + MAX_PARKED / 2];
        }
        parked->count = MAX_PARKED / 2;
    }
    PZ_OWN_ALLOCATIONS;
    struct pz_open_call *place = pz_vector_push(parked, struct pz_open_call);
    if (place)
        *place = call;
}

static void park_innermost(struct pz_thread *thread)
{
    pz_stack_park(thread, pz_stack_suspend(thread, PZ_UNSEEN));
}

void pz_stack_park_above(struct pz_thread *thread, size_t depth)
{
    while (pz_stack_depth(thread) > depth)
        park_innermost(thread);
}

void pz_stack_park_roaming(struct pz_thread *thread, bool only_ended)
{
    for (size_t depth = 0; depth < pz_stack_depth(thread); depth++) {
        uint64_t key = thread->stack.bottom[depth + 1].key;
        if (pz_is_roaming(key) && (!only_ended || pz_roaming_has_ended(key)))
            pz_stack_park_above(thread, depth);
    }
}

static void end_innermost(struct pz_thread *thread, const struct pz_ending *ending)
{
    int64_t now_ns = probe_innermost(thread);
    bool is_recorded = thread->fast.top->id != 0;
    thread->fast.top--;
    if (now_ns) {
        put_outcome(thread, ending);
        pz_put_probe(thread, PZ_END, ending->zone, now_ns);
    }
    if (is_recorded && pz_sends_ranges(thread))
        pz_nvtx_pop(thread, ending->zone);
}

static bool is_cross_thread(const struct pz_ending *ending) { return ending->time_ns != 0; }

static void remove_parked(struct pz_thread *thread, struct pz_open_call *call)
{
    struct pz_vector *parked = &thread->stack.parked;
    parked->count--;
    struct pz_open_call *last = &pz_vector_at(parked, struct pz_open_call, parked->count);
    memmove(call, call + 1, (size_t)(last - call) * sizeof *call);
}

bool pz_stack_unpark(struct pz_thread *thread, uint64_t key, struct pz_open_call *call)
{
    for (size_t at = thread->stack.parked.count; at > 0; at--) {
        struct pz_open_call *parked =
            &pz_vector_at(&thread->stack.parked, struct pz_open_call, at - 1);
        if (parked->key == key) {
            *call = *parked;
            remove_parked(thread, parked);
            return true;
        }
    }
    return false;
}

static void end_parked(struct pz_thread *thread, struct pz_open_call *call,
                       const struct pz_ending *ending)
{
    struct pz_parked_end_record record = {
        .id = call->id,
        .end_ns = is_cross_thread(ending) ? ending->time_ns : pz_system_monotonic_ns(),
    };
    remove_parked(thread, call);
    put_parked_end(thread, ending, record);
}

/* Keys are reused, so a cross-thread end must not close a call that began after it happened. */
static bool is_end_of(const struct pz_ending *ending, const struct pz_open_call *call)
{
    return call->key == ending->key && call->zone == ending->zone &&
           (!is_cross_thread(ending) || call->start_ns <= ending->time_ns);
}

/* Returns the newest of those calls that `ending` names, or NULL. */
static struct pz_open_call *find_call(struct pz_open_call *calls, size_t count,
                                      const struct pz_ending *ending)
{
    for (size_t at = count; at > 0; at--)
        if (is_end_of(ending, &calls[at - 1]))
            return &calls[at - 1];
    return NULL;
}

static void warn_of_order(struct pz_thread *thread, uint32_t outer, uint32_t inner)
{
    struct pz_overhead overhead = pz_overhead_begin(thread);
    pz_lock();
    pz_warn("zone '%.200s' was still open when '%.200s', which it began in, ended. Its counters "
            "are missing; end zones in the reverse order of their beginning",
            pz_zone_name(inner), pz_zone_name(outer));
    pz_unlock();
    pz_overhead_end(thread, overhead);
}

/* Parks the calls inside the one at `depth`, which is about to end. That deserves a warning unless
 * either call can be suspended, or the end came from another thread. */
static void park_inner_calls(struct pz_thread *thread, size_t depth, const struct pz_ending *ending)
{
    bool expected = is_cross_thread(ending) || ending->key & PZ_KEY_RESUMABLE;
    while (pz_stack_depth(thread) > depth) {
        struct pz_open_call inner = *thread->fast.top;
        park_innermost(thread);
        if (!expected && inner.id && !(inner.key & PZ_KEY_RESUMABLE))
            warn_of_order(thread, ending->zone, inner.zone);
    }
}

bool pz_stack_end(struct pz_thread *thread, const struct pz_ending *ending)
{
    if (thread->stack.too_deep && !is_cross_thread(ending)) {
        thread->stack.too_deep--;
        return true;
    }
    struct pz_open_call *call = find_call(thread->stack.bottom + 1, pz_stack_depth(thread), ending);
    if (call) {
        park_inner_calls(thread, (size_t)(call - thread->stack.bottom), ending);
        if (!is_cross_thread(ending)) {
            end_innermost(thread, ending);
            return true;
        }
        /* Only a parked call can be given an end in the past. */
        park_innermost(thread);
    }
    if (pz_is_roaming(ending->key)) {
        meet_roaming(thread, ending,
                     (struct pz_parked_end_record){.end_ns = pz_system_monotonic_ns()});
        return true;
    }
    call = find_call(thread->stack.parked.items, thread->stack.parked.count, ending);
    if (!call)
        return false;
    end_parked(thread, call, ending);
    return true;
}
