/* Sends calls to an NVTX tool, such as Nsight, as ranges.
 *
 * The tool's stack of ranges follows the thread's stack of recorded calls. So a call that is
 * suspended is popped, and is pushed again as it resumes. A thread that sends has no fast path.
 */
#ifndef PZ_RECORD_NVTX_CLIENT_H
#define PZ_RECORD_NVTX_CLIENT_H

#include "record/base/thread.h"

/* The calls that are made for calibration are not sent. */
static inline bool pz_sends_ranges(const struct pz_thread *thread)
{
    return pz_unlikely(thread->status.sends_ranges) && !thread->identity.original;
}

/* Call these before a call's entry probe and after its exit probe. The tool's work counts as the
 * recorder's. The first push of the process loads the tool, so it must not have the lock. */
void pz_nvtx_push(struct pz_thread *thread, uint32_t zone);
void pz_nvtx_pop(struct pz_thread *thread, uint32_t zone);

/* Pops all of the calling thread's ranges, whose calls are about to be forgotten. */
void pz_nvtx_pop_all(struct pz_thread *thread);

#endif
