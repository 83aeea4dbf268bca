/* Keeps the recorder's own work out of the user's numbers.
 *
 * The recorder brackets its slow work, such as copying a block or adding a name. The faults,
 * switches and named events inside the bracket go to no call. The time cannot be removed without
 * falsifying the clock, so it is recorded, and users see it as `stall_ns`.
 */
#ifndef PZ_RECORD_OVERHEAD_H
#define PZ_RECORD_OVERHEAD_H

#include "record/base/thread.h"

/* The thread's next probe records the time between these two. They may nest. */
struct pz_overhead pz_overhead_begin(struct pz_thread *thread);
void pz_overhead_end(struct pz_thread *thread, struct pz_overhead overhead);

/* The same bracket for the calling thread, with the lock held inside it. */
struct pz_overhead pz_lock_as_overhead(void);
void pz_unlock_as_overhead(struct pz_overhead overhead);

/* Keeps the page faults since the fault ring's head was `head` out of every call's count. */
void pz_discount_faults(struct pz_thread *thread, uint32_t head);

/* A store to a block faults if the kernel has written the page back to disk since the last one.
 * Call this after storing, with the pz_fault_ring_head from before. */
PZ_INLINE void pz_discount_own_faults(struct pz_thread *thread, uint32_t head)
{
    pz_compiler_barrier();
    if (pz_unlikely(pz_fault_ring_head(thread) != head))
        pz_discount_faults(thread, head);
}

#endif
