/* The entry points that run for every call, from C and from Python. */

#include <perfzone.h>

#include "record/chunk.h"
#include "record/definitions.h"
#include "record/names.h"
#include "record/recording.h"
#include "record/state.h"
#include "record/strays.h"
#include "record/warn.h"

#undef pz_begin

/* Python callers bring a context. C callers have none, and get a key made from the call's id. */
enum { NO_CONTEXT = 0 };

static void (*new_context_hook)(bool named);

void pz_private_on_new_context(void (*hook)(bool named)) { new_context_hook = hook; }

struct pz_idling pz_private_idling(void) { return (struct pz_idling){&pz_epoch, pz_begun_unseen}; }

PZ_INLINE uint64_t native_key(uint64_t id) { return id << 3 | PZ_KEY_NATIVE; }

PZ_INLINE uint64_t push(struct pz_thread *thread, uint32_t zone, uint64_t key, int64_t now_ns)
{
    uint64_t id = thread->id_bias + (uintptr_t)thread->cursor / 8;
    key = key ? key : native_key(id);
    *++thread->top = (struct pz_open_call){key, id, now_ns, zone, 0};
    pz_put_edge(thread, PZ_BEGIN, zone, now_ns);
    return key;
}

static void drop_for_depth(struct pz_thread *thread, uint32_t zone)
{
    thread->too_deep++;
    pz_file_count_drop();
    if (pz_first_time_past(PZ_LIMIT_DEPTH)) {
        pz_lock();
        pz_warn("calls more than %d deep are dropped. If zone '%.200s' is not that recursive, "
                "something begins zones and never ends them",
                PZ_MAX_DEPTH, pz_zone_name(zone));
        pz_unlock();
    }
}

static PZ_NOINLINE uint64_t begin_slowly(uint32_t zone, uint64_t key, uint64_t context)
{
    struct pz_thread *thread = pz_recording_thread();
    if (thread && context != NO_CONTEXT && context != thread->context) {
        thread->context = context;
        new_context_hook(thread->named);
        thread = pz_recording_thread();
    }
    if (!thread) {
        pz_note_begun_unseen(zone);
        return 0;
    }
    if (!pz_stack_make_room(thread)) {
        drop_for_depth(thread, zone);
        return native_key(0);
    }
    int64_t now_ns = thread->fast_epoch ? pz_checkpoint_entering(thread) : 0;
    if (now_ns)
        return push(thread, zone, key, now_ns);

    if (thread->dropping && !(thread->epoch & PZ_EPOCH_DISABLED))
        pz_file_count_drop();
    *++thread->top = (struct pz_open_call){.key = key ? key : native_key(0), .zone = zone};
    return thread->top->key;
}

PZ_INLINE uint64_t begin(uint32_t zone, uint64_t key, uint64_t context, bool has_context)
{
    uint64_t epoch = pz_load(&pz_epoch);
    if (!(epoch & PZ_EPOCH_RECORDING)) {
        if (has_context)
            pz_note_begun_unseen(zone);
        return 0;
    }
    struct pz_thread *thread = pz_this_thread;
    int64_t now_ns;
    if (pz_likely(thread->fast_epoch == epoch && (!has_context || thread->context == context) &&
                  thread->top != thread->stack_last &&
                  pz_time_quickly(thread, &thread->enter, &now_ns)))
        return push(thread, zone, key, now_ns);
    return begin_slowly(zone, key, context);
}

static void end_somehow(struct pz_ending ending)
{
    struct pz_thread *thread = pz_recording_thread();
    if (thread && !pz_stack_end(thread, &ending) && !(ending.key & PZ_KEY_PAIRED))
        pz_strays_post(thread, ending);
}

static PZ_NOINLINE void end_slowly(uint32_t zone, uint64_t key)
{
    end_somehow((struct pz_ending){.key = key, .zone = zone});
}

PZ_INLINE void end(uint32_t zone, uint64_t key)
{
    uint64_t epoch = pz_load(&pz_epoch);
    if (!(epoch & PZ_EPOCH_RECORDING))
        return;
    struct pz_thread *thread = pz_this_thread;
    struct pz_open_call *call = thread->top;
    int64_t now_ns;
    if (pz_likely(thread->fast_epoch == epoch && call->key == key && call->zone == zone &&
                  call->id && pz_time_quickly(thread, &thread->leave, &now_ns))) {
        thread->top = call - 1;
        pz_put_edge(thread, PZ_END, zone, now_ns);
    } else {
        end_slowly(zone, key);
    }
}

void pz_private_begin(uint32_t zone, uint64_t key, uint64_t context)
{
    begin(zone, key, context, true);
}

void pz_private_end(uint32_t zone, uint64_t key) { end(zone, key); }

void pz_private_fail(uint32_t zone, uint64_t key, enum pz_status status, const char *exception)
{
    if (!(pz_load(&pz_epoch) & PZ_EPOCH_RECORDING))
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
    if (!(pz_load(&pz_epoch) & PZ_EPOCH_RECORDING) || !is_named(name, file, line))
        return (pz_call){0, 0};
    uint32_t zone = pz_private_zone(pz_text_of(name), file, line);
    return (pz_call){begin(zone, 0, NO_CONTEXT, false), zone};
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
    return (pz_call){begin(zone, 0, NO_CONTEXT, false), zone};
}

void pz_end(pz_call call)
{
    if (call.key_)
        end((uint32_t)call.zone_ % PZ_MAX_ZONES, call.key_);
}
