/* Begins and ends calls, for C and for Python. This is the code that runs for every call.
 *
 * begin() and end() are inlined into each exported function, and hold the fast path. Everything
 * else is reached from them by a tail call, and returns the final result. So the fast path keeps
 * nothing across a call. That is why the functions here pass a whole pz_call along, or return true.
 */

#include <perfzone.h>

#include "record/base/generation.h"
#include "record/base/lock.h"
#include "record/base/records.h"
#include "record/base/simulator_config.h"
#include "record/base/text.h"
#include "record/base/thread.h"
#include "record/buffer/names.h"
#include "record/calls/simulator.h"
#include "record/meters/event_reader.h"
#include "record/meters/overhead.h"
#include "record/meters/polling.h"
#include "record/storage/file.h"
#include "record/storage/warnings.h"
#include "record/threads/attach.h"
#include "record/threads/cross_thread_ends.h"
#include "record/threads/nvtx_client.h"
#include "record/threads/recording.h"
#include "record/threads/stack.h"
#include "record/timing/counted_probe.h"
#include "record/timing/counting.h"
#include "record/timing/probe.h"
#include "record/timing/register_probe.h"

/* perfzone.h makes this a macro, which adds the file and line. The function is defined here. */
#undef pz_begin

/* Python callers bring an execution context and a key. C callers have neither, and get a key made
 * from the call's id. */
enum { NO_CONTEXT = 0 };

/* begin() returns this in place of a key when the caller's context is not the thread's. */
#define WRONG_CONTEXT UINT64_MAX

/* The three low bits of a key are its flags. */
PZ_INLINE uint64_t native_key(uint64_t id) { return id << 3 | PZ_KEY_NATIVE; }

/* A zone's key as a simulator's region. The low bit is clear, unlike that of DynoGraph's
 * regions. */
PZ_INLINE uint64_t region_key(uint32_t zone) { return (uint64_t)zone << 1; }

/* Whether a mark has nothing to do. C's marks serve a simulator even with no recording, as one that
 * emulates system calls may lack those that recording needs. */
PZ_INLINE bool is_idle(uint64_t generation, bool from_python)
{
    if (from_python)
        return !(generation & PZ_GENERATION_RECORDING);
    return !(generation & (PZ_GENERATION_RECORDING | PZ_GENERATION_SIMULATING));
}

/* ---- Beginning a call ---- */

static PZ_NOINLINE pz_call begun_with_fault(struct pz_thread *thread, pz_call call)
{
    pz_probe_faulted(thread);
    return call;
}

/* Puts the call on the stack, and writes its PZ_BEGIN. */
PZ_INLINE pz_call push(struct pz_thread *thread, uint32_t zone, uint64_t key, struct pz_probe probe,
                       bool counted)
{
    uint64_t id = pz_call_id_at(thread, probe.cursor);
    pz_call call = {key ? key : native_key(id), zone};
    /* Giving every field, even the zero, spares the compiler a store. */
    *++thread->fast.top = (struct pz_open_call){.key = call.key_,
                                                .id = id,
                                                .start_ns = probe.now_ns,
                                                .zone = zone,
                                                .steps = 0,
                                                .counted = counted};
    return pz_store_probe(thread, probe, PZ_BEGIN, zone) ? call : begun_with_fault(thread, call);
}

/* A call that is not recorded still goes on the stack, because its end has to find it. */
PZ_INLINE pz_call push_unrecorded(struct pz_thread *thread, uint32_t zone, uint64_t key)
{
    *++thread->fast.top = (struct pz_open_call){.key = key ? key : native_key(0), .zone = zone};
    return (pz_call){thread->fast.top->key, zone};
}

/* Whether the recording has been paused since the thread was attached, as the slow path of its own
 * probe may have found. */
PZ_INLINE bool has_just_paused(const struct pz_thread *thread)
{
    return pz_unlikely(pz_load(&pz_generation) & PZ_GENERATION_PAUSED) &&
           !thread->identity.original;
}

