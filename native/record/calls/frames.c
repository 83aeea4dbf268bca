/* Marks frames. They are numbered for the life of the process, whether or not it is recording. */
#include "record/base/records.h"
#include "record/base/thread.h"
#include "record/buffer/history.h"
#include "record/buffer/shared.h"
#include "record/meters/overhead.h"
#include "record/threads/attach.h"
#include "record/threads/recording.h"
#include "support/system.h"

/* The index of the present frame, or -1. It is written under the lock, and read without it. */
static int64_t current_index = -1;

static int64_t recorded_index = -1; /* of the latest that was recorded; under the lock */

int64_t pz_private_frame_index(void) { return pz_load(&current_index); }

/* The frame starts after both the thread's last probe and the last shared record. Needs the
 * lock. */
static void record_frame(const struct pz_thread *thread, int64_t index)
{
    struct pz_thread *shared = pz_shared_thread();
    int64_t earliest_ns = pz_max(thread->fast.last_probe_ns, shared->fast.last_probe_ns) + 1;
    int64_t clock_ns = pz_system_monotonic_ns();
    int64_t start_ns = pz_max(earliest_ns, clock_ns);
    struct pz_frame_record frame = {(uint64_t)index, (uint64_t)start_ns, thread->identity.index};
    if (pz_shared_reserve(1 + pz_words_for(sizeof frame), start_ns)) {
        bool follows_gap = index != recorded_index + 1;
        pz_put_long(shared, PZ_FRAME, follows_gap, &frame, sizeof frame);
        recorded_index = index;
        pz_history_add(frame);
    }
}

/* Ending the overhead sends the thread's next probe down the slow path, where it reads the real
 * clock. So that probe cannot seem to come before the frame. */
int64_t pz_private_frame(void)
{
    struct pz_thread *thread = pz_attach_thread();
    if (thread)
        thread = pz_attach_after_look(thread);
    struct pz_overhead overhead = pz_lock_as_overhead();
    int64_t index = current_index + 1;
    pz_store(&current_index, index);
    if (thread && !thread->status.retired && !pz_is_paused(thread) && pz_recording_is_warm())
        record_frame(thread, index);
    pz_unlock_as_overhead(overhead);
    return index;
}
