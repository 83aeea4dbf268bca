/* The entry points that run for every call, from C and from Python. */

#include <perfzone.h>

#include "record/base/generation.h"
#include "record/base/lock.h"
#include "record/base/simulator_config.h"
#include "record/base/text.h"
#include "record/base/thread.h"
#include "record/buffer/names.h"
#include "record/buffer/records.h"
#include "record/calls/simulator.h"
#include "record/meters/event_reader.h"
#include "record/meters/overhead.h"
#include "record/storage/file.h"
#include "record/storage/warnings.h"
#include "record/threads/attach.h"
#include "record/threads/cross_thread_ends.h"
#include "record/threads/recording.h"
#include "record/threads/stack.h"
#include "record/timing/counted_probe.h"
#include "record/timing/counting.h"
#include "record/timing/probe.h"
#include "record/timing/register_probe.h"

#undef pz_begin

/* Python callers bring a context. C callers have none, and get a key made from the call's id. */
enum { NO_CONTEXT = 0 };

/* What begin() returns, in place of a key, when the context is not the thread's. */
#define UNSETTLED UINT64_MAX

struct pz_idling pz_private_idling(void)
{
    return (struct pz_idling){&pz_generation, pz_begun_unseen};
}

PZ_INLINE uint64_t native_key(uint64_t id) { return id << 3 | PZ_KEY_NATIVE; }

/* The functions below hand on to each other, and return a whole pz_call, so that the quick ways
 * need keep nothing across a call. */

static PZ_NOINLINE pz_call after_fault(struct pz_thread *thread, pz_call call)
{
    pz_probe_faulted(thread);
    return call;
}

PZ_INLINE pz_call push(struct pz_thread *thread, uint32_t zone, uint64_t key, struct pz_probe probe,
                       bool counted)
{
    uint64_t id = thread->fast.id_bias + (uintptr_t)probe.cursor / 8;
    pz_call call = {key ? key : native_key(id), zone};
    *++thread->fast.top = (struct pz_open_call){call.key_, id, probe.now_ns, zone, 0, counted};
    return pz_store_probe(thread, probe, PZ_BEGIN, zone) ? call : after_fault(thread, call);
}

/* Its end has to find it all the same. */
static pz_call push_unrecorded(struct pz_thread *thread, uint32_t zone, uint64_t key)
{
    *++thread->fast.top = (struct pz_open_call){.key = key ? key : native_key(0), .zone = zone};
    return (pz_call){thread->fast.top->key, zone};
}

