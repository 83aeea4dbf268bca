/* Measures what one zone costs, so that a report can say how much of a parent's time and counts is
 * the cost of its children's probes.
 *
 * It times batches of empty calls on the real code. They run on a copy of the thread's state, which
 * writes to a scratch block, so that none of them is recorded.
 */
#ifndef PZ_RECORD_CALIBRATION_H
#define PZ_RECORD_CALIBRATION_H

#include "record/base/thread.h"

/* Measures the cost of a zone in C. For Python's, see pz_private_calibrate. */
void pz_calibrate_native(struct pz_thread *thread);

#endif
