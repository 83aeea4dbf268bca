/* Frames are numbered for the life of the process, whether or not it is recording. */

#include "record/base/lock.h"
#include "record/base/thread.h"
#include "record/buffer/history.h"
#include "record/buffer/records.h"
#include "record/buffer/shared.h"
#include "record/meters/overhead.h"
#include "record/threads/attach.h"
#include "record/threads/recording.h"

static int64_t current = -1;

int64_t pz_private_frame_index(void) { return pz_load(&current); }

/* The frame starts after the thread's last edge. Ending the stall makes its next edge read the
 * clock afresh, so that one cannot seem to come sooner. */
int64_t pz_private_frame(void)
{
    struct pz_thread *thread = pz_attach_thread();
    struct pz_overhead overhead = pz_lock_as_overhead();
    int64_t index = current + 1;
    pz_store(&current, index);
    if (thread && !thread->status.retired && pz_recording_is_warm()) {
        int64_t now_ns =
            pz_max(thread->fast.last_probe_ns, pz_shared_thread()->fast.last_probe_ns) + 1;
        int64_t clock_ns = pz_system_monotonic_ns();
        now_ns = pz_max(now_ns, clock_ns);
        struct pz_frame_record frame = {(uint64_t)index, (uint64_t)now_ns, thread->identity.index};
        if (pz_shared_reserve(1 + sizeof frame / 8, now_ns)) {
            pz_put_long(pz_shared_thread(), PZ_FRAME, 0, &frame, sizeof frame);
            pz_history_add(frame);
        }
    }
    pz_unlock();
    pz_private_overhead_end(overhead);
    return index;
}