/* Begins a call with whichever probe it needs, counted or timed, fast or slow. */
static PZ_NOINLINE pz_call push_with_any_probe(struct pz_thread *thread, uint32_t zone,
                                               uint64_t key)
{
    bool counted = thread->fast.reader && pz_sample_next_call(thread->fast.reader);
    int64_t now_ns = 0;
    pz_polling_note_begin(thread, zone);
    if (!thread->status.dropping)
        now_ns = counted ? pz_counted_entry_probe(thread) : pz_timed_entry_probe(thread);
    if (!now_ns || has_just_paused(thread)) {
        if (thread->status.dropping)
            pz_file_count_drop();
        return push_unrecorded(thread, zone, key);
    }
    pz_call call = push(thread, zone, key, pz_probe_at(thread, now_ns), counted);
    if (counted && thread->fast.reader->sampling) {
        uint32_t head = pz_fault_ring_head(thread);
        pz_put(thread, pz_short(PZ_SAMPLED, 0, 0));
        pz_discount_own_faults(thread, head);
    }
    return call;
}

static pz_call push_by_register(struct pz_thread *thread, uint32_t zone, uint64_t key);

/* The register probe has failed. Trying it again, rather than another probe, gives every call's
 * counts the same few instructions of the recorder's. */
static PZ_NOINLINE pz_call push_after_attempt(struct pz_thread *thread, uint32_t zone, uint64_t key,
                                              struct pz_register_attempt attempt)
{
    bool may_succeed = pz_recover_register_entry(thread, attempt) && !has_just_paused(thread);
    if (may_succeed && pz_may_retry_probe(thread->fast.reader, thread->fast.last_probe_ns))
        return push_by_register(thread, zone, key);
    return push_with_any_probe(thread, zone, key);
}

static PZ_NOINLINE pz_call push_by_register(struct pz_thread *thread, uint32_t zone, uint64_t key)
{
    struct pz_probe probe;
    struct pz_register_attempt attempt;
    if (pz_try_register_probe(thread, true, &probe, &attempt))
        return push(thread, zone, key, probe, true);
    return push_after_attempt(thread, zone, key, attempt);
}

static void drop_for_depth(struct pz_thread *thread, uint32_t zone)
{
    thread->stack.too_deep++;
    pz_file_count_drop();
    if (pz_first_time_past(PZ_LIMIT_DEPTH)) {
        pz_lock();
        pz_warn("calls more than %d deep are dropped. If zone '%.200s' is not that recursive, "
                "something begins zones and never ends them",
                PZ_MAX_DEPTH, pz_zone_name(zone));
        pz_unlock();
    }
}

/* Whether a call of this zone is to be recorded now. Those made for calibration always are. */
static bool is_wanted(const struct pz_thread *thread, uint32_t zone)
{
    if (thread->identity.original)
        return true;
    return !thread->status.warming_up && !pz_load(&pz_zone_left_out[zone]) &&
           !(thread->status.generation & PZ_GENERATION_LEAVES_OUT);
}

static pz_call push_for_simulator(struct pz_thread *thread, uint32_t zone, uint64_t key)
{
    const char *name = pz_load(&pz_zone_of_interest[zone]);
    pz_call call = pz_simulator_is_counting() ? push_unrecorded(thread, zone, key)
                                              : push_with_any_probe(thread, zone, key);
    if (name && !thread->identity.original)
        pz_simulator_enter(name, region_key(zone));
    return call;
}

static pz_call push_and_send(struct pz_thread *thread, uint32_t zone, uint64_t key)
{
    pz_nvtx_push(thread, zone);
    pz_call call = pz_simulator ? push_for_simulator(thread, zone, key)
                                : push_with_any_probe(thread, zone, key);
    if (!thread->fast.top->id)
        pz_nvtx_pop(thread, zone);
    return call;
}

/* Begins a call on a thread that is not recording. If C's call is a simulator's region, it gets a
 * key, so that pz_end does not ignore it. */
