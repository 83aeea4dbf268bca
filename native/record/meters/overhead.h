/* Keeps the recorder's own work out of the user's numbers. */
#ifndef PZ_RECORD_OVERHEAD_H
#define PZ_RECORD_OVERHEAD_H

#include "record/base/thread.h"

/* The next edge records the time between these two. They may nest. */
struct pz_overhead pz_overhead_begin(struct pz_thread *thread);
void pz_overhead_end(struct pz_thread *thread, struct pz_overhead overhead);

struct pz_overhead pz_lock_as_overhead(void);
void pz_unlock_as_overhead(struct pz_overhead overhead);

/* Sets aside the faults since the fault ring's head was `head`. */
void pz_discount_faults(struct pz_thread *thread, uint32_t head);

/* A store to a block faults if the kernel has written the page back to disk since the last one.
 * Call this after storing, with the head from before. */
PZ_INLINE void pz_discount_own_faults(struct pz_thread *thread, uint32_t head)
{
    pz_compiler_barrier();
    if (pz_unlikely(pz_fault_ring_head(thread) != head))
        pz_discount_faults(thread, head);
}

#endif