static PZ_NOINLINE pz_call push_generally(struct pz_thread *thread, uint32_t zone, uint64_t key)
{
    bool counted = thread->fast.reader && pz_sample_next_call(thread->fast.reader);
    int64_t now_ns = thread->status.dropping ? 0
                     : counted               ? pz_counted_entry_probe(thread)
                                             : pz_timed_entry_probe(thread);
    if (!now_ns) {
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

/* By the same instructions as a first attempt, from the reading on, so that every call has the same
 * few of the recorder's. */
static PZ_NOINLINE pz_call push_again(struct pz_thread *thread, uint32_t zone, uint64_t key,
                                      struct pz_register_attempt attempt)
{
    bool hopeful = pz_registers_prepare(thread, attempt) &&
                   pz_may_retry_probe(thread->fast.reader, thread->fast.last_probe_ns);
    return hopeful ? push_by_register(thread, zone, key) : push_generally(thread, zone, key);
}

static PZ_NOINLINE pz_call push_by_register(struct pz_thread *thread, uint32_t zone, uint64_t key)
{
    struct pz_probe probe;
    struct pz_register_attempt attempt;
    return pz_try_register_probe(thread, true, &probe, &attempt)
               ? push(thread, zone, key, probe, true)
               : push_again(thread, zone, key, attempt);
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

static bool is_wanted(struct pz_thread *thread, uint32_t zone)
{
    if (thread->status.warming_up && pz_recording_is_warm())
        pz_update_fast_path(thread);
    return thread->identity.original ||
           (!thread->status.warming_up && !pz_load(&pz_zone_left_out[zone]) &&
            !(thread->status.generation & PZ_GENERATION_DISABLED));
}

static pz_call push_for_simulator(struct pz_thread *thread, uint32_t zone, uint64_t key)
{
    const char *name = pz_load(&pz_zone_of_interest[zone]);
    pz_call call = pz_simulator_is_counting() ? push_unrecorded(thread, zone, key)
                                              : push_generally(thread, zone, key);
    if (name && !thread->identity.original)
        pz_simulator_enter(name, (uint64_t)zone << 1);
    return call;
}

static PZ_NOINLINE pz_call begin_slowly(uint32_t zone, uint64_t key, uint64_t context)
{
    struct pz_thread *thread = pz_attach_thread();
    if (!thread) {
        pz_note_begun_unseen(zone);
        return (pz_call){0, zone};
    }
    if (context != NO_CONTEXT && context != thread->fast.context)
        return (pz_call){UNSETTLED, zone};
    if (!pz_stack_make_room(thread)) {
        drop_for_depth(thread, zone);
        return (pz_call){native_key(0), zone};
    }
    if (!is_wanted(thread, zone))
        return push_unrecorded(thread, zone, key);
    /* Not sooner, so that a call which sets the trial is still counted to its end. */
    if (thread->fast.reader &&
        thread->fast.reader->event_set != thread->fast.reader->wanted_event_set) {
        pz_counting_switch_event_set(thread);
        pz_update_fast_path(thread);
    }
    if (pz_simulator)
        return push_for_simulator(thread, zone, key);
    return thread->fast.registers_generation ? push_by_register(thread, zone, key)
                                             : push_generally(thread, zone, key);
}

PZ_INLINE pz_call begin(uint32_t zone, uint64_t key, uint64_t context, bool has_context)
{
    uint64_t generation = pz_load(&pz_generation);
    if (!(generation & PZ_GENERATION_RECORDING)) {
        if (has_context)
            pz_note_begun_unseen(zone);
        return (pz_call){0, zone};
    }
    struct pz_thread *thread = pz_this_thread;
    struct pz_probe probe;
    if (pz_likely((!has_context || thread->fast.context == context) &&
                  thread->fast.top != thread->fast.stack_last &&
                  !pz_load(&pz_zone_left_out[zone]))) {
        if (pz_likely(thread->fast.timed_generation == generation &&
                      pz_try_fast_probe(thread, &thread->fast.entry, &probe)))
            return push(thread, zone, key, probe, false);
        if (thread->fast.registers_generation == generation)
            return push_by_register(thread, zone, key);
        if (thread->fast.counted_generation == generation)
            return push_generally(thread, zone, key);
    }
    return begin_slowly(zone, key, context);
}

static PZ_NOINLINE bool ended_with_fault(struct pz_thread *thread)
{
    pz_probe_faulted(thread);
    return true;
}

PZ_INLINE bool pop(struct pz_thread *thread, uint32_t zone, struct pz_probe probe)
{
    thread->fast.top--;
    if (!pz_store_probe(thread, probe, PZ_END, zone))
        return ended_with_fault(thread);
    return true;
}

static bool pop_at(struct pz_thread *thread, uint32_t zone, int64_t now_ns)
{
    if (now_ns)
        return pop(thread, zone, pz_probe_at(thread, now_ns));
    thread->fast.top--;
    return true;
}

static PZ_NOINLINE bool pop_counting(struct pz_thread *thread, uint32_t zone)
{
    return pop_at(thread, zone,
                  thread->fast.top->counted ? pz_counted_exit_probe(thread)
                                            : pz_timed_exit_probe(thread));
}

static PZ_NOINLINE bool pop_after_attempt(struct pz_thread *thread, uint32_t zone,
                                          struct pz_register_attempt attempt)
{
    return pop_at(thread, zone, pz_registers_finish(thread, attempt));
}

static PZ_NOINLINE bool pop_by_register(struct pz_thread *thread, uint32_t zone)
{
    struct pz_probe probe;
    struct pz_register_attempt attempt;
    return pz_try_register_probe(thread, false, &probe, &attempt)
               ? pop(thread, zone, probe)
               : pop_after_attempt(thread, zone, attempt);
}

static void end_somehow(struct pz_ending ending)
{
    if (pz_simulator)
        pz_simulator_leave((uint64_t)ending.zone << 1, ending.key);
    struct pz_thread *thread = pz_attach_thread();
    if (thread && !pz_stack_end(thread, &ending) && !(ending.key & PZ_KEY_PAIRED))
        pz_cross_thread_ends_post(thread, ending);
}

static PZ_NOINLINE bool end_slowly(uint32_t zone, uint64_t key, uint64_t context)
{
    bool settled = context == NO_CONTEXT || pz_private_has_context(context);
    if (settled)
        end_somehow((struct pz_ending){.key = key, .zone = zone});
    return settled;
}

PZ_INLINE bool end(uint32_t zone, uint64_t key, uint64_t context, bool has_context)
{
    uint64_t generation = pz_load(&pz_generation);
    if (!(generation & PZ_GENERATION_RECORDING))
        return true;
    struct pz_thread *thread = pz_this_thread;
    struct pz_open_call *call = thread->fast.top;
    struct pz_probe probe;
    if (pz_likely((!has_context || thread->fast.context == context) && call->key == key &&
                  call->zone == zone && call->id)) {
        if (pz_likely(thread->fast.timed_generation == generation &&
                      pz_try_fast_probe(thread, &thread->fast.exit, &probe)))
            return pop(thread, zone, probe);
        if (thread->fast.registers_generation == generation)
            return pop_by_register(thread, zone);
        if (thread->fast.counted_generation == generation)
            return pop_counting(thread, zone);
    }
    return end_slowly(zone, key, context);
}

bool pz_private_begin(uint32_t zone, uint64_t key, uint64_t context)
{
    return begin(zone, key, context, true).key_ != UNSETTLED;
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

int64_t pz_private_last_duration(uint64_t key)
{
    const struct pz_thread *thread = pz_attach_thread();
    const struct pz_open_call *call =
        thread && thread->fast.top < thread->fast.stack_last ? thread->fast.top + 1 : NULL;
    return call && call->key == key && call->id ? thread->fast.last_probe_ns - call->start_ns : -1;
}

void pz_private_fail(uint32_t zone, uint64_t key, enum pz_status status, const char *exception)
{
    if (!(pz_load(&pz_generation) & PZ_GENERATION_RECORDING))
        return;
    uint32_t string = exception ? pz_private_string(pz_text_of(exception)) : 0;
    end_somehow((struct pz_ending){key, zone, status, string, 0});
}

static bool is_named(const char *name, const char *file, uint32_t line)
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
    if (!(pz_load(&pz_generation) & PZ_GENERATION_RECORDING) || !is_named(name, file, line))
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

void pz_end(pz_call call)
{
    if (call.key_)
        end((uint32_t)call.zone_ % PZ_MAX_ZONES, call.key_, NO_CONTEXT, false);
}