static pz_call begin_unseen(uint32_t zone, bool from_python)
{
    pz_note_begun_unseen(zone);
    const char *name = pz_load(&pz_zone_of_interest[zone]);
    if (from_python || !name || pz_load(&pz_generation) & PZ_GENERATION_DISABLED)
        return (pz_call){0, zone};
    pz_simulator_enter(name, region_key(zone));
    return (pz_call){native_key(0), zone};
}

/* Begins a call when no fast path is open to the thread, or the usual one has failed. */
static PZ_NOINLINE pz_call begin_slowly(uint32_t zone, uint64_t key, uint64_t context)
{
    struct pz_thread *thread = pz_attach_thread();
    if (thread && pz_is_paused(thread) && pz_pause_may_be_over(thread))
        thread = pz_attach_after_look(thread);
    if (!thread)
        return begin_unseen(zone, key != 0);
    if (context != NO_CONTEXT && context != thread->fast.context)
        return (pz_call){WRONG_CONTEXT, zone};
    if (!pz_stack_make_room(thread)) {
        drop_for_depth(thread, zone);
        return (pz_call){native_key(0), zone};
    }
    if (thread->status.warming_up && pz_recording_is_warm())
        pz_update_fast_path(thread);
    if (!is_wanted(thread, zone))
        return push_unrecorded(thread, zone, key);
    /* The event set changes only at a begin, so that a call which sets the trial is still counted
     * to its end. */
    if (thread->fast.reader &&
        thread->fast.reader->event_set != thread->fast.reader->wanted_event_set) {
        pz_counting_switch_event_set(thread);
        pz_update_fast_path(thread);
    }
    if (pz_sends_ranges(thread))
        return push_and_send(thread, zone, key);
    if (pz_simulator)
        return push_for_simulator(thread, zone, key);
    return thread->fast.registers_generation ? push_by_register(thread, zone, key)
                                             : push_with_any_probe(thread, zone, key);
}

/* Whether the thread has nothing to catch up with, and the caller nothing to bring up to date. */
PZ_INLINE bool is_up_to_date(const struct pz_thread *thread, uint64_t context)
{
    return thread->status.generation == pz_load(&pz_generation) &&
           (context == NO_CONTEXT || context == thread->fast.context);
}

/* A service may be paused for most of its life, so this is a short way for that. */
static PZ_NOINLINE pz_call begin_without_fast_path(uint32_t zone, uint64_t key, uint64_t context)
{
    struct pz_thread *thread = pz_this_thread;
    if (pz_is_paused(thread) && is_up_to_date(thread, context) && !thread->identity.original &&
        thread->fast.top != thread->fast.stack_last && !pz_pause_may_be_over(thread))
        return push_unrecorded(thread, zone, key);
    return begin_slowly(zone, key, context);
}

/* `has_context` is a constant in each caller, so that C's copies leave those checks out. */
PZ_INLINE pz_call begin(uint32_t zone, uint64_t key, uint64_t context, bool has_context)
{
    uint64_t generation = pz_load(&pz_generation);
    if (is_idle(generation, has_context)) {
        if (has_context)
            pz_note_begun_unseen(zone);
        return (pz_call){0, zone};
    }
    struct pz_thread *thread = pz_this_thread;
    struct pz_probe probe;
    if (pz_likely((!has_context || thread->fast.context == context) &&
                  thread->fast.top != thread->fast.stack_last &&
                  !pz_load(&pz_zone_left_out[zone]))) {
        if (pz_likely(thread->fast.timed_generation == generation)) {
            if (pz_likely(pz_try_fast_probe(thread, &thread->fast.entry, &probe)))
                return push(thread, zone, key, probe, false);
            return push_with_any_probe(thread, zone, key);
        }
        if (thread->fast.registers_generation == generation)
            return push_by_register(thread, zone, key);
        if (thread->fast.counted_generation == generation)
            return push_with_any_probe(thread, zone, key);
    }
    return begin_without_fast_path(zone, key, context);
}

/* ---- Ending a call ---- */

