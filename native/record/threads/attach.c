/* Lets a thread catch up with all that has changed since the generation that it last saw. */
#include "record/threads/attach.h"

#include "record/base/generation.h"
#include "record/base/lock.h"
#include "record/base/simulator_config.h"
#include "record/buffer/attrs.h"
#include "record/buffer/chunk.h"
#include "record/meters/event_reader.h"
#include "record/meters/events.h"
#include "record/meters/overhead.h"
#include "record/meters/zone_cost.h"
#include "record/storage/pausing.h"
#include "record/threads/cross_thread_ends.h"
#include "record/threads/lifetime.h"
#include "record/threads/nvtx_client.h"
#include "record/threads/recording.h"
#include "record/timing/probe.h"

/* A paused thread goes by the CPU's counter for this long, as a probe does. */
enum { PAUSED_WINDOW_NS = 100000 };

/* This is set once, as the library is loaded. */
static void (*calibrate_native)(struct pz_thread *thread);

void pz_attach_set_calibration(void (*calibrate)(struct pz_thread *thread))
{
    calibrate_native = calibrate;
}

void pz_update_fast_path(struct pz_thread *thread)
{
    struct pz_thread_status *status = &thread->status;
    status->warming_up = !pz_recording_is_warm();
    bool records_every_call = status->generation & PZ_GENERATION_RECORDING &&
                              !(status->generation & PZ_GENERATION_LEAVES_OUT) &&
                              !status->dropping && !status->warming_up;
    const struct pz_event_reader *reader = thread->fast.reader;
    bool has_wanted_events = !reader || reader->event_set == reader->wanted_event_set;
    if (records_every_call && has_wanted_events && !pz_simulator && !status->sends_ranges)
        pz_enable_fast_path(thread, status->generation);
    else
        pz_disable_fast_path(thread);
}

/* Joins the recording if that is new to the thread, and takes up the wanted event set and the
 * attributes. Those wait while it is paused, when the file must not grow. Needs the lock. */
static void follow_recording(struct pz_thread *thread)
{
    if (thread->status.recording != pz_recording_number())
        pz_thread_join(thread, pz_recording_number());
    thread->status.sends_ranges = pz_recording_settings()->nvtx.is_on;
    if (thread->fast.reader)
        thread->fast.reader->wanted_event_set = pz_events_wanted_set();
    if (pz_generation & PZ_GENERATION_PAUSED)
        return;
    if (pz_attrs_changed(thread) && pz_chunk_reserve(thread, pz_attrs_words()))
        pz_attrs_put_changes(thread);
}

/* Returns whether the thread can record. A copy that was made for calibration never catches up. */
static bool catch_up(struct pz_thread *thread)
{
    if (thread->identity.original)
        return false;
    if (pz_load(&thread->status.retired))
        pz_nvtx_pop_all(thread);
    struct pz_overhead overhead = pz_overhead_begin(thread);
    pz_lock();
    bool has_file = pz_recording_ensure_file();
    if (has_file)
        follow_recording(thread);
    thread->status.generation = pz_generation;
    pz_update_fast_path(thread);
    pz_unlock();
    pz_overhead_end(thread, overhead);
    if (!has_file) {
        pz_pausing_tell_of_release();
        return false;
    }

    if (!pz_is_paused(thread))
        pz_chunk_put_unwritten_task(thread);
    if (calibrate_native && pz_zone_cost_claim_native())
        calibrate_native(thread);
    pz_cross_thread_ends_collect(thread);
    return true;
}

struct pz_thread *pz_attach_thread(void)
{
    uint64_t generation = pz_load(&pz_generation);
    if (!(generation & PZ_GENERATION_RECORDING))
        return NULL;
    struct pz_thread *thread = pz_thread_own();
    if (!thread)
        return NULL;
    if (thread->status.generation != generation && !catch_up(thread))
        return NULL;
    return thread;
}

struct pz_thread *pz_attach_after_look(struct pz_thread *thread)
{
    uint64_t ticks = pz_system_ticks();
    int64_t now_ns = pz_system_monotonic_ns();
    pz_look_at_control(thread, now_ns);
    int64_t wait_ns = pz_min(pz_load(&pz_pausing_due_ns) - now_ns, PAUSED_WINDOW_NS);
    thread->status.paused_from_ticks = ticks;
    thread->status.paused_ticks = pz_clock_ticks_in(&thread->fast.clock, wait_ns);
    return pz_attach_thread();
}
