/* The totals of the last frames, for the program itself to read. Every function needs the lock.
 *
 * From the first frame on, the threads' records are replayed straight from their blocks: when the
 * history is read, and before a full block starts again.
 */
#ifndef PZ_RECORD_HISTORY_H
#define PZ_RECORD_HISTORY_H

#include "replay/frames.h"

void pz_history_add(struct pz_frame_record frame);

/* Replays all that has been written since the last time. */
void pz_history_catch_up(void);

/* When that frame began, or 0 if the history does not have it. */
uint64_t pz_history_start_of(uint64_t index);

/* Whether it had that frame once, and no longer has. */
bool pz_history_has_dropped(uint64_t index);

void pz_history_close(void);

#endif