static PZ_NOINLINE bool ended_with_fault(struct pz_thread *thread)
{
    pz_probe_faulted(thread);
    return true;
}

/* Takes the innermost call off the stack, and writes its PZ_END. */
PZ_INLINE bool pop(struct pz_thread *thread, uint32_t zone, struct pz_probe probe)
{
    thread->fast.top--;
    if (!pz_store_probe(thread, probe, PZ_END, zone))
        return ended_with_fault(thread);
    return true;
}

/* As pop, for a probe that has returned its time. If that is 0, nothing can be written. */
static bool pop_at(struct pz_thread *thread, uint32_t zone, int64_t now_ns)
{
    if (now_ns)
        return pop(thread, zone, pz_probe_at(thread, now_ns));
    thread->fast.top--;
    return true;
}

static PZ_NOINLINE bool pop_with_any_probe(struct pz_thread *thread, uint32_t zone)
{
    return pop_at(thread, zone,
                  thread->fast.top->counted ? pz_counted_exit_probe(thread)
                                            : pz_timed_exit_probe(thread));
}

static PZ_NOINLINE bool pop_after_attempt(struct pz_thread *thread, uint32_t zone,
                                          struct pz_register_attempt attempt)
{
    return pop_at(thread, zone, pz_recover_register_exit(thread, attempt));
}

static PZ_NOINLINE bool pop_by_register(struct pz_thread *thread, uint32_t zone)
{
    struct pz_probe probe;
    struct pz_register_attempt attempt;
    if (pz_try_register_probe(thread, false, &probe, &attempt))
        return pop(thread, zone, probe);
    return pop_after_attempt(thread, zone, attempt);
}

/* Ends a call wherever it is: on the stack, parked, or on another thread. */
static void end_any_call(struct pz_ending ending)
{
    if (pz_simulator)
        pz_simulator_leave(region_key(ending.zone), ending.key);
    struct pz_thread *thread = pz_attach_thread();
    if (!thread)
        return;
    bool found = pz_stack_end(thread, &ending);
    if (!found && !(ending.key & PZ_KEY_PAIRED))
        pz_cross_thread_ends_post(thread, ending);
}

static PZ_NOINLINE bool end_slowly(uint32_t zone, uint64_t key, uint64_t context)
{
    bool context_matches = context == NO_CONTEXT || pz_private_has_context(context);
    if (context_matches)
        end_any_call((struct pz_ending){.key = key, .zone = zone});
    return context_matches;
}

/* An innermost call that is not recorded needs only to be taken off the stack. */
static PZ_NOINLINE bool end_without_fast_path(uint32_t zone, uint64_t key, uint64_t context)
{
    struct pz_thread *thread = pz_this_thread;
    const struct pz_open_call *call = thread->fast.top;
    if (call->id || call->key != key || call->zone != zone || !is_up_to_date(thread, context) ||
        thread->stack.too_deep || pz_simulator)
        return end_slowly(zone, key, context);
    thread->fast.top--;
    return true;
}

/* The fast paths end only the innermost call. Returns false if the context is not the thread's. */
PZ_INLINE bool end(uint32_t zone, uint64_t key, uint64_t context, bool has_context)
{
    uint64_t generation = pz_load(&pz_generation);
    if (is_idle(generation, has_context))
        return true;
    struct pz_thread *thread = pz_this_thread;
    struct pz_open_call *call = thread->fast.top;
    struct pz_probe probe;
    if (pz_likely((!has_context || thread->fast.context == context) && call->key == key &&
                  call->zone == zone && call->id)) {
        if (pz_likely(thread->fast.timed_generation == generation)) {
            if (pz_likely(pz_try_fast_probe(thread, &thread->fast.exit, &probe)))
                return pop(thread, zone, probe);
            return pop_with_any_probe(thread, zone);
        }
        if (thread->fast.registers_generation == generation)
            return pop_by_register(thread, zone);
        if (thread->fast.counted_generation == generation)
            return pop_with_any_probe(thread, zone);
    }
    return end_without_fast_path(zone, key, context);
}

