/* Samples what a thread allocates and collects, with its stack, into the thread's own block.
 *
 * A sample is written at once, and not by the next probe. So it belongs to the calls that are open,
 * whichever task is running, and it survives a process that is killed in the middle of a call.
 *
 * Allocations are chosen in two steps, neither of which has any bias:
 *
 *   1. The bytes of the small allocations are laid end to end and cut into windows, each with a
 *      point at a random place. An allocation that covers a point is a candidate, which weighs as
 *      much as a window. Every large allocation is a candidate, which weighs what it does.
 *   2. While samples are taken too often, light candidates are thinned out. One is kept with a
 *      probability in proportion to its weight, and then stands for the others too. This is
 *      *threshold sampling*. Collections, weighed by their durations, take only this step.
 */
#ifndef PZ_RECORD_ALLOCATION_SAMPLES_H
#define PZ_RECORD_ALLOCATION_SAMPLES_H

#include "record/base/thread.h"

/* Has the calling thread, whose state that is, take samples for the rest of its recording. */
void pz_allocation_samples_start(const struct pz_thread *thread);

#endif
