/* Measures what one zone costs, so that a report can say how much of a parent is its children's
 * marks. Empty zones are rehearsed on a copy of the thread, which writes to a scratch block. */
#ifndef PZ_RECORD_CALIBRATION_H
#define PZ_RECORD_CALIBRATION_H

#include "record/base/thread.h"

/* For zones of C. Does nothing after the first time in a recording. */
void pz_calibrate_native(struct pz_thread *thread);

#endif