/* ---- For Python: private.h describes these ---- */

struct pz_idling pz_private_idling(void)
{
    return (struct pz_idling){&pz_generation, pz_begun_unseen};
}

bool pz_private_begin(uint32_t zone, uint64_t key, uint64_t context)
{
    /* No caller has either of these keys. Saying so takes two tests off the fast path. */
    if (key == 0 || key == WRONG_CONTEXT)
        __builtin_unreachable();
    return begin(zone, key, context, true).key_ != WRONG_CONTEXT;
}

bool pz_private_end(uint32_t zone, uint64_t key, uint64_t context)
{
    return end(zone, key, context, true);
}

bool pz_private_has_context(uint64_t context)
{
    const struct pz_thread *thread = pz_attach_thread();
    return !thread || thread->fast.context == context;
}

bool pz_private_set_context(uint64_t context)
{
    struct pz_thread *thread = pz_attach_thread();
    if (thread)
        thread->fast.context = context;
    return !thread || thread->identity.named;
}

bool pz_private_is_innermost(uint64_t key) { return pz_this_thread->fast.top->key == key; }

/* The call that has just been popped is still in the place above the top of the stack. */
int64_t pz_private_last_duration(uint64_t key)
{
    const struct pz_thread *thread = pz_attach_thread();
    if (!thread || thread->fast.top >= thread->fast.stack_last)
        return -1;
    const struct pz_open_call *call = thread->fast.top + 1;
    if (call->key != key || !call->id)
        return -1;
    return thread->fast.last_probe_ns - call->start_ns;
}

void pz_private_fail(uint32_t zone, uint64_t key, enum pz_status status, const char *exception)
{
    if (!(pz_load(&pz_generation) & PZ_GENERATION_RECORDING))
        return;
    uint32_t string = exception ? pz_private_string(pz_text_of(exception)) : 0;
    end_any_call(
        (struct pz_ending){.key = key, .zone = zone, .status = status, .exception = string});
}

/* ---- For received ranges: private.h describes this ---- */

bool pz_private_begin_range(uint32_t zone, uint64_t key)
{
    if (key == 0)
        __builtin_unreachable();
    return begin(zone, key, NO_CONTEXT, false).key_ != 0;
}

/* ---- For C: perfzone.h describes these ---- */

/* Returns whether the zone has a name, and warns if it has not. */
static bool check_name(const char *name, const char *file, uint32_t line)
{
    if (name && *name)
        return true;
    if (pz_first_time_past(PZ_LIMIT_NULL_NAME)) {
        pz_lock();
        pz_warn("a zone with a null or empty name is not recorded (%.400s:%u)", file, line);
        pz_unlock();
    }
    return false;
}

pz_call pz_begin_at(const char *name, const char *file, uint32_t line)
{
    if (is_idle(pz_load(&pz_generation), false) || !check_name(name, file, line))
        return (pz_call){0, 0};
    uint32_t zone = pz_private_zone(pz_text_of(name), file, line, PZ_ZONE_NATIVE);
    return begin(zone, 0, NO_CONTEXT, false);
}

pz_call pz_begin(const char *name) { return pz_begin_at(name, "", 0); }

static PZ_NOINLINE pz_call begin_new_site(pz_site *site)
{
    pz_call call = pz_begin_at(site->name_, site->file_, site->line_);
    if (call.zone_)
        pz_store(&site->zone_, (uint32_t)call.zone_);
    return call;
}

pz_call pz_begin_site(pz_site *site)
{
    uint32_t zone = pz_load(&site->zone_);
    if (pz_unlikely(!zone))
        return begin_new_site(site);
    return begin(zone, 0, NO_CONTEXT, false);
}

/* The remainder keeps a pz_call that the program has damaged from indexing past the tables. */
void pz_end(pz_call call)
{
    if (call.key_)
        end((uint32_t)call.zone_ % PZ_MAX_ZONES, call.key_, NO_CONTEXT, false);
}
